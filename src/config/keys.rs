//! Typed access to configuration keys, with errors that name the key's file and line.

use std::sync::Arc;

use crate::value::{Diagnostic, Map, Origin, Value};

/// Reads typed values from a mapping of options. A key that is absent or null has its type's empty value.
#[derive(Clone, Copy)]
pub(super) struct Keys<'a>(&'a Map);

impl<'a> Keys<'a> {
    pub fn new(map: &'a Map) -> Self {
        Self(map)
    }

    pub fn get(self, key: &str) -> &'a Value {
        self.0.field(key).unwrap_or(&Value::Null)
    }

    pub fn has(self, key: &str) -> bool {
        self.0.field(key).is_some()
    }

    pub fn origin(self, key: &str) -> Option<&'a Origin> {
        self.0.entry(key)?.origin.as_ref()
    }

    /// An error at the key's line. `problem` completes a sentence that begins with the key's name.
    pub fn error(self, key: &str, problem: &str) -> Diagnostic {
        Diagnostic::at(self.origin(key), format!("`{key}` {problem}"))
    }

    pub fn wrong_type(self, key: &str, expected: &str) -> Diagnostic {
        self.error(key, &format!("holds {}; make it {expected}", self.get(key).kind()))
    }

    /// Whether a flag is on. Salt takes any value for a flag, and goes by whether Python finds it true.
    pub fn is_on(self, key: &str) -> bool {
        self.get(key).is_truthy()
    }

    pub fn text(self, key: &str) -> Result<Option<String>, Diagnostic> {
        match self.get(key) {
            Value::Null => Ok(None),
            Value::Str(text) if text.is_empty() => Ok(None),
            text @ (Value::Str(_) | Value::Int(_) | Value::Float(_)) => Ok(Some(text.to_string())),
            _ => Err(self.wrong_type(key, "text")),
        }
    }

    /// One name, or a list of them.
    pub fn names(self, key: &str) -> Result<Vec<String>, Diagnostic> {
        names(self.get(key)).ok_or_else(|| self.wrong_type(key, "a list of text"))
    }

    pub fn mapping(self, key: &str) -> Result<Arc<Map>, Diagnostic> {
        match self.get(key) {
            Value::Map(map) => Ok(map.clone()),
            empty if !empty.is_truthy() => Ok(Arc::default()),
            _ => Err(self.wrong_type(key, "a mapping")),
        }
    }
}

pub(super) fn names(value: &Value) -> Option<Vec<String>> {
    let name = |item: &Value| matches!(item, Value::Str(_) | Value::Int(_)).then(|| item.to_string());
    match value {
        Value::List(list) => list.items.iter().map(name).collect(),
        empty if !empty.is_truthy() => Some(Vec::new()),
        one => Some(vec![name(one)?]),
    }
}
