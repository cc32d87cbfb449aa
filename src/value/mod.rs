//! The ordered, shared data tree that pillars, grains and options are made of.
//!
//! Lists and maps sit behind an `Arc` and are copied on write, so thousands of minions can share the subtrees that
//! one render produced. Each key of a [`Map`] keeps the file and line that set it.
//!
//! Equality and hashing are Python's, because Salt's are: `1`, `1.0` and `true` are one key, and the order of keys
//! does not count. Where such differences matter, as in a cache, use [`Value::is_identical`] and [`ExactHash`].
//!
//! The submodules read and write the formats, merge and search trees as Salt does, and define the errors that the
//! rest of pillard reports.

mod diagnostic;
mod error_kind;
mod fingerprint;
mod format;
mod interner;
pub mod json;
pub mod lookup;
mod map;
pub mod merge;
mod minion_id;
pub mod msgpack;
mod per_map;
pub mod python;
mod row;
mod shared_text;
pub mod stack;
pub mod suggest;
pub mod toml;
pub mod yaml;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

pub use diagnostic::{Confidential, ConfidentialName, Diagnostic};
pub use error_kind::ErrorKind;
pub use fingerprint::{ExactHash, Fingerprint};
pub use format::Format;
pub use interner::Interner;
pub use map::{Entry, FileName, Map, Origin};
pub use minion_id::{InvalidId, MinionId};
use num_bigint::BigInt;
use num_traits::{FromPrimitive, ToPrimitive};
pub use per_map::{LARGE_MAP_KEYS, PerMap};
pub use row::{Row, Table};
pub use shared_text::{DataFormat, LONG_TEXT_BYTES, PARSED_BYTES_PER_BYTE, SharedText, with_binary_as_text};
pub use smol_str::SmolStr as Text;

/// How deeply lists and maps may nest. Every reader enforces it, so walks may simply recurse.
pub const MAX_DEPTH: usize = 200;

/// This is more than any limit on a [`Value::weight`], and so is enough for a weight that is kept.
const MAX_WEIGHT: usize = 1 << 30;

/// The characters that end a line in YAML 1.1.
pub const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// The most digits in an integer. Python refuses to read or print more.
pub const MAX_DIGITS: usize = 4300;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    /// Only ever an integer that does not fit `Int`.
    BigInt(Arc<BigInt>),
    Float(f64),
    Str(Text),
    Bytes(Arc<[u8]>),
    List(Arc<List>),
    Map(Arc<Map>),
}

#[derive(Clone, Debug, Default)]
pub struct List {
    pub items: Vec<Value>,
    /// Tagged `!aggregate` in a yamlex file.
    pub aggregate: bool,
    /// A tuple from Python, which Salt neither joins with a list nor decrypts.
    pub is_tuple: bool,
}

/// Text that is not the YAML, JSON, TOML or Jinja it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {}", diagnostic::without_values(cause))]
pub struct ParseError {
    pub line: u32,
    pub cause: String,
    pub kind: ErrorKind,
}

impl ParseError {
    fn new(line: u32, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into(), kind: ErrorKind::DataSyntax }
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub fn past_limit(line: u32, limit: impl ToString) -> Self {
        Self::new(line, limit.to_string()).with_kind(ErrorKind::LimitExceeded)
    }

    fn too_deep(line: u32) -> Self {
        Self::past_limit(
            line,
            format!("lists and mappings nest more than {MAX_DEPTH} deep; flatten the data"),
        )
    }
}

/// Tells a reader where a line of its text came from. `&|_| None` keeps no origins.
pub type Locate<'a> = &'a dyn Fn(u32) -> Option<Origin>;

/// Estimates how long `text` is in JSON or YAML, where a control character takes six bytes, as in `\u0000`.
pub fn escaped_len(text: &str) -> usize {
    text.len()
        + 5 * text.bytes().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count()
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> u32 {
    text[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count() as u32 + 1
}

/// A file's text as an editor shows it: without a byte order mark, and with plain line ends.
pub fn decode_text(bytes: &[u8]) -> Result<String, ParseError> {
    borrow_text(bytes).map(Cow::into_owned)
}

/// [`decode_text`] without a copy, where none is needed.
pub fn borrow_text(bytes: &[u8]) -> Result<Cow<'_, str>, ParseError> {
    let text = str::from_utf8(bytes).map_err(|error| {
        ParseError::new(line_at(bytes, error.valid_up_to()), "this is not UTF-8 text; save the file as UTF-8")
            .with_kind(ErrorKind::UnreadableFile)
    })?;
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() })
}

impl Value {
    pub fn empty_map() -> Self {
        Map::default().into()
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_map(&self) -> Option<&Arc<Map>> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(list) = self { Some(&list.items) } else { None }
    }

    /// A list's items, or any other value as the only one.
    pub fn one_or_many(&self) -> &[Value] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    /// Estimates the bytes of memory that this value would take if nothing in it were shared. It stops counting once
    /// the sum exceeds `enough`.
    pub fn weight(&self, enough: usize) -> usize {
        fn add<'a>(mut sum: usize, parts: impl Iterator<Item = &'a Value>, enough: usize) -> usize {
            for part in parts {
                let Some(left) = enough.checked_sub(sum) else { break };
                sum += part.weight(left);
            }
            sum
        }
        static WEIGHTS: LazyLock<PerMap<usize>> = LazyLock::new(PerMap::default);
        let of_map =
            |map: &Map, enough| add(128 + 48 * map.len(), map.iter().flat_map(<[_; 2]>::from), enough);
        match self {
            Self::Str(text) if text.len() > enough => 24 + text.len(),
            Self::Str(text) => 24 + escaped_len(text),
            Self::Bytes(bytes) => 24 + bytes.len(),
            Self::BigInt(number) => 24 + number.bits() as usize / 3,
            Self::List(list) => add(64, list.items.iter(), enough),
            // Many pillars may have one large mapping, which is then weighed once.
            Self::Map(map) if map.len() >= LARGE_MAP_KEYS && Arc::strong_count(map) > 1 => {
                WEIGHTS.get_or_compute(map, || of_map(map, MAX_WEIGHT))
            }
            Self::Map(map) => of_map(map, enough),
            _ => 24,
        }
    }

    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::BigInt(_) => true,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => !list.items.is_empty(),
            Self::Map(map) => !map.is_empty(),
        }
    }

    /// What to call this kind of value in a message, without showing the value.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::BigInt(_) | Self::Float(_) => "a number",
            Self::Str(_) => "text",
            Self::Bytes(_) => "binary data",
            Self::List(_) => "a list",
            Self::Map(_) => "a mapping",
        }
    }

    /// Returns a copy with `change` applied to each scalar, except for keys and the items of tuples. Origins and YAML
    /// anchors are kept.
    pub fn map_scalars(
        &self,
        change: &impl Fn(&Self) -> Result<Self, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let mut copy = self.clone();
        match &mut copy {
            Self::List(list) if list.is_tuple => {}
            Self::List(list) => {
                for item in &mut Arc::make_mut(list).items {
                    *item = item.map_scalars(change)?;
                }
            }
            Self::Map(map) => {
                for entry in Arc::make_mut(map).entries.values_mut() {
                    entry.value = entry
                        .value
                        .map_scalars(change)
                        .map_err(|error| error.or_at(entry.origin.as_ref()))?;
                }
            }
            scalar => return change(scalar),
        }
        Ok(copy)
    }

    /// Stricter than `==`: types and key order count, so the two are served as the same bytes.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::List(a), Self::List(b)) => {
                Arc::ptr_eq(a, b)
                    || a.items.len() == b.items.len()
                        && a.items.iter().zip(&b.items).all(|(a, b)| a.is_identical(b))
            }
            (Self::Map(a), Self::Map(b)) => Arc::ptr_eq(a, b) || a.is_identical(b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self == other,
        }
    }

    /// Python's order of two scalars, or `None` where Python has none.
    pub fn compare_scalars(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => Some(a.cmp(b)),
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(b)),
            (Self::Bytes(a), Self::Bytes(b)) => Some(a.cmp(b)),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Float(_), _) => other.compare_scalars(self).map(Ordering::reverse),
            (_, Self::Float(float)) => {
                let integer = self.as_integer()?;
                match BigInt::from_f64(float.floor()) {
                    Some(floor) if float.fract() != 0.0 => Some(integer.cmp(&floor).then(Ordering::Less)),
                    Some(floor) => Some(integer.cmp(&floor)),
                    None => 0.0.partial_cmp(float),
                }
            }
            _ => Some(self.as_integer()?.cmp(&other.as_integer()?)),
        }
    }

    fn as_integer(&self) -> Option<BigInt> {
        match self {
            Self::Bool(flag) => Some(u8::from(*flag).into()),
            Self::Int(number) => Some((*number).into()),
            Self::BigInt(number) => Some((**number).clone()),
            _ => None,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Str(_), _) | (_, Self::Str(_)) => false,
            (Self::Null, Self::Null) => true,
            // PyYAML has one NaN object, which Python's containers find by identity.
            (Self::Float(a), Self::Float(b)) => a == b || a.is_nan() && b.is_nan(),
            (Self::List(a), Self::List(b)) => a.items == b.items,
            (Self::Map(a), Self::Map(b)) => {
                a.len() == b.len() && a.iter().all(|(key, value)| b.get(key) == Some(value))
            }
            _ => self.compare_scalars(other) == Some(Ordering::Equal),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Numbers hash as floats, since `1`, `1.0` and `true` are one key.
        let number = match self {
            Self::Null => return,
            Self::Str(text) => return text.as_str().hash(state),
            Self::Bytes(bytes) => return bytes.hash(state),
            Self::List(list) => return list.items.len().hash(state),
            Self::Map(map) => return map.len().hash(state),
            Self::Bool(flag) => f64::from(u8::from(*flag)),
            Self::Int(number) => *number as f64,
            Self::BigInt(number) => number.to_f64().unwrap_or(f64::INFINITY),
            Self::Float(number) if number.is_nan() => f64::NAN,
            // Adding zero turns `-0.0` into `0.0`, which it equals.
            Self::Float(number) => *number + 0.0,
        };
        number.to_bits().hash(state);
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<&std::path::Path> for Value {
    fn from(path: &std::path::Path) -> Self {
        Self::Str(path.to_string_lossy().into())
    }
}

impl From<BigInt> for Value {
    fn from(number: BigInt) -> Self {
        number.to_i64().map_or_else(|| Self::BigInt(Arc::new(number)), Self::Int)
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Self::List(Arc::new(List { items, ..List::default() }))
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Self::Map(Arc::new(map))
    }
}

#[cfg(test)]
pub(crate) fn parsed(text: &str) -> Value {
    yaml::load(text, &|_| None).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_need_not_be_identical() {
        for (a, b) in [("1", "1.0"), ("1", "true"), ("0.0", "-0.0"), ("{a: 1, b: 2}", "{b: 2, a: 1}")] {
            assert_eq!(parsed(a), parsed(b));
            assert!(!parsed(a).is_identical(&parsed(b)), "{a} and {b}");
        }
    }

    #[test]
    fn integers_and_floats_compare_exactly() {
        assert_ne!(parsed("9007199254740993"), parsed("9007199254740992.0"));
        assert_eq!(parsed("2").compare_scalars(&parsed("2.5")), Some(Ordering::Less));
        assert_eq!(parsed("-.inf").compare_scalars(&parsed("2")), Some(Ordering::Less));
    }

    #[test]
    fn text_is_decoded_as_an_editor_shows_it() {
        assert_eq!(decode_text(b"\xef\xbb\xbfa\r\nb\r").unwrap(), "a\nb\n");
        assert_eq!(decode_text(b"a\ncaf\xe9\n").unwrap_err().line, 2);
    }
}
