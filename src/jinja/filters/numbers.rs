//! Jinja's and Salt's filters that convert, round and add up numbers, and Salt's `to_bool`.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::FromPrimitive;

use super::Filter;
use super::selection::Attribute;
use crate::jinja::python::operators::{Operator, negate};
use crate::jinja::python::{Args, Obj, Optional, Result, error, fail, print};
use crate::value::Value;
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
            args.none()?;
            let negated = negate(&value)?;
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
            // Salt tells a single number from a list by whether it is hashable.
            if value.is_hashable() {
                return to_float(&value).map(Obj::Float);
            }
            let sum =
                value.iterate()?.try_fold(Obj::Int(0), |sum, item| Operator::Add.apply(&sum, &item?))?;
            Operator::Divide.apply(&sum, &value.length()?.into())
        },
        "to_num" | "str_to_num" => |value, args| args.none().and_then(|()| to_num(&value)),
        "is_hex" => |value, args| {
            args.none()?;
            Ok(value.as_str().and_then(|text| parse_int(text, 16)).is_some().into())
        },
        "filesizeformat" => file_size,
        "human_to_bytes" => human_to_bytes,
        "to_bool" => |value, args| args.none().and_then(|()| to_bool(&value)).map(Obj::Bool),
        _ => return None,
    })
}

fn truncated(number: f64) -> Option<Obj> {
    BigInt::from_f64(number).map(Obj::from)
}

/// Python's `float(value)`.
fn to_float(value: &Obj) -> Result<f64> {
    value.as_str().and_then(parse_float).map_or_else(|| value.expect_float(), Ok)
}

/// Salt's `to_num`: returns an integer if the value can be read as one, else a float, else the string unchanged.
pub(super) fn to_num(value: &Obj) -> Result<Obj> {
    match (value, value.expect_bytes().ok().map(String::from_utf8_lossy).as_deref()) {
        (_, Some(text)) => parse_int(text, 10)
            .or(parse_float(text).map(Value::Float))
            .map_or(Ok(value.clone()), |number| Ok(Obj::thaw(&number))),
        (Obj::Float(number), _) if number.is_nan() => Ok(value.clone()),
        (Obj::Float(number), _) => truncated(*number).ok_or_else(|| error!("the number is infinite")),
        _ => value.as_big_int().map(Obj::from).ok_or_else(|| value.unexpected("text or a number")),
    }
}

fn file_size(value: Obj, args: Args) -> Result<Obj> {
    let bytes = to_float(&value)?;
    let ([], [binary]) = args.bind([], ["binary"])?;
    let is_binary = binary.flag_or(false)?;
    let base: f64 = if is_binary { 1024.0 } else { 1000.0 };
    if bytes < base {
        let whole = print::text(&truncated(bytes).ok_or_else(|| error!("the number is infinite"))?)?;
        return Obj::text(format!("{whole} {}", if bytes == 1.0 { "Byte" } else { "Bytes" }));
    }
    let power = (1..8).find(|&power| bytes < base.powi(power + 1)).unwrap_or(8);
    let letter = &(if is_binary { " KMGTPEZY" } else { " kMGTPEZY" })[power as usize..][..1];
    let size = format!("{:.1}", base * bytes / base.powi(power + 1)).to_lowercase();
    Obj::text(format!("{size} {letter}{}B", if is_binary { "i" } else { "" }))
}

/// Converts a size such as `10 GiB` to bytes. As in Salt, what is not a size gives 0.
fn human_to_bytes(value: Obj, args: Args) -> Result<Obj> {
    let ([], [default_unit, has_metric_units]) = args.bind([], ["default_unit", "handle_metric"])?;
    let text = print::text(&value)?;
    let unit = text.trim().trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = to_num(&text.trim().strip_suffix(unit).unwrap_or_default().into())?;
    let unit = if unit.is_empty() { default_unit.str_or("B")? } else { unit.trim_start() }.to_lowercase();
    if unit.contains('\n') {
        fail!("the size has several lines");
    }
    let (letter, rest) = unit.split_at_checked(1).unwrap_or_default();
    let base = match ("bkmgtpezy".find(letter), rest) {
        (Some(power @ 1..), "b") if has_metric_units.flag_or(false)? => BigInt::from(1000).pow(power as u32),
        (Some(power @ 1..), "b" | "ib") | (Some(power), "") if !letter.is_empty() => {
            BigInt::from(1024).pow(power as u32)
        }
        _ => return Ok(Obj::Int(0)),
    };
    if number.as_str().is_some() {
        Ok(Obj::Int(0))
    } else {
        to_num(&Operator::Multiply.apply(&number, &base.into())?)
    }
}

fn int(value: Obj, args: Args) -> Result<Obj> {
    let ([], [default, base]) = args.bind_keeping_none([], ["default", "base"])?;
    let base = u32::try_from(base.int_or(10)?).unwrap_or(1);
    let converted = match (value.defined()?, value.as_str()) {
        (_, Some(text)) => {
            parse_int(text, base).map(|number| Obj::thaw(&number)).or_else(|| truncated(parse_float(text)?))
        }
        (Obj::Float(number), _) => truncated(*number),
        _ => value.as_big_int().map(Obj::from),
    };
    Ok(converted.or(default).unwrap_or(Obj::Int(0)))
}

fn round(value: Obj, args: Args) -> Result<Obj> {
    let ([], [precision, method]) = args.bind([], ["precision", "method"])?;
    let number = value.expect_float()?;
    let precision = precision.int_or(0)?.clamp(-308, 308) as i32;
    let scale = 10f64.powi(precision.abs());
    // This is Jinja2's formula for `ceil` and `floor`. It uses Python's operators, so that integers stay exact.
    let round_with = |round: fn(f64) -> f64| {
        let scale = Operator::Power.apply(&Obj::Int(10), &Obj::Int(precision.into()))?;
        let whole = match Operator::Multiply.apply(&value, &scale)? {
            Obj::Float(scaled) => {
                truncated(round(scaled)).ok_or_else(|| error!("the number is not finite"))?
            }
            exact => exact,
        };
        Operator::Divide.apply(&whole, &scale)
    };
    let rounded = match (method.str_or("common")?, usize::try_from(precision)) {
        ("ceil", _) => return round_with(f64::ceil),
        ("floor", _) => return round_with(f64::floor),
        // Formatting rounds the exact binary value, as Python's `round` does. Multiplying by a power of ten would
        // not.
        ("common", Ok(digits)) if matches!(value, Obj::Float(_)) => {
            format!("{number:.digits$}").parse().unwrap_or(number)
        }
        ("common", Ok(_)) => return Operator::Add.apply(&value, &Obj::Int(0)),
        ("common", Err(_)) if matches!(value, Obj::Float(_)) => (number / scale).round_ties_even() * scale,
        ("common", Err(_)) => {
            let unit = BigInt::from(10).pow(precision.unsigned_abs());
            let (below, rest) = value.as_big_int().unwrap_or_default().div_mod_floor(&unit);
            // A tie is rounded to the even multiple, as in Python.
            let rounds_up = (rest * 2u8 + u8::from(below.is_odd())) > unit;
            return Ok(((below + u8::from(rounds_up)) * unit).into());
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
