//! Reads what a top file lists under one target.

use smallvec::SmallVec;
use smol_str::ToSmolStr;

use crate::value::python::parse_int;
use crate::value::{Entry, Text, Value};

/// The SLS names and the options that are listed under one target.
pub(super) struct Assignment {
    pub matcher: Text,
    pub order: i64,
    pub names: SmallVec<[Text; 2]>,
    /// Whether it has `ignore_missing`.
    pub is_optional: bool,
    /// A mistake that is an error only for the minions that match the target.
    pub error_if_matched: Option<&'static str>,
}

impl Assignment {
    pub fn read(entry: &Entry) -> Result<Self, String> {
        const NOT_A_LIST: &str = "this target has no list of SLS names; put `- name` below it";
        let mut assignment = Self {
            matcher: "compound".into(),
            order: 0,
            names: SmallVec::new(),
            error_if_matched: None,
            is_optional: false,
        };
        // Salt loops over whatever it finds: a mapping's keys, or the letters of a text. So a text works only if it
        // is a single letter.
        let items: SmallVec<[&Value; 4]> = match &entry.value {
            Value::List(list) => list.items.iter().collect(),
            Value::Map(map) => map.keys().collect(),
            Value::Str(text) if text.is_empty() => SmallVec::new(),
            name @ Value::Str(text) => {
                assignment.error_if_matched = text.chars().nth(1).map(|_| NOT_A_LIST);
                [name].into_iter().collect()
            }
            _ => return Err(NOT_A_LIST.into()),
        };
        for item in items {
            match item {
                Value::Str(name) => assignment.names.push(name.clone()),
                Value::Map(options) => {
                    assignment.is_optional |= options.field("ignore_missing").is_some_and(Value::is_truthy);
                    if let Some(matcher) = options.field("match") {
                        assignment.matcher = matcher.to_smolstr();
                    }
                    if let Some(value) = options.field("order") {
                        assignment.order = order(value)?;
                    }
                }
                _ => {}
            }
        }
        Ok(assignment)
    }
}

/// The value of `order` as a whole number. Text that is not a number counts as 0.
fn order(value: &Value) -> Result<i64, String> {
    match value {
        Value::Int(order) => Ok(*order),
        Value::Bool(flag) => Ok(i64::from(*flag)),
        Value::Float(order) => Ok(*order as i64),
        Value::Str(text) => parse_int(text, 10).as_ref().map_or(Ok(0), order),
        other => Err(format!("`order` is {}; make it a small whole number", other.kind())),
    }
}
