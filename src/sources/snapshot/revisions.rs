//! A snapshot as it would be with other commits, for `diff`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::config::{ANY_ENV, Endpoint, Folders, expand_glob};
use crate::pattern::{glob, path};
use crate::sources::Snapshot;
use crate::sources::folder::sandbox::is_work_tree;
use crate::sources::git::{RemoteSnapshot, WorkTree};
use crate::tree::{Root, Tree, is_within};
use crate::value::{Diagnostic, FileName};

impl Snapshot {
    /// With each root that lies in a git work tree as it is at `revision`. The others stay.
    pub fn at_revision(&self, revision: &str) -> Result<Self, Diagnostic> {
        let (mut earlier, mut read) = (self.copy(), HashMap::new());
        let mut at_revision = |path: &Path| -> Result<Option<Root>, Diagnostic> {
            if !read.contains_key(path) {
                let today = self.roots.values().flatten().find(|root| root.path == path);
                let refused = |cause| Diagnostic::in_file(&FileName::standalone(path), cause);
                read.insert(path.to_owned(), root_at(path, revision, today).map_err(refused)?);
            }
            Ok(read[path].clone())
        };
        for (env, roots) in &mut earlier.roots {
            let configured = &self.config.settings.roots;
            let mut then = Vec::new();
            for pattern in configured.get(env).or(configured.get(ANY_ENV)).into_iter().flatten() {
                let pattern = pattern.to_string_lossy().replace(ANY_ENV, env);
                let today = roots.iter().filter(|root| {
                    root.path == Path::new(&pattern) || glob::matches(&pattern, &root.path.to_string_lossy())
                });
                // A glob may have found other folders then.
                let folder = Path::new(path::split(glob::literal_prefix(&pattern)).0);
                let paths = match glob::is_glob(&pattern).then(|| at_revision(folder)).transpose()?.flatten()
                {
                    Some(mut above) => {
                        let below = Path::new(&pattern).strip_prefix(folder).unwrap_or(folder);
                        expand_glob(below, &mut above)?.iter().map(|found| folder.join(found)).collect()
                    }
                    None => Vec::from_iter(today.map(|root| root.path.clone())),
                };
                for path in paths {
                    then.extend(
                        at_revision(&path)?.or_else(|| roots.iter().find(|root| root.path == path).cloned()),
                    );
                }
            }
            *roots = then;
        }
        if read.values().all(Option::is_none) {
            if let Some(absent) = self.roots.values().flatten().next().filter(|root| !root.exists()) {
                let cause = "there is no such folder; correct the root, or use --ref for git remotes";
                return Err(Diagnostic::in_file(&FileName::standalone(&absent.path), cause));
            }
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
            let is_its = |pinned: &&mut RemoteSnapshot| *pinned.remote.endpoint == **endpoint;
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
            modules: self.modules.clone(),
            access_files: self.access_files.clone(),
            on_demand: Default::default(),
            config_error: self.config_error.clone(),
            inventory_error: self.inventory_error.clone(),
            rejected: self.rejected.clone(),
            recent_changes: Vec::new(),
            revision: OnceLock::new(),
        }
    }
}

/// Its files keep their names, so those that have not changed are the same inputs.
fn root_at(path: &Path, revision: &str, today: Option<&Root>) -> Result<Option<Root>, String> {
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
    let work_tree = WorkTree(&top);
    let mut nodes = work_tree.read(revision, &below, "", &path.display().to_string())?;
    // What git ignores is in no commit, and counts as unchanged.
    for ignored in work_tree.ignored(&below)? {
        let on_disk = today.iter().flat_map(|root| root.tree.nodes.range(ignored.clone()..));
        let on_disk = on_disk.take_while(|(path, _)| path.starts_with(&ignored));
        for (path, node) in on_disk.filter(|(path, _)| is_within(path, &ignored)) {
            nodes.entry(path.clone()).or_insert_with(|| node.clone());
        }
    }
    Ok(Some(Root {
        path: path.to_owned(),
        tree: Arc::new(Tree::new(nodes)),
        commit: None,
        polled_because: None,
    }))
}

/// With paths that start at it.
impl Folders for Root {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let listing = self.tree.listing(&path::below_root(&folder.to_string_lossy()).unwrap_or_default())?;
        Ok(listing.iter().flat_map(|listing| &listing.children).map(|child| child.name.to_string()).collect())
    }
}
