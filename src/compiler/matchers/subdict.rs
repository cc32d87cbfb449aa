//! Matches grain and pillar targets such as `os:Debian`, as Salt's `subdict_match` does.
//!
//! In `a:b:c`, any delimiter may be the one that ends the key, so each split into a key and a pattern is tried.
//! Values are compared without regard to case.

use smol_str::StrExt;

use super::candidate::{Found, Source};
use crate::compiler::inputs::Data;
use crate::limits;
use crate::pattern::prefilter::Prefilter;
use crate::pattern::regex::Regex;
use crate::pattern::{glob, regex};
use crate::value::{Map, Text, Value, lookup};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Glob,
    Regex,
    Exact,
}

/// A longer target gets no prefilter, since that has a part for each of its delimiters.
const MAX_PREFILTERED_BYTES: usize = 1024;

pub(super) struct SubdictPattern {
    /// Only the first step's key is read, so that the other grains do not become dependencies.
    pub source: Source,
    prefilter: Prefilter,
    text: Text,
    delimiter: Text,
    comparison: Comparison,
}

impl SubdictPattern {
    pub fn new(data: Data, text: &str, delimiter: &str, comparison: Comparison) -> Result<Self, String> {
        let Some((first, _)) = split_first(text, delimiter) else {
            return Err(format!("`{text}` has no value to compare; write it as `name{delimiter}value`"));
        };
        let is_valid = |(_, pattern): (&str, &str)| regex::prefilter(&pattern.to_lowercase()).is_ok();
        if comparison == Comparison::Regex && !splits(text, delimiter).any(is_valid) {
            return Err(format!("`{text}` does not end in a valid regular expression; correct it"));
        }
        let key = (first != "*" && lookup::typed_key(first).is_none()).then(|| first.into());
        // Whichever way it matches, some text in the data matches the part after one of the delimiters.
        let prefilter = match key {
            Some(_) if text.len() <= MAX_PREFILTERED_BYTES && delimiter == ":" => {
                Prefilter::any_of(splits(text, delimiter).map(|(_, pattern)| comparison.prefilter(pattern)))
            }
            _ => Prefilter::default(),
        };
        Ok(Self {
            source: Source { data, key },
            prefilter,
            text: text.into(),
            delimiter: delimiter.into(),
            comparison,
        })
    }

    /// `found` is what the minion has at [`Self::source`].
    pub fn matches(&self, found: &Found) -> bool {
        if found.haystack().is_some_and(|haystack| !self.prefilter.may_match(haystack)) {
            return false;
        }
        match (&self.source.key, &found.value) {
            (_, None) => false,
            (None, Some(all)) => self.matches_in(all),
            // This is a fast path for the commonest target. Text has no keys, so no other split could match.
            (Some(key), Some(text @ Value::Str(_))) if self.delimiter.len() == 1 => {
                self.comparison.matches_scalar(text, &self.text[key.len() + 1..])
            }
            (Some(key), Some(value)) => {
                self.matches_in(&Map::from_iter([(key.as_str(), value.clone())]).into())
            }
        }
    }

    pub fn matches_in(&self, data: &Value) -> bool {
        self.comparison.matches_tree(data, &self.text, &self.delimiter)
    }

    /// Like [`Self::matches_in`], but compares the pattern as plain text, even if it is a glob or a regular expression.
    pub fn matches_exactly_in(&self, data: &Value) -> bool {
        Comparison::Exact.matches_tree(data, &self.text, &self.delimiter)
    }
}

/// Splits at the first delimiter. The usual one is searched for as a character, which is faster than as text.
fn split_first<'a>(text: &'a str, delimiter: &str) -> Option<(&'a str, &'a str)> {
    if delimiter == ":" { text.split_once([':']) } else { text.split_once(delimiter) }
}

/// Each way to split a target into a key and a pattern, longest key first.
fn splits<'a>(text: &'a str, delimiter: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.rmatch_indices(delimiter).map(move |(at, _)| (&text[..at], &text[at + delimiter.len()..]))
}

impl Comparison {
    /// What a key or a value must contain to match `pattern`. A mapping also matches by a key that is spelled like the
    /// pattern, and by `*`.
    fn prefilter(self, pattern: &str) -> Prefilter {
        let pattern = lowercase(pattern);
        match self {
            _ if pattern == "*" => Prefilter::default(),
            Self::Glob => glob::prefilter(&pattern),
            Self::Regex => Prefilter::any_of(
                regex::prefilter(&pattern).into_iter().chain([Prefilter::literal(&pattern)]),
            ),
            Self::Exact => Prefilter::literal(&pattern),
        }
    }

    fn matches_tree(self, data: &Value, text: &str, delimiter: &str) -> bool {
        splits(text, delimiter).any(|(key, pattern)| {
            let (found, pattern) =
                if key == "*" { (Some(data), text) } else { (lookup::find(data, key, delimiter), pattern) };
            match found {
                None => false,
                Some(found @ Value::Map(map)) => !map.is_empty() && self.matches_mapping(found, pattern),
                Some(Value::List(list)) => list
                    .items
                    .iter()
                    .any(|item| self.matches_mapping(item, pattern) || self.matches_scalar(item, pattern)),
                Some(scalar) => self.matches_scalar(scalar, pattern),
            }
        })
    }

    /// A mapping matches by a key's name, by a path below it, or after `*:` by any value at any depth.
    fn matches_mapping(self, mapping: &Value, pattern: &str) -> bool {
        // Several wildcards in a row try every path through the data, so this counts against the limit on CPU time.
        let is_within_limits = limits::tick(1).is_ok();
        let Value::Map(map) = mapping else { return false };
        if !is_within_limits {
            return false;
        }
        let after_wildcard = pattern.strip_prefix("*:");
        let pattern = after_wildcard.unwrap_or(pattern);
        let in_value = |(_, value): (&Value, &Value)| match value {
            Value::Map(_) => self.matches_mapping(value, pattern),
            Value::List(list) => list.items.iter().any(|item| self.matches_scalar(item, pattern)),
            scalar => self.matches_scalar(scalar, pattern),
        };
        pattern == "*"
            || map.field(pattern).is_some()
            || map.keys().any(|key| self.matches_scalar(key, pattern))
            || self.matches_tree(mapping, pattern, ":")
            || after_wildcard.is_some() && map.iter().any(in_value)
    }

    fn matches_scalar(self, value: &Value, pattern: &str) -> bool {
        let text = value.as_str().map_or_else(|| lowercase(&value.to_string()), lowercase);
        let pattern = lowercase(pattern);
        match self {
            Self::Glob => glob::matches(&pattern, &text),
            Self::Regex => Regex::matches_start(&pattern, &text).unwrap_or(false),
            Self::Exact => text == pattern,
        }
    }
}

/// The text in lower case. Short ASCII text needs no allocation.
fn lowercase(text: &str) -> Text {
    if text.is_ascii() { text.to_ascii_lowercase_smolstr() } else { text.to_lowercase().into() }
}
