//! A snapshot as it would be with other commits, for `diff`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::fence::is_work_tree;
use super::git::{Pinned, WorkTree};
use super::{Root, Snapshot};
use crate::config::Endpoint;
use crate::value::{Diagnostic, FileName};

impl Snapshot {
    /// With each root that lies in a git work tree as it is at `revision`. The others stay.
    pub fn at_revision(&self, revision: &str) -> Result<Self, Diagnostic> {
        let (mut earlier, mut read) = (self.copy(), HashMap::new());
        for root in earlier.roots.values_mut().flatten() {
            if !read.contains_key(&root.path) {
                let refused = |cause| Diagnostic::in_file(&FileName::standalone(&root.path), cause);
                read.insert(root.path.clone(), root_at(&root.path, revision).map_err(refused)?);
            }
            *root = read[&root.path].clone().unwrap_or_else(|| root.clone());
        }
        if read.values().all(Option::is_none) {
            return Err(Diagnostic::new(
                "no root lies in a git work tree; point `pillar_roots` into a clone, or use --ref for git remotes",
            ));
        }
        Ok(earlier)
    }

    /// With `branch` in the place of each of these branches, in the remotes that have it.
    pub fn on_branch(&self, branch: &str, replaced: &[(&Endpoint, &str)]) -> Result<Self, Diagnostic> {
        let mut later = self.copy();
        for (endpoint, name) in replaced {
            let is_its = |pinned: &&mut Pinned| *pinned.remote.endpoint == **endpoint;
            for fetched in later.remotes.iter_mut().filter(is_its).flat_map(|pinned| &mut pinned.fetched) {
                *fetched =
                    fetched.tip(branch).map_or(fetched.clone(), |tip| fetched.with_branch_at(name, tip));
            }
        }
        if later.remotes == self.remotes {
            return Err(Diagnostic::new(if replaced.is_empty() {
                "no git remote serves this environment; use --against for folders".into()
            } else {
                format!("no git remote has the branch or tag {branch:?}; push it, or correct --ref")
            }));
        }
        Ok(later)
    }

    fn copy(&self) -> Self {
        Self {
            generation: self.generation,
            config: self.config.clone(),
            inventory: self.inventory.clone(),
            roots: self.roots.clone(),
            remotes: self.remotes.clone(),
            plugins: self.plugins.clone(),
            access_files: self.access_files.clone(),
            on_demand: Default::default(),
            rejected: self.rejected.clone(),
            revision: OnceLock::new(),
        }
    }
}

/// Its files keep their names, so those that have not changed are the same inputs.
fn root_at(path: &Path, revision: &str) -> Result<Option<Root>, String> {
    let in_work_tree = |path: &Path| {
        let top = path.ancestors().find(|folder| is_work_tree(folder))?;
        Some((top.to_owned(), path.strip_prefix(top).ok()?.to_str()?.to_owned()))
    };
    let is_plain = |path: &&Path| path.iter().all(|name| name != "..");
    let found = Some(path)
        .filter(is_plain)
        .and_then(in_work_tree)
        .or_else(|| in_work_tree(&path.canonicalize().ok()?));
    let Some((top, below)) = found else { return Ok(None) };
    let tree: Arc<_> = WorkTree(&top).read(revision, &below, path.display().to_string())?;
    Ok(Some(Root { path: path.to_owned(), tree, polled_because: None }))
}
