//! Which files differ between two snapshots, so that those who read none of them need no closer look.

use std::sync::Arc;

use foldhash::HashSet;
use imbl::ordmap::DiffItem;

use super::Snapshot;
use super::tree::{Node, SlsFile, Tree};
use crate::value::Text;

/// Each is matched against every glob that any minion asked for.
const MAX_SLS_NAMES: usize = 16;

/// In any root or served branch.
#[derive(Default)]
pub struct ChangedFiles {
    pub paths: HashSet<String>,
    /// Of the files that came or went.
    pub sls_names: Vec<Text>,
    /// Whether something has changed that compiles read by its own path. It is not named in `paths`.
    pub has_others: bool,
}

impl Snapshot {
    /// `None` if more than files has changed, so that any pillar may differ.
    pub fn files_changed_since(&self, earlier: &Self) -> Option<ChangedFiles> {
        let layout = |snapshot: &Self| {
            let roots = snapshot.roots.iter();
            roots
                .map(|(env, roots)| (env.clone(), roots.iter().map(|root| root.path.clone()).collect()))
                .collect()
        };
        let layouts: [Vec<(_, Vec<_>)>; 2] = [self, earlier].map(layout);
        let is_same_site = Arc::ptr_eq(&self.config, &earlier.config)
            && Arc::ptr_eq(&self.inventory, &earlier.inventory)
            && Arc::ptr_eq(&self.plugins, &earlier.plugins)
            && layouts[0] == layouts[1];
        let (mut changed, top_file) =
            (is_same_site.then(ChangedFiles::default)?, &self.config.settings.top_file);
        let version = self.on_demand.read().version;
        changed.has_others = version != earlier.on_demand.read().version;
        for (old, new) in earlier.roots.values().flatten().zip(self.roots.values().flatten()) {
            changed.add(&old.tree, &new.tree, top_file)?;
        }
        for (old, new) in earlier.remotes.iter().zip(&self.remotes).filter(|(old, new)| old != new) {
            for (old, new) in old.fetched.as_ref()?.trees_beside(new.fetched.as_ref()?)? {
                changed.add(&old, &new, top_file)?;
            }
        }
        Some(changed).filter(|changed| changed.sls_names.len() <= MAX_SLS_NAMES)
    }
}

impl ChangedFiles {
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
