//! Names for what is mirrored. They are paths as configured, whatever links they lead through.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use crate::source::tree::{is_within, may_hold_sls, self_and_ancestors};

/// A path that somebody asked for, and how much of it they need.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Subject {
    pub path: PathBuf,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Extent {
    File,
    /// The names in a folder.
    Listing,
    /// A folder and the content of all below it.
    Tree,
    /// Nothing is copied: the mirror counts what happens in the folder, with one watch however full it is.
    Activity,
    /// These three are mirrored once a compile asks for them: what is at the path, the names and kinds
    /// in a folder, and a file's bytes.
    Kind,
    Entries,
    Content,
}

impl Extent {
    pub fn is_configuration(self) -> bool {
        matches!(self, Self::File | Self::Listing)
    }

    pub fn is_on_demand(self) -> bool {
        matches!(self, Self::Kind | Self::Entries | Self::Content)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub subject: Arc<Subject>,
    /// Below the subject; empty for the subject itself.
    pub path: String,
}

impl Place {
    pub(super) fn top(subject: Arc<Subject>) -> Self {
        Self { subject, path: String::new() }
    }

    pub(super) fn with_path(&self, path: &str) -> Self {
        Self { subject: self.subject.clone(), path: path.to_owned() }
    }

    /// The place that an event about this name in the folder marks.
    /// `None` for names that hold no pillar: git's folder, Kubernetes' `..data`, and what is not text.
    pub(super) fn child(&self, name: &OsStr) -> Option<Self> {
        if self.subject.extent == Extent::Activity {
            return Some(self.clone());
        }
        let is_shown = |name: &&str| {
            self.subject.extent == Extent::Entries || *name != ".git" && !name.starts_with("..")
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
        let candidates = candidates
            .take_while(|place| place.subject == self.subject && place.path.starts_with(&self.path));
        candidates.filter(|place| is_within(&place.path, &self.path)).cloned().collect()
    }

    /// Whether this could be, or be a folder above, an SLS file whose name matches `pattern`.
    pub fn may_hold_sls(&self, pattern: &str) -> bool {
        may_hold_sls(&self.path, pattern)
    }

    pub fn full_path(&self) -> PathBuf {
        if self.path.is_empty() { self.subject.path.clone() } else { self.subject.path.join(&self.path) }
    }
}
