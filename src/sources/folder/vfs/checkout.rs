//! Tells whether git is in the middle of changing a work tree.
//!
//! A checkout replaces files one by one, and only `index.lock` shows that the tree is mixed.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::WatchedPath;
use super::change::{Change, Event};
use super::stamp::Stamp;

/// A lock with no file changed for this long is held for something else, such as a commit message.
const IDLE: Duration = Duration::from_secs(3);

/// A lock this old was left by a git that crashed.
const STALE: Duration = Duration::from_secs(60);

/// The changed places that belong to a checkout still under way. While a file that `was_there` is
/// missing, that holds however slow git is, since it may be waiting for a filter such as LFS.
pub fn in_progress(
    changes: &BTreeMap<WatchedPath, Change>,
    was_there: impl Fn(&WatchedPath) -> bool,
) -> HashSet<WatchedPath> {
    let mut is_locked: HashMap<PathBuf, bool> = HashMap::default();
    let mut by_work_tree: HashMap<PathBuf, Vec<(&WatchedPath, &Change)>> = HashMap::default();
    for (place, change) in changes {
        let path = place.full_path();
        let resolved = [path.canonicalize(), place.target.path.canonicalize()];
        let mut folders = resolved.iter().flatten().chain([&path]).flat_map(|path| path.ancestors());
        let locked =
            folders.find(|&folder| *is_locked.entry(folder.into()).or_insert_with(|| has_live_lock(folder)));
        if let Some(work_tree) = locked {
            by_work_tree.entry(work_tree.into()).or_default().push((place, change));
        }
    }
    let active = by_work_tree.into_values().filter(|changes| {
        changes.iter().any(|(place, change)| {
            change.last_event.elapsed() < IDLE || change.state == Event::Removed && was_there(place)
        })
    });
    active.flatten().map(|(place, _)| place.clone()).collect()
}

/// Whether git has written its index since the file at `path` was written, as it does when a checkout ends.
pub fn has_finished_since(path: &Path, stamp: Stamp) -> bool {
    let index =
        path.ancestors().skip(1).find_map(|folder| fs::metadata(git_folder(folder).join("index")).ok());
    index.is_some_and(|index| (index.mtime(), index.mtime_nsec()) >= stamp.modified)
}

fn has_live_lock(folder: &Path) -> bool {
    let locked_at = fs::metadata(git_folder(folder).join("index.lock")).and_then(|lock| lock.modified());
    locked_at.is_ok_and(|time| time.elapsed().unwrap_or_default() < STALE)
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
