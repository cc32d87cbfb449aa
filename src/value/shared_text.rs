//! Parses a text once for all the minions whose templates load it.
//!
//! A template gives its filters a plain string, which does not say where it came from. So each long [`SharedText`] is
//! registered under the address of its bytes. Finding it there costs the same for a text of any length, and what it
//! was parsed to is freed along with it. Any other text that comes again and again is found by its content, and so is
//! the same file on another branch.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::{ErrorKind, Map, ParseError, Text, Value, json, toml, yaml};
use crate::cache::{self, SeenOnce, SizedCache};
use crate::limits;

/// Parsing a shorter text costs about as much as looking it up.
pub const LONG_TEXT_BYTES: usize = 256;

const MAX_BYTES_FOUND_BY_CONTENT: u64 = 128 << 20;

/// About how many bytes of memory each byte of YAML takes once it is parsed.
pub const PARSED_BYTES_PER_BYTE: usize = 10;

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);

/// The long texts that exist.
#[derive(Default)]
struct Registry {
    by_address: HashMap<usize, Weak<SharedText>>,
    by_hash: HashMap<u64, Weak<SharedText>>,
}

/// A text that outlives a render, such as a file's, along with what it has been parsed to.
pub struct SharedText {
    text: Text,
    /// `None` for a short text, which is not registered.
    hash: Option<u64>,
    parsed: Mutex<Vec<(DataFormat, Result<Parsed, ParseError>)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DataFormat {
    /// YAML as [`yaml::load`] reads it.
    Yaml,
    /// The same, except that each `!!binary` value that is valid UTF-8 becomes text.
    DecodedYaml,
    /// YAML as [`yaml::load_plain`] reads it.
    PlainYaml,
    Json,
    Toml,
}

/// Data without origins.
#[derive(Clone)]
pub struct Parsed {
    pub data: Value,
    /// Whether the data holds any [`yaml::typed_text`].
    pub has_timestamps: bool,
}

impl SharedText {
    pub fn new(text: &str) -> Arc<Self> {
        if text.len() < LONG_TEXT_BYTES {
            return Arc::new(Self { text: text.into(), hash: None, parsed: Mutex::default() });
        }
        let hash = hash_of(text);
        find_by_hash(text, hash).unwrap_or_else(|| Self::register(text, hash))
    }

    fn register(text: &str, hash: u64) -> Arc<Self> {
        let shared = Arc::new(Self { text: text.into(), hash: Some(hash), parsed: Mutex::default() });
        let mut registry = REGISTRY.write();
        registry.by_address.insert(shared.as_ptr().addr(), Arc::downgrade(&shared));
        registry.by_hash.insert(hash, Arc::downgrade(&shared));
        shared
    }

    /// The same text as a value, without a copy.
    pub fn to_text(&self) -> Text {
        self.text.clone()
    }

    /// Threads that ask at the same time wait for the first, so that a large file is in memory only once.
    fn parse(&self, format: DataFormat) -> Result<Parsed, ParseError> {
        let mut parsed = limits::lock(&self.parsed).map_err(|limit| ParseError::past_limit(1, limit))?;
        if let Some((_, known)) = parsed.iter().find(|(known, _)| *known == format) {
            return known.clone();
        }
        let result = format.parse(self);
        // Whether a limit is exceeded also depends on what else the template has done.
        if !result.as_ref().is_err_and(|error| error.kind == ErrorKind::LimitExceeded) {
            parsed.push((format, result.clone()));
        }
        result
    }
}

impl Deref for SharedText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Drop for SharedText {
    fn drop(&mut self) {
        let Some(hash) = self.hash else { return };
        let mut registry = REGISTRY.write();
        registry.by_address.remove(&self.as_ptr().addr());
        // Another text may have been registered under this hash since.
        if registry.by_hash.get(&hash).is_some_and(|text| text.strong_count() == 0) {
            registry.by_hash.remove(&hash);
        }
    }
}

impl DataFormat {
    /// Parses `text`, or gives the data that it was parsed to before.
    pub fn parse_shared(self, text: &str) -> Result<Parsed, ParseError> {
        if text.len() < LONG_TEXT_BYTES {
            return self.parse(text);
        }
        match find_by_address(text).or_else(|| find_by_content(text)) {
            Some(shared) => shared.parse(self),
            None => self.parse(text),
        }
    }

    fn parse(self, text: &str) -> Result<Parsed, ParseError> {
        let load = match self {
            Self::Yaml | Self::DecodedYaml => yaml::load,
            Self::PlainYaml => yaml::load_plain,
            Self::Json => json::load,
            Self::Toml => toml::load,
        };
        let mut data = load(text, &|_| None)?;
        if self == Self::DecodedYaml && holds(&data, is_changed_by_decoding) {
            data = with_binary_as_text(&data);
        }
        let is_timestamp = |value: &Value| value.as_str().and_then(yaml::as_typed_text).is_some();
        Ok(Parsed { has_timestamps: self == Self::PlainYaml && holds(&data, is_timestamp), data })
    }
}

fn find_by_address(text: &str) -> Option<Arc<SharedText>> {
    let found = REGISTRY.read().by_address.get(&text.as_ptr().addr())?.upgrade();
    found.filter(|shared| shared.len() == text.len())
}

fn hash_of(text: &str) -> u64 {
    static HASHER: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(text)
}

fn find_by_hash(text: &str, hash: u64) -> Option<Arc<SharedText>> {
    let found = REGISTRY.read().by_hash.get(&hash)?.upgrade();
    found.filter(|shared| ***shared == *text)
}

/// A text that a template has made is kept from the second time that it is seen.
fn find_by_content(text: &str) -> Option<Arc<SharedText>> {
    static SEEN: LazyLock<SeenOnce<u64>> = LazyLock::new(SeenOnce::default);
    static KEPT: LazyLock<SizedCache<u64, Arc<SharedText>>> = LazyLock::new(|| {
        cache::sized(MAX_BYTES_FOUND_BY_CONTENT, |_, shared| shared.len() * PARSED_BYTES_PER_BYTE)
    });
    let hash = hash_of(text);
    if let Some(shared) = find_by_hash(text, hash) {
        // This tells the cache that the text is still in use.
        KEPT.get(&hash);
        return Some(shared);
    }
    if !SEEN.is_repeat(hash) {
        return None;
    }
    let shared = SharedText::register(text, hash);
    KEPT.insert(hash, shared.clone());
    Some(shared)
}

/// Whether `value`, or any key or value inside it, passes the test.
fn holds(value: &Value, test: fn(&Value) -> bool) -> bool {
    test(value)
        || match value {
            Value::List(list) => list.items.iter().any(|item| holds(item, test)),
            Value::Map(map) => map.iter().any(|(key, value)| test(key) || holds(value, test)),
            _ => false,
        }
}

fn is_changed_by_decoding(value: &Value) -> bool {
    matches!(value, Value::Bytes(_)) || matches!(value, Value::List(list) if list.is_tuple)
}

/// Returns a copy in which each `!!binary` value that is valid UTF-8 has become a string.
pub fn with_binary_as_text(data: &Value) -> Value {
    match data {
        Value::Bytes(bytes) => str::from_utf8(bytes).map_or_else(|_| data.clone(), Value::from),
        Value::List(list) => list.items.iter().map(with_binary_as_text).collect::<Vec<_>>().into(),
        Value::Map(map) => {
            Map::from_iter(map.iter().map(|(key, value)| (key.clone(), with_binary_as_text(value)))).into()
        }
        _ => data.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long_yaml(name: &str) -> String {
        (0..100).map(|n| format!("{name}{n}: 010\n")).collect()
    }

    fn parse(format: DataFormat, text: &str) -> Arc<Map> {
        format.parse_shared(text).unwrap().data.as_map().unwrap().clone()
    }

    #[test]
    fn a_shared_text_is_parsed_once_in_each_format_and_its_data_goes_with_it() {
        let text = SharedText::new(&long_yaml("a"));
        let first = parse(DataFormat::Yaml, &text.to_text());
        assert!(Arc::ptr_eq(&first, &parse(DataFormat::Yaml, &text)));
        assert_eq!(first.field("a0"), Some(&Value::Int(10)));
        assert_eq!(parse(DataFormat::PlainYaml, &text).field("a0"), Some(&Value::Int(8)));
        drop(text);
        assert_eq!(Arc::strong_count(&first), 1);
    }

    #[test]
    fn the_start_of_a_shared_text_is_not_taken_for_the_whole() {
        let text = SharedText::new(&long_yaml("b"));
        assert_eq!(parse(DataFormat::Yaml, &text).len(), 100);
        assert_eq!(parse(DataFormat::Yaml, text.strip_suffix("b99: 010\n").unwrap()).len(), 99);
    }

    #[test]
    fn a_text_that_is_made_again_and_again_is_shared_too() {
        let [_, second, third] = [(); 3].map(|()| parse(DataFormat::Yaml, &long_yaml("c")));
        assert!(Arc::ptr_eq(&second, &third));
    }
}
