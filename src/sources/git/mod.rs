//! Git remotes, as a source of pillar trees.
//!
//! Each remote has a bare mirror in `cache_dir` and a thread that fetches it. The `git` program fetches, because
//! it has every transport and credential helper that a site may use. gix reads the mirror. A snapshot holds one
//! fetch of each remote, so a compile sees one commit.
//!
//! A webhook announces a push. From then on, a read of that branch waits in [`Source::sync`] until a fetch has
//! brought the push, or is refused. A push that nobody announces is found by the next poll.
//!
//! `remote` holds the state that reads and the fetching thread (`fetcher`) share, and is the place to start. `store`
//! is the mirror on the disk, which `maintenance` keeps compact, and `fetched`, `commit` and `reader` read it.
//! `history` and `work_tree` read earlier commits, for `diff`, `log` and `--at`.

mod address;
mod checkouts;
mod command;
mod commit;
mod fetched;
mod fetcher;
mod history;
pub mod hooks;
mod maintenance;
mod pending_pushes;
mod reader;
mod remote;
mod remotes;
mod ssh;
mod status;
mod store;
mod sync;
mod version;
mod work_tree;

use std::sync::Arc;

use parking_lot::RwLock;

pub use self::address::{is_same_repository, repository_name};
pub use self::fetched::Fetched;
pub(super) use self::history::Branch;
pub use self::history::Commit;
use self::hooks::Hooks;
pub use self::hooks::Push;
pub use self::remotes::RemoteSnapshot;
pub(super) use self::remotes::Remotes;
pub use self::ssh::PASSPHRASE_VARIABLE;
pub(super) use self::work_tree::WorkTree;
use super::{
    Health, Snapshot, SnapshotStore, Source, SourceStatus, SourceView, SyncRequest, Synced, Unverified,
};
use crate::compiler::keys::{GitLookup, GitTree};
use crate::scheduler::Queue;
use crate::tree::Root;
use crate::value::{Diagnostic, Fingerprint};

pub struct Git {
    snapshots: Arc<SnapshotStore>,
    /// The webhooks that any replica has received, as Valkey last returned them. It stays empty without Valkey.
    pub shared_hooks: Arc<RwLock<Hooks>>,
    /// Applying a shared hook writes to the disk, which must not block the threads of the async runtime.
    hook_queue: Arc<Queue>,
}

impl Git {
    pub(super) fn new(snapshots: Arc<SnapshotStore>) -> Self {
        Self { snapshots, shared_hooks: Arc::default(), hook_queue: Queue::new("`cache_dir`", 1) }
    }

    /// Announces the pushes of new shared hooks to the remotes, so that reads wait for them.
    pub fn apply_shared_hooks(&self, snapshot: &Snapshot) {
        apply_shared_hooks(&self.shared_hooks, snapshot);
    }

    fn has_new_shared_hooks(&self, snapshot: &Snapshot) -> bool {
        snapshot
            .remotes
            .iter()
            .any(|remote_snapshot| remote_snapshot.remote.has_new_shared_hooks(&self.shared_hooks))
    }
}

fn apply_shared_hooks(hooks: &RwLock<Hooks>, snapshot: &Snapshot) {
    for remote_snapshot in &snapshot.remotes {
        remote_snapshot.remote.apply_shared_hooks(hooks);
    }
}

impl Source for Git {
    type Key = GitTree;
    const NAME: &'static str = "git";

    fn answer(&self, key: &GitTree, view: &SourceView) -> Result<GitLookup, Diagnostic> {
        let Some(RemoteSnapshot { remote, fetched: Some(fetched) }) = view.snapshot.remote(&key.endpoint)
        else {
            return Ok(GitLookup::NeverFetched);
        };
        let Some(checkout) = remote.checkout(fetched, &key.spec).map_err(Diagnostic::new)? else {
            return Ok(GitLookup::NoSuchBranch);
        };
        Ok(GitLookup::Found(Root {
            path: (&checkout.source).into(),
            tree: checkout.tree.clone(),
            commit: Some(checkout.commit.clone()),
            polled_because: None,
        }))
    }

    /// A compile reads only the mirror. The wait for the network is in `sync`.
    fn max_waiting_compiles(&self) -> Option<usize> {
        None
    }

    async fn sync(
        &self,
        request: &SyncRequest<'_>,
        synced: &mut Arc<Synced>,
    ) -> Result<Vec<Unverified>, Diagnostic> {
        let snapshot = synced.snapshot.clone();
        if snapshot.remotes.is_empty() {
            return Ok(Vec::new());
        }
        if self.has_new_shared_hooks(&snapshot) {
            let hooks = self.shared_hooks.clone();
            let snapshot = snapshot.clone();
            self.hook_queue.run(move || apply_shared_hooks(&hooks, &snapshot)).await?;
        }
        let unverified = sync::await_fetches(&snapshot, request, self.snapshots.config()).await?;
        *synced = self.snapshots.sync(Some(request.environments)).await?;
        Ok(unverified)
    }

    fn is_synced(&self, request: &SyncRequest, snapshot: &Snapshot) -> bool {
        !self.has_new_shared_hooks(snapshot)
            && snapshot
                .remotes
                .iter()
                .all(|remote_snapshot| !request.verifies && remote_snapshot.is_up_to_date())
    }

    fn outages(&self, request: &SyncRequest, snapshot: &Snapshot) -> Vec<Fingerprint> {
        sync::outages(snapshot, request, self.snapshots.config())
    }

    fn is_ready(&self, snapshot: &Snapshot) -> bool {
        snapshot.remotes.iter().all(|remote_snapshot| remote_snapshot.fetched.is_some())
    }

    fn health(&self, snapshot: &Snapshot) -> Vec<Health> {
        snapshot.remotes.iter().map(status::health).collect()
    }

    fn status(&self, view: &SourceView) -> Vec<SourceStatus> {
        let remotes = view.snapshot.config.settings.git_remotes();
        remotes.filter_map(|remote| status::of_remote(remote, view)).collect()
    }
}
