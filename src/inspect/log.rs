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
use super::review::{Failure, check_grains_are_known, check_sources, pillar_or_failure};
use crate::compiler::render::Renderer;
use crate::compiler::{CompileContext, Dependencies, View, pillar};
use crate::sources::Snapshot;
use crate::sources::git::Commit;
use crate::sources::snapshot::{Revision, Revisions};
use crate::value::{Diagnostic, FileName, Map, Text, Value, lookup};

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
    pub failures: IndexMap<Failure, Vec<Commit>>,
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

/// The pillar at one commit, or why there is none.
type Outcome = Result<Value, Failure>;

/// Gives the pillar at each commit of one repository in turn, newest first.
struct Walk<'a> {
    query: &'a LogQuery<'a>,
    revisions: &'a mut Revisions,
    renderer: &'a Arc<Renderer>,
    next: Option<Revision>,
    /// The result of the last compile, which holds for older commits too until a dependency differs.
    compiled: Option<(Outcome, Dependencies)>,
}

impl Walk<'_> {
    fn step(&mut self, log: &mut Log) -> Result<Option<(Commit, Outcome)>, Diagnostic> {
        let Some(revision) = self.next else { return Ok(None) };
        let commit = self.revisions.commit(revision)?;
        self.next = commit.parent.map(|parent| Revision { commit: parent, ..revision });
        log.commits += 1;
        let pillar = match self.revisions.snapshot_of_past(&[revision])? {
            Some(snapshot) => self.pillar_in(snapshot, log),
            None => Err(Failure::Broken(Diagnostic::new("none of today's roots is there"))),
        };
        Ok(Some((commit, pillar)))
    }

    fn pillar_in(&mut self, snapshot: Snapshot, log: &mut Log) -> Outcome {
        let mut context = self.query.context.clone();
        context.view = (self.query.view_of)(snapshot);
        check_sources(&context)?;
        if let Some((pillar, dependencies)) = &self.compiled
            && dependencies.is_valid_in(&context)
        {
            return pillar.clone();
        }
        log.compiles += 1;
        let compiled = pillar::compile(&context, self.renderer);
        let pillar = check_grains_are_known(&compiled, &mut log.unknown_grains)
            .and_then(|()| pillar_or_failure(&compiled, &context));
        self.compiled = Some((pillar.clone(), compiled.dependencies));
        pillar
    }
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
        let next = revisions.resolve_in(repository, "HEAD")?;
        let mut walk = Walk { query: self, revisions, renderer, next, compiled: None };
        let mut entries = Vec::new();
        // The oldest commit so far that has a pillar, which is yet to be compared with an older one.
        let mut pending = None::<(Commit, Value)>;
        // Whether a pillar may have been served before that commit, although it cannot be compiled here.
        let mut has_unknown_past = false;
        while let Some((commit, pillar)) = walk.step(log)? {
            let is_too_old = self.since.is_some_and(|since| commit.time < since);
            let is_shallow = commit.is_shallow;
            log.shallow.extend((is_shallow && !is_too_old).then(|| commit.clone()));
            match pillar {
                Ok(pillar) => {
                    log.has_any_pillar = true;
                    log.has_any_value |= self.value_in(&pillar).is_some();
                    entries.extend(
                        pending.take().and_then(|(commit, after)| self.entry(commit, &pillar, &after)),
                    );
                    pending = Some((commit, pillar)).filter(|_| !is_too_old);
                    has_unknown_past = is_shallow;
                }
                Err(failure) => {
                    has_unknown_past |= is_shallow || matches!(failure, Failure::Skipped(_));
                    log.failures.entry(failure).or_default().push(commit);
                }
            }
            if is_too_old && pending.is_none() {
                break;
            }
        }
        if let Some((first, Value::Map(after))) = pending.filter(|_| !has_unknown_past) {
            let before = without_values_of(&after, &mut |file| revisions.has_file(repository, file));
            entries.extend(self.entry(first, &before.into(), &Value::Map(after)));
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

/// A pillar without the values that some files have set. What the site's other sources give stands for the pillar
/// before a repository's first commit.
fn without_values_of(map: &Map, is_left_out: &mut impl FnMut(&FileName) -> bool) -> Map {
    let others = map.entries().filter_map(|(key, entry)| {
        let value = match &entry.value {
            Value::Map(inner) if !inner.is_empty() => {
                Some(without_values_of(inner, is_left_out)).filter(|rest| !rest.is_empty())?.into()
            }
            _ if entry.origin.as_ref().is_some_and(|origin| is_left_out(&origin.file)) => return None,
            other => other.clone(),
        };
        Some((key.clone(), value))
    });
    others.collect()
}
