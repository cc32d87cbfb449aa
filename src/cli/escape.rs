//! Keeps users' text from steering a terminal.
//!
//! Ids, grains, keys and values come from minions and from branches under review. A control character in one could
//! move the cursor or forge a line, and a bidirectional control could make a line read as something else.

use std::fmt::{Display, Write};

use crate::value::yaml::Layout;
use crate::value::{Value, yaml};

/// Whether `c` is a control character (C0, DEL or C1), a line or paragraph separator, or a bidirectional control.
pub fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with escapes such as `\n` and `\u{202e}`.
pub fn printable(text: impl Display) -> String {
    let mut line = String::new();
    for c in text.to_string().chars() {
        if steers_terminal(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// The same JSON data, with `\uXXXX` for the characters that JSON allows in a string and a terminal obeys.
pub fn printable_json(json: String) -> String {
    if !has_unescaped(&json) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unescaped(c) { _ = write!(escaped, "\\u{:04x}", u32::from(c)) } else { escaped.push(c) }
    }
    escaped
}

/// Block YAML. libyaml can only escape all that is not ASCII, so it does that for the documents which need it.
pub fn printable_yaml(value: &Value) -> String {
    let layout = Layout { flow: Some(false), ..Layout::default() };
    let text = yaml::dump(value, layout);
    if has_unescaped(&text) { yaml::dump(value, Layout { escapes_unicode: true, ..layout }) } else { text }
}

/// Writers of JSON and YAML escape the C0 controls in users' text themselves, and use the others for layout.
fn is_unescaped(c: char) -> bool {
    c >= '\u{7f}' && steers_terminal(c)
}

fn has_unescaped(text: &str) -> bool {
    // `compile --all` prints gigabytes, nearly all of it ASCII. This first pass uses vector instructions.
    let has_candidate = text.bytes().fold(false, |found, byte| found | (byte >= 0x7f));
    has_candidate && text.contains(is_unescaped)
}
