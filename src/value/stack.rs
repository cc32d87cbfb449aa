//! How the `stack` external pillar merges. A `__` key, or a first item `{__: ...}`, picks the strategy.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::map::TwinId;
use super::merge::{Member, rewrite_twins};
use super::{Diagnostic, Entry, ErrorKind, Map, Value};

const MARKER: &str = "__";

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    MergeLast,
    MergeFirst,
    Remove,
    Overwrite,
}

pub fn merge(stack: &mut Arc<Map>, later: &Map) -> Result<(), Diagnostic> {
    let mut changed_twins = HashMap::default();
    merge_maps(stack, later, &mut changed_twins)?;
    // Salt changes a mapping in place, and so in every place of its YAML anchor.
    for entry in Arc::make_mut(stack).entries.values_mut().filter(|_| !changed_twins.is_empty()) {
        rewrite_twins(&mut entry.value, &mut |id, map| {
            changed_twins.get(&id).into_iter().for_each(|latest| map.clone_from(latest))
        });
    }
    Ok(())
}

fn strategy(marker: Option<&Entry>) -> Result<Strategy, Diagnostic> {
    let Some(marker) = marker else { return Ok(Strategy::MergeLast) };
    Ok(match marker.value.as_str() {
        Some("merge-last") => Strategy::MergeLast,
        Some("merge-first") => Strategy::MergeFirst,
        Some("remove") => Strategy::Remove,
        Some("overwrite") => Strategy::Overwrite,
        _ => {
            let cause = "`__` names no strategy; write merge-last, merge-first, remove or overwrite";
            return Err(Diagnostic::at(marker.origin.as_ref(), cause).with_kind(ErrorKind::DataShape));
        }
    })
}

fn merge_maps(
    stack: &mut Arc<Map>,
    later: &Map,
    twins: &mut HashMap<TwinId, Arc<Map>>,
) -> Result<(), Diagnostic> {
    let strategy = strategy(later.entry(MARKER))?;
    if strategy == Strategy::Overwrite {
        *stack = Arc::new(map_without_markers(later));
        return Ok(());
    }
    stack.twin.and_then(|id| twins.get(&id)).into_iter().for_each(|latest| stack.clone_from(latest));
    let entries = &mut Arc::make_mut(stack).entries;
    for (key, entry) in later.entries().filter(|(key, _)| key.as_str() != Some(MARKER)) {
        let cleaned = || Entry { value: without_markers(&entry.value), origin: entry.origin.clone() };
        match (strategy, entries.get_mut(key)) {
            (Strategy::Remove, _) => _ = entries.shift_remove(key),
            (_, None) => _ = entries.insert(key.clone(), cleaned()),
            (Strategy::MergeFirst, Some(held)) => {
                let earlier = std::mem::replace(held, cleaned());
                merge_entries(held, &earlier, twins)?;
            }
            (_, Some(held)) => merge_entries(held, entry, twins)?,
        }
    }
    twins.extend(stack.twin.map(|id| (id, stack.clone())));
    Ok(())
}

fn merge_entries(
    held: &mut Entry,
    later: &Entry,
    twins: &mut HashMap<TwinId, Arc<Map>>,
) -> Result<(), Diagnostic> {
    match (&mut held.value, &later.value) {
        (Value::Map(inner), Value::Map(over)) => merge_maps(inner, over, twins)?,
        (Value::List(list), Value::List(more)) => held.value = merge_lists(&list.items, &more.items)?.into(),
        (value, other) => *value = without_markers(other),
    }
    held.origin.clone_from(&later.origin);
    Ok(())
}

fn merge_lists(earlier: &[Value], later: &[Value]) -> Result<Vec<Value>, Diagnostic> {
    let (marker, later) = split_marker(later);
    Ok(match strategy(marker)? {
        Strategy::MergeLast => [earlier, later].concat(),
        Strategy::MergeFirst => [later, earlier].concat(),
        Strategy::Overwrite => later.to_vec(),
        Strategy::Remove => {
            let removed: HashSet<_> = later.iter().map(Member).collect();
            earlier.iter().filter(|item| !removed.contains(&Member(item))).cloned().collect()
        }
    })
}

fn split_marker(items: &[Value]) -> (Option<&Entry>, &[Value]) {
    let marker = items.first().and_then(|first| first.as_map()?.entry(MARKER));
    (marker, &items[usize::from(marker.is_some())..])
}

/// As in Salt, markers inside the items of a list stay.
fn without_markers(value: &Value) -> Value {
    match (value, value.as_list().map(split_marker)) {
        (Value::Map(map), _) => map_without_markers(map).into(),
        (_, Some((Some(_), rest))) => rest.to_vec().into(),
        _ => value.clone(),
    }
}

fn map_without_markers(map: &Map) -> Map {
    let mut map = map.clone();
    map.remove(MARKER);
    map.entries.values_mut().for_each(|entry| entry.value = without_markers(&entry.value));
    map
}
