//! A site as it is now, for the commands that compile without a server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::environments::EnvironmentArgs;
use super::site::SiteArgs;
use super::terminal::some_minions;
use super::{Refused, say};
use crate::config::ServiceConfig;
use crate::fleet::{Patience, await_remotes, stored_reports};
use crate::inputs::{Environments, Grains, Host, World};
use crate::source::{Snapshot, Source, Vigilance, read_grains};
use crate::value::{Diagnostic, Map, Row, Table, Text};

pub struct Local {
    host: Arc<Host>,
    pub snapshot: Arc<Snapshot>,
    pub environments: Environments,
}

/// The options that say which site, minions and environment are meant.
#[derive(clap::Args)]
pub struct FleetArgs {
    #[command(flatten)]
    site: SiteArgs,

    /// A YAML or JSON file of `id: grains`, in place of the configuration's inventory
    #[arg(long, short, value_name = "FILE")]
    inventory: Option<PathBuf>,

    #[command(flatten)]
    environments: EnvironmentArgs,
}

impl FleetArgs {
    pub fn open(&self, adjust: impl FnOnce(&mut ServiceConfig)) -> Result<Local, Refused> {
        let inventory = self.inventory.as_deref().map(std::path::absolute).transpose()?;
        Local::open(&self.site, &self.environments, Vigilance::ReadOnce, |service| {
            service.inventory = inventory.or(service.inventory.take());
            adjust(service);
        })
    }
}

impl Local {
    /// Git remotes are fetched first.
    pub fn open(
        site: &SiteArgs,
        asked: &EnvironmentArgs,
        vigilance: Vigilance,
        adjust: impl FnOnce(&mut ServiceConfig),
    ) -> Result<Self, Refused> {
        let environments = Environments::new(asked.pillarenv.as_deref(), asked.saltenv.as_deref())?;
        let host = Host::new(Source::open(site.site()?, vigilance, adjust)?);
        let mut local = Self { snapshot: host.source.latest(), host, environments: environments.clone() };
        local.fetch_for(&environments)?;
        Ok(local)
    }

    pub fn fetch_for(&mut self, environments: &Environments) -> Result<(), Diagnostic> {
        let source = &self.host.source;
        let patience = Patience { verifies: source.service().git_verify, deadline: None };
        let unverified = await_remotes(&self.snapshot, environments, source.service(), &patience)?;
        unverified.iter().for_each(|remote| say("warning", &remote.cause));
        self.snapshot = source.current(|settings| Some(environments.dynamic(settings).to_owned())).snapshot;
        Ok(())
    }

    pub fn service(&self) -> &Arc<ServiceConfig> {
        self.host.source.service()
    }

    /// With the grains in that file, or else the inventory's.
    pub fn minion(&self, id: &str, grains: Option<&Path>) -> Result<World, Diagnostic> {
        let declared = grains.map(|path| read_grains(path, id)).transpose()?.map(|grains| Table::default().row(&grains));
        Ok(self.world(id.into(), declared.or_else(|| self.snapshot.inventory.minions.get(id).cloned())))
    }

    pub fn inventory(&self) -> Vec<World> {
        self.snapshot
            .inventory
            .minions
            .iter()
            .map(|(id, grains)| self.world(id.clone(), Some(grains.clone())))
            .collect()
    }

    /// Those of the inventory, and those whose reports a server of this site has kept.
    pub fn known_minions(&self) -> Result<Vec<World>, Diagnostic> {
        let mut worlds = self.inventory();
        let mut reports = self.reports(|_| true);
        worlds.iter_mut().for_each(|world| world.grains.reported = reports.remove(&world.grains.id));
        worlds.extend(reports.into_iter().map(|(id, grains)| {
            let mut world = self.world(id, None);
            world.grains.reported = Some(grains);
            world
        }));
        Some(worlds).filter(|worlds| !worlds.is_empty()).ok_or_else(|| {
            Diagnostic::new("no minion is known; give --inventory a file of `id: grains`, or set `inventory` under `pillard:`")
        })
    }

    pub fn reports(&self, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<Text, Arc<Map>> {
        let left_out = |cause: &Diagnostic| say("warning", format!("reported grains are left out: {cause}"));
        let all = stored_reports(self.service(), is_wanted).inspect_err(left_out).unwrap_or_default();
        let lost = all.iter().filter(|(_, grains)| grains.is_none()).map(|(id, _)| id).collect_vec();
        if !lost.is_empty() {
            say("warning", format!("Valkey has lost the reports of {}", some_minions(lost.into_iter())));
        }
        all.into_iter().filter_map(|(id, grains)| Some((id, grains?))).collect()
    }

    fn world(&self, id: Text, declared: Option<Row>) -> World {
        let grains = Grains::declared_only(id, declared, self.service().clone());
        self.host.world(self.snapshot.clone(), grains, self.environments.clone())
    }
}

pub fn warn_of_unknown_grains<'a>(names: impl IntoIterator<Item = &'a Text>, cure: &str) {
    let names = names.into_iter().join(", ");
    if !names.is_empty() {
        say("warning", format!("grains that were not given count as absent: {names}; add them to {cure}"));
    }
}
