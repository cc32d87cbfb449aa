//! Opens a site for the commands that compile without a server, such as `compile` and `diff`.
//!
//! [`LocalSite`] takes a snapshot, fetches the git remotes, and makes a [`CompileContext`] for each minion. The grains
//! come from the inventory and from the reports that a server has stored, so that a command gives the same pillar as
//! the server would.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::environments::EnvironmentArgs;
use super::revisions::{HOW_OLD_COMMITS_COMPILE, Past};
use super::site::SiteArgs;
use super::{CommandFailed, say};
use crate::compiler::inputs::{CompileContext, Environments, Grains};
use crate::config::ServiceConfig;
use crate::inspect::passes;
use crate::service::grains::StoredReports;
use crate::sources::folder::WatchMode;
use crate::sources::snapshot::Revisions;
use crate::sources::{Freshness, Snapshot, SnapshotStore, SourceView, Sources, SyncRequest, read_grains};
use crate::value::{Diagnostic, ErrorKind, Row, Table, Text};

/// The sources of a site, opened by this process.
pub struct LocalSite {
    sources: Arc<Sources>,
    /// All minions are compiled from this view, so that they see the same files.
    pub view: Arc<SourceView>,
    pub environments: Environments,
    /// Whether the minions were named with `--inventory`.
    has_inventory_option: bool,
}

/// Minions to compile, and the reports that their grains were taken from.
pub struct Minions {
    pub contexts: Vec<CompileContext>,
    pub reports: StoredReports,
}

/// The options that say which site, minions and environment are meant.
#[derive(clap::Args)]
pub struct MinionSelectionArgs {
    #[command(flatten)]
    site: SiteArgs,

    /// A YAML or JSON file that maps minion ids to grains. It replaces the configured inventory
    #[arg(long, short, value_name = "FILE")]
    inventory: Option<PathBuf>,

    #[command(flatten)]
    pub environments: EnvironmentArgs,
}

impl MinionSelectionArgs {
    /// Whether any option says where the site is.
    pub fn names_a_site(&self) -> bool {
        self.site.is_given() || self.inventory.is_some()
    }

    pub fn open(&self, adjust: impl FnOnce(&mut ServiceConfig)) -> Result<LocalSite, CommandFailed> {
        let inventory = self.inventory.as_deref().map(std::path::absolute).transpose()?;
        let local = LocalSite::open(&self.site, &self.environments, WatchMode::ReadOnce, |service| {
            service.inventory = inventory.or(service.inventory.take());
            adjust(service);
        })?;
        Ok(LocalSite { has_inventory_option: self.inventory.is_some(), ..local })
    }
}

impl LocalSite {
    /// Reads the site and fetches its git remotes. `adjust` may change pillard's own configuration first.
    pub fn open(
        site: &SiteArgs,
        asked: &EnvironmentArgs,
        watch_mode: WatchMode,
        adjust: impl FnOnce(&mut ServiceConfig),
    ) -> Result<Self, Diagnostic> {
        let environments =
            Environments::new(asked.pillarenv.as_deref(), asked.saltenv.as_deref()).map_err(option_error)?;
        let site = site.site().map_err(option_error)?;
        let sources = Arc::new(Sources::new(SnapshotStore::open(site, watch_mode, adjust)?));
        let view = sources.view(sources.snapshots.latest(), Freshness::Since(Instant::now()));
        let mut local =
            Self { view, sources, environments: environments.clone(), has_inventory_option: false };
        local.fetch_for(&environments)?;
        Ok(local)
    }

    /// Syncs the sources for these environments, and moves [`LocalSite::view`] to the resulting snapshot.
    pub fn fetch_for(&mut self, environments: &Environments) -> Result<(), Diagnostic> {
        let request = SyncRequest { environments, verifies: self.service().git_verify, arrived: None };
        let (synced, unverified) = pollster::block_on(self.sources.sync(&request))?;
        for source in unverified.iter() {
            say("warning", &source.cause);
        }
        self.view = self.view_of(synced.snapshot.clone());
        Ok(())
    }

    /// Moves [`LocalSite::view`] to an earlier revision, and says what stays as it is today. An old commit is not
    /// trusted, so the site must have been opened for a review.
    pub fn go_back_to(&mut self, name: &str) -> Result<(), Diagnostic> {
        let mut revisions = Revisions::of_site(self.view.snapshot.clone(), &self.environments)?;
        let past = Past::named(name, &mut revisions, &[])?;
        self.view = self.view_of(past.snapshot);
        say("note", format!("this is {}, {HOW_OLD_COMMITS_COMPILE}", past.description));
        Ok(())
    }

    pub fn view_of(&self, snapshot: Arc<Snapshot>) -> Arc<SourceView> {
        self.sources.view(snapshot, Freshness::Since(Instant::now()))
    }

    pub fn service(&self) -> &Arc<ServiceConfig> {
        self.sources.config()
    }

    /// The requests that each minion must be compiled with to read every environment. See [`passes`].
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
        Ok(Minions { contexts: vec![self.context_with_stored_grains(id.into(), &reports)], reports })
    }

    /// The minions that the inventory lists.
    pub fn listed_minions(&self) -> Minions {
        let inventory = &self.view.snapshot.inventory;
        for warning in inventory.not_returned.values() {
            say("warning", warning);
        }
        let reports = if inventory.ids().any(|id| self.needs_report(id)) {
            StoredReports::load(self.service(), |id| inventory.has_entry_for(id) && self.needs_report(id))
        } else {
            StoredReports::default()
        };
        let contexts =
            inventory.ids().map(|id| self.context_with_stored_grains(id.clone(), &reports)).collect();
        Minions { contexts, reports }
    }

    /// The minions that the inventory lists, and those whose reports a server of this site has stored.
    pub fn known_minions(&self) -> Result<Minions, Diagnostic> {
        let inventory = &self.view.snapshot.inventory;
        for warning in inventory.not_returned.values() {
            say("warning", warning);
        }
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
        let ids = inventory.ids().chain(reports.by_minion.keys().filter(|id| !inventory.has_entry_for(id)));
        let contexts: Vec<_> = ids.map(|id| self.context_with_stored_grains(id.clone(), &reports)).collect();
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

    /// A context with the grains that the server would use for this minion.
    fn context_with_stored_grains(&self, id: Text, reports: &StoredReports) -> CompileContext {
        let declared = self.view.snapshot.inventory.minions.get(&id).cloned();
        let reported = reports.of(&id);
        let lacks_inventory = self.view.snapshot.inventory.check_trusted_grains(&id, self.service()).is_err();
        let mut context = self.context(id, declared, reported.filter(|_| !lacks_inventory));
        context.grains.lacks_inventory = lacks_inventory;
        context
    }

    fn context(&self, id: Text, declared: Option<Row>, reported: Option<Row>) -> CompileContext {
        let grains = Grains { reported, ..Grains::declared_only(id, declared, self.service().clone()) };
        CompileContext::new(self.view.clone(), grains, self.environments.clone())
    }
}

fn option_error(error: impl ToString) -> Diagnostic {
    Diagnostic::new(error.to_string()).with_kind(ErrorKind::Config)
}

/// The file of `--grains` stands in for the inventory, and a grain that it lacks is absent.
pub fn use_grains_file(service: &mut ServiceConfig) {
    service.inventory = None;
    service.inventory_complete = true;
}
