//! Reads the numbers and strings inside a tag, and says which characters a name may have. The rules are Jinja2's,
//! which are close to Python's.

use std::sync::LazyLock;

use regex::Regex;
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::value::Value;
use crate::value::python::{parse_float, parse_int, too_many_digits};

/// A literal's value, and the length of its text.
pub struct Literal {
    pub value: Value,
    pub len: usize,
}

static FLOAT: LazyLock<Regex> =
    LazyLock::new(|| at_start(r"\d+(?:_\d+)* (?: (?:\.\d+(?:_\d+)*)? e[-+]?\d+(?:_\d+)* | \.\d+(?:_\d+)* )"));
static INTEGER: LazyLock<Regex> =
    LazyLock::new(|| at_start(r"0b(?:_?[01])+ | 0o(?:_?[0-7])+ | 0x(?:_?[\da-f])+ | \d(?:_?\d)*"));

fn at_start(pattern: &str) -> Regex {
    Regex::new(&format!("(?xi-u)^(?:{pattern})")).expect("the pattern is fixed")
}

/// As in Python, a name may hold digits and combining marks after its first letter.
pub fn continues_name(c: char) -> bool {
    use GeneralCategory::{ConnectorPunctuation, NonspacingMark, SpacingMark};
    c.is_alphanumeric()
        || c == '·'
        || matches!(get_general_category(c), ConnectorPunctuation | NonspacingMark | SpacingMark)
}

/// Reads the number at the start of `text`. After a dot it is an index, so `a.0.1` holds no float.
pub fn number(text: &str, follows_dot: bool) -> Result<Literal, String> {
    // Most numbers are plain digits, and building the regular expressions is a large part of a short command's time.
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_plain = !rest.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '.' | '_'));
    if !is_plain
        && !follows_dot
        && let Some(found) = FLOAT.find(text)
        && let Some(number) = parse_float(found.as_str())
    {
        return Ok(Literal { value: Value::Float(number), len: found.end() });
    }
    let digits = if is_plain {
        &text[..text.len() - rest.len()]
    } else {
        INTEGER.find(text).map_or("", |found| found.as_str())
    };
    let value = parse_int(digits, 0).ok_or_else(|| format!("invalid Jinja: {}", too_many_digits()))?;
    if matches!(digits.as_bytes(), [b'0', b'0'..=b'9' | b'_', ..]) && value.is_truthy() {
        return Err("invalid Jinja: a number cannot begin with 0; quote it".into());
    }
    Ok(Literal { value, len: digits.len() })
}

/// Reads the string at the start of `text`, which begins with the opening quote.
pub fn string(text: &str) -> Result<Literal, String> {
    let bytes = text.as_bytes();
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        if byte == bytes[0] {
            return Ok(Literal { value: unescape(&text[1..at])?, len: at + 1 });
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    Err("invalid Jinja: a string is not closed; close it, or put text that is not Jinja inside `{% raw %}`"
        .into())
}

/// Applies Python's escapes. An unknown one keeps its backslash.
fn unescape(mut rest: &str) -> Result<Value, String> {
    let mut out = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let code = |digits: Option<&str>, radix| {
            let code =
                digits.and_then(|digits| u32::from_str_radix(digits, radix).ok()).and_then(char::from_u32);
            code.ok_or_else(|| {
                "invalid Jinja: this escape names no character; double the backslash".to_owned()
            })
        };
        let (decoded, len) = match after.chars().next().unwrap_or_default() {
            '\n' => (None, 1),
            'x' => (Some(code(after.get(1..3), 16)?), 3),
            'u' => (Some(code(after.get(1..5), 16)?), 5),
            'U' => (Some(code(after.get(1..9), 16)?), 9),
            'N' => {
                return Err("pillard does not support `\\N{...}` escapes; write the character itself".into());
            }
            '0'..='7' => {
                let len = after.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
                (Some(code(after.get(..len), 8)?), len)
            }
            // Jinja2 first rewrites a non-ASCII character as an escape such as `\xe9`. The backslash before it then
            // escapes that escape's own backslash, so the escape stays in the string as text.
            letter if !letter.is_ascii() => {
                out.push_str(&match letter as u32 {
                    code @ ..=0xff => format!("\\x{code:02x}"),
                    code @ ..=0xffff => format!("\\u{code:04x}"),
                    code => format!("\\U{code:08x}"),
                });
                (None, letter.len_utf8())
            }
            letter => match "\\'\"abfnrtv".find(letter) {
                Some(at) => (Some(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[at].into()), 1),
                None => (Some('\\'), 0),
            },
        };
        out.extend(decoded);
        rest = &after[len..];
    }
    Ok(Value::Str((out + rest).into()))
}
