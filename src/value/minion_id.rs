//! Minion ids. Templates put an id into paths and SLS names, so the service accepts only those that are safe there.

use std::str::FromStr;

use super::{LINE_BREAKS, Text};

/// A validated id. In a path or an SLS name it cannot lead to another folder, or act as a glob.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MinionId(Text);

#[derive(Debug, thiserror::Error)]
#[error("a minion id has 1 to 255 bytes, and no slash, glob or control character, `..` or leading dot")]
pub struct InvalidId;

impl FromStr for MinionId {
    type Err = InvalidId;

    fn from_str(id: &str) -> Result<Self, InvalidId> {
        // Every read checks its id, and nearly all ids are ASCII, whose bytes are faster to test than characters.
        let is_forbidden_byte =
            |byte: u8| byte.is_ascii_control() || matches!(byte, b'/' | b'\\' | b'*' | b'?' | b'[' | b']');
        let is_forbidden_char = |c: char| c.is_control() || LINE_BREAKS.contains(&c);
        let is_valid = (1..=255).contains(&id.len())
            && !id.starts_with('.')
            && !id.contains("..")
            && !id.bytes().any(is_forbidden_byte)
            && (id.is_ascii() || !id.contains(is_forbidden_char));
        if is_valid { Ok(Self(id.into())) } else { Err(InvalidId) }
    }
}

impl MinionId {
    pub fn as_text(&self) -> &Text {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_line_breaks_are_refused_beyond_ascii_too() {
        for id in ["a\tb", "a\u{7f}b", "a\u{85}b", "a\u{9f}b", "a\u{2028}b", "a\u{2029}b", "é/b", "é*"] {
            assert!(id.parse::<MinionId>().is_err(), "{id:?}");
        }
        for id in ["web1.example.com", "büro-1", "主机"] {
            assert!(id.parse::<MinionId>().is_ok(), "{id:?}");
        }
    }
}
