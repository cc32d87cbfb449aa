//! The merge rules of the `stack` external pillar.
//!
//! The later data picks the strategy with a marker: the key `__` in a mapping, or a first item `{__: ...}` in a list.
//! YAML anchors are handled as in [`merge`](super::merge).

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::map::AnchorId;
use super::merge::{DeepHashed, rewrite_anchored};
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
    let mut changed_anchors = HashMap::default();
    merge_maps(stack, later, &mut changed_anchors)?;
    let entries = &mut Arc::make_mut(stack).entries;
    if changed_anchors.is_empty() {
        return Ok(());
    }
    // Salt changes a mapping in place, so the change shows at its YAML anchor and at every alias.
    for entry in entries.values_mut() {
        rewrite_anchored(&mut entry.value, &mut |id, map| {
            if let Some(latest) = changed_anchors.get(&id) {
                map.clone_from(latest);
            }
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
    changed_anchors: &mut HashMap<AnchorId, Arc<Map>>,
) -> Result<(), Diagnostic> {
    let strategy = strategy(later.entry(MARKER))?;
    if strategy == Strategy::Overwrite {
        *stack = Arc::new(map_without_markers(later));
        return Ok(());
    }
    if let Some(latest) = stack.anchor.and_then(|id| changed_anchors.get(&id)) {
        stack.clone_from(latest);
    }
    let entries = &mut Arc::make_mut(stack).entries;
    for (key, entry) in later.entries().filter(|(key, _)| key.as_str() != Some(MARKER)) {
        let cleaned = || Entry { value: without_markers(&entry.value), origin: entry.origin.clone() };
        match (strategy, entries.get_mut(key)) {
            (Strategy::Remove, _) => _ = entries.shift_remove(key),
            (_, None) => _ = entries.insert(key.clone(), cleaned()),
            (Strategy::MergeFirst, Some(existing)) => {
                let earlier = std::mem::replace(existing, cleaned());
                merge_entries(existing, &earlier, changed_anchors)?;
            }
            (_, Some(existing)) => merge_entries(existing, entry, changed_anchors)?,
        }
    }
    if let Some(id) = stack.anchor {
        changed_anchors.insert(id, stack.clone());
    }
    Ok(())
}

fn merge_entries(
    existing: &mut Entry,
    later: &Entry,
    changed_anchors: &mut HashMap<AnchorId, Arc<Map>>,
) -> Result<(), Diagnostic> {
    match (&mut existing.value, &later.value) {
        (Value::Map(inner), Value::Map(over)) => merge_maps(inner, over, changed_anchors)?,
        (Value::List(list), Value::List(more)) => {
            existing.value = merge_lists(&list.items, &more.items)?.into()
        }
        (value, other) => *value = without_markers(other),
    }
    existing.origin.clone_from(&later.origin);
    Ok(())
}

fn merge_lists(earlier: &[Value], later: &[Value]) -> Result<Vec<Value>, Diagnostic> {
    let (marker, later) = split_marker(later);
    Ok(match strategy(marker)? {
        Strategy::MergeLast => [earlier, later].concat(),
        Strategy::MergeFirst => [later, earlier].concat(),
        Strategy::Overwrite => later.to_vec(),
        Strategy::Remove => {
            let removed: HashSet<_> = later.iter().map(DeepHashed).collect();
            earlier.iter().filter(|item| !removed.contains(&DeepHashed(item))).cloned().collect()
        }
    })
}

fn split_marker(items: &[Value]) -> (Option<&Entry>, &[Value]) {
    let marker = items.first().and_then(|first| first.as_map()?.entry(MARKER));
    (marker, &items[usize::from(marker.is_some())..])
}

/// Returns a copy without the strategy markers. As in Salt, those inside the items of a list stay.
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
    for entry in map.entries.values_mut() {
        entry.value = without_markers(&entry.value);
    }
    map
}
