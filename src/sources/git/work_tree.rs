//! Reads earlier revisions from a clone on this host, for `pillard diff --against`.

use std::path::Path;
use std::process::Command;

use gix::ObjectId;

use super::{commit, version};
use crate::compiler::keys::TreeSpec;
use crate::pattern::path;
use crate::sources::folder::sandbox::is_work_tree;
use crate::tree::Nodes;

/// A git work tree, given by its top folder.
pub struct WorkTree<'a>(pub &'a Path);

impl WorkTree<'_> {
    /// Reads the files of `folder` at `revision`, including those of the submodules that are checked out. They are
    /// named as if they were at `mountpoint` in `source`.
    pub fn read(
        &self,
        revision: &str,
        folder: &str,
        mountpoint: &str,
        source: &str,
    ) -> Result<Nodes, String> {
        version::check()?;
        if self.git(&["config", "--local", "--get", "extensions.objectFormat"])?.trim() == "sha256" {
            return Err(format!(
                "pillard cannot read the SHA-256 repository {}; keep the pillar in a SHA-1 one",
                self.0.display()
            ));
        }
        let repository = gix::open_opts(self.0, gix::open::Options::isolated())
            .map_err(|error| format!("its git repository cannot be opened: {error}"))?;
        let spec = TreeSpec {
            branch: revision.into(),
            allows_commit: false,
            root: folder.into(),
            mountpoint: mountpoint.into(),
        };
        let tip = self.resolve(revision)?;
        let mut nodes =
            commit::read_as(&repository, tip, source.into(), &spec, Default::default())?.tree.named_nodes();
        for entry in self.git(&["ls-tree", "-r", "-z", &format!("{tip}:{folder}")])?.split('\0') {
            // Mode 160000 marks a submodule.
            let Some((commit, name)) =
                entry.strip_prefix("160000 commit ").and_then(|it| it.split_once('\t'))
            else {
                continue;
            };
            let top = self.0.join(folder).join(name);
            // A branch under review may have replaced the submodule with a symlink to another repository.
            let is_inside = top.canonicalize().is_ok_and(|real| {
                self.0.canonicalize().is_ok_and(|own| real.starts_with(&own) && real != own)
            });
            if is_inside && is_work_tree(&top) {
                nodes.extend(WorkTree(&top).read(commit, "", &path::join([mountpoint, name]), source)?);
            }
        }
        Ok(nodes)
    }

    /// The files and folders that git ignores, by their paths below `folder`.
    pub fn ignored(&self, folder: &str) -> Result<Vec<String>, String> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let listed =
            self.git(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])?;
        let below = listed
            .split_terminator('\0')
            .filter_map(|path| path.strip_prefix(&prefix).or(prefix.starts_with(path).then_some("")));
        Ok(below.map(|path| path.trim_end_matches('/').into()).collect())
    }

    fn resolve(&self, revision: &str) -> Result<ObjectId, String> {
        // Git would take a leading dash for an option, and `rev-parse` knows `--end-of-options` only from 2.30.
        let found = if revision.starts_with('-') {
            String::new()
        } else {
            self.git(&["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")])?
        };
        ObjectId::from_hex(found.trim().as_bytes()).map_err(|_| {
            format!("the repository {} has no revision {revision:?}; correct --against, or fetch it if the clone is shallow", self.0.display())
        })
    }

    /// Runs git in the work tree, and returns its output, which is empty if it fails.
    fn git(&self, args: &[&str]) -> Result<String, String> {
        let mut git = Command::new("git");
        git.current_dir(self.0).env("GIT_DIR", self.0.join(".git")).env("GIT_WORK_TREE", self.0).args(args);
        super::command::query(git)
    }
}
