//! Salt's set filters. They keep lists as lists, and make sets of whatever could be a key, such as a tuple.

use super::Filter;
use crate::jinja::python::compare::{Members, without_repeats};
use crate::jinja::python::operators::Operator;
use crate::jinja::python::set_order::{Table, arrange};
use crate::jinja::python::{Args, Obj, Result, SeqKind, compare};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "unique" => |value, args| args.none().and_then(|()| unique(&value)),
        "union" => |value, args| combine(value, args, union, Table::union),
        "intersect" => |value, args| combine(value, args, intersection, Table::intersection),
        "difference" => |value, args| combine(value, args, difference, Table::difference),
        "symmetric_difference" => {
            |value, args| combine(value, args, symmetric_difference, Table::symmetric_difference)
        }
        "compare_lists" => compare_lists,
        _ => return None,
    })
}

fn unique(value: &Obj) -> Result<Obj> {
    let members = without_repeats(value.to_vec()?)?;
    if !value.is_hashable() {
        return Obj::list(members);
    }
    Obj::seq(SeqKind::Set, arrange(members.clone(), [&members], |[numbers]| Table::of(numbers))?)
}

/// `find_members` and `on_tables` are one operation. The second gives a set its order.
fn combine(
    first: Obj,
    args: Args,
    find_members: fn(&Obj, &Obj) -> Result<Vec<Obj>>,
    on_tables: fn(&Table, &Table) -> Table,
) -> Result<Obj> {
    let second = args.one("lst2")?;
    if !first.is_hashable() || !second.is_hashable() {
        return Obj::list(without_repeats(find_members(&first, &second)?)?);
    }
    let (first, second) = (first.to_vec()?, second.to_vec()?);
    let members = without_repeats(find_members(&Obj::list(first.clone())?, &Obj::list(second.clone())?)?)?;
    let members = arrange(members, [&first, &second], |[a, b]| on_tables(&Table::of(a), &Table::of(b)))?;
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
    let (new, mut changes) = (args.one("new")?, Vec::new());
    for (name, items, other) in [("new", &new, &old), ("old", &old, &new)] {
        let only_here = difference(items, other)?;
        changes.extend((!only_here.is_empty()).then_some((name, Obj::list(only_here)?)));
    }
    Obj::record(changes)
}

/// The items of `first` that are in `second`, or those that are not. Text is searched as text, and a dict by its keys.
fn kept_if_in(first: &Obj, second: &Obj, keeps_shared: bool) -> Result<Vec<Obj>> {
    let members = second.is_list().then(|| second.to_vec()).transpose()?;
    let (members, mut kept) = (members.as_deref().map(Members::of), Vec::new());
    for item in first.to_vec()? {
        let is_shared = members
            .as_ref()
            .map_or_else(|| compare::contains(second, &item), |members| members.has(&item))?;
        kept.extend((is_shared == keeps_shared).then_some(item));
    }
    Ok(kept)
}
