//! Which files differ between two snapshots, so that those who read none of them need no closer look.

use std::sync::Arc;

use foldhash::HashSet;
use imbl::ordmap::DiffItem;

use crate::compiler::Dependencies;
use crate::compiler::inputs::{Environments, InputKey};
use crate::pattern::glob;
use crate::sources::Snapshot;
use crate::tree::{Node, SlsFile, Tree};
use crate::value::Text;

/// Each is matched against every glob that any minion asked for.
const MAX_SLS_NAMES: usize = 16;

/// How many steps back a snapshot remembers its changes, and how large each may be.
const MAX_RECENT_CHANGES: usize = 64;
const MAX_REMEMBERED_PATHS: usize = 256;

#[derive(Debug, Default)]
pub struct ChangedFiles {
    /// Paths below any root or served branch.
    pub paths: HashSet<String>,
    /// The names of the SLS files that were added or removed.
    pub sls_names: Vec<Text>,
    /// Whether something has changed that compiles read by its own path. It is not named in `paths`.
    pub has_others: bool,
    /// The `__env__` environments whose roots are read in only one of the two snapshots.
    environments: Vec<String>,
}

impl Snapshot {
    /// `None` if more than files has changed, so that any pillar may differ. For git this is only a hint, since
    /// it compares just the branches that have been read so far.
    pub fn files_changed_since(&self, earlier: &Self) -> Option<ChangedFiles> {
        let is_same_site = Arc::ptr_eq(&self.config, &earlier.config)
            && Arc::ptr_eq(&self.inventory, &earlier.inventory)
            && Arc::ptr_eq(&self.modules, &earlier.modules)
            && self.site_errors().eq(earlier.site_errors());
        if !is_same_site {
            return None;
        }
        let top_file = &self.config.settings.top_file;
        let version = self.on_demand.read().version;
        let has_others = version != earlier.on_demand.read().version || self.remotes != earlier.remotes;
        let mut changed = ChangedFiles { has_others, ..ChangedFiles::default() };
        changed
            .environments
            .extend(earlier.roots.keys().filter(|env| !self.roots.contains_key(*env)).cloned());
        for (env, new_roots) in &self.roots {
            let Some(old_roots) = earlier.roots.get(env) else {
                changed.environments.push(env.clone());
                continue;
            };
            if !old_roots.iter().map(|root| &root.path).eq(new_roots.iter().map(|root| &root.path)) {
                return None;
            }
            for (old, new) in old_roots.iter().zip(new_roots) {
                changed.add(&old.tree, &new.tree, top_file)?;
            }
        }
        for (old, new) in earlier.remotes.iter().zip(&self.remotes).filter(|(old, new)| old != new) {
            for (old, new) in old.fetched.as_ref()?.tree_pairs_with(new.fetched.as_ref()?)? {
                changed.add(&old, &new, top_file)?;
            }
        }
        Some(changed).filter(|changed| changed.sls_names.len() <= MAX_SLS_NAMES)
    }

    /// Whether it is certain, without asking its dependencies again, that a pillar which was valid in an earlier
    /// `generation` still is. This is how an edit of a file that a minion does not read costs it almost nothing.
    pub fn is_unchanged_for(
        &self,
        generation: u64,
        dependencies: &Dependencies,
        environments: &Environments,
    ) -> bool {
        let steps = self
            .generation
            .checked_sub(generation)
            .and_then(|steps| self.recent_changes.get(..steps as usize));
        let env = environments.dynamic_env(&self.config.settings);
        steps.is_some_and(|steps| !steps.iter().any(|changed| changed.may_affect(dependencies, env)))
    }

    pub(super) fn remember_changes_since(&mut self, previous: &Self) {
        // Answers depend on these lists, so the mere hints of git are left out.
        let changed =
            (self.remotes == previous.remotes).then(|| self.files_changed_since(previous)).flatten();
        if let Some(changed) = changed.filter(|changed| changed.paths.len() <= MAX_REMEMBERED_PATHS) {
            let earlier = previous.recent_changes.iter().take(MAX_RECENT_CHANGES - 1).cloned();
            self.recent_changes = [Arc::new(changed)].into_iter().chain(earlier).collect();
        }
    }
}

impl ChangedFiles {
    /// Whether no file has changed, and only `__env__` environments were added or dropped.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.has_others
    }

    /// A test that is far cheaper than asking the dependencies again, and errs towards yes.
    /// `env` is the environment that `__env__` stands for in that pillar.
    pub fn may_affect(&self, dependencies: &Dependencies, env: &str) -> bool {
        let is_affected = |key: &InputKey| match key {
            InputKey::File { path, .. } => self.paths.contains(path.as_str()),
            InputKey::SlsNames { pattern, .. } => {
                self.sls_names.iter().any(|name| glob::matches(pattern, name))
            }
            InputKey::Path(..) | InputKey::GpgKeys => self.has_others,
            InputKey::AllFiles => true,
            InputKey::Key(..) | InputKey::Whole(_) | InputKey::CustomModules | InputKey::Lookup(_) => false,
        };
        self.environments.iter().any(|changed| changed == env)
            || !self.is_empty() && dependencies.keys().any(is_affected)
    }

    /// `None` for what decides whether a source is available, or hides the files below it.
    fn add(&mut self, old: &Tree, new: &Tree, top_file: &str) -> Option<()> {
        for difference in old.nodes.diff(&new.nodes) {
            let (path, nodes) = match difference {
                DiffItem::Add(path, node) | DiffItem::Remove(path, node) => (path, [Some(node), None]),
                DiffItem::Update { old: (path, old), new: (_, new) } => (path, [Some(old), Some(new)]),
            };
            if !nodes.iter().all(|node| matches!(node, Some(Node::File(_)))) {
                let is_unreadable = nodes.iter().any(|node| matches!(node, Some(Node::Unreadable(_))));
                if is_unreadable || path.is_empty() || path == top_file {
                    return None;
                }
                self.sls_names.extend(SlsFile::at(path).map(|file| file.name));
            }
            self.paths.insert(path.clone());
        }
        Some(())
    }
}
