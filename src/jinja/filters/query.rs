//! Salt's `json_query` filter, which searches data with JMESPath.
//!
//! The `jmespath` crate only parses the query. Its own value type sorts the keys of objects, whereas Python keeps
//! their order, so this module evaluates the syntax tree on template values.

use std::cmp::Ordering;

use jmespath::ast::{Ast, Comparator};

use super::collections::min_or_max_by_key;
use super::numbers::to_num;
use super::serializers::to_json;
use crate::jinja::python::methods::text::join;
use crate::jinja::python::operators::{Operator, negate};
use crate::jinja::python::scan::{Reached, SharedItem};
use crate::jinja::python::{Dict, Obj, Result, ViewKind, access, budget, compare, error, fail};
use crate::limits::with_commas;
use crate::value::json::Style;
use crate::value::{Confidential, Value, json};

pub(super) fn search(expression: &str, data: &Obj) -> Result<Obj> {
    // The crate's parser recurses without a limit, so the query's length is bounded and the stack is sized by it.
    const MAX_LEN: usize = 4000;
    if expression.len() > MAX_LEN {
        fail!(LimitExceeded, "the query is longer than {} bytes; split it", with_commas(MAX_LEN));
    }
    budget::spend(expression.len())?;
    stacker::maybe_grow(expression.len() * (16 << 10), MAX_LEN * (20 << 10), || {
        let query = jmespath::parse(expression)
            .map_err(|error| error!("the query is not valid JMESPath: {}", Confidential(error.reason)))?;
        evaluate(&query, data)
    })
}

fn evaluate(query: &Ast, data: &Obj) -> Result<Obj> {
    let evaluate_on_data = |query| budget::descend(|| evaluate(query, data));
    let if_list = |list: Obj, then: &dyn Fn(Obj) -> Result<Obj>| {
        if list.is_list() { then(list) } else { Ok(Obj::None) }
    };
    match query {
        Ast::Identity { .. } => Ok(data.clone()),
        Ast::Literal { value, .. } => match value.as_string() {
            Some(text) => Ok(text.as_str().into()),
            None => json::load(&value.to_string(), &|_| None)
                .map(|data| Obj::thaw(&data))
                .map_err(|error| error!("{}", error.cause)),
        },
        Ast::Field { name, .. } => match data {
            Obj::Dict(dict) => Ok(dict.get(&name.as_str().into())?.unwrap_or_default()),
            _ => data.defined().map(|_| Obj::None),
        },
        Ast::Subexpr { lhs, rhs, .. } => {
            let left = evaluate_on_data(lhs)?;
            budget::descend(|| evaluate(rhs, &left))
        }
        Ast::Index { idx, .. } => if_list(data.clone(), &|list| {
            Ok(access::own_item(&list, &Obj::Int((*idx).into()))?.unwrap_or_default())
        }),
        Ast::Slice { start, stop, step, .. } => {
            let bounds =
                [*start, *stop, Some(*step)].map(|bound| bound.map_or(Obj::None, |at| Obj::Int(at.into())));
            if_list(data.clone(), &|list| access::slice(&list, &bounds))
        }
        Ast::Projection { lhs, rhs, .. } => if_list(evaluate_on_data(lhs)?, &|list| project(&list, rhs)),
        Ast::Flatten { node, .. } => if_list(evaluate_on_data(node)?, &|list| {
            let parts = list
                .to_vec()?
                .into_iter()
                .map(|item| if item.is_list() { item.to_vec() } else { Ok(vec![item]) });
            Obj::list(parts.collect::<Result<Vec<_>>>()?.concat())
        }),
        Ast::ObjectValues { node, .. } => match evaluate_on_data(node)? {
            Obj::Dict(dict) => dict.to_list(ViewKind::Values, None),
            _ => Ok(Obj::None),
        },
        Ast::MultiList { .. } | Ast::MultiHash { .. } if data.is_none() => Ok(Obj::None),
        Ast::MultiList { elements, .. } => Obj::collect(elements.iter().map(evaluate_on_data)),
        Ast::MultiHash { elements, .. } => Obj::dict(
            elements.iter().map(|pair| Ok((pair.key.as_str().into(), evaluate_on_data(&pair.value)?))),
        ),
        Ast::Condition { predicate, then, .. } => {
            if is_true(&evaluate_on_data(predicate)?)? {
                evaluate_on_data(then)
            } else {
                Ok(Obj::None)
            }
        }
        Ast::Not { node, .. } => Ok((!is_true(&evaluate_on_data(node)?)?).into()),
        Ast::And { lhs, rhs, .. } => evaluate_on_data(lhs)
            .and_then(|left| if is_true(&left)? { evaluate_on_data(rhs) } else { Ok(left) }),
        Ast::Or { lhs, rhs, .. } => evaluate_on_data(lhs)
            .and_then(|left| if is_true(&left)? { Ok(left) } else { evaluate_on_data(rhs) }),
        Ast::Comparison { comparator, lhs, rhs, .. } => {
            apply_comparator(comparator, &evaluate_on_data(lhs)?, &evaluate_on_data(rhs)?)
        }
        Ast::Function { name, args, .. } => match (name.as_str(), &args[..]) {
            ("map", [Ast::Expref { ast, .. }, list]) => {
                Obj::collect(items(&evaluate_on_data(list)?)?.iter().map(|item| evaluate(ast, item)))
            }
            ("sort_by" | "min_by" | "max_by", [list, Ast::Expref { ast, .. }]) => {
                sort_or_pick(name, &evaluate_on_data(list)?, &|item| evaluate(ast, item))
            }
            _ => call(name, &args.iter().map(evaluate_on_data).collect::<Result<Vec<_>>>()?),
        },
        Ast::Expref { .. } => fail!("`&` belongs in `map`, `sort_by`, `min_by` or `max_by`"),
    }
}

/// Evaluates `query` on each item, and leaves the nulls out.
fn project(list: &Obj, query: &Ast) -> Result<Obj> {
    let is_not_null =
        |item: SharedItem| !matches!(item, SharedItem::Key(Value::Null) | SharedItem::Value(Value::Null));
    if let (Ast::Identity { .. }, Some(mut scan)) = (query, list.scan()?)
        && scan.skip_shared_while(is_not_null)? == list.length()?
    {
        return list.to_list();
    }
    let items = match (list.scan()?, required_field(query)) {
        (Some(mut scan), Some((path, wanted))) => Box::new(std::iter::from_fn(move || {
            let differs = |item: SharedItem| match item.follow(&path) {
                Some(Reached::Value(value)) => value.as_str() != Some(&wanted),
                reached => reached.is_some(),
            };
            scan.skip_shared_while(differs).and_then(|_| scan.next().transpose()).transpose()
        })),
        _ => list.iterate()?,
    };
    let found = items.map(|item| budget::descend(|| evaluate(query, &item?)));
    Obj::collect(found.filter(|found| !matches!(found, Ok(Obj::None))))
}

/// The field and the text of a filter such as `[?role == 'web']`, which gives null for an item with any other value.
fn required_field(query: &Ast) -> Option<([Value; 1], String)> {
    let Ast::Condition { predicate, .. } = query else { return None };
    let mut first = &**predicate;
    while let Ast::And { lhs, .. } = first {
        first = lhs;
    }
    let Ast::Comparison { comparator: Comparator::Equal, lhs, rhs, .. } = first else { return None };
    let (Ast::Field { name, .. }, Ast::Literal { value, .. }) = (&**lhs, &**rhs) else { return None };
    Some(([name.as_str().into()], value.as_string()?.clone()))
}

/// JMESPath's truthiness, which differs from Python's in that 0 is true.
fn is_true(value: &Obj) -> Result<bool> {
    Ok(type_of(value) == "number" || value.is_truthy()?)
}

fn type_of(value: &Obj) -> &'static str {
    match value {
        Obj::None => "null",
        Obj::Bool(_) => "boolean",
        Obj::Int(_) | Obj::BigInt(_) | Obj::Float(_) => "number",
        Obj::Str(_) | Obj::Markup(_) => "string",
        Obj::Dict(_) => "object",
        _ if value.is_list() => "array",
        _ => "unknown",
    }
}

fn apply_comparator(comparator: &Comparator, a: &Obj, b: &Obj) -> Result<Obj> {
    let is_equal = || {
        Ok::<_, crate::jinja::python::Error>(
            (type_of(a) == "boolean") == (type_of(b) == "boolean") && compare::is_equal(a, b)?,
        )
    };
    let holds: fn(Ordering) -> bool = match comparator {
        Comparator::Equal => return is_equal().map(Obj::Bool),
        Comparator::NotEqual => return is_equal().map(|is_equal| Obj::Bool(!is_equal)),
        _ if [a, b].iter().any(|side| !matches!(type_of(side), "number" | "string")) => return Ok(Obj::None),
        Comparator::LessThan => Ordering::is_lt,
        Comparator::LessThanEqual => Ordering::is_le,
        Comparator::GreaterThan => Ordering::is_gt,
        Comparator::GreaterThanEqual => Ordering::is_ge,
    };
    Ok(compare::order(a, b)?.is_some_and(holds).into())
}

fn items(list: &Obj) -> Result<Vec<Obj>> {
    if list.is_list() { list.to_vec() } else { Err(list.unexpected("a list")) }
}

/// Implements `sort`, `min`, `max` and their `_by` forms. Each key must be a number or a string.
fn sort_or_pick(function: &str, list: &Obj, key: &dyn Fn(&Obj) -> Result<Obj>) -> Result<Obj> {
    let key = |item: &Obj| {
        key(item).and_then(|key| match type_of(&key) {
            "number" | "string" => Ok(key),
            _ => Err(key.unexpected("a number or text to order by")),
        })
    };
    let items = items(list)?;
    if function.starts_with("sort") {
        return Obj::list(compare::sorted(items, false, key)?);
    }
    let wanted = if function.starts_with("min") { Ordering::Less } else { Ordering::Greater };
    Ok(min_or_max_by_key(list, wanted, key)?.unwrap_or_default())
}

fn call(function: &str, args: &[Obj]) -> Result<Obj> {
    let types: Vec<_> = args.iter().map(type_of).collect();
    let sum = |list| {
        let add = |sum, item: &Obj| {
            if type_of(item) == "number" {
                Operator::Add.apply(&sum, item)
            } else {
                Err(item.unexpected("a number"))
            }
        };
        items(list)?.iter().try_fold(Obj::Int(0), add)
    };
    let rounded = |round: fn(f64) -> f64| {
        if let Obj::Float(number) = args[0] {
            to_num(&Obj::Float(round(number)))
        } else {
            Ok(args[0].clone())
        }
    };
    Ok(match (function, &types[..]) {
        ("abs", ["number"]) if args[0].expect_float()?.is_sign_negative() => negate(&args[0])?,
        ("abs" | "to_number", ["number"]) | ("to_array", ["array"]) | ("to_string", ["string"]) => {
            args[0].clone()
        }
        ("ceil", ["number"]) => rounded(f64::ceil)?,
        ("floor", ["number"]) => rounded(f64::floor)?,
        ("sum", ["array"]) => sum(&args[0])?,
        ("avg", ["array"]) if args[0].length()? == 0 => Obj::None,
        ("avg", ["array"]) => Operator::Divide.apply(&sum(&args[0])?, &args[0].length()?.into())?,
        ("contains", ["array" | "string", _]) => compare::contains(&args[0], &args[1])?.into(),
        ("starts_with", ["string", "string"]) => {
            args[0].expect_str()?.starts_with(args[1].expect_str()?).into()
        }
        ("ends_with", ["string", "string"]) => args[0].expect_str()?.ends_with(args[1].expect_str()?).into(),
        ("join", ["string", "array"]) => {
            join(args[0].expect_str()?, args[1].to_vec()?.iter().map(Obj::expect_str))?
        }
        ("length", ["array" | "string" | "object"]) => args[0].length()?.into(),
        ("keys", ["object"]) => Obj::list(args[0].to_vec()?)?,
        ("values", ["object"]) => args[0].expect_dict()?.to_list(ViewKind::Values, None)?,
        ("sort" | "min" | "max", ["array"]) => sort_or_pick(function, &args[0], &|item| Ok(item.clone()))?,
        ("reverse", ["array" | "string"]) => access::slice(&args[0], &[Obj::None, Obj::None, Obj::Int(-1)])?,
        ("merge", [_, ..]) => {
            let pairs = args.iter().map(|dict| dict.expect_dict()?.pairs()).collect::<Result<Vec<_>>>()?;
            Obj::Dict(Dict::from_pairs(pairs.concat())?)
        }
        ("not_null", [_, ..]) => args.iter().find(|value| !value.is_none()).cloned().unwrap_or_default(),
        ("to_array", [_]) => Obj::list(args.to_vec())?,
        ("to_string", [_]) => Obj::text(to_json(
            &args[0],
            None,
            Some(Obj::texts([",", ":"])?),
            Style { ascii_only: true, ..Style::PYTHON },
        )?)?,
        ("to_number", ["string"]) => {
            Some(to_num(&args[0])?).filter(|number| number.as_str().is_none()).unwrap_or_default()
        }
        ("to_number", [_]) | ("type", ["unknown"]) => Obj::None,
        ("type", [name]) => (*name).into(),
        _ => fail!(
            "JMESPath has no function `{}({})`; check its name and its arguments",
            Confidential(function),
            types.join(", ")
        ),
    })
}
