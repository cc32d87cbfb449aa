//! JSON in and out, as Python's `json` module reads and writes it.

use std::borrow::Cow;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashSet;
use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};

use super::{Diagnostic, Entry, Locate, MAX_DEPTH, Map, ParseError, Sharing, Value, line_at, python};
use crate::meter::{self, Exceeded};

pub fn load(text: &str, locate: Locate) -> Result<Value, ParseError> {
    read(text, locate, None)
}

/// For a mapping of many similar records. Equal parts of them are shared, and only its own keys are located.
pub fn load_records(text: &str, locate: Locate) -> Result<Value, ParseError> {
    read(text, locate, Some(&Sharing::default()))
}

fn read(text: &str, locate: Locate, sharing: Option<&Sharing>) -> Result<Value, ParseError> {
    let text = text.as_bytes();
    let mut reader =
        Reader { jiter: Jiter::new(text).with_allow_inf_nan(), text, locate, sharing, counted: (0, 1) };
    let document = reader.document();
    document.map_err(|refusal| match refusal {
        Refusal::Syntax(error) => {
            ParseError::new(line_at(text, error.index), format!("invalid JSON: {}", error.error_type))
        }
        Refusal::Limit(limit) => ParseError::new(reader.line(), limit.to_string()),
        Refusal::TooDeep => ParseError::too_deep(reader.line()),
    })
}

struct Reader<'a> {
    jiter: Jiter<'a>,
    text: &'a [u8],
    locate: Locate<'a>,
    sharing: Option<&'a Sharing>,
    /// An offset and its line, so that each line is counted once.
    counted: (usize, u32),
}

enum Refusal {
    Syntax(JiterError),
    TooDeep,
    Limit(Exceeded),
}

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Reader<'_> {
    fn document(&mut self) -> Result<Value, Refusal> {
        let first = self.jiter.peek()?;
        let value = self.value(first, 0)?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value, Refusal> {
        meter::tick(2).map_err(Refusal::Limit)?;
        let mut value = match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(Refusal::TooDeep),
            Peek::Null => self.jiter.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(self.jiter.known_bool(peek)?),
            Peek::String => self.jiter.known_str()?.into(),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.jiter.known_array()?;
                while let Some(peek) = next {
                    items.push(self.value(peek, depth + 1)?);
                    next = self.jiter.array_step()?;
                }
                items.shrink_to_fit();
                items.into()
            }
            Peek::Object => {
                let mut map = Map::default();
                let mut next = self.jiter.known_object()?.map(Value::from);
                while let Some(key) = next {
                    let origin =
                        if depth == 0 || self.sharing.is_none() { (self.locate)(self.line()) } else { None };
                    let peek = self.jiter.peek()?;
                    map.insert_entry(key, Entry { value: self.value(peek, depth + 1)?, origin });
                    next = self.jiter.next_key()?.map(Value::from);
                }
                map.entries.shrink_to_fit();
                map.into()
            }
            _ => match self.jiter.known_number(peek)? {
                NumberAny::Int(NumberInt::Int(number)) => Value::Int(number),
                NumberAny::Int(NumberInt::BigInt(number)) => number.into(),
                NumberAny::Float(number) => Value::Float(number),
            },
        };
        self.sharing.filter(|_| depth > 1).inspect(|sharing| sharing.share(&mut value));
        Ok(value)
    }

    fn line(&mut self) -> u32 {
        let (from, line) = self.counted;
        let here = self.jiter.current_index().clamp(from, self.text.len());
        self.counted = (here, line + line_at(&self.text[from..here], usize::MAX) - 1);
        self.counted.1
    }
}

/// The arguments of Python's `json.dumps`.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub item_separator: &'a str,
    pub key_separator: &'a str,
    pub indent: Option<&'a str>,
    pub sort_keys: bool,
    pub ascii_only: bool,
    /// For readers other than Python: writes bytes as text or base64, and refuses what would be lost.
    pub strict: bool,
}

impl Style<'_> {
    pub const SERVED: Self = Self { item_separator: ",", key_separator: ":", strict: true, ..Self::PYTHON };
    pub const FOR_PEOPLE: Self = Self { key_separator: ": ", indent: Some("  "), ..Self::SERVED };
    pub const PYTHON: Self = Self {
        item_separator: ", ",
        key_separator: ": ",
        indent: None,
        sort_keys: false,
        ascii_only: false,
        strict: false,
    };
}

pub fn dump(value: &Value, style: Style) -> Result<String, Diagnostic> {
    let mut writer = Writer { out: String::new(), style };
    writer.value(value, 0)?;
    Ok(writer.out)
}

struct Writer<'a> {
    out: String,
    style: Style<'a>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Diagnostic> {
        match value {
            Value::Str(text) => self.string(text),
            Value::Bytes(_) => self.string(&self.key_text(value)?),
            Value::List(list) => self.container(['[', ']'], list.items.iter(), depth, |writer, item| {
                writer.value(item, depth + 1)
            })?,
            Value::Map(map) => self.map(map, depth)?,
            Value::Float(number) if !number.is_finite() && self.style.strict => {
                return Err(Diagnostic::new(
                    "JSON has no infinity or NaN; quote it, or ask for another format",
                ));
            }
            Value::Int(number) => self.out.push_str(itoa::Buffer::new().format(*number)),
            scalar => self.out.push_str(&self.key_text(scalar)?),
        }
        Ok(())
    }

    fn map(&mut self, map: &Map, depth: usize) -> Result<(), Diagnostic> {
        if self.style.strict && map.keys().any(|key| key.as_str().is_none()) {
            self.check_keys_differ(map)?;
        }
        let write = |writer: &mut Self, (key, entry): (&Value, &Entry)| {
            match key {
                Value::Str(text) => writer.string(text),
                other => writer.string(&writer.key_text(other)?),
            }
            writer.out.push_str(writer.style.key_separator);
            let written = writer.value(&entry.value, depth + 1);
            written.map_err(|error| error.or_at(entry.origin.as_ref()))
        };
        if self.style.sort_keys {
            let sorted =
                sorted_entries(map).ok_or_else(|| Diagnostic::new("keys of mixed types cannot be sorted"))?;
            return self.container(['{', '}'], sorted.into_iter(), depth, write);
        }
        self.container(['{', '}'], map.entries(), depth, write)
    }

    fn check_keys_differ(&self, map: &Map) -> Result<(), Diagnostic> {
        let mut seen = HashSet::default();
        for (key, entry) in map.entries() {
            if let Some(name) = seen.replace(self.key_text(key)?) {
                let cause = format!("two keys are both {name:?} in JSON; rename one, or ask for MessagePack");
                return Err(Diagnostic::at(entry.origin.as_ref(), cause));
            }
        }
        Ok(())
    }

    fn container<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl Iterator<Item = T>,
        depth: usize,
        write: impl Fn(&mut Self, T) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        self.out.push(open);
        let mut is_empty = true;
        for item in items {
            if !std::mem::take(&mut is_empty) {
                self.out.push_str(self.style.item_separator);
            }
            self.new_line(depth + 1);
            write(self, item)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.style.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(indent, depth));
        }
    }

    /// A scalar without its quotes.
    fn key_text<'v>(&self, scalar: &'v Value) -> Result<Cow<'v, str>, Diagnostic> {
        Ok(match scalar {
            Value::Str(text) => text.as_str().into(),
            Value::Null => "null".into(),
            Value::Bool(flag) => if *flag { "true" } else { "false" }.into(),
            Value::Int(_) | Value::BigInt(_) => scalar.to_string().into(),
            Value::Float(number) if number.is_nan() => "NaN".into(),
            Value::Float(number) => python::float_repr(*number).replace("inf", "Infinity").into(),
            Value::Bytes(bytes) if self.style.strict => {
                str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes).into(), Cow::from)
            }
            other => return Err(Diagnostic::new(format!("JSON cannot hold {} here", other.kind()))),
        })
    }

    fn string(&mut self, text: &str) {
        let ascii_only = self.style.ascii_only;
        let is_special =
            |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\') | (ascii_only & (byte > b'~'));
        self.out.push('"');
        let mut rest = text;
        // Without an early end, this is one pass of vector instructions.
        let has_special = text.bytes().fold(false, |found, byte| found | is_special(byte));
        while let Some(at) = has_special.then(|| rest.bytes().position(is_special)).flatten() {
            self.out.push_str(&rest[..at]);
            let mut chars = rest[at..].chars();
            match chars.next().unwrap_or_default() {
                '"' => self.out.push_str("\\\""),
                '\\' => self.out.push_str("\\\\"),
                '\n' => self.out.push_str("\\n"),
                '\r' => self.out.push_str("\\r"),
                '\t' => self.out.push_str("\\t"),
                '\x08' => self.out.push_str("\\b"),
                '\x0c' => self.out.push_str("\\f"),
                c => {
                    c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(self.out, "\\u{unit:04x}"))
                }
            }
            rest = chars.as_str();
        }
        self.out.push_str(rest);
        self.out.push('"');
    }
}

/// The entries in the order of their keys, unless Python could not sort those.
pub fn sorted_entries(map: &Map) -> Option<Vec<(&Value, &Entry)>> {
    let mut entries: Vec<_> = map.entries().collect();
    if !entries.windows(2).all(|pair| pair[0].0.compare_scalars(pair[1].0).is_some()) {
        return None;
    }
    entries.sort_by(|a, b| a.0.compare_scalars(b.0).unwrap_or(std::cmp::Ordering::Equal));
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parsed;

    #[test]
    fn served_json_writes_keys_and_bytes_as_text() {
        let value = parsed("{1: !!binary aGk=, true2: !!binary /w==, ~: 1.0, 2.5: 123456789012345678901}");
        let expected = r#"{"1":"hi","true2":"/w==","null":1.0,"2.5":123456789012345678901}"#;
        assert_eq!(dump(&value, Style::SERVED).unwrap(), expected);
    }

    #[test]
    fn served_json_refuses_what_it_would_lose() {
        assert!(dump(&parsed("{80: a, '80': b}"), Style::SERVED).unwrap_err().cause.contains("\"80\""));
        assert!(dump(&parsed("[.inf]"), Style::SERVED).unwrap_err().cause.contains("infinity"));
    }

    #[test]
    fn errors_name_their_line() {
        assert_eq!(load("{\n\"a\": 1,\n}", &|_| None).unwrap_err().line, 3);
        assert!(load(&"[".repeat(100_000), &|_| None).unwrap_err().cause.contains("nest"));
    }
}
