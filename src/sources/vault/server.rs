//! The HTTP requests to Vault. A response that says nothing about the request, as from a Vault that is sealed, is an
//! error here, so that no caller can take it for a missing secret.

use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};
use itertools::Itertools;
use reqwest::Url;
use reqwest::blocking::Client;

use super::settings::Connection;
use crate::sources::http::client;
use crate::sources::outcomes::unavailable;
use crate::value::{Diagnostic, ErrorKind, Value, json, lookup};

/// This is short enough for a 503 to reach a minion before it stops waiting.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Server {
    client: Client,
    url: Url,
    namespace: Option<String>,
    /// The URL without any login, for messages.
    pub name: String,
}

/// A token, which prints as `Sensitive`.
#[derive(Clone, PartialEq)]
pub(super) struct Token(HeaderValue);

pub(super) struct Reply {
    /// Success, or one of 400, 403, 404 and 405.
    pub status: StatusCode,
    pub body: Value,
}

impl Token {
    pub fn new(text: &str) -> Result<Self, Diagnostic> {
        let mut value = HeaderValue::from_str(text.trim()).map_err(|_| {
            Diagnostic::new("the token for Vault holds a control character; correct it")
                .with_kind(ErrorKind::Config)
        })?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

impl Server {
    pub fn new(connection: &Connection) -> Result<Self, Diagnostic> {
        Ok(Self {
            client: client::new(&connection.trust.clone().into())?,
            name: connection.url.origin().ascii_serialization(),
            namespace: connection.namespace.clone(),
            url: connection.url.clone(),
        })
    }

    pub fn get(&self, token: &Token, path: &str, query: &[(&str, String)]) -> Result<Reply, Diagnostic> {
        self.send(Method::GET, Some(token), path, query, None)
    }

    pub fn post(
        &self,
        token: Option<&Token>,
        path: &str,
        body: &serde_json::Value,
    ) -> Result<Reply, Diagnostic> {
        self.send(Method::POST, token, path, &[], Some(body))
    }

    /// The error for a Vault that cannot be used. `problem` completes a sentence that begins with its name.
    pub fn unavailable(&self, problem: &str) -> Diagnostic {
        unavailable(format!("Vault at {} {problem}", self.name))
    }

    /// For a request that has waited too long behind another.
    pub fn too_slow(&self) -> Diagnostic {
        self.unavailable("does not answer in time; check its load and the network")
    }

    fn send(
        &self,
        method: Method,
        token: Option<&Token>,
        path: &str,
        query: &[(&str, String)],
        body: Option<&serde_json::Value>,
    ) -> Result<Reply, Diagnostic> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .expect("an HTTP URL has a path")
            .pop_if_empty()
            .push("v1")
            .extend(path.split('/'));
        let mut request = self.client.request(method, url).query(query).header("X-Vault-Request", "true");
        if let Some(Token(token)) = token {
            request = request.header("X-Vault-Token", token);
        }
        if let Some(namespace) = &self.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }
        if let Some(body) = body {
            request = request.header("Content-Type", "application/json").body(body.to_string());
        }
        let response = client::exchange(request.timeout(TIMEOUT)).map_err(|cause| {
            self.unavailable(&format!("cannot be reached: {cause}; check it and `vault:server`"))
        })?;
        let body = str::from_utf8(response.body()).ok().and_then(|text| json::load(text, &|_| None).ok());
        let reply = Reply { status: response.status(), body: body.unwrap_or_default() };
        let status = reply.status.as_u16();
        // A proxy in front of Vault may answer 403 or 404 too, but not with these fields.
        if ["errors", "request_id"].iter().all(|field| reply.get(field).is_none()) {
            return Err(
                self.unavailable(&format!("answered {status}, and not as Vault does; check any proxy"))
            );
        }
        match status {
            200 | 400 | 403..=405 => Ok(reply),
            503 if reply.errors().contains("sealed") => Err(self.unavailable("is sealed; unseal it")),
            _ => Err(self.unavailable(&format!("answered {}; see its log", reply.status))),
        }
    }
}

impl Reply {
    /// The part of the body at a key such as `auth:client_token`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        lookup::find(&self.body, key, ":").filter(|value| !matches!(value, Value::Null))
    }

    pub fn text(&self, key: &str) -> &str {
        self.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> u32 {
        if let Some(Value::Int(number)) = self.get(key) {
            u32::try_from(*number).unwrap_or(u32::MAX)
        } else {
            0
        }
    }

    /// Vault's errors and warnings, on one line.
    pub fn errors(&self) -> String {
        let lists = ["errors", "warnings"].into_iter().filter_map(|field| self.get(field)?.as_list());
        lists.flatten().filter_map(Value::as_str).flat_map(str::split_whitespace).join(" ")
    }

    pub fn is_ok(&self) -> bool {
        self.status == StatusCode::OK
    }

    pub fn is_denied(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
    }
}
