//! Which minions and keys differ between two snapshots.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::for_each_minion;
use super::review::{Failure, impersonal, judge, judge_sources, unknown_grains};
use crate::compiler::inputs::CompileContext;
use crate::compiler::pillar::Compiled;
use crate::compiler::render::Renderer;
use crate::compiler::{View, pillar};
use crate::value::{Diagnostic, Exactly, Fingerprint, Map, Text, Value};

#[derive(Default)]
pub struct Diff {
    pub compared: usize,
    /// The largest group first, here and below.
    pub changed: Vec<Group<Vec<Change>>>,
    pub broken: Vec<Failing>,
    pub skipped: Vec<Failing>,
    /// Why some did not compile before. All their keys count as added.
    pub mended: IndexSet<Diagnostic>,
    /// Those that a pillar has read, and that are not known. Its minion is skipped.
    pub unknown_grains: IndexSet<Text>,
}

pub struct Group<T> {
    pub what: T,
    pub minions: Vec<Text>,
}

/// Minions whose causes differ in their own names at most.
pub type Failing = Vec<(Text, Diagnostic)>;

pub struct Change {
    /// Its steps, joined by colons.
    pub key: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Diff {
    /// Adds those whom the change breaks in an environment that they have to ask for, and the grains that it
    /// would take to tell.
    pub fn add_broken_in(&mut self, env: &str, other: Self) {
        self.unknown_grains.extend(other.unknown_grains);
        let known: HashSet<_> = self.broken.iter().flatten().map(|(id, _)| id.clone()).collect();
        for mut group in other.broken {
            group.retain(|(id, _)| !known.contains(id));
            group
                .iter_mut()
                .for_each(|(_, error)| error.cause.insert_str(0, &format!("with --pillarenv {env}, ")));
            self.broken.extend(Some(group).filter(|group| !group.is_empty()));
        }
    }
}

impl Change {
    pub fn kind(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }
}

/// Compares each of the `worlds` with the same minion in `before`. Unless `by_value`, minions whose changes differ in
/// their values alone are one group.
pub fn diff(
    contexts: &[CompileContext],
    before: &Arc<dyn View>,
    by_value: bool,
    progress: impl Fn(),
) -> Diff {
    let (renderer, mut diff) = (pillar::new_renderer(), Diff { compared: contexts.len(), ..Diff::default() });
    let (mut changed, mut broken, mut skipped) = (IndexMap::new(), IndexMap::new(), IndexMap::new());
    let work = |context: &CompileContext| {
        let mut notes = Notes::default();
        (compare(context, before, &renderer, &mut notes), notes)
    };
    for_each_minion(contexts, work, |context, (outcome, notes)| {
        let id = context.grains.id.clone();
        diff.unknown_grains.extend(notes.unknown_grains);
        diff.mended.extend(notes.earlier_error);
        progress();
        let (groups, cause): (&mut IndexMap<_, Failing>, _) = match outcome {
            Ok(changes) if changes.is_empty() => return,
            Ok(changes) => {
                let group = changed.entry(identity(&changes, by_value));
                return group.or_insert(Group { what: changes, minions: Vec::new() }).minions.push(id);
            }
            Err(Failure::Broken(cause)) => (&mut broken, cause),
            Err(Failure::Skipped(cause)) => (&mut skipped, cause),
        };
        groups.entry(impersonal(&cause, &id)).or_default().push((id, cause));
    });
    diff.changed = largest_first(changed, |group| group.minions.len());
    (diff.broken, diff.skipped) = (largest_first(broken, Vec::len), largest_first(skipped, Vec::len));
    diff
}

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
    judge_sources(context)?;
    let compiled = pillar::compile(context, renderer);
    check_grains_are_known(&compiled, notes)?;
    let (new, mut earlier) = (judge(&compiled, context), context.clone());
    earlier.view = before.clone();
    let had_sources = judge_sources(&earlier);
    // Most changes leave most minions alone, and those are compiled once.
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
        check_grains_are_known(&compiled, notes)?;
        judge(&compiled, &earlier)
    });
    let old = match old {
        Err(Failure::Broken(error)) => {
            notes.earlier_error = Some(error);
            Value::empty_map()
        }
        other => other?,
    };
    let mut changes = Vec::new();
    if let (Value::Map(old), Value::Map(new)) = (&old, &new) {
        walk(old, new, "", &mut changes);
    }
    Ok(changes)
}

/// With its real grains the minion might read other files, so nothing can be said about it, not even "no change".
fn check_grains_are_known(compiled: &Compiled, notes: &mut Notes) -> Result<(), Failure> {
    let names = &compiled.dependencies.unknown_grains;
    if names.is_empty() {
        return Ok(());
    }
    notes.unknown_grains.clone_from(names);
    Err(Failure::Skipped(Diagnostic::new(unknown_grains(names))))
}

fn walk(old: &Map, new: &Map, prefix: &str, changes: &mut Vec<Change>) {
    let added =
        new.iter().filter(|(key, _)| old.get(key).is_none()).map(|(key, value)| (key, None, Some(value)));
    for (key, before, after) in old.iter().map(|(key, value)| (key, Some(value), new.get(key))).chain(added) {
        match (before, after) {
            (Some(before), Some(after)) if is_same(before, after) => {}
            (Some(Value::Map(before)), Some(Value::Map(after))) => {
                walk(before, after, &format!("{prefix}{key}:"), changes)
            }
            _ => changes.push(Change {
                key: format!("{prefix}{key}"),
                before: before.cloned(),
                after: after.cloned(),
            }),
        }
    }
}

/// Types count, and the order of keys does not.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Map(a), Value::Map(b)) => {
            let is_in_b = |(key, value)| b.get(key).is_some_and(|other| is_same(value, other));
            Arc::ptr_eq(a, b) || a.len() == b.len() && a.iter().all(is_in_b)
        }
        (Value::List(a), Value::List(b)) => {
            a.items.len() == b.items.len() && a.items.iter().zip(&b.items).all(|(a, b)| is_same(a, b))
        }
        _ => a.is_identical(b),
    }
}

fn identity(changes: &[Change], by_value: bool) -> Fingerprint {
    let parts = changes.iter().map(|change| {
        let values =
            [&change.before, &change.after].map(|value| value.as_ref().filter(|_| by_value).map(Exactly));
        (&change.key, change.kind(), values)
    });
    Fingerprint::of(parts.collect::<Vec<_>>())
}

fn largest_first<K, T>(groups: IndexMap<K, T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(size(group)));
    groups
}
