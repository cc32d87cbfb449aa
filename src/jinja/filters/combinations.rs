//! The filters that Salt takes from Python's `itertools`. Each gives a generator.

use itertools::Itertools;

use super::Filter;
use super::serializers::find_undefined;
use crate::jinja::python::{Args, Iter, Obj, Optional, Result, budget, error};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "zip" => |value, args| {
            unless_undefined(value, |value| {
                let mut columns = columns(value, args)?;
                tuples(std::iter::from_fn(move || columns.iter_mut().map(Iterator::next).collect()))
            })
        },
        "zip_longest" => |value, mut args| {
            unless_undefined(value, |value| {
                let fill = args.take("fillvalue").unwrap_or_default();
                let mut columns = columns(value, args)?;
                tuples(std::iter::from_fn(move || {
                    let row: Vec<_> = columns.iter_mut().map(Iterator::next).collect();
                    let has_any_item = row.iter().any(Option::is_some);
                    has_any_item
                        .then(|| row.into_iter().map(|cell| cell.unwrap_or(Ok(fill.clone()))).collect())
                }))
            })
        },
        "product" => |value, mut args| {
            unless_undefined(value, |value| {
                let repeat = checked_length(args.take("repeat").int_or(1)?)?;
                let pools = columns(value, args)?
                    .into_iter()
                    .map(Iterator::collect)
                    .collect::<Result<Vec<Vec<_>>>>()?;
                budget::spend_on_items(
                    pools.iter().map(|pool| 1 + pool.len()).sum::<usize>().saturating_mul(repeat),
                )?;
                tuples(std::iter::repeat_n(pools, repeat).flatten().multi_cartesian_product().map(Ok))
            })
        },
        "permutations" => |value, args| {
            unless_undefined(value, |value| {
                let items = value.to_vec()?;
                let ([], [r]) = args.bind([], ["r"])?;
                let length = checked_length(r.int_or(items.len() as i64)?)?;
                tuples(items.into_iter().permutations(length).map(Ok))
            })
        },
        "combinations" => |value, args| {
            unless_undefined(value, |value| {
                tuples(
                    value
                        .to_vec()?
                        .into_iter()
                        .combinations(checked_length(args.one("r")?.expect_int()?)?)
                        .map(Ok),
                )
            })
        },
        "combinations_with_replacement" => |value, args| {
            unless_undefined(value, |value| {
                tuples(
                    value
                        .to_vec()?
                        .into_iter()
                        .combinations_with_replacement(checked_length(args.one("r")?.expect_int()?)?)
                        .map(Ok),
                )
            })
        },
        "compress" => |value, args| {
            unless_undefined(value, |value| {
                let pairs = value.iterate()?.zip(args.one("selectors")?.iterate()?);
                Obj::lazy(pairs.filter_map(|(item, keep)| {
                    keep.and_then(|keep| keep.is_truthy()?.then_some(item).transpose()).transpose()
                }))
            })
        },
        _ => return None,
    })
}

/// Applies `filter`, unless `value` holds an undefined value. Salt then returns undefined, as its serializers do.
fn unless_undefined(value: Obj, filter: impl FnOnce(Obj) -> Result<Obj>) -> Result<Obj> {
    find_undefined(&value)?.map_or_else(|| filter(value), Ok)
}

/// Returns an iterator over the filtered value, and one over each argument.
fn columns(first: Obj, args: Args) -> Result<Vec<Iter>> {
    args.after(first).all_positional()?.iter().map(Obj::iterate).collect()
}

fn checked_length(given: i64) -> Result<usize> {
    let length = usize::try_from(given).map_err(|_| error!("the length cannot be negative"))?;
    budget::spend_on_items(length)?;
    Ok(length)
}

fn tuples(rows: impl Iterator<Item = Result<Vec<Obj>>> + 'static) -> Result<Obj> {
    Obj::lazy(rows.map(|row| Obj::tuple(row?)))
}
