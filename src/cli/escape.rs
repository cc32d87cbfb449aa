//! Escapes the characters in untrusted text that a terminal would act on.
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

/// Returns the text as one line, with escapes such as `\n` and `\u{202e}` for those characters.
pub fn printable(text: impl Display) -> String {
    let mut line = String::new();
    for c in text.to_string().chars() {
        if steers_terminal(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Returns the same JSON data, with `\uXXXX` for the characters that JSON allows in a string and a terminal acts on.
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

/// Formats a value as block YAML. libyaml can escape either everything outside ASCII or none of it, so that option is
/// used only for a document that needs it.
pub fn printable_yaml(value: &Value) -> String {
    let layout = Layout { flow: Some(false), ..Layout::default() };
    let text = yaml::dump(value, layout);
    if has_unescaped(&text) { yaml::dump(value, Layout { escapes_unicode: true, ..layout }) } else { text }
}

/// Whether `c` still needs escaping in JSON or YAML output. Their writers escape the C0 controls in strings
/// themselves, so any that is left is layout, such as a line break.
fn is_unescaped(c: char) -> bool {
    c >= '\u{7f}' && steers_terminal(c)
}

fn has_unescaped(text: &str) -> bool {
    // `compile --all` prints gigabytes, nearly all of it ASCII. This first pass uses vector instructions.
    let has_candidate = text.bytes().fold(false, |found, byte| found | (byte >= 0x7f));
    has_candidate && text.contains(is_unescaped)
}
