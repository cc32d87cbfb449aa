//! Writes JSON, either exactly as Python's `json.dumps` does, for templates, or strictly, for clients.
//!
//! Much of one minion's pillar is shared with the others. When many pillars are written in a row, [`SharingWriter`] caches
//! the text of the shared lists and mappings.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashSet;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::value::{Diagnostic, Entry, ErrorKind, Map, Value, python};

const MAX_CACHED_BYTES: u64 = 8 << 20;

/// The arguments of Python's `json.dumps`.
#[derive(Clone, Copy)]
pub struct Style<'a> {
    pub item_separator: &'a str,
    pub key_separator: &'a str,
    pub indent: Option<&'a str>,
    pub sort_keys: bool,
    pub ascii_only: bool,
    /// Set for readers other than Python. Bytes are written as text or base64. Infinity, NaN and keys that would
    /// collide are refused.
    pub strict: bool,
}

impl Style<'_> {
    pub const SERVED: Self = Self { item_separator: ",", key_separator: ":", strict: true, ..Self::PYTHON };
    pub const PRETTY: Self = Self { key_separator: ": ", indent: Some("  "), ..Self::SERVED };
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
    let mut writer = Writer { out: String::new(), style, series: None };
    writer.value(value, 0)?;
    Ok(writer.out)
}

/// Writes many documents in [`Style::SERVED`], and each list or mapping that they share only once.
pub struct SharingWriter {
    /// The text of each shared collection, by its address. The entry holds the value too, so the address cannot be
    /// reused.
    written: Cache<usize, Arc<(Value, String)>, BySize>,
    /// The length of the last document, from which the next one's buffer is sized.
    last_len: AtomicUsize,
}

#[derive(Clone)]
struct BySize;

impl Weighter<usize, Arc<(Value, String)>> for BySize {
    fn weight(&self, _: &usize, written: &Arc<(Value, String)>) -> u64 {
        256 + written.1.len() as u64
    }
}

impl Default for SharingWriter {
    fn default() -> Self {
        Self { written: Cache::with_weighter(10_000, MAX_CACHED_BYTES, BySize), last_len: 0.into() }
    }
}

impl SharingWriter {
    pub fn dump(&self, value: &Value) -> Result<String, Diagnostic> {
        let out = String::with_capacity(self.last_len.load(Relaxed).next_power_of_two());
        let mut writer = Writer { out, style: Style::SERVED, series: Some(self) };
        writer.value(value, 0)?;
        self.last_len.store(writer.out.len(), Relaxed);
        Ok(writer.out)
    }
}

fn address_if_shared(value: &Value) -> Option<usize> {
    match value {
        Value::List(list) if Arc::strong_count(list) > 1 => Some(Arc::as_ptr(list).addr()),
        Value::Map(map) if Arc::strong_count(map) > 1 => Some(Arc::as_ptr(map).addr()),
        _ => None,
    }
}

struct Writer<'a> {
    out: String,
    style: Style<'a>,
    series: Option<&'a SharingWriter>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Diagnostic> {
        let Some((series, address)) =
            self.series.and_then(|series| Some((series, address_if_shared(value)?)))
        else {
            return self.value_uncached(value, depth);
        };
        if let Some(written) = series.written.get(&address) {
            self.out.push_str(&written.1);
        } else {
            let start = self.out.len();
            self.value_uncached(value, depth)?;
            series.written.insert(address, Arc::new((value.clone(), self.out[start..].into())));
        }
        Ok(())
    }

    fn value_uncached(&mut self, value: &Value, depth: usize) -> Result<(), Diagnostic> {
        match value {
            Value::Str(text) => self.string(text),
            Value::Bytes(_) => self.string(&self.unquoted_scalar(value)?),
            Value::List(list) => self.container(['[', ']'], list.items.iter(), depth, |writer, item| {
                writer.value(item, depth + 1)
            })?,
            Value::Map(map) => self.map(map, depth)?,
            Value::Float(number) if !number.is_finite() && self.style.strict => {
                let cause = "JSON has no infinity or NaN; quote it, or ask for another format";
                return Err(Diagnostic::new(cause).with_kind(ErrorKind::DataShape));
            }
            Value::Int(number) => self.out.push_str(itoa::Buffer::new().format(*number)),
            scalar => self.out.push_str(&self.unquoted_scalar(scalar)?),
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
                other => writer.string(&writer.unquoted_scalar(other)?),
            }
            writer.separator(writer.style.key_separator);
            let written = writer.value(&entry.value, depth + 1);
            written.map_err(|error| error.or_at(entry.origin.as_ref()))
        };
        if self.style.sort_keys {
            let sorted = sorted_entries(map).ok_or_else(|| {
                Diagnostic::new("keys of mixed types cannot be sorted").with_kind(ErrorKind::DataShape)
            })?;
            return self.container(['{', '}'], sorted.into_iter(), depth, write);
        }
        self.container(['{', '}'], map.entries(), depth, write)
    }

    fn check_keys_differ(&self, map: &Map) -> Result<(), Diagnostic> {
        let mut seen = HashSet::default();
        for (key, entry) in map.entries() {
            if let Some(name) = seen.replace(self.unquoted_scalar(key)?) {
                let cause = format!("two keys are both {name:?} in JSON; rename one, or ask for MessagePack");
                return Err(Diagnostic::at(entry.origin.as_ref(), cause).with_kind(ErrorKind::DataShape));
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
            if !is_empty {
                self.separator(self.style.item_separator);
            }
            is_empty = false;
            self.new_line(depth + 1);
            write(self, item)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    /// Appends a separator. It is usually one character, and pushing that is faster than the `memcpy` of `push_str`.
    fn separator(&mut self, text: &str) {
        match text.as_bytes() {
            &[only] if only.is_ascii() => self.out.push(only.into()),
            _ => self.out.push_str(text),
        }
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.style.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(indent, depth));
        }
    }

    /// Like [`served_text`], but fails for what this style cannot write.
    fn unquoted_scalar<'v>(&self, scalar: &'v Value) -> Result<Cow<'v, str>, Diagnostic> {
        match scalar {
            Value::Bytes(_) if self.style.strict => Ok(served_text(scalar)),
            Value::Bytes(_) | Value::List(_) | Value::Map(_) => {
                Err(Diagnostic::new(format!("JSON cannot hold {} here", scalar.kind()))
                    .with_kind(ErrorKind::DataShape))
            }
            _ => Ok(served_text(scalar)),
        }
    }

    fn string(&mut self, text: &str) {
        let ascii_only = self.style.ascii_only;
        let is_special =
            |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\') | (ascii_only & (byte > b'~'));
        self.out.push('"');
        let mut rest = text;
        // Unlike `any`, a fold has no early exit, so the compiler can vectorize it. Most strings need no escape.
        let has_special = text.bytes().fold(false, |found, byte| found | is_special(byte));
        while has_special && let Some(at) = rest.bytes().position(is_special) {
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
                    for unit in c.encode_utf16(&mut [0; 2]) {
                        _ = write!(self.out, "\\u{unit:04x}");
                    }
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

/// A scalar's text in served JSON, without quotes or escapes.
pub fn served_text(scalar: &Value) -> Cow<'_, str> {
    match scalar {
        Value::Str(text) => text.as_str().into(),
        Value::Null => "null".into(),
        Value::Bool(flag) => if *flag { "true" } else { "false" }.into(),
        Value::Float(number) if number.is_nan() => "NaN".into(),
        Value::Float(number) => python::float_repr(*number).replace("inf", "Infinity").into(),
        Value::Bytes(bytes) => {
            str::from_utf8(bytes).map_or_else(|_| BASE64_STANDARD.encode(bytes).into(), Cow::from)
        }
        other => other.to_string().into(),
    }
}
