//! The look-ups and merges that several functions share. Unlike those in `value/`, they work on a template's mutable
//! objects, since Salt's functions change their arguments in place.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;

use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Args, Dict, Obj, Result, SeqKind, ViewKind, budget, compare, fail, print};
use crate::pattern::glob;
use crate::value::{Map, PerMap, Value};

/// The values at several key paths, as `grains.item` and `pillar.item` give them.
pub fn items_at(source: &Obj, paths: Vec<Obj>, default: &Obj, delimiter: &str) -> Result<Obj> {
    let pair = |path: Obj| {
        Ok((path.clone(), traverse(source, &path, delimiter)?.unwrap_or_else(|| default.clone())))
    };
    Obj::dict(paths.into_iter().map(pair))
}

pub fn deep_copy(value: &Obj) -> Result<Obj> {
    match value {
        Obj::Seq(seq) if seq.kind != SeqKind::Generator => budget::descend(|| {
            Obj::seq(seq.kind, value.to_vec()?.iter().map(deep_copy).collect::<Result<_>>()?)
        }),
        Obj::Dict(dict) => budget::descend(|| dict.copy_with(deep_copy).map(Obj::Dict)),
        Obj::View(..) => fail!("a dict's keys, values or items cannot be copied; add `| list`"),
        _ => Ok(value.clone()),
    }
}

/// Merges `later` into `earlier` at every depth, in place.
pub fn update(earlier: &Rc<Dict>, later: &Dict, joins_lists: bool) -> Result<()> {
    for (key, value) in later.pairs()? {
        match (earlier.get(&key)?, &value) {
            (Some(Obj::Dict(inner)), Obj::Dict(later_dict)) => {
                budget::descend(|| update(&inner, later_dict, joins_lists))?
            }
            (Some(existing), _) if joins_lists && existing.is_list() && value.is_list() => {
                earlier.insert(key, joined(&existing, &value)?)?
            }
            _ => earlier.insert(key, value)?,
        }
    }
    Ok(())
}

/// Salt's merge by a named strategy. Only `overwrite` changes `earlier`.
pub fn merge(earlier: &Obj, later: &Obj, strategy: &str, joins_lists: bool) -> Result<Obj> {
    let dict = earlier.expect_dict()?;
    let later_dict = later.expect_dict()?;
    if strategy == "list" {
        let paired = |(key, value): (Obj, Obj)| match later_dict.get(&key)? {
            Some(other) => Ok((key, Obj::list(vec![value, other])?)),
            None => Ok((key, value)),
        };
        return Obj::dict(dict.pairs()?.into_iter().map(paired));
    }
    if strategy == "aggregate" {
        return aggregate_dicts(dict, later_dict, true);
    }
    if strategy == "overwrite" {
        for (key, value) in later_dict.pairs()? {
            if dict.get(&key)?.is_some() {
                dict.insert(key, value)?;
            }
        }
    }
    let merged = deep_copy(earlier)?;
    let joins_lists = joins_lists && matches!(strategy, "smart" | "recurse" | "overwrite");
    update(merged.expect_dict()?, later_dict, joins_lists)?;
    Ok(merged)
}

/// The strategy `aggregate`. The result has the keys of both dicts if `joins` is set, and otherwise only those of the
/// later one. A key that both have is aggregated in turn.
fn aggregate_dicts(earlier: &Dict, later: &Dict, joins: bool) -> Result<Obj> {
    let merged = Dict::from_pairs(if joins { earlier.pairs()? } else { Vec::new() })?;
    merged.take_class_of(later);
    merged.is_aggregate.set(joins || later.is_aggregate.get());
    for (key, value) in later.pairs()? {
        let value = match (earlier.get(&key)?, &value) {
            (Some(Obj::Dict(existing)), Obj::Dict(later_dict)) => {
                let joins = existing.is_aggregate.get() && later_dict.is_aggregate.get();
                budget::descend(|| aggregate_dicts(&existing, later_dict, joins))?
            }
            (Some(Obj::Seq(existing)), Obj::Seq(more))
                if existing.is_aggregate.get() && more.is_aggregate.get() =>
            {
                let both = joined(&Obj::Seq(existing), &value)?;
                if let Some(list) = both.as_seq(SeqKind::List) {
                    list.is_aggregate.set(true);
                }
                both
            }
            _ => value,
        };
        merged.insert(key, value)?;
    }
    Ok(Obj::Dict(merged))
}

/// A copy of `list`, with those items of `more` that it lacks.
pub fn joined(list: &Obj, more: &Obj) -> Result<Obj> {
    let mut items = deep_copy(list)?.to_vec()?;
    let known = compare::Members::of(&items);
    for item in more.to_vec()? {
        if !known.has(&item)? {
            items.push(item);
        }
    }
    Obj::list(items)
}

/// Picks the entry of a table whose key, as it is or as a glob, matches what `source` holds at a path.
/// `path_name` is what that parameter is called, and `default_path` its default.
pub fn filter_by(source: &Rc<Dict>, path_name: &str, default_path: Option<&str>, args: Args) -> Result<Obj> {
    let ([table], [path, merge, default, base]) =
        args.bind_keeping_none(["lookup_dict"], [path_name, "merge", "default", "base"])?;
    let Some(path) = path.or(default_path.map(Obj::from)) else {
        fail!("the argument `{path_name}` is missing")
    };
    let table = table.expect_dict()?;
    let values = match traverse(&Obj::Dict(source.clone()), &path, ":")? {
        Some(list) if list.is_list() => list.to_vec()?,
        found => Vec::from_iter(found),
    };
    let mut selected = first_match(table, &values)?;
    if selected.is_none() {
        selected = table.get(&default.unwrap_or("default".into()))?.unwrap_or_default();
    }
    if let Some(base) =
        base.filter(|base| !base.is_none()).map(|base| table.get(&base)).transpose()?.flatten()
    {
        if selected.is_none() {
            selected = base;
        } else if matches!(base, Obj::Dict(_)) {
            let copy = deep_copy(&base)?;
            update(copy.expect_dict()?, selected.expect_dict()?, false)?;
            selected = copy;
        }
    }
    match merge {
        Some(merge) if merge.is_truthy()? && selected.is_none() => {
            merge.expect_dict().cloned().map(Obj::Dict)
        }
        Some(merge) if merge.is_truthy()? => {
            update(selected.expect_dict()?, deep_copy(&merge)?.expect_dict()?, false)?;
            Ok(selected)
        }
        _ => Ok(selected),
    }
}

/// The entry of the first key that matches one of `values`, tried in order. An entry that is None counts as no match
/// for that value.
fn first_match(table: &Dict, values: &[Obj]) -> Result<Obj> {
    let shared = table.shared_keys()?;
    let patterns: Arc<[usize]> = match &shared {
        Some(map) => positions_of_patterns(map),
        None => (0..table.len()?).collect(),
    };
    for value in values {
        let text = print::text(value)?;
        let equal = shared.as_ref().and_then(|map| map.index_of_field(&text));
        let mut first = equal;
        for &index in patterns.iter().take_while(|&&index| equal.is_none_or(|equal| index < equal)) {
            budget::spend(1)?;
            let pattern = print::text(&table.item_at(ViewKind::Keys, index)?.unwrap_or_default())?;
            if pattern == text || glob::matches(&pattern, &text) {
                first = Some(index);
                break;
            }
        }
        match first.map(|index| table.item_at(ViewKind::Values, index)).transpose()?.flatten() {
            Some(entry) if !entry.is_none() => return Ok(entry),
            _ => {}
        }
    }
    Ok(Obj::None)
}

/// The positions of the keys that a look-up by their text would not find: globs, and keys of other types.
fn positions_of_patterns(table: &Arc<Map>) -> Arc<[usize]> {
    static POSITIONS: LazyLock<PerMap<Arc<[usize]>>> = LazyLock::new(PerMap::default);
    let is_pattern = |key: &Value| key.as_str().is_none_or(glob::is_glob);
    POSITIONS.get_or_compute(table, || table.keys().positions(is_pattern).collect())
}
