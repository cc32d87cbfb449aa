//! Files and folders on this host: the pillar roots, and any path that a template names.
//!
//! `vfs` keeps a copy of them in memory and follows inotify's events, and each snapshot is made from that copy.
//! The roots are copied whole. Any other path is copied, and watched, from the first time that it is asked for.
//!
//! This source's `sync` is the read barrier of [`SnapshotStore`]: it takes every event that the kernel has queued.
//! A file that is still being saved keeps its old content, and is listed as a pending write. A read that depends
//! on one waits for it, and no other read does.

pub(super) mod file_systems;
pub(super) mod mounts;
mod pending_writes;
pub(super) mod sandbox;
mod unfinished;
pub(super) mod vfs;

use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

pub use self::pending_writes::PENDING_WRITE_TIMEOUT;
pub(super) use self::pending_writes::RECHECK_INTERVAL;
use self::vfs::Vfs;
pub use self::vfs::{WatchMode, WatchScope, WatchTarget, WatchedPath};
use super::{
    Health, Snapshot, SnapshotStore, Source, SourceStatus, SourceView, SyncRequest, Synced, Unverified,
};
use crate::compiler::keys::{PathLookup, PathQuery, ReadPath, UnwatchIfGone};
use crate::config::ANY_ENV;
use crate::limits;
use crate::tree::{Root, Tree};
use crate::value::Diagnostic;

pub struct Folders(pub(super) Arc<SnapshotStore>);

impl Source for Folders {
    type Key = ReadPath;
    const NAME: &'static str = "the disk";

    fn answer(&self, key: &ReadPath, view: &SourceView) -> Result<PathLookup, Diagnostic> {
        Ok(match watch_target(&key.path, key.query) {
            None => PathLookup::Watched(Arc::default()),
            Some(target) if key.effects_so_far == 0 => self.read(&view.snapshot, &target),
            Some(target) if !self.0.follows_changes() => PathLookup::Watched(read_unwatched(&target)),
            Some(target) => self.read_after_effects(view, key.effects_so_far, &target),
        })
    }

    /// Only the first read of a path goes to the disk.
    fn max_waiting_compiles(&self) -> Option<usize> {
        None
    }

    async fn sync(
        &self,
        request: &SyncRequest<'_>,
        synced: &mut Arc<Synced>,
    ) -> Result<Vec<Unverified>, Diagnostic> {
        *synced = self.0.sync(Some(request.environments)).await?;
        Ok(Vec::new())
    }

    fn is_synced(&self, request: &SyncRequest, snapshot: &Snapshot) -> bool {
        !snapshot.lacks_roots_for(request.environments)
    }

    /// Minions choose the environments of `__env__`, so only those in the configuration become labels.
    fn health(&self, snapshot: &Snapshot) -> Vec<Health> {
        let settings = &snapshot.config.settings;
        let configured = snapshot.roots.iter().filter(|(env, _)| settings.roots.contains_key(*env));
        let health = configured.filter_map(|(env, roots)| {
            let is_up = roots.iter().any(Root::exists);
            // A site that uses git needs neither of Salt's default folders.
            let is_expected = !roots.is_empty() && !settings.has_default_roots && env != ANY_ENV;
            (is_up || is_expected).then(|| Health {
                kind: "folder",
                name: env.clone(),
                error: (!is_up).then(|| NO_SUCH_FOLDER.into()),
                is_behind: false,
                last_verified: is_up.then(SystemTime::now),
            })
        });
        health.collect()
    }

    fn status(&self, view: &SourceView) -> Vec<SourceStatus> {
        let environments = view.snapshot.roots.iter();
        environments.flat_map(|(env, roots)| roots.iter().map(|root| status_of(env, root))).collect()
    }
}

const NO_SUCH_FOLDER: &str = "there is no such folder";

fn status_of(env: &str, root: &Root) -> SourceStatus {
    let unreadable = root.tree.unreadable().next().map(|(_, error)| error.to_string());
    SourceStatus {
        kind: "folder",
        name: root.path.display().to_string(),
        environment: env.to_owned(),
        revision: root.exists().then(|| root.tree.fingerprint().to_string()),
        last_verified: Some(SystemTime::now()),
        last_error: unreadable.or_else(|| (!root.exists()).then(|| NO_SUCH_FOLDER.into())),
        polled_because: root.polled_because.clone(),
        ..SourceStatus::default()
    }
}

impl Folders {
    /// The target as it was when `snapshot` was made.
    fn read(&self, snapshot: &Snapshot, target: &WatchTarget) -> PathLookup {
        if let Some(tree) = snapshot.on_demand.read().trees.get(target) {
            return PathLookup::Watched(tree.clone());
        }
        if file_systems::is_generated(&target.path) {
            return PathLookup::Unwatchable(read_unwatched(target));
        }
        limits::without_limits(|| self.0.watch(snapshot, target))
            .map_or(PathLookup::SnapshotOutdated, PathLookup::Watched)
    }

    /// The target as the compile's last command left it. All paths that are read before the next command come
    /// from one snapshot, unless one of them is still being saved.
    fn read_after_effects(&self, view: &SourceView, effects: u32, target: &WatchTarget) -> PathLookup {
        let mut latest = view.after_effects.lock();
        latest.take_if(|(made_after, _)| *made_after != effects);
        let deadline = Instant::now() + PENDING_WRITE_TIMEOUT;
        while Instant::now() < deadline {
            let (_, synced) = latest
                .get_or_insert_with(|| (effects, limits::without_limits(|| self.0.sync_blocking(None))));
            if !synced.is_being_written(target) {
                match self.read(&synced.snapshot, target) {
                    PathLookup::SnapshotOutdated => {}
                    found => return found,
                }
            }
            *latest = None;
            std::thread::sleep(RECHECK_INTERVAL);
        }
        PathLookup::SnapshotOutdated
    }
}

/// Stops watching the files that commands make and delete again, whose names would otherwise pile up.
pub struct TemporaryFiles(pub(super) Arc<SnapshotStore>);

impl Source for TemporaryFiles {
    type Key = UnwatchIfGone;
    const NAME: &'static str = "the disk";

    fn answer(&self, key: &UnwatchIfGone, _: &SourceView) -> Result<bool, Diagnostic> {
        let is_gone = !Path::new(key.path.as_str()).exists();
        if is_gone && let Some(target) = watch_target(&key.path, key.query) {
            limits::without_limits(|| self.0.unwatch(&target));
        }
        Ok(is_gone)
    }

    fn max_waiting_compiles(&self) -> Option<usize> {
        None
    }
}

/// `None` for what names nothing, such as empty text.
fn watch_target(path: &str, query: PathQuery) -> Option<WatchTarget> {
    let path = std::path::absolute(path).ok().filter(|_| !path.contains('\0'))?;
    let scope = match query {
        PathQuery::Kind => WatchScope::OnDemandKind,
        PathQuery::Entries => WatchScope::OnDemandDir,
        PathQuery::Content => WatchScope::OnDemandFile,
    };
    Some(WatchTarget { path: path.components().collect(), scope })
}

/// The disk as it is at this instant.
pub fn read_unwatched(target: &WatchTarget) -> Arc<Tree> {
    Vfs::new(WatchMode::ReadOnce).tree(target)
}

/// A folder that pillard may read and a template may not, as it is now.
pub fn read_privileged_tree(folder: &Path) -> Arc<Tree> {
    Vfs::new(WatchMode::ReadOnce)
        .privileged_tree(&WatchTarget { path: folder.to_owned(), scope: WatchScope::Tree })
}
