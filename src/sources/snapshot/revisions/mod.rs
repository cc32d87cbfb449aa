//! Finds the repositories of a site and their commits, for `diff`, `log` and `--at`.
//!
//! A site's files may be in several repositories: the work trees that hold its roots, and the branches of its git
//! remotes. [`Revisions`] opens them, and `derive` makes a snapshot in which some of them are at other commits. The
//! inventory and all else stay as they are today.

mod derive;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix::ObjectId;
use itertools::Itertools;

use crate::compiler::inputs::{BranchSelection, Environments};
use crate::config::ANY_ENV;
use crate::pattern::{glob, path};
use crate::sources::Snapshot;
use crate::sources::folder::sandbox::is_work_tree;
use crate::sources::git::{Branch, Commit, WorkTree};
use crate::value::{Diagnostic, FileName};

pub struct Revisions {
    today: Arc<Snapshot>,
    repositories: Vec<Repository>,
    /// For each folder, the top of the work tree that it is in, and its path below that.
    locations: HashMap<PathBuf, Option<(PathBuf, String)>>,
    /// For the top of each submodule that counts as a part of another work tree, the top of that.
    superprojects: HashMap<PathBuf, PathBuf>,
}

enum Repository {
    WorkTree(WorkTree),
    Branch(Branch),
}

/// A commit of one of the repositories, which are numbered from 0.
#[derive(Clone, Copy, PartialEq)]
pub struct Revision {
    pub repository: usize,
    pub commit: ObjectId,
}

impl Revisions {
    /// Opens the work trees that hold the roots, each of which counts for itself. It fails if there is none.
    pub fn of_work_trees(today: Arc<Snapshot>) -> Result<Self, Diagnostic> {
        let revisions = Self::with_work_trees(today)?;
        revisions.check_not_empty("point `pillar_roots` into a clone, or use --ref for git remotes")?;
        Ok(revisions)
    }

    /// Opens the work trees that hold the roots, and the branches that these environments read. A work tree that is a
    /// submodule of another of them counts as a part of that.
    pub fn of_site(today: Arc<Snapshot>, environments: &Environments) -> Result<Self, Diagnostic> {
        let mut revisions = Self::with_work_trees(today.clone())?;
        revisions.join_submodules()?;
        let settings = &today.config.settings;
        let selections = BranchSelection::all(settings.git_remotes(), environments, settings);
        for selection in selections.unique_by(|selection| (&selection.remote.endpoint, selection.branch)) {
            let Some(remote) = today.remote(&selection.remote.endpoint) else { continue };
            let branch = Branch::open(remote, &selection.branches());
            let branch = branch
                .map_err(|cause| Diagnostic::new(format!("{}: {cause}", selection.remote.endpoint.url)))?;
            revisions.repositories.extend(branch.map(Repository::Branch));
        }
        revisions.check_not_empty(
            "the history of a pillar is that of its clone or its git remotes, so keep it in git",
        )?;
        Ok(revisions)
    }

    fn with_work_trees(today: Arc<Snapshot>) -> Result<Self, Diagnostic> {
        let mut revisions = Self {
            today: today.clone(),
            repositories: Vec::new(),
            locations: HashMap::new(),
            superprojects: HashMap::new(),
        };
        let above_globs =
            today.roots.keys().flat_map(|env| patterns(&today, env)).filter_map(|it| above_glob(&it));
        let folders = today.roots.values().flatten().map(|root| root.path.clone()).chain(above_globs);
        for folder in folders {
            let Some((top, _)) = revisions.locate(&folder) else { continue };
            if revisions.work_tree_index(&top).is_none() {
                let work_tree = WorkTree::open(&top).map_err(|cause| in_folder(&folder, cause))?;
                revisions.repositories.push(Repository::WorkTree(work_tree));
            }
        }
        Ok(revisions)
    }

    fn join_submodules(&mut self) -> Result<(), Diagnostic> {
        while let Some((index, outer_top)) = self.find_submodule()? {
            if let Repository::WorkTree(submodule) = self.repositories.remove(index) {
                self.superprojects.insert(submodule.top, outer_top);
            }
        }
        Ok(())
    }

    /// The number of a work tree that is a submodule of another, and the top of that other.
    fn find_submodule(&self) -> Result<Option<(usize, PathBuf)>, Diagnostic> {
        let work_trees =
            self.repositories.iter().enumerate().filter_map(|(index, repository)| match repository {
                Repository::WorkTree(work_tree) => Some((index, work_tree)),
                Repository::Branch(_) => None,
            });
        for ((index, inner), (_, outer)) in work_trees.clone().cartesian_product(work_trees) {
            let Some(path) = inner.top.strip_prefix(&outer.top).ok().and_then(Path::to_str) else { continue };
            let head = outer.resolve("HEAD").map_err(Diagnostic::new)?;
            if head.is_some_and(|head| outer.submodule_above(head, path).is_some()) {
                return Ok(Some((index, outer.top.clone())));
            }
        }
        Ok(None)
    }

    fn check_not_empty(&self, hint: &str) -> Result<(), Diagnostic> {
        match self.today.roots.values().flatten().next() {
            _ if !self.repositories.is_empty() => Ok(()),
            Some(root) if !root.exists() => {
                Err(in_folder(&root.path, format!("there is no such folder; {hint}")))
            }
            _ => Err(Diagnostic::new(format!("no root lies in a git work tree; {hint}"))),
        }
    }

    pub fn repositories(&self) -> std::ops::Range<usize> {
        0..self.repositories.len()
    }

    /// The folder of a work tree, or `URL@BRANCH`.
    pub fn name(&self, repository: usize) -> String {
        match &self.repositories[repository] {
            Repository::WorkTree(work_tree) => work_tree.top.display().to_string(),
            Repository::Branch(branch) => branch.source(),
        }
    }

    /// Whether a file is from this repository.
    pub fn has_file(&mut self, repository: usize, file: &FileName) -> bool {
        let top = self.locate(Path::new(&file.source)).map(|(top, _)| top);
        match &self.repositories[repository] {
            Repository::WorkTree(work_tree) => top.is_some_and(|top| top == work_tree.top),
            Repository::Branch(branch) => Path::new(&file.source).starts_with(branch.source()),
        }
    }

    /// What a name such as `HEAD~2` means in one repository, if anything.
    pub fn resolve_in(&self, repository: usize, name: &str) -> Result<Option<Revision>, Diagnostic> {
        let commit = match &self.repositories[repository] {
            Repository::WorkTree(work_tree) => work_tree.resolve(name),
            Repository::Branch(branch) => branch.resolve(name),
        };
        Ok(commit.map_err(Diagnostic::new)?.map(|commit| Revision { repository, commit }))
    }

    /// What a name means in each repository that knows it. Of the branches of one remote, only one is taken to be
    /// meant: the one that `compared_with` has, or the first that has the commit in its history, or else the first.
    pub fn resolve(&self, name: &str, compared_with: &[Revision]) -> Result<Vec<Revision>, Diagnostic> {
        let branch = |revision: &Revision| match &self.repositories[revision.repository] {
            Repository::WorkTree(_) => None,
            Repository::Branch(branch) => Some(branch),
        };
        let found: Vec<_> =
            self.repositories().map(|it| self.resolve_in(it, name)).flatten_ok().try_collect()?;
        let found = found.into_iter().sorted_by_cached_key(|revision| {
            let is_compared = compared_with.iter().any(|other| other.repository == revision.repository);
            (!is_compared, branch(revision).is_some_and(|own| !own.contains(revision.commit)))
        });
        let mut meant = Vec::new();
        for revision in found {
            let is_same_remote =
                |other| branch(other).zip(branch(&revision)).is_some_and(|(a, b)| a.is_of_same_remote(b));
            if !meant.iter().any(is_same_remote) {
                meant.push(revision);
            }
        }
        Ok(meant)
    }

    pub fn commit(&self, revision: Revision) -> Result<Commit, Diagnostic> {
        let commit = match &self.repositories[revision.repository] {
            Repository::WorkTree(work_tree) => work_tree.commit(revision.commit),
            Repository::Branch(branch) => branch.commit(revision.commit),
        };
        commit.map_err(Diagnostic::new)
    }

    fn work_tree_index(&self, top: &Path) -> Option<usize> {
        self.repositories
            .iter()
            .position(|it| matches!(it, Repository::WorkTree(work_tree) if work_tree.top == top))
    }

    fn locate(&mut self, folder: &Path) -> Option<(PathBuf, String)> {
        let in_work_tree = |path: &Path| {
            let top = path.ancestors().find(|folder| folder.is_absolute() && is_work_tree(folder))?;
            Some((top.to_owned(), path.strip_prefix(top).ok()?.to_str()?.to_owned()))
        };
        let is_plain = |path: &&Path| path.iter().all(|name| name != "..");
        let find = || {
            Some(folder)
                .filter(is_plain)
                .and_then(in_work_tree)
                .or_else(|| in_work_tree(&folder.canonicalize().ok()?))
        };
        let (mut top, mut below) = self.locations.entry(folder.into()).or_insert_with(find).clone()?;
        while let Some(outer) = self.superprojects.get(&top) {
            below = top.strip_prefix(outer).ok()?.join(below).to_str()?.trim_end_matches('/').into();
            top.clone_from(outer);
        }
        Some((top, below))
    }
}

/// The entries of `pillar_roots` for an environment.
fn patterns(snapshot: &Snapshot, env: &str) -> Vec<String> {
    let configured = &snapshot.config.settings.roots;
    let patterns = configured.get(env).or(configured.get(ANY_ENV)).into_iter().flatten();
    patterns.map(|pattern| pattern.to_string_lossy().replace(ANY_ENV, env)).collect()
}

/// The last folder before the first wildcard, if the pattern has one.
fn above_glob(pattern: &str) -> Option<PathBuf> {
    glob::is_glob(pattern).then(|| path::split(glob::literal_prefix(pattern)).0.into())
}

fn in_folder(folder: &Path, cause: String) -> Diagnostic {
    Diagnostic::in_file(&FileName::standalone(folder), cause)
}
