//! Says over HTTP why a minion gets no pillar.

use axum::http::HeaderMap;
use axum::http::header::HOST;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::problem::{Code, Problem};
use crate::compiler::pillar::Refusal;
use crate::config::Access;
use crate::value::MinionId;

pub fn explain(refusal: &Refusal, id: &MinionId, headers: &HeaderMap, access: &Access) -> Problem {
    let token = if access.needs_tokens() { r#"-H "Authorization: Bearer $TOKEN" "# } else { "" };
    let report = || {
        format!(
            "report them with: salt-call --local --out=json grains.items | curl {token}-X PUT --data-binary @- {}",
            grains_url(id, headers, access)
        )
    };
    match refusal {
        Refusal::NoSuchEnvironment(_) => Problem::new(Code::NoSuchEnvironment, refusal),
        Refusal::SourceUnavailable(cause) => Problem::placed(Code::SourceUnavailable, cause),
        Refusal::CompileFailed(cause) => Problem::placed(Code::CompileFailed, cause),
        Refusal::NotAttempted(cause) => Problem::not_attempted(cause),
        Refusal::UnknownDigest => Problem::new(Code::GrainsRequired, format!("{refusal}; {}", report())),
        Refusal::GrainsRequired(names) => Problem::new(
            Code::GrainsRequired,
            format!("{refusal}; declare them in the inventory, or {}", report()),
        )
        .naming_grains(names),
    }
}

/// Safe to paste into a shell, whatever the id and the header hold.
fn grains_url(id: &MinionId, headers: &HeaderMap, access: &Access) -> String {
    const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    const AUTHORITY: &AsciiSet = &SEGMENT.remove(b':').remove(b'[').remove(b']');
    let host = headers.get(HOST).map_or(&b"localhost:8476"[..], |host| host.as_bytes());
    format!(
        "'{}://{}/minions/{}/grains'",
        if access.tls.is_some() { "https" } else { "http" },
        percent_encode(host, AUTHORITY),
        percent_encode(id.as_text().as_bytes(), SEGMENT)
    )
}
