//! Salt's set filters, such as `unique` and `union`. As in Salt, the result is a set if the operands are hashable, as
//! tuples and strings are, and otherwise a list in the order of the input.

use super::Filter;
use crate::jinja::python::compare::{Members, deduplicate};
use crate::jinja::python::operators::Operator;
use crate::jinja::python::set_order::{SetTable, arrange};
use crate::jinja::python::{Args, Obj, Result, SeqKind, compare};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "unique" => |value, args| args.none().and_then(|()| unique(&value)),
        "union" => |value, args| combine(value, args, union, SetTable::union),
        "intersect" => |value, args| combine(value, args, intersection, SetTable::intersection),
        "difference" => |value, args| combine(value, args, difference, SetTable::difference),
        "symmetric_difference" => {
            |value, args| combine(value, args, symmetric_difference, SetTable::symmetric_difference)
        }
        "compare_lists" => compare_lists,
        _ => return None,
    })
}

fn unique(value: &Obj) -> Result<Obj> {
    let members = deduplicate(value.to_vec()?)?;
    if !value.is_hashable() {
        return Obj::list(members);
    }
    Obj::seq(SeqKind::Set, arrange(members.clone(), [&members], |[numbers]| SetTable::of(numbers))?)
}

/// Applies a set operation, which is given twice: `find_members` computes the members, and `on_tables` repeats the
/// operation on CPython's hash tables to find their order if the result is a set.
fn combine(
    first: Obj,
    args: Args,
    find_members: fn(&Obj, &Obj) -> Result<Vec<Obj>>,
    on_tables: fn(&SetTable, &SetTable) -> SetTable,
) -> Result<Obj> {
    let second = args.one("lst2")?;
    if !first.is_hashable() || !second.is_hashable() {
        return Obj::list(deduplicate(find_members(&first, &second)?)?);
    }
    let first = first.to_vec()?;
    let second = second.to_vec()?;
    let members = deduplicate(find_members(&Obj::list(first.clone())?, &Obj::list(second.clone())?)?)?;
    let members =
        arrange(members, [&first, &second], |[a, b]| on_tables(&SetTable::of(a), &SetTable::of(b)))?;
    Obj::seq(SeqKind::Set, members)
}

fn union(first: &Obj, second: &Obj) -> Result<Vec<Obj>> {
    Operator::Add.apply(first, second)?.to_vec()
}

fn intersection(first: &Obj, second: &Obj) -> Result<Vec<Obj>> {
    kept_if_in(first, second, true)
}

fn difference(first: &Obj, second: &Obj) -> Result<Vec<Obj>> {
    kept_if_in(first, second, false)
}

fn symmetric_difference(first: &Obj, second: &Obj) -> Result<Vec<Obj>> {
    difference(&Obj::list(union(first, second)?)?, &Obj::list(intersection(first, second)?)?)
}

fn compare_lists(old: Obj, args: Args) -> Result<Obj> {
    let new = args.one("new")?;
    let mut changes = Vec::new();
    for (name, items, other) in [("new", &new, &old), ("old", &old, &new)] {
        let only_here = difference(items, other)?;
        let has_changes = !only_here.is_empty();
        let only_here = Obj::list(only_here)?;
        if has_changes {
            changes.push((name, only_here));
        }
    }
    Obj::record(changes)
}

/// The items of `first` that are in `second`, or those that are not. Text is searched as text, and a dict by its keys.
fn kept_if_in(first: &Obj, second: &Obj, keeps_shared: bool) -> Result<Vec<Obj>> {
    let members = second.is_list().then(|| second.to_vec()).transpose()?;
    let members = members.as_deref().map(Members::of);
    let mut kept = Vec::new();
    for item in first.to_vec()? {
        let is_shared = members
            .as_ref()
            .map_or_else(|| compare::contains(second, &item), |members| members.has(&item))?;
        if is_shared == keeps_shared {
            kept.push(item);
        }
    }
    Ok(kept)
}
