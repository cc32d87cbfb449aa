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
        let is_forbidden = |c: char| {
            c.is_control() || matches!(c, '/' | '\\' | '*' | '?' | '[' | ']') || LINE_BREAKS.contains(&c)
        };
        let is_valid = (1..=255).contains(&id.len())
            && !id.starts_with('.')
            && !id.contains("..")
            && !id.contains(is_forbidden);
        if is_valid { Ok(Self(id.into())) } else { Err(InvalidId) }
    }
}

impl MinionId {
    pub fn as_text(&self) -> &Text {
        &self.0
    }
}
