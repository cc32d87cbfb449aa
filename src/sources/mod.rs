//! Everything outside the process that a pillar can be made from, with one folder for each source.
//!
//! A [`Source`] answers one type of [`Key`] for the compiler. Sources differ in how a read learns that an answer
//! has changed:
//!
//! | Sources | How a read stays fresh | What the compiler calls |
//! |---|---|---|
//! | `folder`, `git` | They are copied into an immutable [`Snapshot`]. [`Source::sync`] brings that up to date first | `Inputs::file` and its like |
//! | `vault`, `postgres`, `http` | Each read asks again, and compiles only if the answer differs | `Inputs::look_up` |
//! | `mine` | The same, but it follows its own changes and so answers from memory | `Inputs::look_up` |
//! | `command`, `python`, `system` | Each read compiles again, and so asks again | `Inputs::run`, `Inputs::read_volatile` |
//! | `gpg` | A plaintext depends on the files of the keys, which `folder` watches | `Inputs::decrypt` |
//!
//! [`Sources`] holds them all. A read syncs them, and then compiles from a [`SourceView`], which passes each key to
//! the source of its type. `CONTRIBUTING.md` shows how to add a source.

mod command;
pub mod folder;
pub mod git;
mod gpg;
mod http;
pub mod inventory;
mod lookups;
pub mod mine;
mod outcomes;
mod postgres;
mod python;
mod registry;
pub mod snapshot;
mod source;
mod system;
mod tls;
mod vault;
mod view;

use std::sync::Arc;

pub use self::inventory::{Inventory, read_grains};
pub use self::lookups::Freshness;
use self::lookups::Lookups;
use self::registry::Registry;
pub use self::snapshot::{AccessFiles, Snapshot, SnapshotStore, Synced};
pub use self::source::{Health, Source, SourceStatus, SyncRequest, Unverified};
pub use self::view::SourceView;
#[cfg(doc)]
use crate::compiler::Key;
use crate::config::ServiceConfig;
use crate::scheduler::{JobError, Requeued};
use crate::value::{Diagnostic, ErrorKind, Fingerprint};

pub struct Sources {
    pub snapshots: Arc<SnapshotStore>,
    /// Webhooks reach it by this name.
    pub git: Arc<git::Git>,
    /// Masters send their writes to this.
    pub received_caches: Arc<mine::ReceivedCaches>,
    registry: Registry,
    lookups: Lookups,
}

impl Sources {
    pub fn new(snapshots: SnapshotStore) -> Self {
        let snapshots = Arc::new(snapshots);
        let config = snapshots.config();
        let git = Arc::new(git::Git::new(snapshots.clone()));
        // A read syncs them in this order. The folders come first, since the configuration is in them.
        let mut registry = Registry::default();
        registry.add(folder::Folders(snapshots.clone()));
        registry.add(folder::TemporaryFiles(snapshots.clone()));
        registry.add_shared(git.clone());
        registry.add(command::Commands);
        registry.add(gpg::Gpg::default());
        registry.add(http::Http::default());
        registry.add(python::Python::new(config.python.clone()));
        registry.add(vault::Vault::new(config));
        registry.add(postgres::Postgres::new(config));
        let received_caches = Arc::new(mine::ReceivedCaches::new(&config.mine_masters));
        registry.add(mine::Mine::new(received_caches.clone(), snapshots.follows_changes()));
        system::add_to(&mut registry);
        let lookups = Lookups::new(config.poll_interval);
        Self { snapshots, git, received_caches, registry, lookups }
    }

    /// Adds a source that is not one of pillard's own, as a test does.
    pub fn with(mut self, source: impl Source) -> Self {
        self.registry.add(source);
        self
    }

    /// pillard's own settings, which do not change while it runs.
    pub fn config(&self) -> &Arc<ServiceConfig> {
        self.snapshots.config()
    }

    /// The barrier's fast path: the snapshot, if no source has anything to catch up with. It never waits.
    /// `passed_barrier` is the result of the disk's barrier, if this read has been through it already.
    pub fn if_synced(
        &self,
        request: &SyncRequest,
        passed_barrier: Option<Arc<Synced>>,
    ) -> Option<Arc<Synced>> {
        let synced = passed_barrier.or_else(|| self.snapshots.if_unchanged())?;
        self.is_synced(request, &synced.snapshot).then_some(synced)
    }

    pub fn is_synced(&self, request: &SyncRequest, snapshot: &Snapshot) -> bool {
        self.registry.all().all(|source| source.is_synced(request, snapshot))
    }

    /// The barrier: a snapshot with every change that was made or announced before this call, as far as the
    /// request needs it. Also names the sources that cannot be reached, and whose last copy is used.
    pub async fn sync(
        &self,
        request: &SyncRequest<'_>,
    ) -> Result<(Arc<Synced>, Vec<Unverified>), Diagnostic> {
        let mut synced = self.snapshots.latest_synced();
        let mut unverified = Vec::new();
        for source in self.registry.all() {
            unverified.extend(source.sync(request, &mut synced).await?);
        }
        Ok((synced, unverified))
    }

    /// What one read, or one command of the CLI, compiles from.
    pub fn view(self: &Arc<Self>, snapshot: Arc<Snapshot>, freshness: Freshness) -> Arc<SourceView> {
        Arc::new(SourceView::new(self.clone(), snapshot, freshness))
    }

    /// The current period of `poll_interval`. All waiting reads share the answers that were given within it.
    pub fn poll_period(&self) -> std::ops::Range<std::time::Instant> {
        self.lookups.poll_period()
    }

    /// A number that grows whenever a watched source may give another answer.
    pub fn version(&self) -> u64 {
        self.registry.all().map(|source| source.version()).sum()
    }

    pub fn renew_logins(&self) {
        self.registry.all().for_each(|source| source.renew());
    }

    pub fn is_ready(&self, snapshot: &Snapshot) -> bool {
        self.registry.all().all(|source| source.is_ready(snapshot))
    }

    pub fn outages(&self, request: &SyncRequest, snapshot: &Snapshot) -> Vec<Fingerprint> {
        self.registry.all().flat_map(|source| source.outages(request, snapshot)).collect()
    }

    pub fn health(&self, snapshot: &Snapshot) -> Vec<Health> {
        self.registry.all().flat_map(|source| source.health(snapshot)).collect()
    }

    pub fn status(&self, view: &SourceView) -> Vec<SourceStatus> {
        self.registry.all().flat_map(|source| source.status(view)).collect()
    }
}

impl From<Requeued> for Diagnostic {
    fn from(requeued: Requeued) -> Self {
        Self::new(requeued.to_string()).with_kind(ErrorKind::Overloaded)
    }
}

impl From<JobError> for Diagnostic {
    fn from(error: JobError) -> Self {
        let kind = if error == JobError::Panicked { ErrorKind::Internal } else { ErrorKind::Overloaded };
        Self::new(error.to_string()).with_kind(kind)
    }
}
