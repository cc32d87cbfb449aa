//! Salt's strategies for merging one file's data over another's.

use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::map::TwinId;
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

/// An override that also changed the other places of a YAML anchor.
#[derive(Debug, PartialEq, Eq)]
pub struct TwinChange {
    pub key: Value,
    pub set_at: Option<Origin>,
}

/// Merges `later` over `earlier`, copying whatever part of `earlier` is shared.
pub fn merge(earlier: &mut Arc<Map>, later: &Map, strategy: Strategy) -> Vec<TwinChange> {
    match strategy {
        Strategy::Recurse { join_lists } => return Recursion::run(earlier, later, join_lists),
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
    // One file under two keys makes two sets of twins, not one.
    let mut renamed = HashMap::default();
    rewrite_twins(&mut nested, &mut |id, map| {
        Arc::make_mut(map).twin = Some(*renamed.entry(id).or_insert_with(TwinId::fresh));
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

/// One recursive merge. Salt changes mappings in place, so a change to an aliased one shows in all
/// its places. Nothing changes in place here, so the new version is carried to the others.
struct Recursion {
    join_lists: bool,
    changed_twins: HashMap<TwinId, (Arc<Map>, TwinChange)>,
}

impl Recursion {
    fn run(earlier: &mut Arc<Map>, later: &Map, join_lists: bool) -> Vec<TwinChange> {
        let mut recursion = Self { join_lists, changed_twins: HashMap::default() };
        recursion.update(Arc::make_mut(earlier), later);
        let changed = recursion.changed_twins;
        if changed.is_empty() {
            return Vec::new();
        }
        let mut spread = HashSet::default();
        for entry in Arc::make_mut(earlier).entries.values_mut() {
            rewrite_twins(&mut entry.value, &mut |id, map| {
                if let Some((latest, _)) = changed.get(&id)
                    && !Arc::ptr_eq(map, latest)
                {
                    *map = latest.clone();
                    spread.insert(id);
                }
            });
        }
        changed.into_iter().filter(|(id, _)| spread.contains(id)).map(|(_, (_, change))| change).collect()
    }

    fn update(&mut self, earlier: &mut Map, later: &Map) {
        for (key, entry) in later.entries() {
            let Some(held) = earlier.entries.get_mut(key) else {
                earlier.insert_entry(key.clone(), entry.clone());
                continue;
            };
            match (&mut held.value, &entry.value) {
                (Value::Map(inner), Value::Map(over)) => match inner.twin {
                    Some(id) => self.update_twin(id, inner, over, key, entry),
                    None if Arc::ptr_eq(inner, over) && self.changed_twins.is_empty() => {}
                    None => self.update(Arc::make_mut(inner), over),
                },
                (Value::List(list), Value::List(more))
                    if self.join_lists && !list.is_tuple && !more.is_tuple =>
                {
                    join(list, more)
                }
                (value, _) => *value = entry.value.clone(),
            }
            held.origin.clone_from(&entry.origin);
        }
    }

    fn update_twin(&mut self, id: TwinId, twin: &mut Arc<Map>, later: &Map, key: &Value, entry: &Entry) {
        if let Some((latest, _)) = self.changed_twins.get(&id) {
            *twin = latest.clone();
        }
        let before = twin.clone();
        self.update(Arc::make_mut(twin), later);
        match self.changed_twins.entry(id) {
            Slot::Occupied(mut slot) => slot.get_mut().0 = twin.clone(),
            Slot::Vacant(_) if twin.is_identical(&before) => {}
            Slot::Vacant(slot) => {
                slot.insert((twin.clone(), TwinChange { key: key.clone(), set_at: entry.origin.clone() }));
            }
        }
    }
}

/// Visits each aliased mapping, outermost first, and leaves the rest of the tree shared.
pub(super) fn rewrite_twins(value: &mut Value, visit: &mut impl FnMut(TwinId, &mut Arc<Map>)) {
    // A mapping may have been merged into its own twin, which would make the walk endless.
    fn walk(value: &mut Value, above: &mut Vec<TwinId>, visit: &mut impl FnMut(TwinId, &mut Arc<Map>)) {
        if !holds_twins(value) {
            return;
        }
        match value {
            Value::List(list) => {
                Arc::make_mut(list).items.iter_mut().for_each(|item| walk(item, above, visit))
            }
            Value::Map(map) if map.twin.is_some_and(|id| above.contains(&id)) => {}
            Value::Map(map) => {
                let (twin, depth) = (map.twin, above.len());
                if let Some(id) = twin {
                    visit(id, map);
                    above.push(id);
                }
                if map.iter().any(|(_, inner)| holds_twins(inner)) {
                    let entries = Arc::make_mut(map).entries.values_mut();
                    entries.for_each(|entry| walk(&mut entry.value, above, visit));
                }
                above.truncate(depth);
            }
            _ => {}
        }
    }
    walk(value, &mut Vec::new(), visit);
}

fn holds_twins(value: &Value) -> bool {
    match value {
        Value::List(list) => list.items.iter().any(holds_twins),
        Value::Map(map) => map.twin.is_some() || map.iter().any(|(_, value)| holds_twins(value)),
        _ => false,
    }
}

/// Appends the items that `list` lacks. Repeats within `more` stay.
fn join(list: &mut Arc<List>, more: &List) {
    let known: HashSet<Member> = list.items.iter().map(Member).collect();
    let new: Vec<Value> = more.items.iter().filter(|item| !known.contains(&Member(item))).cloned().collect();
    if !new.is_empty() {
        Arc::make_mut(list).items.extend(new);
    }
}

/// Hashes one level deeper than a key does, so that joining long lists of mappings stays linear.
#[derive(PartialEq, Eq)]
pub(super) struct Member<'a>(pub &'a Value);

impl std::hash::Hash for Member<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        use std::hash::BuildHasher;
        match self.0 {
            Value::List(list) => list.items.iter().for_each(|item| Member(item).hash(state)),
            Value::Map(map) => {
                let hasher = foldhash::fast::FixedState::default();
                let pairs = map.iter().map(|(key, value)| hasher.hash_one((key, Member(value))));
                pairs.fold(0, u64::wrapping_add).hash(state);
            }
            scalar => scalar.hash(state),
        }
    }
}

pub(super) fn aggregate_into(earlier: &mut Map, later: &Map) {
    for (key, entry) in later.entries() {
        let value =
            earlier.get(key).map_or_else(|| entry.value.clone(), |held| aggregate(held, &entry.value));
        earlier.insert_entry(key.clone(), Entry { value, origin: entry.origin.clone() });
    }
}

/// yamlex's rule for two values of one key.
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
                if let Some(held) = a.get(key) {
                    entry.value = aggregate(held, &entry.value);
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
    fn overriding_an_alias_changes_its_twins_but_not_the_shared_original() {
        let shared = map("{a: &x {k: 1}, b: *x, c: [*x]}");
        let mut merged = shared.clone();
        let changes = merge(&mut merged, &map("{b: {k: 2}}"), Strategy::Recurse { join_lists: false });
        assert_eq!(Value::Map(merged), parsed("{a: {k: 2}, b: {k: 2}, c: [{k: 2}]}"));
        assert_eq!(changes, [TwinChange { key: "b".into(), set_at: None }]);
        assert_eq!(Value::Map(shared), parsed("{a: {k: 1}, b: {k: 1}, c: [{k: 1}]}"));
    }

    #[test]
    fn an_anchor_that_is_used_once_has_no_twin_to_warn_of() {
        let mut merged = map("{a: &x {k: 1}, b: {<<: *x}}");
        assert_eq!(merge(&mut merged, &map("{a: {k: 2}}"), Strategy::Recurse { join_lists: false }), []);
        assert_eq!(Value::Map(merged), parsed("{a: {k: 2}, b: {k: 1}}"));
    }
}
