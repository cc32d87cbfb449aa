//! Keeps web pages from using a visitor's browser to reach a server that has no authentication.
//!
//! With DNS rebinding, a page points its own name at 127.0.0.1. It cannot change `Host`, so only known hosts are
//! allowed. A page can also send requests straight to 127.0.0.1, and learn from which of them fail. The browser marks
//! those with `Sec-Fetch-Site` or `Origin`, so they are refused too.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName};

use crate::config::{Listen, ServiceConfig};

static SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

pub fn check(headers: &HeaderMap, service: &ServiceConfig) -> Result<(), &'static str> {
    // A request without `Host`, or on a Unix socket, does not come from a browser.
    let Some(host) = headers.get(HOST).filter(|_| matches!(service.listen, Listen::Tcp(_))) else {
        return Ok(());
    };
    if !Authority::try_from(host.as_bytes()).is_ok_and(|host| is_allowed(&host, service)) {
        return Err("this Host is not one of loopback's names; use localhost, or add it to `allowed_hosts`");
    }
    let is_from_another_site =
        headers.get(&SEC_FETCH_SITE).is_some_and(|site| site != "same-origin" && site != "none");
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
    // DNS rebinding needs a name, so an IP address is safe.
    let is_own = |address: IpAddr| address.is_loopback() || service.listen.is_beyond_loopback();
    host.host().trim_matches(['[', ']']).parse().is_ok_and(is_own)
        || is_named("localhost")
        || service.access.allowed_hosts.iter().any(|name| is_named(name))
}
