//! Reads the history of a clone on this host.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use gix::ObjectId;

use super::commit::{self, Part};
use crate::source::Tree;

/// Its top folder.
pub struct WorkTree<'a>(pub &'a Path);

impl WorkTree<'_> {
    /// The files of `folder` at `revision`, named as if they were below `source`.
    pub fn read(&self, revision: &str, folder: &str, source: String) -> Result<Arc<Tree>, String> {
        let repository = gix::open_opts(self.0, gix::open::Options::isolated())
            .map_err(|error| format!("its git repository cannot be opened: {error}"))?;
        let part = Part { branch: revision.into(), root: folder.into(), mountpoint: String::new() };
        Ok(commit::read_as(&repository, self.resolve(revision)?, source, &part, None)?.tree)
    }

    fn resolve(&self, revision: &str) -> Result<ObjectId, String> {
        let mut git = Command::new("git");
        git.env("GIT_DIR", self.0.join(".git")).args([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
        ]);
        let found = git.arg(format!("{revision}^{{commit}}")).output();
        let found = found.map_err(|error| format!("git cannot be run: {error}; install it"))?;
        ObjectId::from_hex(found.stdout.trim_ascii()).map_err(|_| {
            format!("its git repository has no revision {revision:?}; correct --against, or fetch it if the clone is shallow")
        })
    }
}
