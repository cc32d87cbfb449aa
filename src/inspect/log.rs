//! `log`: finds the commits that changed one minion's pillar, or one key of it.
//!
//! It follows a branch back from its tip by first parents, which are the states that the branch has had. A pillar is
//! compiled only if something that the one after it has read is different, so most commits cost no compile. A site with
//! several repositories has each followed in turn, while the others stay as they are today.
//!
//! A commit at which the pillar does not compile was never served. Its changes count for the next commit that does.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use jiff::Timestamp;

use super::changes::{Change, changes};
use super::review::{Failure, check_sources, pillar_or_failure, unknown_grains};
use crate::compiler::render::Renderer;
use crate::compiler::{CompileContext, Dependencies, View, pillar};
use crate::sources::Snapshot;
use crate::sources::git::Commit;
use crate::sources::snapshot::{Revision, Revisions};
use crate::value::{Diagnostic, Map, Text, Value, lookup};

pub struct LogQuery<'a> {
    /// The minion, with today's grains.
    pub context: &'a CompileContext,
    pub key: Option<&'a str>,
    pub delimiter: &'a str,
    /// Commits before this time are left out.
    pub since: Option<Timestamp>,
    pub view_of: &'a dyn Fn(Snapshot) -> Arc<dyn View>,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// The commits at which there is no pillar to compare, by the cause. Each list has the newest first.
    pub failures: IndexMap<Diagnostic, Vec<Commit>>,
    /// The grains that some pillar has read and that are not known.
    pub unknown_grains: IndexSet<Text>,
    /// The oldest commits of shallow clones. What they have changed is not known.
    pub shallow: Vec<Commit>,
    pub has_any_pillar: bool,
    pub has_any_value: bool,
    pub commits: usize,
    pub compiles: usize,
}

pub struct Entry {
    pub commit: Commit,
    pub changes: Vec<Change>,
}

/// The pillar of one commit, which is also that of each older one until a dependency differs.
struct Outcome {
    pillar: Result<Value, Failure>,
    dependencies: Option<Dependencies>,
}

impl LogQuery<'_> {
    pub fn run(&self, revisions: &mut Revisions) -> Result<Log, Diagnostic> {
        let renderer = pillar::new_renderer();
        let mut log = Log::default();
        let entries = revisions
            .repositories()
            .map(|repository| self.follow(repository, revisions, &renderer, &mut log));
        let entries: Vec<_> = entries.try_collect()?;
        // Two branches of one remote have their older commits in common.
        let newest_first = entries.into_iter().kmerge_by(|a: &Entry, b| a.commit.time > b.commit.time);
        log.entries = newest_first.unique_by(|entry| entry.commit.id).collect();
        Ok(log)
    }

    fn follow(
        &self,
        repository: usize,
        revisions: &mut Revisions,
        renderer: &Arc<Renderer>,
        log: &mut Log,
    ) -> Result<Vec<Entry>, Diagnostic> {
        let mut entries = Vec::new();
        let mut next = revisions.resolve_in(repository, "HEAD")?;
        let mut last = None::<Outcome>;
        // The oldest commit so far that has a pillar, which is yet to be compared with an older one.
        let mut later = None::<(Commit, Value)>;
        let mut is_start_known = true;
        while let Some(revision) = next {
            let commit = revisions.commit(revision)?;
            let is_too_old = self.since.is_some_and(|since| commit.time < since);
            next = commit.parent.map(|commit| Revision { repository, commit });
            let mut context = self.context.clone();
            context.view = (self.view_of)(revisions.snapshot(&[revision])?);
            log.commits += 1;
            let is_valid = |last: &Outcome| {
                last.dependencies.as_ref().is_some_and(|it| it.is_valid_in(&context))
                    && check_sources(&context).is_ok()
            };
            let outcome = last.take().filter(is_valid).unwrap_or_else(|| compile(&context, renderer, log));
            if commit.is_shallow && !is_too_old {
                log.shallow.push(commit.clone());
            }
            match &last.insert(outcome).pillar {
                Ok(pillar) => {
                    log.has_any_pillar = true;
                    log.has_any_value |= self.value_in(pillar).is_some();
                    entries
                        .extend(later.take().and_then(|(commit, after)| self.entry(commit, pillar, &after)));
                    is_start_known = !commit.is_shallow;
                    later = Some((commit, pillar.clone())).filter(|_| !is_too_old);
                }
                Err(failure) => {
                    is_start_known &= matches!(failure, Failure::Broken(_)) && !commit.is_shallow;
                    log.failures.entry(failure.cause().clone()).or_default().push(commit);
                }
            }
            if is_too_old && later.is_none() {
                break;
            }
        }
        if let Some((commit, after)) = later.filter(|_| is_start_known) {
            let before = without_keys_of(repository, revisions, &after);
            entries.extend(self.entry(commit, &before, &after));
        }
        Ok(entries)
    }

    fn entry(&self, commit: Commit, before: &Value, after: &Value) -> Option<Entry> {
        let path = self.key.unwrap_or_default().replace(self.delimiter, ":");
        let changes = changes(&path, self.value_in(before), self.value_in(after));
        (!changes.is_empty()).then_some(Entry { commit, changes })
    }

    fn value_in<'v>(&self, pillar: &'v Value) -> Option<&'v Value> {
        self.key.map_or(Some(pillar), |key| lookup::find(pillar, key, self.delimiter))
    }
}

fn compile(context: &CompileContext, renderer: &Arc<Renderer>, log: &mut Log) -> Outcome {
    if let Err(failure) = check_sources(context) {
        return Outcome { pillar: Err(failure), dependencies: None };
    }
    log.compiles += 1;
    let compiled = pillar::compile(context, renderer);
    let pillar = match &compiled.dependencies.unknown_grains[..] {
        [] => pillar_or_failure(&compiled, context),
        names => {
            log.unknown_grains.extend(names.iter().cloned());
            Err(Failure::Skipped(Diagnostic::new(unknown_grains(names))))
        }
    };
    Outcome { pillar, dependencies: Some(compiled.dependencies) }
}

/// What the site's other sources give, which is the pillar as it was before a repository's first commit.
fn without_keys_of(repository: usize, revisions: &mut Revisions, pillar: &Value) -> Value {
    let entries = pillar.as_map().into_iter().flat_map(|map| map.entries());
    let others = entries.filter(|(_, entry)| {
        !entry.origin.as_ref().is_some_and(|it| revisions.has_file(repository, &it.file))
    });
    Map::from_iter(others.map(|(key, entry)| (key.clone(), entry.value.clone()))).into()
}
