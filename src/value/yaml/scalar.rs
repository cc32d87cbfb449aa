//! What a YAML 1.1 scalar means, with Salt's changes: `0644` is decimal, and dates stay text.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use num_bigint::BigInt;
use regex::Regex;
use smol_str::StrExt;

use super::timestamp::is_timestamp;
use crate::value::python::{
    decode_base64, float_repr, has_too_many_digits, parse_float, parse_int, too_many_digits,
};
use crate::value::{Confidential, Value};

fn anchored_regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?x)^(?:{pattern})$")).expect("the pattern is fixed")
}

static INTEGER: LazyLock<Regex> = LazyLock::new(|| {
    anchored_regex("[-+]? (?: 0b[01_]+ | 0x[0-9a-fA-F_]+ | 0[0-7_]* | [1-9][0-9_]* (?::[0-5]?[0-9])* )")
});
static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    anchored_regex(
        r"(?: [-+]?[0-9][0-9_]*\.[0-9_]* | \.[0-9][0-9_]* ) (?:[eE][-+][0-9]+)?
        | [-+]?[0-9][0-9_]* (?::[0-5]?[0-9])+ \.[0-9_]*
        | [-+]?\.(?:inf|Inf|INF) | \.(?:nan|NaN|NAN)",
    )
});

/// The prefix that marks [`typed_text`]. It is random, so that no grain or file can contain it and so change its own
/// type.
static TYPED_TEXT_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{:016x}", RandomState::new().hash_one(())));

/// Carries a scalar of a type that [`Value`] lacks, such as a timestamp, between YAML and a template.
/// It is written without quotes, so that it is read as that type again.
pub fn typed_text(spelling: &str) -> Value {
    format!("{}{spelling}", *TYPED_TEXT_PREFIX).as_str().into()
}

/// The spelling, if this is [`typed_text`].
pub fn as_typed_text(text: &str) -> Option<&str> {
    text.strip_prefix(TYPED_TEXT_PREFIX.as_str())
}

/// The type that an unquoted scalar's spelling gives it, named as in its tag.
pub(super) fn implied_type(text: &str) -> &'static str {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => "null",
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => "bool",
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => "bool",
        "<<" => "merge",
        "=" => "value",
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '-' | '+' | '.')) => "str",
        _ if !text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) => "int",
        _ if INTEGER.is_match(text) => "int",
        _ if FLOAT.is_match(text) => "float",
        _ => "str",
    }
}

/// Whether text must be quoted to be read back as text, by any YAML 1.1 reader.
pub(super) fn needs_quotes(text: &str) -> bool {
    implied_type(text) != "str" || is_timestamp(text)
}

/// The value of an unquoted scalar.
pub fn resolve_plain(text: &str) -> Result<Value, String> {
    match implied_type(text) {
        "str" => Ok(text.into()),
        other => construct(other, text),
    }
}

/// The value of a scalar whose type is known, from its tag or its spelling.
pub(super) fn construct(type_name: &str, text: &str) -> Result<Value, String> {
    let value = match type_name {
        "str" | "python/unicode" | "timestamp" => Some(text.into()),
        "null" => Some(Value::Null),
        "bool" => match text.to_lowercase_smolstr().as_str() {
            "yes" | "true" | "on" => Some(Value::Bool(true)),
            "no" | "false" | "off" => Some(Value::Bool(false)),
            _ => None,
        },
        "int"
            if text.bytes().all(|byte| byte.is_ascii_digit())
                && let Ok(small) = text.parse() =>
        {
            Some(Value::Int(small))
        }
        "int" if has_too_many_digits(text) => return Err(too_many_digits()),
        "int" => integer(text),
        "float" => float(text).map(Value::Float),
        "binary" => binary(text).map(|bytes| Value::Bytes(bytes.into())),
        "merge" | "value" => return Err("a lone = or << has a meaning in YAML; quote it".into()),
        _ => {
            return Err(format!(
                "the tag {} is not supported; remove it or quote the value",
                shown_tag(type_name)
            ));
        }
    };
    value.ok_or_else(|| format!("this is not a valid !!{type_name}; correct it, or quote it to make it text"))
}

/// Formats a tag for a message, with its name marked as confidential.
pub(super) fn shown_tag(type_name: &str) -> String {
    // A password that begins with `!` and has no quotes is read as a tag.
    let (sign, name) = type_name.strip_prefix('!').map_or(("!!", type_name), |name| ("!", name));
    format!("{sign}{}", Confidential(name))
}

/// Salt drops leading zeros, so that a file mode keeps its digits. A sign still makes it octal.
pub(super) fn without_leading_zeros(text: &str) -> &str {
    match text.trim_start_matches('0') {
        _ if text.starts_with("0b") || text.starts_with("0x") => text,
        "" if !text.is_empty() => "0",
        rest => rest,
    }
}

/// Decodes `!!binary`. Like Python, it skips characters that are not base64, and stops at the padding that completes
/// a group of four.
fn binary(text: &str) -> Option<Vec<u8>> {
    if !text.is_ascii() {
        return None;
    }
    // Salt first pads the text to a multiple of four characters, and counts line breaks among those.
    let padded = text.bytes().chain(std::iter::repeat_n(b'=', text.len().next_multiple_of(4) - text.len()));
    let mut digits = Vec::new();
    let mut pads = 0;
    for byte in padded {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/') {
            digits.push(byte);
            pads = 0;
        } else if byte == b'=' && digits.len() % 4 >= 2 {
            pads += 1;
            if digits.len() % 4 + pads == 4 {
                return decode_base64(&digits);
            }
        }
    }
    decode_base64(&digits).filter(|_| digits.len().is_multiple_of(4))
}

fn integer(text: &str) -> Option<Value> {
    let text = without_leading_zeros(text).replace('_', "");
    let unsigned = text.trim_start_matches(['-', '+']);
    match unsigned.as_bytes() {
        [b'0', b'b' | b'x', ..] => parse_int(&text, 0),
        [b'0', ..] => parse_int(&text, 8),
        _ if unsigned.contains(':') => {
            let add_place = |sum: BigInt, place: &str| Some(sum * 60 + place.parse::<BigInt>().ok()?);
            let sum = unsigned.split(':').try_fold(BigInt::ZERO, add_place)?;
            Some(if text.starts_with('-') { -sum } else { sum }.into())
        }
        _ => parse_int(&text, 10),
    }
}

fn float(text: &str) -> Option<f64> {
    let text = text.replace('_', "").to_lowercase();
    let magnitude = match text.strip_prefix(['-', '+']).unwrap_or(&text) {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        // The places of a base 60 number are summed from the smallest up, so that the result is rounded as in Salt.
        places => places
            .rsplit(':')
            .zip(0..)
            .map(|(place, at)| Some(parse_float(place)? * 60f64.powi(at)))
            .sum::<Option<_>>()?,
    };
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// How YAML spells null, a boolean or a number. Other values have no plain form.
pub fn plain_text(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(_) | Value::BigInt(_) => value.to_string(),
        Value::Float(number) => match float_repr(*number) {
            text if !number.is_finite() => text.replace("inf", ".inf").replace("nan", ".nan"),
            text if text.contains('.') => text,
            text => text.replace('e', ".0e"),
        },
        _ => return None,
    })
}
