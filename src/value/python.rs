//! Python's conversions between values and text: `str`, `repr`, `int`, `float` and base64. They have to be exact,
//! because templates print values this way and YAML then reads the result.

use std::fmt::{self, Write};

use base64::engine::{Engine, GeneralPurpose};
use num_bigint::BigInt;
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::{MAX_DIGITS, Value};
use crate::limits::with_commas;

/// Python's `str(value)`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Str(text) => f.write_str(text),
            other => Repr(other).fmt(f),
        }
    }
}

/// Python's `repr(value)`.
pub struct Repr<'a>(pub &'a Value);

impl fmt::Display for Repr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { ", " };
        match self.0 {
            Value::Null => f.write_str("None"),
            Value::Bool(flag) => f.write_str(if *flag { "True" } else { "False" }),
            Value::Int(number) => write!(f, "{number}"),
            Value::BigInt(number) => write!(f, "{number}"),
            Value::Float(number) => f.write_str(&float_repr(*number)),
            Value::Str(text) => write_quoted(f, text.chars(), is_printable),
            Value::Bytes(bytes) => {
                f.write_char('b')?;
                write_quoted(f, bytes.iter().map(|&byte| char::from(byte)), |c| matches!(c, ' '..='~'))
            }
            Value::List(list) => {
                f.write_char('[')?;
                for (index, item) in list.items.iter().enumerate() {
                    write!(f, "{}{}", separator(index), Repr(item))?;
                }
                f.write_char(']')
            }
            Value::Map(map) => {
                f.write_char('{')?;
                for (index, (key, value)) in map.iter().enumerate() {
                    write!(f, "{}{}: {}", separator(index), Repr(key), Repr(value))?;
                }
                f.write_char('}')
            }
        }
    }
}

fn write_quoted(
    out: &mut impl Write,
    text: impl Iterator<Item = char> + Clone,
    is_printable: fn(char) -> bool,
) -> fmt::Result {
    let has = |quote| text.clone().any(|c| c == quote);
    let quote = if has('\'') && !has('"') { '"' } else { '\'' };
    out.write_char(quote)?;
    for c in text {
        match c {
            '\n' => out.write_str("\\n"),
            '\r' => out.write_str("\\r"),
            '\t' => out.write_str("\\t"),
            _ if c == quote || c == '\\' => write!(out, "\\{c}"),
            _ if is_printable(c) => out.write_char(c),
            '\0'..='\u{ff}' => write!(out, "\\x{:02x}", c as u32),
            '\u{100}'..='\u{ffff}' => write!(out, "\\u{:04x}", c as u32),
            _ => write!(out, "\\U{:08x}", c as u32),
        }?;
    }
    out.write_char(quote)
}

pub fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~')
        || !matches!(
            get_general_category(c),
            Category::Control
                | Category::Format
                | Category::PrivateUse
                | Category::Unassigned
                | Category::LineSeparator
                | Category::ParagraphSeparator
                | Category::SpaceSeparator
        )
}

/// Python's `str.isspace`, which unlike Rust also counts the four separator control characters.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f')
}

/// Python's `repr` of a float: the fewest digits that read back equal, with an exponent outside `0.0001..1e16`.
pub fn float_repr(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    // Rust's `{:?}` picks the same digits and switches at the same bounds.
    with_python_exponent(format!("{number:?}"))
}

/// Rewrites Rust's `1e-7` as `1e-07`, and `1e16` as `1e+16`.
pub fn with_python_exponent(text: String) -> String {
    let Some((mantissa, exponent)) = text.split_once('e') else { return text };
    match exponent.strip_prefix('-') {
        Some(digits) => format!("{mantissa}e-{digits:0>2}"),
        None => format!("{mantissa}e+{exponent:0>2}"),
    }
}

/// Python's `int(text, radix)`.
pub fn parse_int(text: &str, radix: u32) -> Option<Value> {
    let text = text.trim_matches(is_space);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let prefix_radix = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => Some(16),
        [b'0', b'o' | b'O', ..] => Some(8),
        [b'0', b'b' | b'B', ..] => Some(2),
        _ => None,
    };
    let (radix, digits) = match prefix_radix {
        Some(prefixed) if radix == prefixed || radix == 0 => {
            (prefixed, unsigned[2..].strip_prefix('_').unwrap_or(&unsigned[2..]))
        }
        _ => (if radix == 0 { 10 } else { radix }, unsigned),
    };
    let is_group = |group: &str| !group.is_empty() && group.chars().all(|c| c.is_digit(radix));
    if !(2..=36).contains(&radix) || has_too_many_digits(digits) || !digits.split('_').all(is_group) {
        return None;
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    match i64::from_str_radix(digits, radix) {
        Ok(small) => Some(Value::Int(sign * small)),
        Err(_) => BigInt::parse_bytes(digits.as_bytes(), radix).map(|big| Value::from(big * sign)),
    }
}

/// Whether the text of an integer is past [`MAX_DIGITS`]. As in Python, a sign and underscores do not count.
pub fn has_too_many_digits(text: &str) -> bool {
    text.len() > MAX_DIGITS && text.bytes().filter(u8::is_ascii_alphanumeric).count() > MAX_DIGITS
}

/// The message for an integer that is past [`MAX_DIGITS`].
pub fn too_many_digits() -> String {
    format!("this number has more than {} digits; quote it", with_commas(MAX_DIGITS))
}

/// Python's `float(text)`.
pub fn parse_float(text: &str) -> Option<f64> {
    let text = text.trim_matches(is_space);
    let between_digits = |(at, _): (usize, &str)| {
        text[..at].ends_with(|c: char| c.is_ascii_digit())
            && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    if !text.match_indices('_').all(between_digits) {
        return None;
    }
    text.replace('_', "").parse().ok()
}

/// Decodes base64 leniently. Like Python, it skips characters outside the alphabet. It does not check the padding.
pub fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    let config = base64::engine::general_purpose::NO_PAD.with_decode_allow_trailing_bits(true);
    let digits: Vec<u8> =
        text.iter().copied().filter(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).collect();
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(digits).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_print_as_in_python() {
        let printed = [1e15, 1e16, 0.0001, 0.00003, -0.0, 1.5e300, f64::INFINITY].map(float_repr);
        assert_eq!(printed, ["1000000000000000.0", "1e+16", "0.0001", "3e-05", "-0.0", "1.5e+300", "inf"]);
    }

    #[test]
    fn integers_parse_as_in_python() {
        assert_eq!(parse_int(" -1_000\n", 10), Some(Value::Int(-1000)));
        assert_eq!(parse_int("0xff", 16), Some(Value::Int(255)));
        assert_eq!(parse_int("0b11", 16), Some(Value::Int(0xb11)));
        for refused in ["", "-", "1__0", "_1", "1.0", "--1", "0x1", "é"] {
            assert_eq!(parse_int(refused, 10), None, "{refused}");
        }
    }
}
