//! Confines the files of a branch under review to the pillar roots. Such a branch is not trusted, and could
//! otherwise commit a symlink to any file that the CI job can read.

use std::path::{Path, PathBuf};

/// The folders that symlinks may lead into, as canonical paths.
pub struct SandboxRoots(Vec<PathBuf>);

impl SandboxRoots {
    /// Leaves out the roots that do not exist, and those that lead out of a git work tree which holds them. A
    /// branch can replace a root itself with a symlink.
    pub fn around<'a>(roots: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut real_paths = Vec::new();
        for root in roots {
            let Ok(real_path) = root.canonicalize() else { continue };
            let mut work_trees = root.ancestors().filter(|folder| is_work_tree(folder));
            if work_trees.all(|top| top.canonicalize().is_ok_and(|top| is_content_of(&top, &real_path))) {
                real_paths.push(real_path);
            }
        }
        Self(real_paths)
    }

    pub fn contains(&self, real_path: &Path) -> bool {
        self.0.iter().any(|root| is_content_of(root, real_path))
    }
}

/// Git does not check out anything named `.git`, so a branch cannot make a folder pass for a work tree.
pub fn is_work_tree(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// Whether `path` is in `folder` and not in a `.git` folder, where a CI job keeps its token.
fn is_content_of(folder: &Path, path: &Path) -> bool {
    path.strip_prefix(folder).is_ok_and(|below| below.iter().all(|name| name != ".git"))
}
