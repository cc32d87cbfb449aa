//! Keeps the files of a branch under review from leading anywhere but into the roots.

use std::path::{Path, PathBuf};

/// Folders, by their real paths.
pub struct SandboxRoots(Vec<PathBuf>);

impl SandboxRoots {
    /// A branch can replace a root itself with a link, so one in a work tree has to stay in it.
    pub fn around<'a>(roots: impl Iterator<Item = &'a PathBuf>) -> Self {
        let real_path = |root: &PathBuf| {
            let real = root.canonicalize().ok()?;
            let mut work_trees = root.ancestors().filter(|folder| is_work_tree(folder));
            work_trees
                .all(|top| top.canonicalize().is_ok_and(|top| is_content_of(&top, &real)))
                .then_some(real)
        };
        Self(roots.filter_map(real_path).collect())
    }

    pub fn holds(&self, real_path: &Path) -> bool {
        self.0.iter().any(|root| is_content_of(root, real_path))
    }
}

/// No commit can hold the name `.git`, so a branch cannot feign this.
pub fn is_work_tree(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// A CI job's token is in `.git`.
fn is_content_of(folder: &Path, path: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|below| below.iter().all(|name| name != ".git"))
}
