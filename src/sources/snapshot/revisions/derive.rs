//! Derives a snapshot with other commits from today's.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::{Repository, Revision, Revisions, above_glob, in_folder, patterns};
use crate::config::{Endpoint, Folders, expand_glob};
use crate::pattern::{glob, path};
use crate::sources::Snapshot;
use crate::tree::{Node, Nodes, Root, Tree, is_within};
use crate::value::Diagnostic;

impl Revisions {
    /// Today's snapshot with these repositories at these commits. Reading one commit after another costs only their
    /// differences.
    pub fn snapshot(&mut self, revisions: &[Revision]) -> Result<Snapshot, Diagnostic> {
        let today = self.today.clone();
        let mut earlier = today.copy();
        for (env, roots) in &mut earlier.roots {
            *roots = self.roots_at(env, revisions)?;
        }
        for revision in revisions {
            match &mut self.repositories[revision.repository] {
                Repository::WorkTree(work_tree) => {
                    if let Some(config) = today.config_at(work_tree, revision.commit)? {
                        earlier.config = Arc::new(config);
                    }
                }
                Repository::Branch(branch) => {
                    let moved = branch.at(revision.commit);
                    let moved =
                        moved.map_err(|cause| Diagnostic::new(format!("{}: {cause}", branch.source())))?;
                    for remote in
                        earlier.remotes.iter_mut().filter(|it| Arc::ptr_eq(&it.remote, &moved.remote))
                    {
                        *remote = moved.clone();
                    }
                }
            }
        }
        Ok(earlier)
    }

    /// Like [`Revisions::snapshot`], for looking at the past. A root that these commits lack was probably not
    /// configured then, and so counts as empty. `None` if they lack every source.
    pub fn snapshot_of_past(&mut self, revisions: &[Revision]) -> Result<Option<Snapshot>, Diagnostic> {
        let mut earlier = self.snapshot(revisions)?;
        if earlier.remotes.is_empty()
            && !earlier.roots.values().flatten().any(|root| root.tree.top().is_some())
        {
            return Ok(None);
        }
        let exists_today =
            |path: &Path| self.today.roots.values().flatten().any(|it| it.path == path && it.exists());
        for root in earlier.roots.values_mut().flatten() {
            if root.tree.top().is_none() && exists_today(&root.path) {
                root.tree = Arc::new(Tree::new(Nodes::unit(String::new(), Node::Folder)));
            }
        }
        Ok(Some(earlier))
    }

    fn roots_at(&mut self, env: &str, revisions: &[Revision]) -> Result<Vec<Root>, Diagnostic> {
        let today = self.today.clone();
        let roots = &today.roots[env];
        let mut earlier_roots = Vec::new();
        for pattern in patterns(&today, env) {
            let current = roots.iter().filter(|root| {
                root.path == Path::new(&pattern) || glob::matches(&pattern, &root.path.to_string_lossy())
            });
            // A glob may have matched other folders at that commit, so it is expanded again there.
            let above = above_glob(&pattern).map(|folder| self.root_at(&folder, revisions)).transpose()?;
            let paths = match above.flatten() {
                Some(mut above) => {
                    let folder = above.path.clone();
                    let below = Path::new(&pattern).strip_prefix(&folder).unwrap_or(&folder);
                    expand_glob(below, &mut above)?.iter().map(|found| folder.join(found)).collect()
                }
                None => Vec::from_iter(current.map(|root| root.path.clone())),
            };
            for path in paths {
                let unchanged = || roots.iter().find(|root| root.path == path).cloned();
                earlier_roots.extend(self.root_at(&path, revisions)?.or_else(unchanged));
            }
        }
        Ok(earlier_roots)
    }

    /// The root at `path` as it was, or `None` if it is in none of these revisions' work trees. Its files keep their
    /// names, so those that have not changed count as the same inputs.
    fn root_at(&mut self, path: &Path, revisions: &[Revision]) -> Result<Option<Root>, Diagnostic> {
        let Some((top, below)) = self.locate(path) else { return Ok(None) };
        let index = self.work_tree_index(&top);
        let Some(revision) = revisions.iter().find(|it| Some(it.repository) == index) else {
            return Ok(None);
        };
        let Repository::WorkTree(work_tree) = &mut self.repositories[revision.repository] else {
            return Ok(None);
        };
        // What git ignores is in no commit, and counts as unchanged.
        let current = self.today.roots.values().flatten().find(|root| root.path == path);
        let mut untracked = Nodes::new();
        for ignored in work_tree.ignored(&below) {
            let on_disk = current.iter().flat_map(|root| root.tree.nodes.range(ignored.clone()..));
            let on_disk = on_disk.take_while(|(path, _)| path.starts_with(&ignored));
            let on_disk = on_disk.filter(|(path, _)| is_within(path, &ignored));
            untracked.extend(on_disk.map(|(path, node)| (path.clone(), node.clone())));
        }
        let tree = work_tree.read(revision.commit, &below, &path.display().to_string(), untracked);
        let tree = tree.map_err(|cause| in_folder(path, cause))?;
        Ok(Some(Root { path: path.to_owned(), tree, commit: None, polled_because: None }))
    }
}

impl Snapshot {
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

/// Lets a glob be expanded within a root. Paths are relative to the root.
impl Folders for Root {
    fn list(&mut self, folder: &Path) -> Result<Vec<String>, Diagnostic> {
        let listing = self.tree.listing(&path::below_root(&folder.to_string_lossy()).unwrap_or_default())?;
        Ok(listing.iter().flat_map(|listing| &listing.children).map(|child| child.name.to_string()).collect())
    }
}
