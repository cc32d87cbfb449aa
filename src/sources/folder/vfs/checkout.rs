//! Tells whether git is in the middle of changing a work tree.
//!
//! A checkout replaces files one by one, and only `index.lock` shows that the tree is a mix of two commits. While
//! that lock exists, the changes in the work tree are left pending, so that no pillar is compiled from the mix.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::WatchedPath;
use super::change::{Change, Event};
use super::stamp::Stamp;

/// If no file has changed for this long, git holds the lock for something else, such as editing a commit message.
const MAX_IDLE_TIME: Duration = Duration::from_secs(3);

/// A lock this old was left by a git that crashed.
const STALE_LOCK_AGE: Duration = Duration::from_secs(60);

/// Returns the changed paths that belong to a checkout which is still under way.
///
/// `was_there` tells whether the `Vfs` has a node at a path. While such a file is missing, the checkout counts as
/// under way even without events, since git may be waiting for a filter such as LFS.
pub fn in_progress(
    changes: &BTreeMap<WatchedPath, Change>,
    was_there: impl Fn(&WatchedPath) -> bool,
) -> HashSet<WatchedPath> {
    let mut is_locked: HashMap<PathBuf, bool> = HashMap::default();
    let mut by_work_tree: HashMap<PathBuf, Vec<(&WatchedPath, &Change)>> = HashMap::default();
    for (watched, change) in changes {
        let path = watched.full_path();
        let resolved = [path.canonicalize(), watched.target.path.canonicalize()];
        let mut folders = resolved.iter().flatten().chain([&path]).flat_map(|path| path.ancestors());
        let locked =
            folders.find(|&folder| *is_locked.entry(folder.into()).or_insert_with(|| has_live_lock(folder)));
        if let Some(work_tree) = locked {
            by_work_tree.entry(work_tree.into()).or_default().push((watched, change));
        }
    }
    let active = by_work_tree.into_values().filter(|changes| {
        changes.iter().any(|(watched, change)| {
            change.last_event.elapsed() < MAX_IDLE_TIME
                || change.state == Event::Removed && was_there(watched)
        })
    });
    active.flatten().map(|(watched, _)| watched.clone()).collect()
}

/// Whether git has written its index since the file at `path` was written, as it does when a checkout ends.
pub fn has_finished_since(path: &Path, stamp: Stamp) -> bool {
    let index =
        path.ancestors().skip(1).find_map(|folder| fs::metadata(git_folder(folder).join("index")).ok());
    index.is_some_and(|index| (index.mtime(), index.mtime_nsec()) >= stamp.modified)
}

fn has_live_lock(folder: &Path) -> bool {
    let locked_at = fs::metadata(git_folder(folder).join("index.lock")).and_then(|lock| lock.modified());
    locked_at.is_ok_and(|time| time.elapsed().unwrap_or_default() < STALE_LOCK_AGE)
}

fn git_folder(work_tree: &Path) -> PathBuf {
    let dot_git = work_tree.join(".git");
    // In a linked work tree or a submodule, `.git` is a file that names the real folder.
    if dot_git.is_file()
        && let Ok(text) = fs::read_to_string(&dot_git)
        && let Some(named) = text.strip_prefix("gitdir:")
    {
        return work_tree.join(named.trim());
    }
    dot_git
}
