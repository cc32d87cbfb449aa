//! The [`Dependencies`] of a compile list all that it read, and decide whether its result is still valid.
//!
//! They form a tree. Each git remote and each nested pillar is compiled in a context of its own, where the same key
//! can get another answer. So each has dependencies of its own, which are validated in that context.

use std::sync::Arc;

use super::context::{CompileContext, ConfigFingerprint};
use super::environments::Environments;
use super::grain_audit::{GrainDependentInclude, TargetGrains};
use super::key::{InputKey, InputValue};
use super::volatility::Volatility;
use crate::value::{Fingerprint, Text};

/// A key, and the fingerprint of the answer that it got.
pub type Dependency = (InputKey, Fingerprint);

#[derive(Default)]
pub struct Dependencies {
    /// Covers the settings and the function names in custom modules, on which every pillar depends.
    pub(super) config_fingerprint: Option<ConfigFingerprint>,
    /// The keys that this compile itself asked for. Most are the same for many minions, which then share one copy.
    pub(super) reads: Box<[Arc<Dependency>]>,
    pub(super) git: Vec<GitDependencies>,
    /// The environments and the dependencies of each pillar that `pillar.items()` compiled.
    pub(super) nested: Vec<(Environments, Dependencies)>,
    /// For a deferred compile, what it would probably have read had it gone on.
    pub(super) not_reached: Option<Box<Dependencies>>,
    /// Grains that were taken as absent because the minion has not reported them.
    pub unknown_grains: Vec<Text>,
    pub volatility: Volatility,
    /// The places besides targets where a grain decided which files were read.
    pub grain_audit: Arc<[GrainDependentInclude]>,
    pub(super) target_grains: Box<[TargetGrains]>,
}

/// The index of a `git` entry in `ext_pillar`, and the environment and the dependencies of each of its remotes.
pub(super) type GitDependencies = (usize, Vec<(Text, Dependencies)>);

impl Dependencies {
    /// Whether every key gets the same answer in `context`. Volatile inputs are not considered.
    pub fn is_valid_in(&self, context: &CompileContext) -> bool {
        self.config_fingerprint == Some(context.config_fingerprint())
            && self.first_changed(context).is_none()
            && self.nested.iter().all(|(envs, nested)| nested.is_valid_in(&context.nested(envs.clone())))
            && self.git.iter().all(|git| git_is_valid_in(git, context))
            && self.not_reached.iter().all(|rest| rest.is_valid_in(context))
    }

    /// The first key of this compile itself that gets another answer in `context`.
    pub fn first_changed(&self, context: &CompileContext) -> Option<&InputKey> {
        self.reads
            .iter()
            .find(|read| InputValue::fingerprint_of(&context.answer(&read.0)) != read.1)
            .map(|read| &read.0)
    }

    /// A fingerprint of the versions of all that was read. It is equal across restarts and replicas.
    pub fn revision(&self) -> Fingerprint {
        let inner: Vec<_> = self.inner().map(Self::revision).collect();
        Fingerprint::of((self.config_fingerprint, &self.reads, inner))
    }

    /// The keys of this compile, and of the compiles inside it.
    pub fn keys(&self) -> Box<dyn Iterator<Item = &InputKey> + '_> {
        Box::new(self.reads.iter().map(|read| &read.0).chain(self.inner().flat_map(Self::keys)))
    }

    /// Like [`Self::keys`], but without the keys that name files of a git remote.
    pub fn keys_outside_git(&self) -> Box<dyn Iterator<Item = &InputKey> + '_> {
        let is_in_roots = |key: &&InputKey| matches!(key, InputKey::File { .. } | InputKey::SlsNames { .. });
        let from_remotes =
            self.git_remote_dependencies().flat_map(Self::keys).filter(move |key| !is_in_roots(key));
        let from_others = self.non_git_dependencies().flat_map(Self::keys_outside_git);
        Box::new(self.reads.iter().map(|read| &read.0).chain(from_others).chain(from_remotes))
    }

    /// The places where a grain decided which files were read. There are none unless the context audits grains.
    pub fn grain_dependent_includes(&self) -> impl Iterator<Item = &GrainDependentInclude> {
        self.grain_audit.iter().chain(self.target_grains.iter().flat_map(TargetGrains::iter))
    }

    /// Lets `intern` replace each dependency with an equal one that other minions already have.
    pub fn intern_reads(&mut self, intern: &impl Fn(&mut Arc<Dependency>)) {
        for read in &mut self.reads {
            intern(read);
        }
        let from_remotes = self.git.iter_mut().flat_map(|(_, remotes)| remotes).map(|(_, remote)| remote);
        let nested = self.nested.iter_mut().map(|(_, nested)| nested);
        for inner in from_remotes.chain(nested).chain(self.not_reached.as_deref_mut()) {
            inner.intern_reads(intern);
        }
    }

    /// Completes the dependencies of a deferred compile.
    ///
    /// Such a compile has not reached the files after its command, but edits of those must still be noticed. They are
    /// taken to be the files that the `earlier` compile read. Without an earlier compile, an edit of any file counts.
    pub fn add_files_not_reached(&mut self, earlier: Option<&Self>, context: &CompileContext) {
        let complete = earlier.map(|earlier| earlier.not_reached.as_deref().unwrap_or(earlier));
        let known = complete.and_then(|complete| complete.with_answers_of(context));
        let rest = known.unwrap_or_else(|| Self::from_keys([&InputKey::AllFiles], context));
        self.not_reached = Some(Box::new(rest));
    }

    /// The same keys, with the answers that they get in `context`. `None` if that has other git remotes.
    fn with_answers_of(&self, context: &CompileContext) -> Option<Self> {
        let mut updated = Self::from_keys(self.reads.iter().map(|read| &read.0), context);
        for (envs, nested) in &self.nested {
            updated.nested.push((envs.clone(), nested.with_answers_of(&context.nested(envs.clone()))?));
        }
        for (entry, remotes) in &self.git {
            let contexts = context.git_contexts(*entry).ok().filter(|all| all.len() == remotes.len())?;
            let remotes = contexts.iter().zip(remotes).map(|(context, (_, remote))| {
                Some((context.git_env()?.into(), remote.with_answers_of(context)?))
            });
            updated.git.push((*entry, remotes.collect::<Option<_>>()?));
        }
        Some(updated)
    }

    fn from_keys<'a>(keys: impl IntoIterator<Item = &'a InputKey>, context: &CompileContext) -> Self {
        let read = |key: &InputKey| Arc::new((key.clone(), InputValue::fingerprint_of(&context.answer(key))));
        Self {
            config_fingerprint: Some(context.config_fingerprint()),
            reads: keys.into_iter().map(read).collect(),
            ..Self::default()
        }
    }

    /// The dependencies of all compiles that ran inside this one.
    fn inner(&self) -> impl Iterator<Item = &Self> {
        self.git_remote_dependencies().chain(self.non_git_dependencies())
    }

    fn git_remote_dependencies(&self) -> impl Iterator<Item = &Self> {
        self.git.iter().flat_map(|(_, remotes)| remotes).map(|(_, remote)| remote)
    }

    /// The inner dependencies that are not those of a git remote.
    fn non_git_dependencies(&self) -> impl Iterator<Item = &Self> {
        self.nested.iter().map(|(_, nested)| nested).chain(self.not_reached.as_deref())
    }
}

fn git_is_valid_in((entry, remotes): &GitDependencies, context: &CompileContext) -> bool {
    let Ok(contexts) = context.git_contexts(*entry) else { return false };
    contexts.len() == remotes.len()
        && contexts
            .iter()
            .zip(remotes)
            .all(|(context, (env, remote))| context.git_env() == Some(env) && remote.is_valid_in(context))
}
