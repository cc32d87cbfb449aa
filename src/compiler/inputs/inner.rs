//! Makes the [`Inputs`] of the compiles that run inside another: one for each git remote, and one for each pillar that
//! `pillar.items()` compiles. The outer compile keeps them, so that what they read becomes part of its dependencies.

use std::rc::Rc;

use super::{CompileContext, Environments, Inputs};
use crate::value::{Diagnostic, ErrorKind};

impl Inputs {
    /// Makes the inputs of each remote of the `git` entry at index `entry` of `ext_pillar`.
    pub fn for_git_remotes(&self, entry: usize) -> Result<Vec<Rc<Self>>, Diagnostic> {
        let contexts = self.context.git_contexts(entry);
        if contexts.is_err() {
            self.note_failure();
        }
        let remotes: Vec<_> = contexts?.into_iter().map(|context| Rc::new(self.inner(context))).collect();
        self.state.borrow_mut().git.push((entry, remotes.clone()));
        Ok(remotes)
    }

    /// The inputs of the git remotes that have been compiled so far.
    pub fn of_git_remotes(&self) -> Vec<Rc<Self>> {
        self.state.borrow().git.iter().flat_map(|(_, remotes)| remotes).cloned().collect()
    }

    /// Makes the inputs of the pillar that `pillar.items()` compiles. The render that calls it stays out of the memo.
    pub fn for_nested_pillar(&self, environments: Environments) -> Result<Rc<Self>, Diagnostic> {
        const MAX_DEPTH: usize = 3;
        let settings = self.settings();
        self.state.borrow_mut().recording.reads = None;
        if self.context.depth >= MAX_DEPTH {
            let cause = format!(
                "calls that compile a second pillar nest more than {MAX_DEPTH} deep, as when that pillar reaches the \
                 call again; use `pillar.get`, or import the data"
            );
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::LimitExceeded));
        }
        // The read has synced the git branches and the `__env__` roots of its own environment alone, so those of
        // another could be stale or unread.
        let is_other_pillarenv = environments.pillarenv(settings) != self.environments().pillarenv(settings);
        let has_git_remotes = settings.git_remotes().next().is_some();
        if is_other_pillarenv
            && (has_git_remotes || self.context.files().has_unread_roots(environments.dynamic_env(settings)))
        {
            let cause = "pillard cannot compile another environment here while the site has git remotes or `__env__` roots; import its data instead";
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Unsupported));
        }
        let nested = Rc::new(self.inner(self.context.nested(environments)));
        self.state.borrow_mut().nested.push(nested.clone());
        Ok(nested)
    }

    /// The inputs of a compile inside this one. They share its Python worker, its count of effects and its trace.
    pub(super) fn inner(&self, context: CompileContext) -> Self {
        Self {
            python: self.python.clone(),
            effects: self.effects.clone(),
            pillar_without_secrets: self.pillar_without_secrets.clone(),
            is_without_secrets: self.is_without_secrets,
            ..Self::traced(context, self.trace.clone())
        }
    }
}
