//! The keys by which the `Vfs` knows what it copies. Their paths are as they were configured or asked for, with no
//! symlink resolved, so a key stays the same when a symlink is swapped.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use crate::tree::{is_within, may_hold_sls, self_and_ancestors};

/// A path that a caller has asked the `Vfs` for, and how much of it the caller needs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchTarget {
    pub path: PathBuf,
    pub scope: WatchScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WatchScope {
    /// The content of one file, such as a configuration file or the inventory.
    ConfigFile,
    /// The names in a folder.
    ConfigDir,
    /// A folder and the content of everything below it.
    Tree,
    /// Nothing is copied. The `Vfs` only counts the events in the folder, which takes one watch however many files
    /// it holds.
    Activity,
    /// The type of what is at the path. This scope and the next two are watched once a compile asks for them.
    OnDemandKind,
    /// The names in a folder, and their types.
    OnDemandDir,
    /// The content of one file.
    OnDemandFile,
}

impl WatchScope {
    pub fn is_configuration(self) -> bool {
        matches!(self, Self::ConfigFile | Self::ConfigDir)
    }

    pub fn is_on_demand(self) -> bool {
        matches!(self, Self::OnDemandKind | Self::OnDemandDir | Self::OnDemandFile)
    }
}

/// A target, or one file or folder below it. Changes and pending writes are tracked for each of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchedPath {
    pub target: Arc<WatchTarget>,
    /// Relative to the target, and empty for the target itself.
    pub path: String,
}

impl WatchedPath {
    pub(super) fn top(target: Arc<WatchTarget>) -> Self {
        Self { target, path: String::new() }
    }

    pub(super) fn with_path(&self, path: &str) -> Self {
        Self { target: self.target.clone(), path: path.to_owned() }
    }

    /// The path that is marked as changed by an event about the entry `name` of this folder. Returns `None` for
    /// names that hold no pillar: `.git`, Kubernetes' `..data` and its like, and names that are not UTF-8.
    pub(super) fn child(&self, name: &OsStr) -> Option<Self> {
        if self.target.scope == WatchScope::Activity {
            return Some(self.clone());
        }
        let is_shown = |name: &&str| {
            self.target.scope == WatchScope::OnDemandDir || *name != ".git" && !name.starts_with("..")
        };
        let name = name.to_str().filter(is_shown)?;
        Some(if self.path.is_empty() {
            self.with_path(name)
        } else {
            self.with_path(&format!("{}/{name}", self.path))
        })
    }

    pub(super) fn ancestors(&self) -> impl Iterator<Item = Self> {
        self_and_ancestors(&self.path).skip(1).map(|path| self.with_path(path))
    }

    /// Returns the keys of `paths` that are this path or below it.
    pub(super) fn self_and_descendants_in<T>(&self, paths: &BTreeMap<Self, T>) -> Vec<Self> {
        let candidates = paths.range(self..).map(|(watched, _)| watched);
        let candidates = candidates
            .take_while(|watched| watched.target == self.target && watched.path.starts_with(&self.path));
        candidates.filter(|watched| is_within(&watched.path, &self.path)).cloned().collect()
    }

    /// Whether this could be, or be a folder above, an SLS file whose name matches `pattern`.
    pub fn may_hold_sls(&self, pattern: &str) -> bool {
        may_hold_sls(&self.path, pattern)
    }

    pub fn full_path(&self) -> PathBuf {
        if self.path.is_empty() { self.target.path.clone() } else { self.target.path.join(&self.path) }
    }
}
