//! A pillar or grains can be served as JSON or as MessagePack. The request's `Accept` header chooses between them.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;

use super::problem::{Code, Problem};
use crate::value::json::Style;
use crate::value::{Value, json, msgpack};

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    MessagePack,
}

impl Format {
    /// Chooses MessagePack if `Accept` names it with at least the quality that it gives JSON, and otherwise JSON.
    pub fn accepted(headers: &HeaderMap) -> Self {
        let mut json = None;
        let mut wildcard = 0.0;
        let mut messagepack = 0.0;
        let lines = headers.get_all(ACCEPT).iter().flat_map(|line| line.to_str());
        for range in lines.flat_map(|line| line.split(',')) {
            let mut parts = range.split(';').map(str::trim);
            let media_type = parts.next().unwrap_or_default().to_ascii_lowercase();
            let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0_f32);
            match media_type.as_str() {
                "application/msgpack" | "application/x-msgpack" | "application/vnd.msgpack" => {
                    messagepack = quality.max(messagepack)
                }
                "application/json" => json = Some(quality),
                "*/*" | "application/*" => wildcard = quality,
                _ => {}
            }
        }
        if messagepack > 0.0 && messagepack >= json.unwrap_or(wildcard) {
            Self::MessagePack
        } else {
            Self::Json
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::MessagePack => "application/msgpack",
        }
    }

    /// Fails if the format is JSON and the value has something that JSON cannot represent.
    pub fn encode(self, value: &Value) -> Result<Vec<u8>, Problem> {
        match self {
            Self::Json => match json::dump(value, Style::SERVED) {
                Ok(text) => Ok((text + "\n").into_bytes()),
                Err(error) => Err(Problem::from_diagnostic(Code::CompileFailed, &error)),
            },
            Self::MessagePack => Ok(msgpack::dump(value)),
        }
    }
}
