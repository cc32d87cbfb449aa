//! Finds the look-ups from which a line got its value, for `explain`.
//!
//! Values are not traced through a template. A look-up counts if it was made for the line's file or entry of
//! `ext_pillar`, and a part of its answer appears unchanged in the value.

use itertools::Itertools;

use crate::compiler::inputs::{LookupUse, Trace};
use crate::value::{Origin, Value};

/// A shorter text could be a part of an unrelated value by chance.
const MIN_PART_BYTES: usize = 4;

pub(super) fn lookups_behind(value: &Value, origin: &Origin, trace: &Trace) -> Vec<String> {
    // An imported file's look-ups are made for the file that imports it.
    let is_imported = trace.files.get(&origin.file).is_some_and(|used| used.time.is_none());
    let is_made_there = |lookup: &&LookupUse| match lookup.line {
        Some(line) => lookup.file.as_ref() == Some(&origin.file) && line == origin.line,
        None => lookup.file.as_ref() == Some(&origin.file) || is_imported,
    };
    let own = scalars(value);
    let joined = own.join("\n");
    let own: foldhash::HashSet<_> = own.into_iter().collect();
    let appears = |part: &String| own.contains(part) || part.len() >= MIN_PART_BYTES && joined.contains(part);
    let lookups = trace.lookups.iter().filter(is_made_there);
    let behind = lookups.filter(|lookup| scalars(&lookup.value).iter().any(appears));
    behind.map(|lookup| lookup.name.clone()).unique().collect()
}

/// Hides each part of a URL that came from an earlier look-up, since it may be a token from Vault.
pub(super) fn hide_values_in_urls(lookups: &mut [LookupUse]) {
    let mut earlier_values = Vec::<String>::new();
    for lookup in lookups {
        if lookup.name.starts_with("http") {
            for value in &earlier_values {
                lookup.name = lookup.name.replace(value, "(hidden)");
            }
        }
        earlier_values.extend(scalars(&lookup.value).into_iter().filter(|it| it.len() >= MIN_PART_BYTES));
    }
}

fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::List(list) => list.items.iter().flat_map(scalars).collect(),
        Value::Map(map) => map.iter().flat_map(|(_, value)| scalars(value)).collect(),
        scalar => vec![scalar.to_string()],
    }
}
