//! Snapshots: the configuration, the inventory, the roots and the git remotes, as they were at one moment.
//!
//! A snapshot never changes, so a compile cannot see half of an edit, and needs no lock. `builder` makes the next one
//! from the copies of `folder` and `git`, and shares all that has not changed with the last. `store` publishes it.

mod access;
mod builder;
mod changes;
mod earlier_config;
mod revisions;
mod store;

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::RwLock;

pub use self::access::AccessFiles;
pub use self::builder::read_service_config;
pub use self::changes::ChangedFiles;
pub use self::revisions::{Revision, Revisions};
pub use self::store::{SnapshotStore, Synced};
use super::Inventory;
use super::folder::vfs::OnDemand;
use super::git::RemoteSnapshot;
use crate::compiler::SiteFiles;
use crate::compiler::inputs::{BranchSelection, Environments};
use crate::compiler::modules::CustomModules;
use crate::config::{Config, Endpoint};
use crate::tree::Root;
use crate::value::{Diagnostic, ExactHash, Fingerprint, Value};

#[derive(Debug)]
pub struct Snapshot {
    /// Counts this process's snapshots, so a later one has a greater number.
    pub generation: u64,
    pub config: Arc<Config>,
    pub inventory: Arc<Inventory>,
    /// The configured environments, and those that were asked for through `__env__`.
    pub roots: IndexMap<String, Vec<Root>>,
    pub remotes: Vec<RemoteSnapshot>,
    pub modules: Arc<CustomModules>,
    pub access_files: Arc<AccessFiles>,
    /// What templates and external pillars have read by path. It grows, and nothing in it changes.
    pub(super) on_demand: RwLock<OnDemand>,
    /// Why the configuration on disk cannot be used. `config` is then the last good one, which says what to
    /// go on watching and must not be used for an answer.
    pub config_error: Option<Diagnostic>,
    /// Why the inventory on disk cannot be used. `inventory` is then empty, and no minion's grains are known.
    pub inventory_error: Option<Diagnostic>,
    /// Those two errors, and edits that count only after a restart.
    pub rejected: Vec<Diagnostic>,
    /// The changes that led from the snapshots before this one to the next, newest first. It ends at the first
    /// step that changed more than files on the disk.
    recent_changes: Vec<Arc<ChangedFiles>>,
    revision: OnceLock<Fingerprint>,
}

impl Snapshot {
    /// Names the content, so it is equal across restarts.
    pub fn revision(&self) -> Fingerprint {
        *self.revision.get_or_init(|| {
            // Anyone can add a root that does not exist, by asking for an unknown `__env__` environment.
            let existing = self.roots.values().flatten().filter(|root| root.tree.top().is_some());
            let trees: Vec<_> = existing.map(|root| root.tree.fingerprint()).collect();
            let options = Value::Map(self.config.options.clone());
            let tips: Vec<_> = self
                .remotes
                .iter()
                .map(|remote| remote.fetched.as_ref().map(|fetched| fetched.tips()))
                .collect();
            Fingerprint::of((ExactHash(&options), self.inventory.fingerprint, trees, tips))
        })
    }

    /// What is wrong with the configuration and the inventory.
    pub fn site_errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.config_error.iter().chain(&self.inventory_error)
    }

    /// The parts that the compiler reads directly.
    pub fn files(&self) -> SiteFiles<'_> {
        SiteFiles { config: &self.config, roots: &self.roots, modules: &self.modules }
    }

    /// Whether `__env__` gives these environments roots that this snapshot has not read.
    pub fn lacks_roots_for(&self, environments: &Environments) -> bool {
        self.files().has_unread_roots(environments.dynamic_env(&self.config.settings))
    }

    /// The commit of each git remote that these environments read, in hexadecimal.
    pub fn commits<'a>(&'a self, environments: &'a Environments) -> impl Iterator<Item = String> {
        let settings = &self.config.settings;
        BranchSelection::all(settings.git_remotes(), environments, settings).filter_map(|selection| {
            let fetched = self.remote(&selection.remote.endpoint)?.fetched.as_ref()?;
            Some(selection.branches().into_iter().find_map(|branch| fetched.served_tip(branch))?.to_string())
        })
    }

    pub fn remote(&self, endpoint: &Endpoint) -> Option<&RemoteSnapshot> {
        self.remotes.iter().find(|remote| *remote.remote.endpoint == *endpoint)
    }
}
