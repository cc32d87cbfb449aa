//! `pillard diff`: finds the minions whose pillars differ between two snapshots, and the keys that differ.
//!
//! Each minion is compiled from the new snapshot. If everything that compile has read is the same in the old one, the
//! pillar cannot differ, and the second compile is skipped. Minions with the same changes, or the same error, are
//! put in one group, so that the report stays short for a large fleet.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::changes::{Change, changes};
use super::for_each_minion;
use super::review::{Failure, check_grains_are_known, check_sources, pillar_or_failure, without_minion_name};
use crate::compiler::inputs::CompileContext;
use crate::compiler::render::Renderer;
use crate::compiler::{View, pillar};
use crate::value::{Diagnostic, ExactHash, Fingerprint, Text, Value};

#[derive(Default)]
pub struct Diff {
    /// How many minions were compared.
    pub compared: usize,
    /// In this list and the next two, the largest group comes first.
    pub changed: Vec<Group>,
    /// The minions whose pillars fail to compile after the change.
    pub broken: Vec<FailureGroup>,
    /// The minions that could not be compared, or that fail in the same way as before.
    pub skipped: Vec<FailureGroup>,
    /// The earlier errors of the minions that compile only after the change. All their keys count as added.
    pub fixed_errors: IndexSet<Diagnostic>,
    /// The grains that some pillar has read and that are not known. Those minions are skipped.
    pub unknown_grains: IndexSet<Text>,
}

/// A group of minions whose pillars change in the same way.
pub struct Group {
    pub changes: Vec<Change>,
    pub minions: Vec<Text>,
}

/// A group of minions, each with its error. The errors differ at most in the minion's own name.
pub type FailureGroup = Vec<(Text, Diagnostic)>;

impl Diff {
    /// Adds the broken minions and the unknown grains of `other`, which is the diff with the pillarenv `env`.
    /// Minions that are already listed as broken are left out.
    pub fn add_broken_in(&mut self, env: &str, other: Self) {
        self.unknown_grains.extend(other.unknown_grains);
        let known: HashSet<_> = self.broken.iter().flatten().map(|(id, _)| id.clone()).collect();
        for mut group in other.broken {
            group.retain(|(id, _)| !known.contains(id));
            for (_, error) in &mut group {
                error.cause.insert_str(0, &format!("with --pillarenv {env}, "));
            }
            if !group.is_empty() {
                self.broken.push(group);
            }
        }
    }
}

/// Compares the pillar of each of the `contexts` with the same minion's in `before`. Unless `by_value` is set,
/// minions whose changes differ only in their values are put in one group.
pub fn diff(
    contexts: &[CompileContext],
    before: &Arc<dyn View>,
    by_value: bool,
    progress: impl Fn(),
) -> Diff {
    let renderer = pillar::new_renderer();
    let mut diff = Diff { compared: contexts.len(), ..Diff::default() };
    let mut changed = IndexMap::new();
    let mut broken = IndexMap::new();
    let mut skipped = IndexMap::new();
    let work = |context: &CompileContext| {
        let mut notes = Notes::default();
        (compare(context, before, &renderer, &mut notes), notes)
    };
    for_each_minion(contexts, work, |context, (outcome, notes)| {
        let id = context.grains.id.clone();
        diff.unknown_grains.extend(notes.unknown_grains);
        diff.fixed_errors.extend(notes.earlier_error);
        progress();
        let (groups, cause): (&mut IndexMap<_, FailureGroup>, _) = match outcome {
            Ok(changes) if changes.is_empty() => return,
            Ok(changes) => {
                let group = changed.entry(group_key(&changes, by_value));
                group.or_insert(Group { changes, minions: Vec::new() }).minions.push(id);
                return;
            }
            Err(Failure::Broken(cause)) => (&mut broken, cause),
            Err(Failure::Skipped(cause)) => (&mut skipped, cause),
        };
        groups.entry(without_minion_name(&cause, &id)).or_default().push((id, cause));
    });
    diff.changed = largest_first(changed, |group| group.minions.len());
    diff.broken = largest_first(broken, Vec::len);
    diff.skipped = largest_first(skipped, Vec::len);
    diff
}

/// What the comparison of one minion has found besides its result.
#[derive(Default)]
struct Notes {
    unknown_grains: Vec<Text>,
    earlier_error: Option<Diagnostic>,
}

fn compare(
    context: &CompileContext,
    before: &Arc<dyn View>,
    renderer: &Arc<Renderer>,
    notes: &mut Notes,
) -> Result<Vec<Change>, Failure> {
    check_sources(context)?;
    let compiled = pillar::compile(context, renderer);
    check_grains_are_known(&compiled, &mut notes.unknown_grains)?;
    let new = pillar_or_failure(&compiled, context);
    let mut earlier = context.clone();
    earlier.view = before.clone();
    let had_sources = check_sources(&earlier);
    // Most changes do not touch what most minions read, and those minions need no second compile.
    if had_sources.is_ok() && compiled.dependencies.is_valid_in(&earlier) {
        return match new {
            Err(Failure::Broken(error)) => Err(Failure::Skipped(Diagnostic {
                cause: format!("it was broken before: {}", error.cause),
                ..error
            })),
            same => same.map(|_| Vec::new()),
        };
    }
    let new = new?;
    let old = had_sources.and_then(|()| {
        let compiled = pillar::compile(&earlier, renderer);
        check_grains_are_known(&compiled, &mut notes.unknown_grains)?;
        pillar_or_failure(&compiled, &earlier)
    });
    let old = match old {
        Err(Failure::Broken(error)) => {
            notes.earlier_error = Some(error);
            Value::empty_map()
        }
        other => other?,
    };
    Ok(changes("", Some(&old), Some(&new)))
}

/// A fingerprint that is equal for the lists of changes that belong in one group.
fn group_key(changes: &[Change], by_value: bool) -> Fingerprint {
    let parts = changes.iter().map(|change| {
        let values =
            [&change.before, &change.after].map(|value| value.as_ref().filter(|_| by_value).map(ExactHash));
        (&change.key, change.kind(), values)
    });
    Fingerprint::of(parts.collect::<Vec<_>>())
}

fn largest_first<K, T>(groups: IndexMap<K, T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(size(group)));
    groups
}
