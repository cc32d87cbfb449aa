//! Keeps web pages away from a server without authentication.
//!
//! A page can point its own name at 127.0.0.1, but it cannot change `Host`. It can ask 127.0.0.1 itself,
//! and learn from what loads and what fails, but the browser then says where the request comes from.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;

use crate::config::{Listen, ServiceConfig};

pub fn check(headers: &HeaderMap, service: &ServiceConfig) -> Result<(), &'static str> {
    // A browser always sends the header, and cannot reach a Unix socket.
    let Some(host) = headers.get(HOST).filter(|_| matches!(service.listen, Listen::Tcp(_))) else {
        return Ok(());
    };
    if !Authority::try_from(host.as_bytes()).is_ok_and(|host| is_allowed(&host, service)) {
        return Err("this Host is not one of loopback's names; use localhost, or add it to `allowed_hosts`");
    }
    let is_from_another_site =
        headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let is_from_another_origin = headers.get(ORIGIN).is_some_and(|origin| {
        let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        authority.is_none_or(|(_, authority)| host != authority)
    });
    if is_from_another_site || is_from_another_origin {
        return Err("this request comes from a web page of another site; type the address in, or use curl");
    }
    Ok(())
}

fn is_allowed(host: &Authority, service: &ServiceConfig) -> bool {
    let is_named = |name: &str| name.eq_ignore_ascii_case(host.host()) || host == name;
    // An address cannot be pointed elsewhere, as a name can.
    let is_own = |address: IpAddr| address.is_loopback() || service.listen.is_beyond_loopback();
    host.host().trim_matches(['[', ']']).parse().is_ok_and(is_own)
        || is_named("localhost")
        || service.access.allowed_hosts.iter().any(|name| is_named(name))
}
