//! Reads `ext_pillar` as it was at an earlier revision, for `diff`, `log` and `--at`. Vault's paths and SQL queries
//! stand there, so a site that keeps its master configuration beside its pillar can review a change of one.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use itertools::Itertools;

use super::Snapshot;
use crate::config::{Config, Disk, Folders};
use crate::sources::folder::sandbox::is_work_tree;
use crate::sources::git::WorkTree;
use crate::tree::{Nodes, Tree, is_within};
use crate::value::{Diagnostic, FileName};

impl Snapshot {
    /// `None` unless the configuration is in this work tree, and its `ext_pillar` was another at `commit`.
    pub(super) fn config_at(
        &self,
        work_tree: &mut WorkTree,
        commit: ObjectId,
    ) -> Result<Option<Config>, Diagnostic> {
        let Some((file, folder)) = self.config.file.as_ref().and_then(|file| Some((file, file.parent()?)))
        else {
            return Ok(None);
        };
        if folder.ancestors().find(|folder| is_work_tree(folder)) != Some(&work_tree.top) {
            return Ok(None);
        }
        let below = folder.strip_prefix(&work_tree.top).unwrap_or(folder).to_string_lossy();
        let tree = work_tree.read(commit, &below, &folder.display().to_string(), Nodes::new());
        let tree = tree.map_err(|cause| Diagnostic::in_file(&FileName::standalone(file), cause))?;
        let mut earlier =
            FolderAtRevision { folder: folder.into(), tree, ignored: work_tree.ignored(&below) };
        Ok(self.config.with_earlier_ext_pillar(&mut CurrentDisk, &mut earlier))
    }
}

/// The disk, with one folder as it was at a revision.
struct FolderAtRevision {
    folder: PathBuf,
    tree: Arc<Tree>,
    /// What git ignores is in no commit, and counts as unchanged.
    ignored: Vec<String>,
}

impl FolderAtRevision {
    /// The path within the tree, if git decides what is there.
    fn tracked<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let below = path.strip_prefix(&self.folder).ok()?.to_str()?;
        Some(below).filter(|_| !below.contains("..") && !self.ignored.iter().any(|it| is_within(below, it)))
    }
}

impl Disk for FolderAtRevision {
    fn read(&mut self, path: &Path) -> Result<Option<Arc<[u8]>>, Diagnostic> {
        let Some(below) = self.tracked(path) else { return CurrentDisk.read(path) };
        Ok(self.tree.file(below)?.map(|file| file.shared_bytes()))
    }
}

impl Folders for FolderAtRevision {
    /// A name that is only on the disk does no harm, since reading it finds nothing.
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let listing = self.tracked(folder).map(|below| self.tree.listing(below)).transpose()?.flatten();
        let tracked =
            listing.iter().flat_map(|listing| &listing.children).map(|child| child.name.to_string());
        Ok(tracked.chain(CurrentDisk.list(folder)?).sorted().dedup().collect())
    }
}

struct CurrentDisk;

impl Disk for CurrentDisk {
    fn read(&mut self, path: &Path) -> Result<Option<Arc<[u8]>>, Diagnostic> {
        match std::fs::read(path) {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(error) if error.kind() == NotFound => Ok(None),
            Err(error) => Err(Diagnostic::in_file(&FileName::standalone(path), error.to_string())),
        }
    }
}

impl Folders for CurrentDisk {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).sorted().collect())
    }
}
