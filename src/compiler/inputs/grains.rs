//! Combines the grains that the inventory declares for a minion with those that the minion has reported.
//!
//! The inventory is trusted and a report is not. A declared grain overrides a reported one, and a grain named in
//! `trusted_grains` is never taken from a report.

use std::sync::Arc;

use crate::config::ServiceConfig;
use crate::value::{LINE_BREAKS, Map, Row, Text, Value};

#[derive(Clone)]
pub struct Grains {
    pub id: Text,
    /// The grains from the inventory. Each overrides the reported grain of the same name.
    pub declared: Option<Row>,
    pub reported: Option<Row>,
    /// The inventory cannot be read. It may declare any grain, so none is known.
    pub lacks_inventory: bool,
    /// pillard's own configuration, which says among other things which grains are trusted.
    pub policy: Arc<ServiceConfig>,
}

/// A grain that the minion may have, but has not reported.
pub struct Unknown;

impl Grains {
    /// The grains of a minion that has not reported any.
    pub fn declared_only(id: Text, declared: Option<Row>, policy: Arc<ServiceConfig>) -> Self {
        Self { id, declared, reported: None, lacks_inventory: false, policy }
    }

    /// One grain. `Ok(None)` means that the minion is known not to have it.
    pub fn get(&self, name: &str) -> Result<Option<Value>, Unknown> {
        if name == "id" {
            return Ok(Some(Value::Str(self.id.clone())));
        }
        if self.lacks_inventory {
            return Err(Unknown);
        }
        match self.declared(name).or_else(|| self.reported(name)) {
            None if !self.is_complete() && !self.is_trusted(name) => Err(Unknown),
            found => Ok(found.cloned()),
        }
    }

    /// The grains in force, as far as they are known.
    pub fn known(&self) -> Map {
        let mut all = Map::from_iter([("id", Value::Null)]);
        let reported = self.reported.iter().flat_map(|grains| grains.iter());
        let reported = reported.filter(|(name, _)| !name.as_str().is_some_and(|name| self.is_trusted(name)));
        for (name, value) in reported.chain(self.declared.iter().flat_map(Row::iter)) {
            all.insert(name.clone(), value.clone());
        }
        all.insert("id", Value::Str(self.id.clone()));
        all
    }

    /// Whether all of the minion's grains are known, so that any other is absent.
    pub fn is_complete(&self) -> bool {
        self.reported.is_some() || self.policy.inventory_complete && self.declared.is_some()
    }

    /// Whether the grain comes from the minion and holds a line break, so that printing it could add lines, such as
    /// an `include`, to a file. `multiline_grains` exempts a grain.
    pub fn is_unsafe_to_print(&self, name: &str) -> bool {
        self.reported(name).is_some_and(has_line_break)
            && self.can_claim(name)
            && !self.policy.multiline_grains.iter().any(|allowed| allowed == name)
    }

    /// Whether the minion can give the grain any value that it likes.
    pub fn can_claim(&self, name: &str) -> bool {
        name != "id" && self.declared(name).is_none() && !self.is_trusted(name)
    }

    /// The grains in force that come from the minion's report, and not from the inventory.
    pub(super) fn claimed(&self) -> impl Iterator<Item = (&str, &Value)> {
        let reported = self.reported.iter().flat_map(|grains| grains.iter());
        reported
            .filter_map(|(name, value)| Some((name.as_str()?, value)))
            .filter(|(name, _)| self.can_claim(name))
    }

    fn declared(&self, name: &str) -> Option<&Value> {
        self.declared.as_ref()?.field(name)
    }

    fn reported(&self, name: &str) -> Option<&Value> {
        self.reported.as_ref()?.field(name).filter(|_| !self.is_trusted(name))
    }

    fn is_trusted(&self, name: &str) -> bool {
        self.policy.trusted_grains.iter().any(|trusted| trusted == name)
    }
}

fn has_line_break(value: &Value) -> bool {
    any_text(value, &|text| text.contains(LINE_BREAKS))
}

/// Whether any text in `value`, keys included, passes the test.
pub(super) fn any_text(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::Str(text) => test(text),
        Value::List(list) => list.items.iter().any(|item| any_text(item, test)),
        Value::Map(map) => map.iter().any(|(key, value)| any_text(key, test) || any_text(value, test)),
        _ => false,
    }
}
