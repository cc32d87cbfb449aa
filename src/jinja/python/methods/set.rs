//! The methods of `set`.

use std::rc::Rc;

use crate::jinja::python::compare::{Members, without_repeats};
use crate::jinja::python::set_order::refuse_fixed_order;
use crate::jinja::python::{Args, Obj, Result, Seq, SeqKind, budget, error, fail};

type Method = fn(&Rc<Seq>, Args) -> Result<Obj>;

pub(super) fn method(name: &str) -> Option<Method> {
    Some(match name {
        "copy" => |set, args| args.none().and_then(|()| new(items(set))),
        "union" => |set, args| new(fold(set, args, union)?),
        "intersection" => |set, args| new(fold(set, args, intersection)?),
        "difference" => |set, args| new(fold(set, args, difference)?),
        "symmetric_difference" => |set, args| new(symmetric_difference(items(set), other(args)?)?),
        "update" => |set, args| assign(set, fold(set, args, union)?),
        "intersection_update" => |set, args| assign(set, fold(set, args, intersection)?),
        "difference_update" => |set, args| assign(set, fold(set, args, difference)?),
        "symmetric_difference_update" => {
            |set, args| assign(set, symmetric_difference(items(set), other(args)?)?)
        }
        "issubset" => |set, args| Ok(difference(items(set), other(args)?)?.is_empty().into()),
        "issuperset" => |set, args| Ok(difference(other(args)?, items(set))?.is_empty().into()),
        "isdisjoint" => |set, args| Ok(intersection(items(set), other(args)?)?.is_empty().into()),
        "add" => |set, args| assign(set, union(items(set), only(args)?)?),
        "discard" => |set, args| assign(set, difference(items(set), only(args)?)?),
        "remove" => |set, args| match difference(items(set), only(args)?)? {
            rest if rest.len() == set.len() => fail!("the set does not hold that value; use `discard`"),
            rest => assign(set, rest),
        },
        "pop" => |set, args| {
            args.none().and_then(|()| {
                set.change(|items| items.pop_front())?.ok_or_else(|| error!("the set is empty"))
            })
        },
        "clear" => |set, args| args.none().and_then(|()| assign(set, Vec::new())),
        _ => return None,
    })
}

fn items(set: &Seq) -> Vec<Obj> {
    set.items().iter().cloned().collect()
}

fn members(value: &Obj) -> Result<Vec<Obj>> {
    value.to_vec()?.iter().map(|item| item.expect_hashable().cloned()).collect()
}

fn other(args: Args) -> Result<Vec<Obj>> {
    members(&args.one("other")?)
}

fn only(args: Args) -> Result<Vec<Obj>> {
    Ok(vec![args.one("element")?.expect_hashable()?.clone()])
}

fn new(items: Vec<Obj>) -> Result<Obj> {
    refuse_fixed_order(&items)?;
    Obj::seq(SeqKind::Set, items)
}

fn assign(set: &Rc<Seq>, items: Vec<Obj>) -> Result<Obj> {
    refuse_fixed_order(&items)?;
    budget::make_items(items.len())?;
    set.change(|held| *held = items.into()).map(|()| Obj::None)
}

fn fold(set: &Seq, args: Args, combine: fn(Vec<Obj>, Vec<Obj>) -> Result<Vec<Obj>>) -> Result<Vec<Obj>> {
    args.positional.iter().try_fold(items(set), |accumulated, other| combine(accumulated, members(other)?))
}

fn union(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    without_repeats([a, b].concat())
}

fn intersection(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    keep(a, &b, true)
}

fn difference(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    keep(a, &b, false)
}

fn symmetric_difference(a: Vec<Obj>, b: Vec<Obj>) -> Result<Vec<Obj>> {
    union(keep(a.clone(), &b, false)?, keep(b, &a, false)?)
}

fn keep(items: Vec<Obj>, other: &[Obj], if_shared: bool) -> Result<Vec<Obj>> {
    let other = Members::of(other);
    items
        .into_iter()
        .filter_map(|item| {
            other.has(&item).map(|is_shared| (is_shared == if_shared).then_some(item)).transpose()
        })
        .collect()
}
