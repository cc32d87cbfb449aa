//! A pillar or grains can be served as JSON or as MessagePack. The request's `Accept` header chooses between them.

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;

use crate::value::Format;

/// Chooses MessagePack if `Accept` names it with at least the quality that it gives JSON, and otherwise JSON.
pub fn accepted_format(headers: &HeaderMap) -> Format {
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
        Format::MessagePack
    } else {
        Format::Json
    }
}
