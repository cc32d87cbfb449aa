//! Keeps web pages out. A page can point its own name at 127.0.0.1, but it cannot change `Host`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::http::uri::Authority;

use super::problem::{Code, Problem};
use crate::config::Listen;
use crate::fleet::Fleet;

pub struct TrustedHost;

impl FromRequestParts<Arc<Fleet>> for TrustedHost {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, fleet: &Arc<Fleet>) -> Result<Self, Problem> {
        let service = fleet.source().service();
        // A browser always sends the header, and cannot reach a Unix socket.
        let Some(header) = parts.headers.get(HOST).filter(|_| matches!(service.listen, Listen::Tcp(_)))
        else {
            return Ok(Self);
        };
        let is_trusted = Authority::try_from(header.as_bytes()).is_ok_and(|authority| {
            let is_named = |name: &str| name.eq_ignore_ascii_case(authority.host()) || authority == name;
            authority
                .host()
                .trim_matches(['[', ']'])
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
                || is_named("localhost")
                || service.allowed_hosts.iter().any(|name| is_named(name))
        });
        let refusal = || {
            Problem::new(
                Code::Forbidden,
                "this Host is not one of loopback's names; use localhost, or add it to `allowed_hosts`",
            )
        };
        is_trusted.then_some(Self).ok_or_else(refusal)
    }
}
