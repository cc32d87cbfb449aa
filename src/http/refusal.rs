//! Turns a [`Refusal`], the reason why a minion gets no pillar, into a [`Problem`]. If grains are missing, the
//! problem includes a command that reports them to this server.

use axum::http::HeaderMap;
use axum::http::header::HOST;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::problem::{Code, Problem};
use crate::compiler::pillar::Refusal;
use crate::config::Access;
use crate::service::ListError;
use crate::value::MinionId;

pub fn problem_for_refusal(
    refusal: &Refusal,
    id: &MinionId,
    headers: &HeaderMap,
    access: &Access,
) -> Problem {
    let token = if access.needs_tokens() { r#"-H "Authorization: Bearer $TOKEN" "# } else { "" };
    let how_to_report = || {
        format!(
            "report them with: salt-call --local --out=json grains.items | curl {token}-X PUT --data-binary @- {}",
            grains_url(id, headers, access)
        )
    };
    match refusal {
        Refusal::NoSuchEnvironment(_) => Problem::new(Code::NoSuchEnvironment, refusal),
        Refusal::SourceUnavailable(cause) => Problem::from_diagnostic(Code::SourceUnavailable, cause),
        Refusal::CompileFailed(cause) => Problem::from_compile_error(cause),
        Refusal::NotAttempted(cause) => Problem::not_attempted(cause),
        Refusal::UnknownDigest => {
            Problem::new(Code::GrainsRequired, format!("{refusal}; {}", how_to_report()))
        }
        Refusal::GrainsRequired(names) => Problem::new(
            Code::GrainsRequired,
            format!("{refusal}; declare them in the inventory, or {}", how_to_report()),
        )
        .with_grains(names),
    }
}

/// The quoted URL of the minion's grains. It is safe to paste into a shell, whatever the id and `Host` contain.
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

impl From<ListError> for Problem {
    fn from(error: ListError) -> Self {
        match error {
            ListError::Target(_) => Self::bad_request(error),
            ListError::NoSuchEnvironment(_) => Self::new(Code::NoSuchEnvironment, error),
            ListError::ValkeyUnavailable(_) => Self::new(Code::SourceUnavailable, error),
            ListError::NotAttempted(cause) => Self::not_attempted(&cause),
            ListError::BrokenFile(cause) => Self::from_diagnostic(Code::SourceUnavailable, &cause),
        }
    }
}
