//! The methods of Python's `set`. A set is stored as a sequence without duplicates, and most methods compute a new
//! one. They refuse a result whose order Python would fix, which `set_order` explains.

use std::rc::Rc;

use crate::jinja::python::compare::{Members, deduplicate};
use crate::jinja::python::set_order::refuse_fixed_order;
use crate::jinja::python::{Args, Obj, Result, Seq, SeqKind, budget, error, fail};

type Method = fn(&Rc<Seq>, Args) -> Result<Obj>;

pub(super) fn method(name: &str) -> Option<Method> {
    Some(match name {
        "copy" => |set, args| args.none().and_then(|()| new_set(items(set))),
        "union" => |set, args| new_set(fold(set, args, union)?),
        "intersection" => |set, args| new_set(fold(set, args, intersection)?),
        "difference" => |set, args| new_set(fold(set, args, difference)?),
        "symmetric_difference" => {
            |set, args| new_set(symmetric_difference(items(set), other_set_argument(args)?)?)
        }
        "update" => |set, args| replace_items(set, fold(set, args, union)?),
        "intersection_update" => |set, args| replace_items(set, fold(set, args, intersection)?),
        "difference_update" => |set, args| replace_items(set, fold(set, args, difference)?),
        "symmetric_difference_update" => {
            |set, args| replace_items(set, symmetric_difference(items(set), other_set_argument(args)?)?)
        }
        "issubset" => |set, args| Ok(difference(items(set), other_set_argument(args)?)?.is_empty().into()),
        "issuperset" => |set, args| Ok(difference(other_set_argument(args)?, items(set))?.is_empty().into()),
        "isdisjoint" => {
            |set, args| Ok(intersection(items(set), other_set_argument(args)?)?.is_empty().into())
        }
        "add" => |set, args| replace_items(set, union(items(set), element_argument(args)?)?),
        "discard" => |set, args| replace_items(set, difference(items(set), element_argument(args)?)?),
        "remove" => |set, args| match difference(items(set), element_argument(args)?)? {
            rest if rest.len() == set.len() => fail!("the set does not hold that value; use `discard`"),
            rest => replace_items(set, rest),
        },
        "pop" => |set, args| {
            args.none()?;
            set.change(|items| items.pop_front())?.ok_or_else(|| error!("the set is empty"))
        },
        "clear" => |set, args| args.none().and_then(|()| replace_items(set, Vec::new())),
        _ => return None,
    })
}

fn items(set: &Seq) -> Vec<Obj> {
    set.items().iter().cloned().collect()
}

fn members(value: &Obj) -> Result<Vec<Obj>> {
    value.to_vec()?.iter().map(|item| item.expect_hashable().cloned()).collect()
}

fn other_set_argument(args: Args) -> Result<Vec<Obj>> {
    members(&args.one("other")?)
}

fn element_argument(args: Args) -> Result<Vec<Obj>> {
    Ok(vec![args.one("element")?.expect_hashable()?.clone()])
}

fn new_set(items: Vec<Obj>) -> Result<Obj> {
    refuse_fixed_order(&items)?;
    Obj::seq(SeqKind::Set, items)
}

fn replace_items(set: &Rc<Seq>, items: Vec<Obj>) -> Result<Obj> {
    refuse_fixed_order(&items)?;
    budget::spend_on_items(items.len())?;
    set.change(|current| *current = items.into())?;
    Ok(Obj::None)
}

fn fold(set: &Seq, args: Args, combine: fn(Vec<Obj>, Vec<Obj>) -> Result<Vec<Obj>>) -> Result<Vec<Obj>> {
    args.positional.iter().try_fold(items(set), |accumulated, other| combine(accumulated, members(other)?))
}

fn union(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    deduplicate([a, b].concat())
}

fn intersection(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    filter_by_membership(a, &b, true)
}

fn difference(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    filter_by_membership(a, &b, false)
}

fn symmetric_difference(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    union(filter_by_membership(a.clone(), &b, false)?, filter_by_membership(b, &a, false)?)
}

fn filter_by_membership(items: Vec<Obj>, other: &[Obj], if_shared: bool) -> Result<Vec<Obj>> {
    let other = Members::of(other);
    items
        .into_iter()
        .filter_map(|item| {
            other.has(&item).map(|is_shared| (is_shared == if_shared).then_some(item)).transpose()
        })
        .collect()
}
