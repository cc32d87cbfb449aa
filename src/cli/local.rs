//! A site as it is now, for the commands that compile without a server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::environments::EnvironmentArgs;
use super::site::SiteArgs;
use super::{Refused, say};
use crate::compiler::inputs::{CompileContext, Environments, Grains};
use crate::config::ServiceConfig;
use crate::inspect::passes;
use crate::service::grains::StoredReports;
use crate::sources::folder::WatchMode;
use crate::sources::{Freshness, Snapshot, SnapshotStore, SourceView, Sources, SyncRequest, read_grains};
use crate::value::{Diagnostic, ErrorKind, Map, Row, Table, Text};

pub struct Local {
    sources: Arc<Sources>,
    /// All minions are compiled from this one.
    pub view: Arc<SourceView>,
    pub environments: Environments,
    /// Whether `--inventory` has said which minions are meant.
    has_inventory_option: bool,
}

/// Minions to compile, and the reports that their grains were taken from.
pub struct Minions {
    pub contexts: Vec<CompileContext>,
    pub reports: StoredReports,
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
        let local = Local::open(&self.site, &self.environments, WatchMode::ReadOnce, |service| {
            service.inventory = inventory.or(service.inventory.take());
            adjust(service);
        })?;
        Ok(Local { has_inventory_option: self.inventory.is_some(), ..local })
    }
}

impl Local {
    /// Git remotes are fetched first.
    pub fn open(
        site: &SiteArgs,
        asked: &EnvironmentArgs,
        watch_mode: WatchMode,
        adjust: impl FnOnce(&mut ServiceConfig),
    ) -> Result<Self, Diagnostic> {
        let environments =
            Environments::new(asked.pillarenv.as_deref(), asked.saltenv.as_deref()).map_err(wrong_option)?;
        let site = site.site().map_err(wrong_option)?;
        let sources = Arc::new(Sources::new(SnapshotStore::open(site, watch_mode, adjust)?));
        let view = sources.view(sources.snapshots.latest(), Freshness::Since(Instant::now()));
        let mut local =
            Self { view, sources, environments: environments.clone(), has_inventory_option: false };
        local.fetch_for(&environments)?;
        Ok(local)
    }

    pub fn fetch_for(&mut self, environments: &Environments) -> Result<(), Diagnostic> {
        let request = SyncRequest { environments, verifies: self.service().git_verify, arrived: None };
        let (synced, unverified) = pollster::block_on(self.sources.sync(&request))?;
        unverified.iter().for_each(|source| say("warning", &source.cause));
        self.view = self.view_of(synced.snapshot.clone());
        Ok(())
    }

    pub fn view_of(&self, snapshot: Arc<Snapshot>) -> Arc<SourceView> {
        self.sources.view(snapshot, Freshness::Since(Instant::now()))
    }

    pub fn service(&self) -> &Arc<ServiceConfig> {
        self.sources.config()
    }

    /// The ways of asking that it takes to read every environment.
    pub fn passes(&self) -> Vec<(Option<String>, Environments)> {
        passes(&self.context(Text::default(), None, None))
    }

    /// One minion. A `grains_file` is all its grains, for which the site must be opened with [`use_grains_file`].
    pub fn minion(&self, id: &str, grains_file: Option<&Path>) -> Result<Minions, Diagnostic> {
        if let Some(path) = grains_file {
            let declared = Table::default().row(&*read_grains(path, id)?);
            let contexts = vec![self.context(id.into(), Some(declared), None)];
            return Ok(Minions { contexts, reports: StoredReports::default() });
        }
        self.view.snapshot.inventory.check_trusted_grains(id, self.service())?;
        let reports = if self.needs_report(id) {
            StoredReports::load(self.service(), |other| other == id)
        } else {
            StoredReports::default()
        };
        Ok(Minions { contexts: vec![self.as_the_server_has(id.into(), &reports)], reports })
    }

    /// The minions of the inventory.
    pub fn listed_minions(&self) -> Minions {
        let inventory = &self.view.snapshot.inventory;
        inventory.not_returned.values().for_each(|warning| say("warning", warning));
        let reports = if inventory.ids().any(|id| self.needs_report(id)) {
            StoredReports::load(self.service(), |id| inventory.names(id) && self.needs_report(id))
        } else {
            StoredReports::default()
        };
        let contexts = inventory.ids().map(|id| self.as_the_server_has(id.clone(), &reports)).collect();
        Minions { contexts, reports }
    }

    /// Those of the inventory, and those whose reports a server of this site has kept.
    pub fn known_minions(&self) -> Result<Minions, Diagnostic> {
        let inventory = &self.view.snapshot.inventory;
        inventory.not_returned.values().for_each(|warning| say("warning", warning));
        let reports = StoredReports::load(self.service(), |id| self.needs_report(id));
        if let Some(cause) = &reports.failure {
            if !self.service().inventory_complete && !self.has_inventory_option {
                return Err(Diagnostic::new(format!(
                    "the stored reports cannot be read, so the minions and their grains are not known: {cause}. \
                    To go by an inventory alone, give --inventory"
                )));
            }
            say("warning", format!("minions that the inventory does not list are left out: {cause}"));
        }
        let ids = inventory.ids().chain(reports.by_minion.keys().filter(|id| !inventory.names(id)));
        let contexts: Vec<_> = ids.map(|id| self.as_the_server_has(id.clone(), &reports)).collect();
        if contexts.is_empty() {
            return Err(Diagnostic::new(
                "no minion is known; give --inventory a file of `id: grains`, or set `inventory` under `pillard:`",
            ));
        }
        Ok(Minions { contexts, reports })
    }

    /// Under `inventory_complete`, the server compiles a listed minion's pillar from the inventory alone.
    fn needs_report(&self, id: &str) -> bool {
        !(self.service().inventory_complete && self.view.snapshot.inventory.minions.contains_key(id))
    }

    fn as_the_server_has(&self, id: Text, reports: &StoredReports) -> CompileContext {
        let declared = self.view.snapshot.inventory.minions.get(&id).cloned();
        let reported = reports.of(&id);
        let lacks_inventory = self.view.snapshot.inventory.check_trusted_grains(&id, self.service()).is_err();
        let mut context = self.context(id, declared, reported.filter(|_| !lacks_inventory));
        context.grains.lacks_inventory = lacks_inventory;
        context
    }

    fn context(&self, id: Text, declared: Option<Row>, reported: Option<Arc<Map>>) -> CompileContext {
        let grains = Grains { reported, ..Grains::declared_only(id, declared, self.service().clone()) };
        CompileContext::new(self.view.clone(), grains, self.environments.clone())
    }
}

fn wrong_option(error: impl ToString) -> Diagnostic {
    Diagnostic::new(error.to_string()).with_kind(ErrorKind::Config)
}

/// The file of `--grains` stands in for the inventory, and a grain that it lacks is absent.
pub fn use_grains_file(service: &mut ServiceConfig) {
    service.inventory = None;
    service.inventory_complete = true;
}
