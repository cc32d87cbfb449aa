//! The ids that the service accepts.

use std::str::FromStr;

use super::{LINE_BREAKS, Text};

/// An id that is safe to use in an SLS name or a path, where it can neither climb nor match others.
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
        is_valid.then(|| Self(id.into())).ok_or(InvalidId)
    }
}

impl MinionId {
    pub fn as_text(&self) -> &Text {
        &self.0
    }
}
