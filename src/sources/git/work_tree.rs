//! Reads earlier commits from a clone on this host, for `diff`, `log` and `--at`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use gix::ObjectId;

use super::commit::{Base, Checkout};
use super::history::{Commit, add_caches, rev_parse};
use super::reader::Link;
use super::{command, commit, version};
use crate::compiler::keys::TreeSpec;
use crate::pattern::path;
use crate::sources::folder::sandbox::is_work_tree;
use crate::tree::{Node, Nodes, Tree, self_and_ancestors};
use crate::value::{Diagnostic, FileName};

pub struct WorkTree {
    pub top: PathBuf,
    repository: gix::Repository,
    /// What git ignores, as it lists that: a folder ends in a slash.
    ignored: Vec<String>,
    /// What was last read under each source name, so that the next commit is read as its difference from that.
    last: HashMap<String, (Checkout, Arc<Tree>)>,
    submodules: HashMap<PathBuf, Self>,
}

impl WorkTree {
    pub fn open(top: &Path) -> Result<Self, String> {
        version::check()?;
        if query(top, &["config", "--local", "--get", "extensions.objectFormat"])?.trim() == "sha256" {
            return Err(format!(
                "pillard cannot read the SHA-256 repository {}; keep the pillar in a SHA-1 one",
                top.display()
            ));
        }
        let mut repository = gix::open_opts(top, gix::open::Options::isolated())
            .map_err(|error| format!("its git repository cannot be opened: {error}"))?;
        add_caches(&mut repository);
        let ignored =
            query(top, &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])?;
        let ignored = ignored.split_terminator('\0').map(String::from).collect();
        Ok(Self { top: top.into(), repository, ignored, last: HashMap::new(), submodules: HashMap::new() })
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<ObjectId>, String> {
        rev_parse(git(&self.top), revision)
    }

    pub fn commit(&self, id: ObjectId) -> Result<Commit, String> {
        Commit::read(&self.repository, id).map_err(|error| self.unreadable(id, error))
    }

    /// Reads the files of `folder` at `commit`, including those of the submodules that are checked out, and names them
    /// as if they were in `source`. `untracked` is added where the commit has nothing.
    pub fn read(
        &mut self,
        commit: ObjectId,
        folder: &str,
        source: &str,
        untracked: Nodes,
    ) -> Result<Arc<Tree>, String> {
        if let Some((path, pinned)) = self.submodule_above(commit, folder)
            && let Some(submodule) = self.submodule(path)?
        {
            return submodule.read(pinned, folder[path.len()..].trim_start_matches('/'), source, untracked);
        }
        self.read_at_mountpoint(commit, folder, "", source, untracked)
    }

    /// The path of the submodule that `folder` is in at `commit`, if any, and the commit that it is pinned to.
    pub fn submodule_above<'a>(&self, commit: ObjectId, folder: &'a str) -> Option<(&'a str, ObjectId)> {
        let tree = self.repository.find_commit(commit).ok()?.tree().ok()?;
        self_and_ancestors(folder).filter(|path| !path.is_empty()).find_map(|path| {
            let entry = tree.lookup_entry_by_path(path).ok()??;
            entry.mode().is_commit().then(|| (path, entry.object_id()))
        })
    }

    fn read_at_mountpoint(
        &mut self,
        commit: ObjectId,
        folder: &str,
        mountpoint: &str,
        source: &str,
        untracked: Nodes,
    ) -> Result<Arc<Tree>, String> {
        // A submodule's old commit may be gone. That concerns only the minions that read its files.
        if !self.repository.has_object(commit) {
            let name = Arc::new(FileName { source: source.into(), path: mountpoint.into() });
            let error = Diagnostic::in_file(&name, self.unreadable(commit, "there is no such commit"));
            return Ok(Arc::new(Tree::new(Nodes::unit(mountpoint.into(), Node::Unreadable(error.into())))));
        }
        let spec = TreeSpec { root: folder.into(), mountpoint: mountpoint.into(), ..TreeSpec::default() };
        let last = self.last.remove(source);
        let base = last.as_ref().map_or(Base::None, |(checkout, _)| Base::Previous(checkout));
        let checkout = commit::read_as(&self.repository, commit, source.into(), &spec, base);
        let checkout = checkout.map_err(|error| self.unreadable(commit, error))?;
        let mut more = untracked;
        for (at, link) in &checkout.objects.links {
            if let Link::Submodule(commit) = link
                && let Some(submodule) =
                    self.submodule(&path::join([folder, at[mountpoint.len()..].trim_start_matches('/')]))?
            {
                more.extend(
                    submodule.read_at_mountpoint(*commit, "", at, source, Nodes::new())?.nodes.clone(),
                );
            }
        }
        let mut tree = checkout.tree.clone();
        if !more.is_empty() {
            let mut nodes = tree.nodes.clone();
            nodes.extend(more.into_iter().filter(|(path, _)| !tree.nodes.contains_key(path)));
            tree = Arc::new(Tree::of_branch(nodes, source.into(), last.as_ref().map(|(_, tree)| &**tree)));
        }
        self.last.insert(source.into(), (checkout, tree.clone()));
        Ok(tree)
    }

    /// The submodule at a path, if it is checked out.
    fn submodule(&mut self, path: &str) -> Result<Option<&mut Self>, String> {
        let entry = match self.submodules.entry(self.top.join(path)) {
            Entry::Occupied(known) => return Ok(Some(known.into_mut())),
            Entry::Vacant(entry) => entry,
        };
        // A branch under review may have replaced the submodule with a symlink to another repository.
        let is_inside = entry
            .key()
            .canonicalize()
            .is_ok_and(|real| self.top.canonicalize().is_ok_and(|own| real.starts_with(&own) && real != own));
        if !is_inside || !is_work_tree(entry.key()) {
            return Ok(None);
        }
        let submodule = Self::open(entry.key())?;
        Ok(Some(entry.insert(submodule)))
    }

    /// The files and folders that git ignores, by their paths below `folder`.
    pub fn ignored(&self, folder: &str) -> Vec<String> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let below = self
            .ignored
            .iter()
            .filter_map(|path| path.strip_prefix(&prefix).or(prefix.starts_with(path).then_some("")));
        below.map(|path| path.trim_end_matches('/').into()).collect()
    }

    fn unreadable(&self, commit: ObjectId, error: impl Display) -> String {
        format!(
            "the commit {commit} of the repository {} cannot be read: {error}; fetch it if the clone is shallow or partial",
            self.top.display()
        )
    }
}

fn git(top: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(top).env("GIT_DIR", top.join(".git")).env("GIT_WORK_TREE", top);
    git
}

/// Runs git in the work tree, and returns its output, which is empty if it fails.
fn query(top: &Path, args: &[&str]) -> Result<String, String> {
    let mut git = git(top);
    git.args(args);
    command::query(git)
}
