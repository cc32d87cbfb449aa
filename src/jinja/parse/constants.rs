//! Turns a list or a dict of nothing but literals into one constant. All renders then share it, as they share imported
//! data, and so a table of thousands of hosts in a `map.jinja` is built only once.

use crate::jinja::ast::{Expr, ExprKind};
use crate::value::{Map, Value};

/// The parser allows deeper nesting than a [`Value`] may have. A literal that is nested this deeply is left as it is,
/// and so are those around it.
const MAX_NESTING: usize = 100;

/// `nesting` is how deep the parser is at this expression.
pub(super) fn fold(kind: ExprKind, nesting: usize) -> ExprKind {
    let constant = match &kind {
        _ if nesting > MAX_NESTING => None,
        ExprKind::List(items) => items.iter().map(constant).collect::<Option<Vec<_>>>().map(Value::from),
        ExprKind::Dict(pairs) => pairs.iter().map(constant_pair).collect::<Option<Map>>().map(Value::from),
        _ => None,
    };
    constant.map_or(kind, ExprKind::Constant)
}

fn constant_pair((key, value): &(Expr, Expr)) -> Option<(Value, Value)> {
    // A list or a dict as a key is an error, which is left for the render to report.
    let key = constant(key).filter(|key| !matches!(key, Value::List(_) | Value::Map(_)))?;
    Some((key, constant(value)?))
}

fn constant(expression: &Expr) -> Option<Value> {
    match &*expression.kind {
        ExprKind::Constant(value) => Some(value.clone()),
        ExprKind::Negative(number) => match *number.kind {
            ExprKind::Constant(Value::Int(number)) => number.checked_neg().map(Value::Int),
            ExprKind::Constant(Value::Float(number)) => Some(Value::Float(-number)),
            _ => None,
        },
        _ => None,
    }
}
