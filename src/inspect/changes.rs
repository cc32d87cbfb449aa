//! Lists the keys in which two pillars differ, for `diff` and `log`.

use std::sync::Arc;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::value::json::Style;
use crate::value::{Map, Value, json};

pub struct Change {
    /// The path of the key, joined by colons.
    pub key: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Clone, Serialize)]
pub struct ChangeJson<'a> {
    change: &'static str,
    key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Box<RawValue>>,
}

impl Change {
    pub fn kind(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    pub fn to_json(&self, shows_values: bool) -> ChangeJson<'_> {
        let [before, after] =
            [&self.before, &self.after].map(|it| it.as_ref().filter(|_| shows_values).map(shown));
        ChangeJson { key: &self.key, change: self.kind(), before, after }
    }
}

/// The changes from one value to another, either of which may be absent. They are those inside it if both are mappings.
/// `key` is the path of the value, and is empty for a whole pillar.
pub fn changes(key: &str, before: Option<&Value>, after: Option<&Value>) -> Vec<Change> {
    let mut changes = Vec::new();
    match (before, after) {
        (Some(Value::Map(before)), Some(Value::Map(after))) if key.is_empty() => {
            add_inside(before, after, "", &mut changes)
        }
        _ => add(key, before, after, &mut changes),
    }
    changes
}

fn add(key: &str, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<Change>) {
    match (before, after) {
        (None, None) => {}
        (Some(before), Some(after)) if is_same(before, after) => {}
        (Some(Value::Map(before)), Some(Value::Map(after))) => {
            add_inside(before, after, &format!("{key}:"), changes)
        }
        _ => changes.push(Change { key: key.into(), before: before.cloned(), after: after.cloned() }),
    }
}

fn add_inside(old: &Map, new: &Map, prefix: &str, changes: &mut Vec<Change>) {
    let added =
        new.iter().filter(|(key, _)| old.get(key).is_none()).map(|(key, value)| (key, None, Some(value)));
    for (key, before, after) in old.iter().map(|(key, value)| (key, Some(value), new.get(key))).chain(added) {
        // Most keys are unchanged, and their paths need not be made.
        if !before.zip(after).is_some_and(|(before, after)| is_same(before, after)) {
            add(&format!("{prefix}{key}"), before, after, changes);
        }
    }
}

/// Compares two values strictly by type, so that `1` differs from `1.0`, and ignores the order of keys.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Map(a), Value::Map(b)) => {
            let is_in_b = |(key, value)| b.get(key).is_some_and(|other| is_same(value, other));
            Arc::ptr_eq(a, b) || a.len() == b.len() && a.iter().all(is_in_b)
        }
        (Value::List(a), Value::List(b)) => {
            a.items.len() == b.items.len() && a.items.iter().zip(&b.items).all(|(a, b)| is_same(a, b))
        }
        _ => a.is_identical(b),
    }
}

/// Formats a value as JSON on one line, or as its plain text if JSON cannot represent it.
pub fn one_line(value: &Value) -> String {
    json::dump(value, Style::SERVED).unwrap_or_else(|_| value.to_string())
}

/// A value for JSON output. It is kept as text, because `serde_json` would sort its keys and round a large integer.
pub fn shown(value: &Value) -> Box<RawValue> {
    let text = one_line(value);
    RawValue::from_string(text.clone()).or_else(|_| to_raw_value(&text)).expect("any text is a JSON string")
}
