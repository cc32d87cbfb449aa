//! Names for what is mirrored. They are paths as configured, whatever links they lead through.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use crate::tree::{is_within, may_hold_sls, self_and_ancestors};

/// A path that somebody asked for, and how much of it they need.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchTarget {
    pub path: PathBuf,
    pub scope: WatchScope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WatchScope {
    ConfigFile,
    /// The names in a folder.
    ConfigDir,
    /// A folder and the content of all below it.
    Tree,
    /// Nothing is copied: the mirror counts what happens in the folder, with one watch however full it is.
    Activity,
    /// These three are mirrored once a compile asks for them: what is at the path, the names and kinds
    /// in a folder, and a file's bytes.
    OnDemandKind,
    OnDemandDir,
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

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WatchedPath {
    pub target: Arc<WatchTarget>,
    /// Below the subject; empty for the subject itself.
    pub path: String,
}

impl WatchedPath {
    pub(super) fn top(target: Arc<WatchTarget>) -> Self {
        Self { target, path: String::new() }
    }

    pub(super) fn with_path(&self, path: &str) -> Self {
        Self { target: self.target.clone(), path: path.to_owned() }
    }

    /// The place that an event about this name in the folder marks.
    /// `None` for names that hold no pillar: git's folder, Kubernetes' `..data`, and what is not text.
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

    /// The keys of `places` that are this place or below it.
    pub(super) fn and_below<T>(&self, places: &BTreeMap<Self, T>) -> Vec<Self> {
        let candidates = places.range(self..).map(|(place, _)| place);
        let candidates =
            candidates.take_while(|place| place.target == self.target && place.path.starts_with(&self.path));
        candidates.filter(|place| is_within(&place.path, &self.path)).cloned().collect()
    }

    /// Whether this could be, or be a folder above, an SLS file whose name matches `pattern`.
    pub fn may_hold_sls(&self, pattern: &str) -> bool {
        may_hold_sls(&self.path, pattern)
    }

    pub fn full_path(&self) -> PathBuf {
        if self.path.is_empty() { self.target.path.clone() } else { self.target.path.join(&self.path) }
    }
}
