//! Derives a snapshot with other commits from the current one, for `pillard diff`. `--against` reads the roots from
//! an earlier revision of their work tree, and `--ref` puts another branch in place of a git remote's own.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::config::{ANY_ENV, Endpoint, Folders, expand_glob};
use crate::pattern::{glob, path};
use crate::sources::Snapshot;
use crate::sources::folder::sandbox::is_work_tree;
use crate::sources::git::WorkTree;
use crate::tree::{Root, Tree, is_within};
use crate::value::{Diagnostic, FileName};

impl Snapshot {
    /// A copy in which each root that lies in a git work tree is as it was at `revision`. Other roots are unchanged.
    pub fn at_revision(&self, revision: &str) -> Result<Self, Diagnostic> {
        let mut earlier = self.copy();
        let mut read = HashMap::new();
        let mut at_revision = |path: &Path| -> Result<Option<Root>, Diagnostic> {
            if !read.contains_key(path) {
                let current = self.roots.values().flatten().find(|root| root.path == path);
                let refused = |cause| Diagnostic::in_file(&FileName::standalone(path), cause);
                read.insert(path.to_owned(), root_at(path, revision, current).map_err(refused)?);
            }
            Ok(read[path].clone())
        };
        for (env, roots) in &mut earlier.roots {
            let configured = &self.config.settings.roots;
            let mut earlier_roots = Vec::new();
            for pattern in configured.get(env).or(configured.get(ANY_ENV)).into_iter().flatten() {
                let pattern = pattern.to_string_lossy().replace(ANY_ENV, env);
                let current = roots.iter().filter(|root| {
                    root.path == Path::new(&pattern) || glob::matches(&pattern, &root.path.to_string_lossy())
                });
                // A glob may have matched other folders at that revision, so it is expanded again there.
                let folder = Path::new(path::split(glob::literal_prefix(&pattern)).0);
                let above_glob = if glob::is_glob(&pattern) { at_revision(folder)? } else { None };
                let paths = match above_glob {
                    Some(mut above) => {
                        let below = Path::new(&pattern).strip_prefix(folder).unwrap_or(folder);
                        expand_glob(below, &mut above)?.iter().map(|found| folder.join(found)).collect()
                    }
                    None => Vec::from_iter(current.map(|root| root.path.clone())),
                };
                for path in paths {
                    let unchanged = || roots.iter().find(|root| root.path == path).cloned();
                    earlier_roots.extend(at_revision(&path)?.or_else(unchanged));
                }
            }
            *roots = earlier_roots;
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
        if let Some(config) = self.config_at(revision)? {
            earlier.config = Arc::new(config);
        }
        Ok(earlier)
    }

    /// A copy in which each of the `replaced` branches points at the tip of `branch`, in the remotes that have that.
    pub fn on_branch(&self, branch: &str, replaced: &[(&Endpoint, &str)]) -> Result<Self, Diagnostic> {
        let mut later = self.copy();
        for (endpoint, name) in replaced {
            for remote_snapshot in &mut later.remotes {
                if *remote_snapshot.remote.endpoint == **endpoint
                    && let Some(fetched) = &mut remote_snapshot.fetched
                    && let Some(tip) = fetched.tip(branch)
                {
                    *fetched = fetched.with_branch_at(name, tip);
                }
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

/// The root at `path` as it was at `revision`, or `None` if it is in no work tree. Its files keep their names, so
/// those that have not changed count as the same inputs.
fn root_at(path: &Path, revision: &str, current: Option<&Root>) -> Result<Option<Root>, String> {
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
        let on_disk = current.iter().flat_map(|root| root.tree.nodes.range(ignored.clone()..));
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

/// Lets a glob be expanded within a root. Paths are relative to the root.
impl Folders for Root {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let listing = self.tree.listing(&path::below_root(&folder.to_string_lossy()).unwrap_or_default())?;
        Ok(listing.iter().flat_map(|listing| &listing.children).map(|child| child.name.to_string()).collect())
    }
}
