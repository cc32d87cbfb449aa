//! Writes YAML as Salt's `yaml` filter does. libyaml lays the text out, and this module chooses the quotes, anchors
//! and flow style.

use std::ffi::CString;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};

use super::libyaml::{Emitter, ScalarStyle};
use super::scalar::{as_typed_text, needs_quotes, plain_text};
use crate::value::Value;

#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// PyYAML's `default_flow_style`. With `None`, only collections that hold no other collection are written in flow
    /// style.
    pub flow: Option<bool>,
    /// Whether a collection that occurs twice is written once with an anchor, and after that as an alias.
    pub anchors: bool,
    pub escapes_unicode: bool,
}

pub fn dump(value: &Value, layout: Layout) -> String {
    let mut writer = Writer { layout, anchors: HashMap::default(), written: HashSet::default() };
    if layout.anchors {
        writer.find_repeats(value, &mut HashSet::default());
    }
    emitted(80, layout.escapes_unicode, |emitter| writer.write(emitter, value))
}

/// Text in double quotes, on one line.
pub fn double_quoted(text: &str) -> String {
    emitted(-1, false, |emitter| emitter.scalar(text, ScalarStyle::DoubleQuoted)).trim_end().to_owned()
}

fn emitted(width: i32, escapes_unicode: bool, write: impl FnOnce(&mut Emitter)) -> String {
    let mut out = Vec::new();
    let mut emitter = Emitter::new(&mut out, width, escapes_unicode);
    write(&mut emitter);
    emitter.finish();
    String::from_utf8_lossy(&out).into_owned()
}

struct Writer {
    layout: Layout,
    anchors: HashMap<usize, CString>,
    written: HashSet<CString>,
}

fn address(value: &Value) -> Option<usize> {
    match value {
        Value::List(list) => Some(Arc::as_ptr(list).addr()),
        Value::Map(map) => Some(Arc::as_ptr(map).addr()),
        _ => None,
    }
}

/// A collection's keys and values, or its items.
fn children(value: &Value) -> Option<Vec<&Value>> {
    match value {
        Value::List(list) => Some(list.items.iter().collect()),
        Value::Map(map) => Some(map.iter().flat_map(|(key, value)| [key, value]).collect()),
        _ => None,
    }
}

impl Writer {
    /// Gives an anchor to each collection that occurs more than once. They are named as by PyYAML: `id001`, `id002`
    /// and so on.
    fn find_repeats(&mut self, value: &Value, seen: &mut HashSet<usize>) {
        match address(value).filter(|&address| !seen.insert(address)) {
            Some(address) => {
                let name = format!("id{:03}", self.anchors.len() + 1);
                self.anchors.entry(address).or_insert_with(|| CString::new(name).unwrap_or_default());
            }
            None => {
                for child in children(value).into_iter().flatten() {
                    self.find_repeats(child, seen);
                }
            }
        }
    }

    fn write(&mut self, emitter: &mut Emitter, value: &Value) {
        let Some(children) = children(value) else { return write_scalar(emitter, value) };
        let anchor = address(value).and_then(|address| self.anchors.get(&address)).cloned();
        if let Some(anchor) = &anchor
            && !self.written.insert(anchor.clone())
        {
            return emitter.alias(anchor);
        }
        let is_scalar = |child: &&Value| address(child).is_none();
        let flow = self.layout.flow.unwrap_or_else(|| children.iter().all(is_scalar));
        let write_children = |emitter: &mut Emitter| {
            for child in &children {
                self.write(emitter, child);
            }
        };
        match value {
            Value::Map(_) => emitter.mapping(anchor, flow, write_children),
            _ => emitter.sequence(anchor, flow, write_children),
        }
    }
}

fn write_scalar(emitter: &mut Emitter, value: &Value) {
    match value {
        Value::Str(text) if let Some(spelling) = as_typed_text(text) => {
            emitter.scalar(spelling, ScalarStyle::Typed)
        }
        Value::Str(text) if needs_quotes(text) => emitter.scalar(text, ScalarStyle::Quoted),
        Value::Str(text) => emitter.scalar(text, ScalarStyle::Plain),
        Value::Bytes(bytes) => {
            let lines: String = bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
            emitter.scalar(&lines, ScalarStyle::Binary);
        }
        other => emitter.scalar(&plain_text(other).unwrap_or_default(), ScalarStyle::Plain),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parsed;

    #[test]
    fn what_is_written_reads_back_identical() {
        let value = parsed(
            "{z: ['on', '0644', '1e3', '2024-01-02', '', \"a\\nb\", é, ~, 1.0e+20, -.inf], 443: !!binary /w==, e: {}}",
        );
        for flow in [Some(true), Some(false), None] {
            let text = dump(&value, Layout { flow, ..Layout::default() });
            assert!(parsed(&text).is_identical(&value), "{text}");
        }
    }
}
