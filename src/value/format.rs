//! The formats that a pillar is served in.

use serde::{Deserialize, Serialize};

use super::json::Style;
use super::{Diagnostic, Value, json, msgpack};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    MessagePack,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::MessagePack => "application/msgpack",
        }
    }

    /// Fails if the format is JSON and the value has something that JSON cannot represent.
    pub fn encode(self, value: &Value) -> Result<Vec<u8>, Diagnostic> {
        match self {
            Self::Json => Ok((json::dump(value, Style::SERVED)? + "\n").into_bytes()),
            Self::MessagePack => Ok(msgpack::dump(value)),
        }
    }
}
