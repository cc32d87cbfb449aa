//! Decides which branches of a `git` ext_pillar a minion gets, and makes the context that each is compiled in.
//!
//! Each remote is a pillar tree of its own, with its own top file. A [`BranchSelection`] works out the branch and the
//! environment of one remote for one request, and asks the git source for that branch's files.

use std::sync::Arc;

use super::context::CompileContext;
use super::environments::Environments;
use crate::compiler::View;
use crate::compiler::keys::{GitLookup, GitTree, TreeSpec, could_name_commit};
use crate::config::{GitRemote, Settings};
use crate::tree::Root;
use crate::value::{Diagnostic, ErrorKind, FileName, Text};

/// The roots of one remote's compile, which stand in for `pillar_roots`.
#[derive(Debug)]
pub struct GitRoots {
    pub env: Text,
    pub roots: Vec<Root>,
}

/// The branch of a remote that one request reads, and the environment that this branch serves.
pub struct BranchSelection<'a> {
    pub remote: &'a GitRemote,
    pub branch: &'a str,
    pub env: &'a str,
}

impl<'a> BranchSelection<'a> {
    pub fn new(remote: &'a GitRemote, environments: &'a Environments, settings: &'a Settings) -> Self {
        let requested_env = environments.dynamic_env(settings);
        let branch = match &remote.all_saltenvs {
            _ if !remote.follows_the_environment() => &remote.branch,
            Some(only) => only,
            None if requested_env == "base" => &remote.base,
            None => requested_env,
        };
        let env = match remote.env.as_deref() {
            _ if remote.follows_the_environment() && remote.all_saltenvs.is_some() => requested_env,
            Some("__env__") => environments
                .pillarenv(settings)
                .or(environments.saltenv(settings))
                .unwrap_or(&settings.git_base),
            Some(env) => env,
            None if branch == remote.base => "base",
            None => branch,
        };
        Self { remote, branch, env }
    }

    /// The selections for those of `remotes` that a request reads. A pillarenv excludes the remotes of other
    /// environments.
    pub fn all(
        remotes: impl IntoIterator<Item = &'a GitRemote>,
        environments: &'a Environments,
        settings: &'a Settings,
    ) -> impl Iterator<Item = Self> {
        let selections = remotes.into_iter().map(|remote| Self::new(remote, environments, settings));
        selections
            .filter(|selection| environments.pillarenv(settings).is_none_or(|only| only == selection.env))
    }

    /// The branches to try, in order: the selected one, and then the remote's `fallback`.
    pub fn branches(&self) -> Vec<&'a str> {
        [Some(self.branch), self.remote.fallback.as_deref()].into_iter().flatten().collect()
    }

    /// The files of the first branch that exists. If none does, an `__env__` remote without `all_saltenvs` gives
    /// `None`, and any other remote is an error.
    pub fn root(&self, view: &dyn View) -> Result<Option<Root>, Diagnostic> {
        let remote = self.remote;
        for branch in self.branches() {
            let spec = TreeSpec {
                branch: branch.into(),
                allows_commit: remote.allows_commits,
                root: remote.root.clone(),
                mountpoint: remote.mountpoint.clone(),
            };
            let found = view.ask(&GitTree { endpoint: remote.endpoint.clone(), spec });
            let root = match found.map_err(|error| self.problem(&error.cause))? {
                GitLookup::Found(root) => root,
                GitLookup::NoSuchBranch => continue,
                GitLookup::NeverFetched => {
                    return Err(self.problem("it has never been fetched; /status says why"));
                }
            };
            root.tree.file("").map_err(|error| error.or_kind(ErrorKind::UnreadableFile))?;
            if root.tree.top().is_none() {
                return Err(
                    self.problem(&format!("`{branch}` has no folder `{}`; correct `root`", remote.root))
                );
            }
            return Ok(Some(root));
        }
        if remote.follows_the_environment() && remote.all_saltenvs.is_none() {
            return Ok(None);
        }
        let hint = match could_name_commit(self.branch) {
            true if remote.allows_commits => {
                "push one, or name a single commit that a branch or tag leads to"
            }
            true => {
                "push one, since a commit counts only with `salt_version: 3008` and with `sha` in `ref_types`"
            }
            false => "push one, or correct the name here",
        };
        Err(self.problem(&format!("it has no branch or tag `{}`; {hint}", self.branch)))
    }

    /// Whether the remote has been fetched at some time.
    pub fn has_mirror(&self, view: &dyn View) -> bool {
        let spec = TreeSpec::default();
        !matches!(
            view.ask(&GitTree { endpoint: self.remote.endpoint.clone(), spec }),
            Ok(GitLookup::NeverFetched)
        )
    }

    /// An error about this remote, placed at its line in the configuration.
    pub fn problem(&self, cause: &str) -> Diagnostic {
        Diagnostic::at(
            self.remote.origin.as_ref(),
            format!("the git remote {}: {cause}", self.remote.endpoint.url),
        )
        .with_kind(ErrorKind::MissingSource)
    }
}

impl CompileContext {
    /// The commit that a file is served from, if it is one of a git remote.
    pub fn commit_of(&self, file: &FileName) -> Option<Text> {
        let selections =
            BranchSelection::all(self.settings().git_remotes(), &self.environments, self.settings());
        let mut roots = selections.filter_map(|selection| selection.root(&*self.view).ok()?);
        roots.find(|root| root.path.as_os_str() == file.source.as_str())?.commit
    }

    /// A context for each remote of the `git` entry at index `entry` of `ext_pillar`, in order. A remote with a
    /// mountpoint gets none, and only adds its files to the roots of the others.
    pub(super) fn git_contexts(&self, entry: usize) -> Result<Vec<CompileContext>, Diagnostic> {
        let settings = self.settings();
        let mut found = Vec::new();
        for selection in
            BranchSelection::all(&settings.ext_pillars[entry].git_remotes, &self.environments, settings)
        {
            if let Some(root) = selection.root(&*self.view)? {
                found.push((selection, root));
            }
        }
        let mut contexts: Vec<CompileContext> = Vec::new();
        for (at, (selection, own_root)) in
            found.iter().enumerate().filter(|(_, (selection, _))| selection.remote.mountpoint.is_empty())
        {
            // With this option, Salt takes the first remote's environment as the pillarenv from then on.
            let first_env = contexts.first().and_then(|first| first.git.as_ref()).map(|git| git.env.as_str());
            if settings.pillarenv_from_saltenv && first_env.is_some_and(|first| first != selection.env) {
                continue;
            }
            // Under `git_pillar_includes`, a remote also sees the files of the other remotes of its environment. Salt
            // compares their `env` option as it is written, so `env: __env__` never matches.
            let is_shared = |other: &BranchSelection| {
                settings.git_includes
                    && other.env == selection.env
                    && other.remote.env.as_deref() != Some("__env__")
            };
            let others =
                found.iter().enumerate().filter(|(other_at, (other, _))| *other_at != at && is_shared(other));
            let roots = [own_root].into_iter().chain(others.map(|(_, (_, root))| root)).cloned().collect();
            let git = Some(Arc::new(GitRoots { env: selection.env.into(), roots }));
            contexts.push(CompileContext {
                git,
                environments: self.environments.with_saltenv(selection.env, settings),
                ..self.clone()
            });
        }
        Ok(contexts)
    }
}
