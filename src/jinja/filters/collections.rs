//! Filters on lists and dicts as wholes.

use std::cmp::Ordering;

use super::Filter;
use crate::jinja::python::{
    Args, Obj, Optional, Result, SeqKind, ViewKind, access, budget, compare, error, fail,
};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "default" | "d" => |value, args| {
            let ([], [default, covers_false]) = args.bind_keeping_none([], ["default_value", "boolean"])?;
            let is_missing = value.is_undefined() || covers_false.flag_or(false)? && !value.is_truthy()?;
            Ok(if is_missing { default.unwrap_or("".into()) } else { value })
        },
        "attr" => |value, args| {
            let name = args.one("name")?;
            let found = access::own_attribute(value.defined()?, name.expect_str()?)?;
            Ok(found.unwrap_or_else(|| Obj::undefined(format!("{} has no such attribute", value.kind()))))
        },
        "length" | "count" => |value, args| args.none().and_then(|()| value.length()).map(Obj::from),
        "list" => |value, args| args.none().and_then(|()| Obj::list(value.to_vec()?)),
        "items" => |value, args| {
            args.none()?;
            Obj::deferred(move || match value {
                Obj::Undefined(_) => Obj::list(Vec::new()),
                _ => Ok(Obj::View(ViewKind::Items, value.expect_dict()?.clone())),
            })
        },
        "first" => {
            |value, args| args.none().and_then(|()| Ok(or_undefined(value.iterate()?.next().transpose()?)))
        }
        "last" => |value, args| {
            args.none().and_then(|()| value.length())?;
            match value.to_vec()?.pop() {
                Some(Obj::Str(last)) => value.text_like(last),
                last => Ok(or_undefined(last)),
            }
        },
        "reverse" => |value, args| {
            args.none()?;
            match value.as_str() {
                Some(text) => value.text_like(text.chars().rev().collect::<String>()),
                None if value.as_seq(SeqKind::Generator).is_some() => {
                    Obj::list(value.to_vec()?.into_iter().rev().collect())
                }
                None => Obj::generator(value.to_vec()?.into_iter().rev().collect()),
            }
        },
        "min" => |value, args| args.none().and_then(|()| salts_extreme(&value, Ordering::Less)),
        "max" => |value, args| args.none().and_then(|()| salts_extreme(&value, Ordering::Greater)),
        "batch" => batch,
        "slice" => slice,
        "flatten" => |value, args| {
            let ([], [levels, keeps_nulls]) = args.bind([], ["levels", "preserve_nulls"])?;
            let mut flat = Vec::new();
            flatten(&value, levels.int_or(i64::MAX)?, keeps_nulls.flag_or(false)?, &mut flat)?;
            Obj::list(flat)
        },
        "sequence" => |value, args| {
            let is_collection = [SeqKind::List, SeqKind::Tuple, SeqKind::Set]
                .iter()
                .any(|&kind| value.as_seq(kind).is_some());
            args.none().and_then(|()| {
                if is_collection || matches!(value, Obj::Dict(_)) {
                    Ok(value)
                } else {
                    Obj::list(vec![value])
                }
            })
        },
        "is_list" => |value, args| args.none().map(|()| value.is_list().into()),
        "is_iter" => |value, args| args.none().and_then(|()| Ok(is_nested(value.usable()?).into())),
        "substring_in_list" => |value, args| {
            let found = args.one("list_to_search")?.iterate()?.map(|item| compare::contains(&item?, &value));
            Ok(found.into_iter().find(|found| !matches!(found, Ok(false))).unwrap_or(Ok(false))?.into())
        },
        "exactly_one_true" => |value, args| args.none().and_then(|()| exactly(&value, 1)),
        "exactly_n_true" => |value, args| exactly(&value, args.bind([], ["amount"])?.1[0].int_or(1)?),
        "method_call" => |value, mut args| {
            let name = if args.positional.is_empty() {
                args.take("f_name")
            } else {
                Some(args.positional.remove(0))
            };
            let name = name.ok_or_else(|| error!("the method's name is missing"))?;
            access::own_attribute(value.defined()?, name.expect_str()?)?
                .map_or(Ok(Obj::None), |method| method.call(args))
        },
        _ => return None,
    })
}

pub(super) fn or_undefined(item: Option<Obj>) -> Obj {
    item.unwrap_or_else(|| Obj::undefined("the list is empty".into()))
}

fn salts_extreme(value: &Obj, wanted: Ordering) -> Result<Obj> {
    extreme(value, wanted, |item| Ok(item.clone()))?.ok_or_else(|| error!("the list is empty"))
}

/// The first item whose key is the least, or the greatest.
pub(super) fn extreme(
    value: &Obj,
    wanted: Ordering,
    key: impl Fn(&Obj) -> Result<Obj>,
) -> Result<Option<Obj>> {
    let mut best: Option<(Obj, Obj)> = None;
    for item in value.iterate()? {
        let (rank, item) = item.and_then(|item| Ok((key(&item)?, item)))?;
        if best.as_ref().map_or(Ok(Some(wanted)), |(best, _)| compare::order(&rank, best))? == Some(wanted) {
            best = Some((rank, item));
        }
    }
    Ok(best.map(|(_, item)| item))
}

/// Whether just `amount` of the items are true.
fn exactly(value: &Obj, amount: i64) -> Result<Obj> {
    let mut count = 0;
    for item in value.iterate()? {
        count += i64::from(item?.is_truthy()?);
    }
    Ok((count == amount.max(0)).into())
}

fn positive_count(count: &Obj) -> Result<usize> {
    match usize::try_from(count.expect_int()?) {
        Ok(count @ 1..) => budget::make_items(count).map(|()| count),
        _ => fail!("the count must be at least 1"),
    }
}

fn batch(value: Obj, args: Args) -> Result<Obj> {
    let ([size], [fill]) = args.bind(["linecount"], ["fill_with"])?;
    Obj::deferred(move || {
        let size = positive_count(&size)?;
        let filled =
            |batch: &[Obj]| Obj::list(batch.iter().chain(fill.iter().cycle()).take(size).cloned().collect());
        Obj::collect(value.to_vec()?.chunks(size).map(filled))
    })
}

fn slice(value: Obj, args: Args) -> Result<Obj> {
    let ([count], [fill]) = args.bind(["slices"], ["fill_with"])?;
    Obj::deferred(move || {
        let (count, mut items) = (positive_count(&count)?, value.to_vec()?.into_iter());
        let (size, longer) = (items.len() / count, items.len() % count);
        let column = |nth| {
            let own = items.by_ref().take(size + usize::from(nth < longer));
            Obj::list(own.chain(fill.clone().filter(|_| nth >= longer)).collect())
        };
        Obj::collect((0..count).map(column))
    })
}

fn is_nested(value: &Obj) -> bool {
    value.is_iterable() && value.as_str().is_none()
}

fn flatten(value: &Obj, levels: i64, keeps_nulls: bool, flat: &mut Vec<Obj>) -> Result<()> {
    for item in value.to_vec()? {
        if is_nested(item.usable()?) && levels > 0 {
            budget::descend(|| flatten(&item, levels - 1, keeps_nulls, flat))?;
        } else if keeps_nulls || !item.is_none() && !matches!(item.as_str(), Some("None" | "null")) {
            budget::check_items(flat.len())?;
            flat.push(item);
        }
    }
    Ok(())
}
