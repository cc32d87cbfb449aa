//! Filters that work on a whole list or dict, such as `length`, `batch` and `flatten`. `default` and `attr` are here
//! too.

use std::cmp::Ordering;

use super::Filter;
use crate::jinja::python::{
    Args, Obj, Optional, Result, SeqKind, ViewKind, access, budget, compare, error, fail,
};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "default" | "d" => |value, args| {
            let ([], [default, replaces_falsy]) = args.bind_keeping_none([], ["default_value", "boolean"])?;
            let is_missing = value.is_undefined() || replaces_falsy.flag_or(false)? && !value.is_truthy()?;
            Ok(if is_missing { default.unwrap_or("".into()) } else { value })
        },
        "attr" => |value, args| {
            let name = args.one("name")?;
            let found = access::python_attribute(value.defined()?, name.expect_str()?)?;
            Ok(found.unwrap_or_else(|| Obj::undefined(format!("{} has no such attribute", value.kind()))))
        },
        "length" | "count" => |value, args| args.none().and_then(|()| value.length()).map(Obj::from),
        "list" => |value, args| args.none().and_then(|()| value.to_list()),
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
            args.none()?;
            // Jinja2 calls `reversed()`, which refuses a generator. Asking for the length does the same.
            value.length()?;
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
        "min" => |value, args| args.none().and_then(|()| salt_min_or_max(&value, Ordering::Less)),
        "max" => |value, args| args.none().and_then(|()| salt_min_or_max(&value, Ordering::Greater)),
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
            args.none()?;
            if is_collection || matches!(value, Obj::Dict(_)) { Ok(value) } else { Obj::list(vec![value]) }
        },
        "is_list" => |value, args| args.none().map(|()| value.is_list().into()),
        "is_iter" => |value, args| {
            args.none()?;
            Ok(is_non_string_iterable(value.reject_strict_undefined()?).into())
        },
        "substring_in_list" => |value, args| {
            for item in args.one("list_to_search")?.iterate()? {
                if compare::contains(&item?, &value)? {
                    return Ok(true.into());
                }
            }
            Ok(false.into())
        },
        "exactly_one_true" => |value, args| args.none().and_then(|()| has_exactly_n_true(&value, 1)),
        "exactly_n_true" => |value, args| {
            let ([], [amount]) = args.bind([], ["amount"])?;
            has_exactly_n_true(&value, amount.int_or(1)?)
        },
        "method_call" => |value, mut args| {
            let name = if args.positional.is_empty() {
                args.take("f_name")
            } else {
                Some(args.positional.remove(0))
            };
            let name = name.ok_or_else(|| error!("the method's name is missing"))?;
            access::python_attribute(value.defined()?, name.expect_str()?)?
                .map_or(Ok(Obj::None), |method| method.call(args))
        },
        _ => return None,
    })
}

pub(super) fn or_undefined(item: Option<Obj>) -> Obj {
    item.unwrap_or_else(|| Obj::undefined("the list is empty".into()))
}

/// Salt replaces Jinja's `min` and `max` with Python's, which are case-sensitive and fail on an empty list.
fn salt_min_or_max(value: &Obj, wanted: Ordering) -> Result<Obj> {
    min_or_max_by_key(value, wanted, |item| Ok(item.clone()))?.ok_or_else(|| error!("the list is empty"))
}

/// Returns the first item with the least key if `wanted` is `Less`, or with the greatest if it is `Greater`.
pub(super) fn min_or_max_by_key(
    value: &Obj,
    wanted: Ordering,
    key: impl Fn(&Obj) -> Result<Obj>,
) -> Result<Option<Obj>> {
    let mut best: Option<(Obj, Obj)> = None;
    for item in value.iterate()? {
        let item = item?;
        let rank = key(&item)?;
        let is_best = match &best {
            Some((best_rank, _)) => compare::order(&rank, best_rank)? == Some(wanted),
            None => true,
        };
        if is_best {
            best = Some((rank, item));
        }
    }
    Ok(best.map(|(_, item)| item))
}

/// Whether exactly `amount` of the items are truthy.
fn has_exactly_n_true(value: &Obj, amount: i64) -> Result<Obj> {
    let mut count = 0;
    for item in value.iterate()? {
        count += i64::from(item?.is_truthy()?);
    }
    Ok((count == amount.max(0)).into())
}

fn positive_count(count: &Obj) -> Result<usize> {
    match usize::try_from(count.expect_int()?) {
        Ok(count @ 1..) => budget::spend_on_items(count).map(|()| count),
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
        let count = positive_count(&count)?;
        let mut items = value.to_vec()?.into_iter();
        // The items that are left over go to the first columns, one each. The other columns get the fill value.
        let size = items.len() / count;
        let long_columns = items.len() % count;
        let column = |nth| {
            let own = items.by_ref().take(size + usize::from(nth < long_columns));
            Obj::list(own.chain(fill.clone().filter(|_| nth >= long_columns)).collect())
        };
        Obj::collect((0..count).map(column))
    })
}

fn is_non_string_iterable(value: &Obj) -> bool {
    value.is_iterable() && value.as_str().is_none()
}

fn flatten(value: &Obj, levels: i64, keeps_nulls: bool, flat: &mut Vec<Obj>) -> Result<()> {
    for item in value.to_vec()? {
        if is_non_string_iterable(item.reject_strict_undefined()?) && levels > 0 {
            budget::descend(|| flatten(&item, levels - 1, keeps_nulls, flat))?;
        } else if keeps_nulls || !item.is_none() && !matches!(item.as_str(), Some("None" | "null")) {
            budget::check_items(flat.len())?;
            flat.push(item);
        }
    }
    Ok(())
}
