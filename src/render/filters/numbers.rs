//! Filters on numbers and booleans.

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::Filter;
use super::selection::Attribute;
use crate::render::python::operators::{Operator, negate};
use crate::render::python::{Args, Obj, Optional, Result, error, fail};
use crate::value::python::{parse_float, parse_int};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "int" => int,
        "float" => |value, args| {
            let ([], [default]) = args.bind_keeping_none([], ["default"])?;
            let number = value.defined()?.as_float().or_else(|| parse_float(value.as_str()?));
            Ok(number.map(Obj::Float).or(default).unwrap_or(Obj::Float(0.0)))
        },
        "abs" => |value, args| {
            let negated = args.none().and_then(|()| negate(&value))?;
            if value.expect_float()?.is_sign_negative() { Ok(negated) } else { negate(&negated) }
        },
        "round" => round,
        "sum" => |value, args| {
            let ([], [attribute, start]) = args.bind([], ["attribute", "start"])?;
            let attribute = Attribute::new(attribute.as_ref());
            value.iterate()?.try_fold(start.unwrap_or(Obj::Int(0)), |sum, item| {
                Operator::Add.apply(&sum, &attribute.of(&item?)?)
            })
        },
        "avg" => |value, args| {
            args.none()?;
            if value.is_hashable() {
                return value
                    .as_str()
                    .and_then(parse_float)
                    .map_or_else(|| value.expect_float(), Ok)
                    .map(Obj::Float);
            }
            let sum =
                value.iterate()?.try_fold(Obj::Int(0), |sum, item| Operator::Add.apply(&sum, &item?))?;
            Operator::Divide.apply(&sum, &value.length()?.into())
        },
        "to_bool" => |value, args| args.none().and_then(|()| to_bool(&value)).map(Obj::Bool),
        _ => return None,
    })
}

fn int(value: Obj, args: Args) -> Result<Obj> {
    let ([], [default, base]) = args.bind_keeping_none([], ["default", "base"])?;
    let base = u32::try_from(base.int_or(10)?).unwrap_or(1);
    let truncated = |number: f64| BigInt::from_f64(number).map(Obj::from);
    let converted = match (value.defined()?, value.as_str()) {
        (_, Some(text)) => parse_int(text, base)
            .map(|number| Obj::thaw(&number))
            .transpose()?
            .or_else(|| truncated(parse_float(text)?)),
        (Obj::Float(number), _) => truncated(*number),
        _ => value.as_big_int().map(Obj::from),
    };
    Ok(converted.or(default).unwrap_or(Obj::Int(0)))
}

fn round(value: Obj, args: Args) -> Result<Obj> {
    let ([], [precision, method]) = args.bind([], ["precision", "method"])?;
    let (number, precision) = (value.expect_float()?, precision.int_or(0)?.clamp(-308, 308) as i32);
    let scale = 10f64.powi(precision.abs());
    let at_precision = |round: fn(f64) -> f64| {
        if precision < 0 { round(number / scale) * scale } else { round(number * scale) / scale }
    };
    let rounded = match (method.str_or("common")?, usize::try_from(precision)) {
        ("ceil", _) => at_precision(f64::ceil) + 0.0,
        ("floor", _) => at_precision(f64::floor) + 0.0,
        // Printing rounds the exact binary value, as Python does; scaling would not.
        ("common", Ok(digits)) if matches!(value, Obj::Float(_)) => {
            format!("{number:.digits$}").parse().unwrap_or(number)
        }
        ("common", Ok(_)) => return Operator::Add.apply(&value, &Obj::Int(0)),
        ("common", Err(_)) if matches!(value, Obj::Float(_)) => at_precision(f64::round_ties_even),
        ("common", Err(_)) => {
            return BigInt::from_f64(at_precision(f64::round_ties_even))
                .map(Obj::from)
                .ok_or_else(|| error!("the number is too large"));
        }
        _ => fail!("the method must be `common`, `ceil` or `floor`"),
    };
    Ok(Obj::Float(rounded))
}

fn to_bool(value: &Obj) -> Result<bool> {
    Ok(match value {
        Obj::Str(text) | Obj::Markup(text) => matches!(text.to_lowercase().as_str(), "yes" | "1" | "true"),
        Obj::Bool(_) | Obj::Int(_) | Obj::BigInt(_) => value.expect_float()? > 0.0,
        _ => !value.is_hashable() && value.length()? > 0,
    })
}
