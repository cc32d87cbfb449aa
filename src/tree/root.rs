//! A [`Root`] is one folder of `pillar_roots`, or the part of a git commit that serves as one. The compiler reads
//! both alike.

use std::path::PathBuf;
use std::sync::Arc;

use super::{File, Node, Tree};
use crate::value::{Diagnostic, Text};

#[derive(Clone, Debug)]
pub struct Root {
    /// For a git remote this is `URL@BRANCH/ROOT`, which is no path on the disk.
    pub path: PathBuf,
    pub tree: Arc<Tree>,
    /// The commit that the files are from, for a git remote.
    pub commit: Option<Text>,
    /// Why inotify cannot watch this root, if it cannot. Each read then compares the metadata of its files.
    pub polled_because: Option<String>,
}

impl Root {
    pub fn exists(&self) -> bool {
        matches!(self.tree.top(), Some(Node::Folder))
    }

    /// The file at `path` in the first of `roots` that has it.
    pub fn find_file(roots: &[Self], path: &str) -> Result<Option<Arc<File>>, Diagnostic> {
        roots.iter().find_map(|root| root.tree.file(path).transpose()).transpose()
    }
}

impl PartialEq for Root {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
            && Arc::ptr_eq(&self.tree, &other.tree)
            && self.polled_because == other.polled_because
    }
}
