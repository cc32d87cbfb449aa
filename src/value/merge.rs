//! Salt's strategies for merging one file's data over another's.
//!
//! Merges copy on write, because the earlier data may be shared with other minions. Salt instead changes mappings in
//! place, which has a visible effect: a YAML anchor and its aliases are one Python object, so overriding a key in one
//! of them changes them all. To match that, such mappings carry an [`AnchorId`]. After a recursive merge, each one
//! that has changed is copied to the other places with its id, and reported as an [`AliasChange`].

use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::map::AnchorId;
use super::{Entry, List, MAX_DEPTH, Map, Origin, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Mappings merge at every depth. Lists are replaced, or joined.
    Recurse { join_lists: bool },
    /// Top-level keys are replaced whole.
    Overwrite,
    /// Like `Overwrite`, except for values that yamlex tagged `!aggregate` on both sides.
    Aggregate,
    /// Keeps the earlier keys alone, and pairs a shared key's two values in a list.
    List,
}

impl Strategy {
    /// The strategy that Salt uses for this name, where `renderer` is the default one.
    pub fn named(name: &str, renderer: &str, join_lists: bool) -> Self {
        let is_yamlex = renderer.rsplit('|').next() == Some("yamlex") || renderer.starts_with("yamlex_");
        match name {
            "smart" if is_yamlex => Self::Aggregate,
            "smart" | "recurse" => Self::Recurse { join_lists },
            "aggregate" => Self::Aggregate,
            "overwrite" => Self::Overwrite,
            "list" => Self::List,
            _ => Self::Recurse { join_lists: false },
        }
    }
}

/// An override that also changed the other places of a YAML anchor.
#[derive(Debug, PartialEq, Eq)]
pub struct AliasChange {
    pub key: Value,
    pub set_at: Option<Origin>,
}

/// Merges `later` over `earlier`, copying whatever part of `earlier` is shared.
pub fn merge(earlier: &mut Arc<Map>, later: &Map, strategy: Strategy) -> Vec<AliasChange> {
    match strategy {
        Strategy::Recurse { join_lists } => return RecursiveMerge::run(earlier, later, join_lists),
        Strategy::Overwrite => Arc::make_mut(earlier).update(later),
        Strategy::Aggregate => aggregate_into(Arc::make_mut(earlier), later),
        Strategy::List => {
            for (key, entry) in &mut Arc::make_mut(earlier).entries {
                if let Some(value) = later.get(key) {
                    entry.value = vec![std::mem::take(&mut entry.value), value.clone()].into();
                }
            }
        }
    }
    Vec::new()
}

/// Puts `data` under the keys of `path`, or gives `None` if that nests too deeply.
pub fn nest(data: Arc<Map>, path: &[&str], origin: Option<&Origin>) -> Option<Arc<Map>> {
    let mut nested = Value::Map(data);
    if depth(&nested) + path.len() > MAX_DEPTH {
        return None;
    }
    // If one file is included under two keys, Salt has two separate sets of objects, so the anchors get new ids.
    let mut renamed = HashMap::default();
    rewrite_anchored(&mut nested, &mut |id, map| {
        Arc::make_mut(map).anchor = Some(*renamed.entry(id).or_insert_with(AnchorId::fresh));
    });
    for &key in path.iter().rev() {
        let mut parent = Map::default();
        parent.insert_entry(key.into(), Entry { value: nested, origin: origin.cloned() });
        nested = parent.into();
    }
    nested.as_map().cloned()
}

fn depth(value: &Value) -> usize {
    match value {
        Value::List(list) => 1 + list.items.iter().map(depth).max().unwrap_or(0),
        Value::Map(map) => 1 + map.iter().map(|(_, value)| depth(value)).max().unwrap_or(0),
        _ => 0,
    }
}

/// The state of one merge with [`Strategy::Recurse`].
struct RecursiveMerge {
    join_lists: bool,
    /// The latest version of each anchored mapping that has changed, and the override that first changed it.
    changed_anchors: HashMap<AnchorId, (Arc<Map>, AliasChange)>,
}

impl RecursiveMerge {
    fn run(earlier: &mut Arc<Map>, later: &Map, join_lists: bool) -> Vec<AliasChange> {
        let mut merger = Self { join_lists, changed_anchors: HashMap::default() };
        merger.update(Arc::make_mut(earlier), later);
        let changed = merger.changed_anchors;
        if changed.is_empty() {
            return Vec::new();
        }
        let mut propagated = HashSet::default();
        for entry in Arc::make_mut(earlier).entries.values_mut() {
            rewrite_anchored(&mut entry.value, &mut |id, map| {
                if let Some((latest, _)) = changed.get(&id)
                    && !Arc::ptr_eq(map, latest)
                {
                    *map = latest.clone();
                    propagated.insert(id);
                }
            });
        }
        changed.into_iter().filter(|(id, _)| propagated.contains(id)).map(|(_, (_, change))| change).collect()
    }

    fn update(&mut self, earlier: &mut Map, later: &Map) {
        for (key, entry) in later.entries() {
            let Some(existing) = earlier.entries.get_mut(key) else {
                earlier.insert_entry(key.clone(), entry.clone());
                continue;
            };
            match (&mut existing.value, &entry.value) {
                (Value::Map(inner), Value::Map(over)) => match inner.anchor {
                    Some(id) => self.update_anchored(id, inner, over, key, entry),
                    None if Arc::ptr_eq(inner, over) && self.changed_anchors.is_empty() => {}
                    None => self.update(Arc::make_mut(inner), over),
                },
                (Value::List(list), Value::List(more))
                    if self.join_lists && !list.is_tuple && !more.is_tuple =>
                {
                    join(list, more)
                }
                (value, _) => *value = entry.value.clone(),
            }
            existing.origin.clone_from(&entry.origin);
        }
    }

    fn update_anchored(&mut self, id: AnchorId, map: &mut Arc<Map>, later: &Map, key: &Value, entry: &Entry) {
        // This merge may already have changed the same object through another alias.
        if let Some((latest, _)) = self.changed_anchors.get(&id) {
            *map = latest.clone();
        }
        let before = map.clone();
        self.update(Arc::make_mut(map), later);
        match self.changed_anchors.entry(id) {
            Slot::Occupied(mut slot) => slot.get_mut().0 = map.clone(),
            Slot::Vacant(_) if map.is_identical(&before) => {}
            Slot::Vacant(slot) => {
                slot.insert((map.clone(), AliasChange { key: key.clone(), set_at: entry.origin.clone() }));
            }
        }
    }
}

/// Visits each aliased mapping, outermost first, and leaves the rest of the tree shared.
pub(super) fn rewrite_anchored(value: &mut Value, visit: &mut impl FnMut(AnchorId, &mut Arc<Map>)) {
    // A merge can put a mapping inside one of its own aliases. `ancestors` keeps the walk from following that for
    // ever.
    fn walk(
        value: &mut Value,
        ancestors: &mut Vec<AnchorId>,
        visit: &mut impl FnMut(AnchorId, &mut Arc<Map>),
    ) {
        if !holds_anchored(value) {
            return;
        }
        match value {
            Value::List(list) => {
                for item in &mut Arc::make_mut(list).items {
                    walk(item, ancestors, visit);
                }
            }
            Value::Map(map) if map.anchor.is_some_and(|id| ancestors.contains(&id)) => {}
            Value::Map(map) => {
                let anchor = map.anchor;
                let depth = ancestors.len();
                if let Some(id) = anchor {
                    visit(id, map);
                    ancestors.push(id);
                }
                if map.iter().any(|(_, inner)| holds_anchored(inner)) {
                    for entry in Arc::make_mut(map).entries.values_mut() {
                        walk(&mut entry.value, ancestors, visit);
                    }
                }
                ancestors.truncate(depth);
            }
            _ => {}
        }
    }
    walk(value, &mut Vec::new(), visit);
}

fn holds_anchored(value: &Value) -> bool {
    match value {
        Value::List(list) => list.items.iter().any(holds_anchored),
        Value::Map(map) => map.anchor.is_some() || map.iter().any(|(_, value)| holds_anchored(value)),
        _ => false,
    }
}

/// Appends the items that `list` lacks. As in Salt, duplicates within `more` are kept.
fn join(list: &mut Arc<List>, more: &List) {
    let known: HashSet<DeepHashed> = list.items.iter().map(DeepHashed).collect();
    let new: Vec<Value> =
        more.items.iter().filter(|item| !known.contains(&DeepHashed(item))).cloned().collect();
    if !new.is_empty() {
        Arc::make_mut(list).items.extend(new);
    }
}

/// Hashes a value with all its contents. [`Value`] hashes only the length of a collection, which would make joining
/// long lists of mappings quadratic.
#[derive(PartialEq, Eq)]
pub(super) struct DeepHashed<'a>(pub &'a Value);

impl std::hash::Hash for DeepHashed<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        use std::hash::BuildHasher;
        match self.0 {
            Value::List(list) => {
                for item in &list.items {
                    DeepHashed(item).hash(state);
                }
            }
            Value::Map(map) => {
                // Equal mappings may differ in the order of their keys, so the hashes of the pairs are summed.
                let hasher = foldhash::fast::FixedState::default();
                let pairs = map.iter().map(|(key, value)| hasher.hash_one((key, DeepHashed(value))));
                pairs.fold(0, u64::wrapping_add).hash(state);
            }
            scalar => scalar.hash(state),
        }
    }
}

pub(super) fn aggregate_into(earlier: &mut Map, later: &Map) {
    for (key, entry) in later.entries() {
        let value = earlier
            .get(key)
            .map_or_else(|| entry.value.clone(), |existing| aggregate(existing, &entry.value));
        earlier.insert_entry(key.clone(), Entry { value, origin: entry.origin.clone() });
    }
}

/// Combines two values of one key as yamlex does. They are merged if both are tagged `!aggregate`, and otherwise the
/// later one wins, though tagged values inside two mappings are still combined.
pub(super) fn aggregate(earlier: &Value, later: &Value) -> Value {
    match (earlier, later) {
        (Value::Map(a), Value::Map(b)) if a.aggregate && b.aggregate => {
            let mut both = (**a).clone();
            aggregate_into(&mut both, b);
            both.into()
        }
        (Value::Map(a), Value::Map(b)) => {
            let mut kept = (**b).clone();
            for (key, entry) in &mut kept.entries {
                if let Some(existing) = a.get(key) {
                    entry.value = aggregate(existing, &entry.value);
                }
            }
            kept.into()
        }
        (Value::List(a), Value::List(b)) if a.aggregate && b.aggregate => {
            let mut both = a.clone();
            join(&mut both, b);
            Value::List(both)
        }
        _ => later.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parsed;

    fn map(text: &str) -> Arc<Map> {
        parsed(text).as_map().unwrap().clone()
    }

    #[test]
    fn overriding_an_alias_changes_the_other_aliases_but_not_the_shared_original() {
        let shared = map("{a: &x {k: 1}, b: *x, c: [*x]}");
        let mut merged = shared.clone();
        let changes = merge(&mut merged, &map("{b: {k: 2}}"), Strategy::Recurse { join_lists: false });
        assert_eq!(Value::Map(merged), parsed("{a: {k: 2}, b: {k: 2}, c: [{k: 2}]}"));
        assert_eq!(changes, [AliasChange { key: "b".into(), set_at: None }]);
        assert_eq!(Value::Map(shared), parsed("{a: {k: 1}, b: {k: 1}, c: [{k: 1}]}"));
    }

    #[test]
    fn an_anchor_that_is_used_once_has_no_alias_to_warn_of() {
        let mut merged = map("{a: &x {k: 1}, b: {<<: *x}}");
        assert_eq!(merge(&mut merged, &map("{a: {k: 2}}"), Strategy::Recurse { join_lists: false }), []);
        assert_eq!(Value::Map(merged), parsed("{a: {k: 2}, b: {k: 1}}"));
    }
}
