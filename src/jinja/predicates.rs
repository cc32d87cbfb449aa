//! Jinja's tests, as in `x is defined`. To add one, add an arm to `find_pure`.

use std::cmp::Ordering;

use super::filters::regex;
use super::python::methods::text::has_only_case;
use super::python::operators::Operator;
use super::python::{Args, Error, Obj, Result, compare, error, print};
use super::{Host, filters};
use crate::value::ConfidentialName;

type PurePredicate = fn(&Obj, Args) -> Result<bool>;

#[derive(Clone, Copy)]
pub enum Predicate {
    Pure(PurePredicate),
    /// The test `filter`, whose answer depends on the host's filters and on Salt's release.
    NamesFilter,
}

impl Predicate {
    pub fn apply(self, host: &dyn Host, value: &Obj, args: Args) -> Result<bool> {
        let is_filter =
            |name| filters::find_in_salt_dialect(name, host).is_some() && !host.release().lacks_filter(name);
        match self {
            Self::Pure(predicate) => predicate(value, args),
            Self::NamesFilter => without_args(args, value.as_str().is_some_and(is_filter)),
        }
    }
}

pub fn find(name: &str) -> Option<Predicate> {
    if name == "filter" { Some(Predicate::NamesFilter) } else { find_pure(name).map(Predicate::Pure) }
}

fn find_pure(name: &str) -> Option<PurePredicate> {
    Some(match name {
        "defined" => |value, args| without_args(args, !value.is_undefined()),
        "undefined" => |value, args| without_args(args, value.is_undefined()),
        "none" => |value, args| without_args(args, value.is_none()),
        "boolean" => |value, args| without_args(args, matches!(value, Obj::Bool(_))),
        "true" => |value, args| without_args(args, matches!(value, Obj::Bool(true))),
        "false" => |value, args| without_args(args, matches!(value, Obj::Bool(false))),
        "integer" => |value, args| without_args(args, matches!(value, Obj::Int(_) | Obj::BigInt(_))),
        "float" => |value, args| without_args(args, matches!(value, Obj::Float(_))),
        "number" => |value, args| without_args(args, value.as_float().is_some()),
        "string" => |value, args| without_args(args, value.as_str().is_some()),
        "escaped" => |value, args| without_args(args, matches!(value, Obj::Markup(_))),
        "mapping" => |value, args| without_args(args, matches!(value, Obj::Dict(_))),
        "list" => |value, args| without_args(args, value.is_list()),
        "iterable" => |value, args| without_args(args, value.reject_strict_undefined()?.is_iterable()),
        "sequence" => |value, args| {
            without_args(
                args,
                value.is_sequence()
                    || matches!(value, Obj::Dict(_))
                    || value.reject_strict_undefined().is_ok_and(Obj::is_undefined),
            )
        },
        "callable" => |value, args| {
            without_args(args, value.is_undefined() || matches!(value, Obj::Object(it) if it.is_callable()))
        },
        "lower" => |value, args| without_args(args, has_only_case(&print::text(value)?, char::is_lowercase)),
        "upper" => |value, args| without_args(args, has_only_case(&print::text(value)?, char::is_uppercase)),
        "test" => |value, args| without_args(args, value.as_str().and_then(find).is_some()),
        "odd" => |value, args| without_args(args, has_remainder(value, &Obj::Int(2), 1)?),
        "even" => |value, args| without_args(args, has_remainder(value, &Obj::Int(2), 0)?),
        "divisibleby" => |value, args| has_remainder(value, &args.one("num")?, 0),
        "sameas" => |value, args| Ok(is_same(value, &args.one("other")?)),
        "in" => |value, args| compare::contains(&args.one("seq")?, value),
        "==" | "eq" | "equalto" => |value, args| compare::is_equal(value, &args.one("other")?),
        "!=" | "ne" => |value, args| Ok(!compare::is_equal(value, &args.one("other")?)?),
        "<" | "lt" | "lessthan" => |value, args| is_ordered(value, args, Ordering::is_lt),
        "<=" | "le" => |value, args| is_ordered(value, args, Ordering::is_le),
        ">" | "gt" | "greaterthan" => |value, args| is_ordered(value, args, Ordering::is_gt),
        ">=" | "ge" => |value, args| is_ordered(value, args, Ordering::is_ge),
        "match" => |value, args| Ok(regex::first_match(value, args, true)?.is_some()),
        _ => return None,
    })
}

pub fn missing(name: &str) -> Error {
    error!(UndefinedName, "there is no test `{}`, in Salt either; check its spelling", ConfidentialName(name))
}

/// Returns the outcome of a test that takes no arguments, or fails if it was given any.
fn without_args(args: Args, outcome: bool) -> Result<bool> {
    args.none()?;
    Ok(outcome)
}

fn has_remainder(value: &Obj, divisor: &Obj, remainder: i64) -> Result<bool> {
    compare::is_equal(&Operator::Modulo.apply(value, divisor)?, &Obj::Int(remainder))
}

/// Python's `is`. Scalars have no identity here, so they count as the same if their type and value are.
fn is_same(a: &Obj, b: &Obj) -> bool {
    match a.scalar().zip(b.scalar()) {
        Some((a, b)) => a.is_identical(&b),
        None => a.address().is_some() && a.address() == b.address(),
    }
}

fn is_ordered(value: &Obj, args: Args, test: fn(Ordering) -> bool) -> Result<bool> {
    Ok(compare::order(value, &args.one("other")?)?.is_some_and(test))
}
