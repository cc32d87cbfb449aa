//! Builds a tree from libyaml's events, and resolves anchors, `<<` and tags.
//!
//! Salt has three YAML loaders, and one [`Builder`] imitates them all. The one for SLS files refuses duplicate keys,
//! reads `0644` as decimal and keeps dates as text. The serializer's loader is plain YAML 1.1. yamlex adds the tags
//! `!aggregate` and `!reset`.
//!
//! An alias shares its anchor's value, so it costs nothing here, but every later walk visits it again. The builder
//! therefore tracks the size and depth that the document would have with its aliases expanded, and refuses too much
//! of either.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::libyaml::{Event, Parser, Properties};
use super::scalar::{construct, implied_type, shown_tag, typed_text, without_leading_zeros};
use super::timestamp::is_timestamp;
use super::{Constant, simple};
use crate::limits;
use crate::value::python::{Repr, parse_int};
use crate::value::{
    Confidential, Entry, ErrorKind, List, Locate, MAX_DEPTH, Map, ParseError, Text, Value, merge,
};

/// The most that aliases may add to a document. A value counts as 16 bytes plus its text.
const MAX_ALIASED_BYTES: usize = 128 << 20;

pub fn load(text: &str, locate: Locate) -> Result<Value, ParseError> {
    load_rendered(text, &[], locate, false)
}

/// Like [`load`], for a template's output, of which `constants` are the long literal parts in order. `is_ordered` marks
/// each mapping as an `OrderedDict`, as the `yaml` renderer does. See [`Map::is_ordered`].
pub fn load_rendered(
    text: &str,
    constants: &[Constant],
    locate: Locate,
    is_ordered: bool,
) -> Result<Value, ParseError> {
    match simple::load(text, constants, locate, is_ordered)? {
        Some(document) => Ok(document),
        None => Builder { is_ordered, ..Builder::new(text, locate, false) }.document(),
    }
}

#[cfg(test)]
pub(super) fn load_by_libyaml(text: &str, locate: Locate) -> Result<Value, ParseError> {
    Builder::new(text, locate, false).document()
}

/// Reads YAML without Salt's changes, as Salt's serializer does: `0644` is octal, of two equal keys the last wins,
/// and a timestamp is [`typed_text`].
pub fn load_plain(text: &str, locate: Locate) -> Result<Value, ParseError> {
    Builder { is_plain_yaml: true, ..Builder::new(text, locate, false) }.document()
}

/// For a mapping whose keys are names, such as minion ids. Those stay as they were typed, so `007` is not 7.
pub fn load_with_text_keys(text: &str, locate: Locate) -> Result<Value, ParseError> {
    Builder { has_text_keys: true, ..Builder::new(text, locate, false) }.document()
}

pub fn load_yamlex(text: &str, locate: Locate) -> Result<Value, ParseError> {
    let document = Builder::new(text, locate, true).document()?;
    Ok(if document == Value::Null { document } else { mark_as_aggregate(document) })
}

struct Builder<'a> {
    parser: Parser<'a>,
    locate: Locate<'a>,
    is_yamlex: bool,
    is_plain_yaml: bool,
    is_ordered: bool,
    /// Whether the keys of the outermost mapping are text, however they are spelled.
    has_text_keys: bool,
    /// The anchors so far. A value is `None` while its node is still being read.
    anchors: HashMap<Text, Option<Anchored>>,
    /// The size so far, with aliases expanded, and how much of it they added.
    bytes: usize,
    aliased_bytes: usize,
    /// The greatest depth reached within the innermost open node.
    deepest: usize,
}

/// An anchor's value, with the size and the levels of nesting that each alias of it adds.
struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

impl<'a> Builder<'a> {
    fn new(text: &'a str, locate: Locate<'a>, is_yamlex: bool) -> Self {
        Self {
            parser: Parser::new(text.strip_prefix('\u{feff}').unwrap_or(text)),
            locate,
            is_yamlex,
            is_plain_yaml: false,
            is_ordered: false,
            has_text_keys: false,
            anchors: HashMap::default(),
            bytes: 0,
            aliased_bytes: 0,
            deepest: 0,
        }
    }

    fn document(mut self) -> Result<Value, ParseError> {
        let mut root = None;
        loop {
            match self.parser.next_event()? {
                (Event::StreamEnd, _) => return Ok(root.unwrap_or_default()),
                (Event::DocumentStart, line) if root.is_some() => {
                    return Err(ParseError::new(line, "a second YAML document begins; remove this `---`"));
                }
                (Event::DocumentStart | Event::DocumentEnd, _) => {}
                (event, line) => root = Some(self.node(event, line, 0)?),
            }
        }
    }

    fn node(&mut self, mut event: Event, line: u32, depth: usize) -> Result<Value, ParseError> {
        let properties = match &mut event {
            Event::Alias(name) => return self.alias(name, line, depth),
            Event::Scalar { properties, .. }
            | Event::SequenceStart(properties)
            | Event::MappingStart(properties) => properties,
            _ => return Err(ParseError::new(line, "invalid YAML: a value is missing")),
        };
        let Some(anchor) = properties.anchor.take() else { return self.content(event, line, depth) };
        if self.anchors.insert(anchor.clone(), None).is_some() {
            return Err(ParseError::new(
                line,
                format!("the anchor &{} is defined twice; rename one", Confidential(anchor)),
            ));
        }
        let bytes_before = self.bytes;
        let deepest_outside = std::mem::replace(&mut self.deepest, depth);
        let mut value = self.content(event, line, depth)?;
        if let Value::Map(map) = &mut value {
            Arc::make_mut(map).mark_as_shared();
        }
        let anchored =
            Anchored { value: value.clone(), bytes: self.bytes - bytes_before, height: self.deepest - depth };
        self.anchors.insert(anchor, Some(anchored));
        self.deepest = self.deepest.max(deepest_outside);
        Ok(value)
    }

    fn alias(&mut self, name: &Text, line: u32, depth: usize) -> Result<Value, ParseError> {
        let refusal = |why: &str| ParseError::new(line, format!("the alias *{} {why}", Confidential(name)));
        let anchored = match self.anchors.get(name) {
            Some(Some(anchored)) => anchored,
            Some(None) => return Err(refusal("is inside its own anchor; data cannot contain itself")),
            None => {
                return Err(refusal("has no anchor earlier in this file; define one, or quote the value"));
            }
        };
        self.bytes += anchored.bytes;
        self.aliased_bytes += anchored.bytes;
        self.deepest = self.deepest.max(depth + anchored.height);
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            let error = refusal(&format!(
                "expands the file past {} MiB; use fewer nested aliases",
                MAX_ALIASED_BYTES >> 20
            ));
            return Err(error.with_kind(ErrorKind::LimitExceeded));
        }
        if self.deepest > MAX_DEPTH {
            return Err(ParseError::too_deep(line));
        }
        Ok(anchored.value.clone())
    }

    fn content(&mut self, event: Event, line: u32, depth: usize) -> Result<Value, ParseError> {
        self.bytes += 16;
        limits::tick(4).map_err(|limit| ParseError::past_limit(line, limit))?;
        let (properties, is_mapping) = match event {
            Event::Scalar { properties, text, is_plain } => {
                self.bytes += text.len();
                return self
                    .scalar(&properties, text, is_plain)
                    .map_err(|cause| ParseError::new(line, cause));
            }
            _ if depth == MAX_DEPTH => return Err(ParseError::too_deep(line)),
            Event::MappingStart(properties) => (properties, true),
            Event::SequenceStart(properties) => (properties, false),
            _ => return Err(ParseError::new(line, "invalid YAML: a value is missing")),
        };
        self.deepest = self.deepest.max(depth + 1);
        let value = if is_mapping { self.mapping(depth + 1)? } else { self.sequence(depth + 1)? };
        match (type_name(&properties), is_mapping) {
            (None, _) | (Some("map" | "omap"), true) | (Some("seq"), false) => Ok(value),
            (Some("!reset"), _) if self.is_yamlex => Ok(value),
            (Some("!aggregate"), _) if self.is_yamlex => Ok(mark_as_aggregate(value)),
            (Some("pairs"), false) => pairs(&value)
                .ok_or_else(|| ParseError::new(line, "each item of !!pairs must be one `key: value`")),
            (Some(name), _) => {
                let cause =
                    format!("the tag {} is not supported on {}; remove it", shown_tag(name), value.kind());
                Err(ParseError::new(line, cause))
            }
        }
    }

    fn scalar(&self, properties: &Properties, text: Text, is_plain: bool) -> Result<Value, String> {
        let tagged = type_name(properties);
        let is_yamlex_tag = self.is_yamlex && matches!(tagged, Some("!aggregate" | "!reset"));
        let type_name = match tagged {
            Some(name) if !is_yamlex_tag => name,
            _ if is_plain && self.is_plain_yaml && is_timestamp(&text) => "timestamp",
            _ if is_plain || is_yamlex_tag => implied_type(&text),
            _ => "str",
        };
        let value = match type_name {
            "str" => Value::Str(text),
            "int" if self.is_yamlex => parse_int(without_leading_zeros(&text), 10)
                .ok_or("yamlex reads decimal integers only; write it in decimal, or quote it")?,
            "timestamp" if self.is_plain_yaml => typed_text(&text),
            // `construct` drops leading zeros as Salt does, but not after a sign. Adding one keeps the number octal.
            "int" if self.is_plain_yaml && text.starts_with('0') => construct("int", &format!("+{text}"))?,
            _ => construct(type_name, &text)?,
        };
        Ok(if tagged == Some("!aggregate") { mark_as_aggregate(value) } else { value })
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, ParseError> {
        let mut items = Vec::new();
        loop {
            match self.parser.next_event()? {
                (Event::CollectionEnd, _) => return Ok(items.into()),
                (event, line) => items.push(self.node(event, line, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, ParseError> {
        let mut map = Map::default();
        let mut sources = Vec::new();
        loop {
            let (key, line) = match self.parser.next_event()? {
                (Event::CollectionEnd, _) => break,
                (event, line) => (self.key(event, line, depth)?, line),
            };
            let (event, value_line) = self.parser.next_event()?;
            let mut value = self.node(event, value_line, depth)?;
            let key = match key {
                MappingKey::Merge => {
                    sources.extend(merge_sources(&value, line)?);
                    continue;
                }
                MappingKey::Reset(key) => key,
                MappingKey::Aggregate(key) => {
                    value = mark_as_aggregate(value);
                    value =
                        map.get(&key).map_or(value.clone(), |existing| merge::aggregate(existing, &value));
                    key
                }
                MappingKey::Ordinary(key) if self.is_yamlex => {
                    value =
                        map.get(&key).map_or(value.clone(), |existing| merge::aggregate(existing, &value));
                    key
                }
                MappingKey::Ordinary(key) => key,
            };
            let replaced = map.entries.insert(key.clone(), Entry { value, origin: (self.locate)(line) });
            if let Some(earlier) = replaced.filter(|_| !self.is_yamlex && !self.is_plain_yaml) {
                return Err(repeated_key(&key, &earlier.value, line));
            }
        }
        if !sources.is_empty() {
            map = self.with_merged_keys(&map, &sources)?;
        }
        map.is_ordered = self.is_ordered;
        Ok(map.into())
    }

    fn key(&mut self, mut event: Event, line: u32, depth: usize) -> Result<MappingKey, ParseError> {
        let mut kind: fn(Value) -> MappingKey = MappingKey::Ordinary;
        if let Event::Scalar { properties, text, is_plain } = &mut event {
            match (type_name(properties), text.as_str()) {
                (None, "<<") if *is_plain => return Ok(MappingKey::Merge),
                (Some("merge"), _) => return Ok(MappingKey::Merge),
                (None, "=") => *is_plain = false,
                (None, _) if self.has_text_keys && depth == 1 => *is_plain = false,
                (Some(tag @ ("!reset" | "!aggregate")), _) if self.is_yamlex => {
                    kind = if tag == "!reset" { MappingKey::Reset } else { MappingKey::Aggregate };
                    properties.tag = None;
                    *is_plain = true;
                }
                _ => {}
            }
        }
        match self.node(event, line, depth)? {
            Value::List(_) | Value::Map(_) => Err(ParseError::new(
                line,
                "a list or mapping cannot be a key; if this is `{{ ... }}` that was not rendered, quote it",
            )),
            key => Ok(kind(key)),
        }
    }

    /// Applies `<<`. The result has the keys of the `sources` that `own` lacks, followed by those of `own`.
    fn with_merged_keys(&self, own: &Map, sources: &[(Arc<Map>, u32)]) -> Result<Map, ParseError> {
        // Salt compares these keys by their spelling, so `'80'` overrides `80`.
        let spellings: HashSet<String> = own.keys().map(Value::to_string).collect();
        let mut merged = Map::default();
        for (source, line) in sources {
            limits::tick(source.len()).map_err(|limit| ParseError::past_limit(*line, limit))?;
            for (key, entry) in source.entries() {
                let is_overridden = own.get(key).is_some() || spellings.contains(&key.to_string());
                match (self.is_yamlex || self.is_plain_yaml, merged.get(key)) {
                    (false, _) if is_overridden => {}
                    (false, Some(_)) => return Err(repeated_key(key, &entry.value, *line)),
                    _ => merged.insert_entry(key.clone(), entry.clone()),
                }
            }
        }
        merge::aggregate_into(&mut merged, own);
        Ok(merged)
    }
}

/// A mapping's key: an ordinary one, `<<`, or one that has yamlex's tag `!reset` or `!aggregate`.
enum MappingKey {
    Ordinary(Value),
    Merge,
    Reset(Value),
    Aggregate(Value),
}

/// A node's tag, with YAML's own prefix removed.
fn type_name(properties: &Properties) -> Option<&str> {
    let tag = properties.tag.as_deref().filter(|&tag| tag != "!")?;
    Some(tag.strip_prefix("tag:yaml.org,2002:").unwrap_or(tag))
}

fn repeated_key(key: &Value, value: &Value, line: u32) -> ParseError {
    // An unquoted password such as `{ab,ab}` is read as keys without values.
    let key = if *value == Value::Null { Confidential(Repr(key)).to_string() } else { Repr(key).to_string() };
    ParseError::new(line, format!("the key {key} is set twice in one mapping; remove or rename one"))
}

fn merge_sources(value: &Value, line: u32) -> Result<Vec<(Arc<Map>, u32)>, ParseError> {
    let sources = value.one_or_many();
    let maps: Option<Vec<_>> =
        sources.iter().rev().map(|source| Some((source.as_map()?.clone(), line))).collect();
    maps.ok_or_else(|| ParseError::new(line, "`<<` takes a mapping, or a list of mappings"))
}

fn pairs(list: &Value) -> Option<Value> {
    let pair = |item: &Value| {
        let (key, value) = item.as_map().filter(|map| map.len() == 1)?.iter().next()?;
        Some(Value::List(Arc::new(List {
            items: vec![key.clone(), value.clone()],
            aggregate: false,
            is_tuple: true,
        })))
    };
    list.as_list()?.iter().map(pair).collect::<Option<Vec<_>>>().map(Value::from)
}

fn mark_as_aggregate(value: Value) -> Value {
    let items = match value {
        Value::Map(map) => return Map { aggregate: true, ..Arc::unwrap_or_clone(map) }.into(),
        Value::List(list) => Arc::unwrap_or_clone(list).items,
        Value::Null => Vec::new(),
        scalar => vec![scalar],
    };
    Value::List(Arc::new(List { items, aggregate: true, is_tuple: false }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> ParseError {
        load(text, &|_| None).unwrap_err()
    }

    #[test]
    fn errors_name_the_line_to_fix() {
        assert_eq!(refusal("a: 1\nb: 2\na: 3\n").line, 3);
        assert_eq!(refusal("a: 1\nb: 'open\nc: 3\n").line, 2);
        assert_eq!(refusal("a: 1\nb\nc: 3\n").line, 2);
        assert_eq!(refusal("a: 1\n\nb: \x01\n").line, 3);
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let levels = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        let bomb: String = ["a0: &a0 x\n".to_owned()].into_iter().chain(levels).collect();
        assert!(refusal(&bomb).cause.contains("128 MiB"));
    }

    #[test]
    fn aliases_count_towards_the_depth() {
        let levels = (1..300).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1));
        let chain: String = ["a0: &a0 x\n".to_owned()].into_iter().chain(levels).collect();
        assert!(refusal(&chain).cause.contains("nest"));
        assert!(refusal(&"[".repeat(5000)).cause.contains("nest"));
    }
}
