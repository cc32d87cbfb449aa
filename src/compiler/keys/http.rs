//! The key that makes an HTTP request, for `http.query` and the external pillars `http_json` and `http_yaml`.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};

use crate::compiler::Key;
use crate::compiler::inputs::python::needs_python;
use crate::compiler::inputs::{Data, Inputs};
use crate::value::{Confidential, Diagnostic, ErrorKind, Map, Value};

#[derive(Hash)]
pub struct HttpRequest {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// `None` follows the master's option `verify_ssl`.
    pub verifies_tls: Option<bool>,
    /// The content of the master's `ca_bundle`.
    pub authorities: Option<Arc<[u8]>>,
    /// Whether the answer has all the headers. Most servers send the time, so it then differs for each request.
    pub wants_headers: bool,
    /// Whether a status such as 503 is an answer. Otherwise it means that the server is unavailable.
    pub accepts_server_errors: bool,
}

/// The answer is an [`HttpResponse`], as a value.
impl Key for HttpRequest {
    type Answer = Value;
}

pub struct HttpResponse {
    pub status: StatusCode,
    /// By their names in lower case. Unless the request wants all, this has only `content-type`.
    pub headers: Arc<Map>,
    pub body: Arc<[u8]>,
}

impl HttpRequest {
    pub fn get(url: String) -> Self {
        Self {
            method: Method::GET,
            url,
            headers: Vec::new(),
            body: Vec::new(),
            verifies_tls: None,
            authorities: None,
            wants_headers: false,
            accepts_server_errors: false,
        }
    }

    pub fn log_in(&mut self, user: &str, password: &str) {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.headers.push(("Authorization".into(), format!("Basic {login}")));
    }

    /// Whether it can be made again without an effect, and so is a look-up.
    pub fn is_safe(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    /// The scheme, the host and the port.
    pub fn server(&self) -> String {
        self.server_and_path().0
    }

    /// The URL without its login and its query, which may hold credentials.
    pub fn shown_url(&self) -> String {
        let (server, path) = self.server_and_path();
        server + path
    }

    /// The URL for an error, in which the path is hidden too, since it may have a token in it.
    pub fn confidential_url(&self) -> String {
        let (server, path) = self.server_and_path();
        format!("{server}/{}", Confidential(path.trim_start_matches('/')))
    }

    fn server_and_path(&self) -> (String, &str) {
        let (scheme, rest) = self.url.split_once("://").unwrap_or(("http", ""));
        let rest = rest.split(['?', '#']).next().unwrap_or_default();
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        (format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default()), path)
    }

    /// Applies the master's options, and makes the request.
    pub fn send(mut self, inputs: &Inputs) -> Result<HttpResponse, Diagnostic> {
        let option = |name| inputs.key(Data::FunctionOptions, name).map(Option::unwrap_or_default);
        for name in ["proxy_host", "cert"] {
            if option(name)?.is_truthy() {
                return Err(needs_python(format!("the master's option `{name}`")));
            }
        }
        if self.verifies_tls.is_none() {
            let verifies = option("verify_ssl")?;
            self.verifies_tls = Some(verifies == Value::Null || verifies.is_truthy());
        }
        if let Some(path) = option("ca_bundle")?.as_str().filter(|path| !path.is_empty()) {
            self.authorities = Some(inputs.configured_file(path, "ca_bundle")?);
        }
        let answer = match self.is_safe() {
            true => inputs.look_up("an HTTP server", self)?,
            false => inputs.run("http.query", self, str::to_owned)?,
        };
        let malformed =
            || Diagnostic::new("the HTTP source's answer is malformed").with_kind(ErrorKind::Internal);
        HttpResponse::from_value(&answer).ok_or_else(malformed)
    }
}

impl HttpResponse {
    fn from_value(value: &Value) -> Option<Self> {
        let [Value::Int(status), Value::Map(headers), Value::Bytes(body)] = value.as_list()? else {
            return None;
        };
        let status = StatusCode::from_u16(u16::try_from(*status).ok()?).ok()?;
        Some(Self { status, headers: headers.clone(), body: body.clone() })
    }

    /// Such as `HTTP 404: Not Found`.
    pub fn status_line(&self) -> String {
        format!("HTTP {}: {}", self.status.as_u16(), self.status.canonical_reason().unwrap_or("Unknown"))
    }
}

impl From<HttpResponse> for Value {
    fn from(HttpResponse { status, headers, body }: HttpResponse) -> Self {
        vec![Self::Int(status.as_u16().into()), Self::Map(headers), Self::Bytes(body)].into()
    }
}
