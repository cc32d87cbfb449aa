//! Matches grain and pillar targets such as `os:Debian`, as Salt's `subdict_match` does.
//!
//! In `a:b:c`, any delimiter may be the one that ends the key, so each split into a key and a pattern is tried.
//! Values are compared without regard to case.

use smol_str::StrExt;

use crate::compiler::inputs::{Data, Inputs};
use crate::limits;
use crate::pattern::glob;
use crate::pattern::regex::Regex;
use crate::value::{Map, Text, Value, lookup};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Glob,
    Regex,
    Exact,
}

pub(super) struct SubdictPattern {
    pub data: Data,
    text: Text,
    delimiter: Text,
    comparison: Comparison,
}

impl SubdictPattern {
    pub fn new(data: Data, text: &str, delimiter: &str, comparison: Comparison) -> Result<Self, String> {
        if split_first(text, delimiter).is_none() {
            return Err(format!("`{text}` has no value to compare; write it as `name{delimiter}value`"));
        }
        let is_valid = |(_, pattern): (&str, &str)| Regex::matches_start(&pattern.to_lowercase(), "").is_ok();
        if comparison == Comparison::Regex && !splits(text, delimiter).any(is_valid) {
            return Err(format!("`{text}` does not end in a valid regular expression; correct it"));
        }
        Ok(Self { data, text: text.into(), delimiter: delimiter.into(), comparison })
    }

    pub fn matches(&self, minion: &Inputs) -> bool {
        // Only the first step's key is read, so that the other grains do not become dependencies.
        let Some((first, rest)) = split_first(&self.text, &self.delimiter) else { return false };
        let data = if first == "*" || lookup::typed_key(first).is_some() {
            minion.for_matching(self.data, None)
        } else {
            match minion.for_matching(self.data, Some(first)) {
                // This is a fast path for the commonest target. Text has no keys, so no other split could match.
                Some(text @ Value::Str(_)) if self.delimiter.len() == 1 => {
                    return self.comparison.matches_scalar(&text, rest);
                }
                found => found.map(|value| Map::from_iter([(first, value)]).into()),
            }
        };
        data.is_some_and(|data| self.matches_in(&data))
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
