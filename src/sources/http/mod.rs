//! Makes the requests of `http.query`, `http_json` and `http_yaml`, on one pool of connections.
//!
//! A response with an `ETag` is kept, and the next request for it is conditional. `Last-Modified` is not used for that,
//! since it misses a second edit within a second, and a file that is put back to an older version.

pub(super) mod client;

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_TYPE, DATE, ETAG, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use quick_cache::sync::Cache;
use reqwest::blocking::Client;

use super::outcomes::{Outcomes, unavailable};
use super::tls::{Tls, Trust};
use super::{Health, Snapshot, Source, SourceStatus, SourceView};
use crate::cache;
use crate::cache::SizedCache;
use crate::compiler::keys::{HttpRequest, HttpResponse};
use crate::value::{Confidential, Diagnostic, ErrorKind, Fingerprint, Map, Value};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_KEPT_BYTES: usize = 128 << 20;

pub struct Http {
    /// One for each way of checking certificates, made when it is first needed.
    clients: Cache<Tls, Client>,
    /// The `ETag` of each request's last response, and that response.
    kept: SizedCache<Fingerprint, (HeaderValue, Value)>,
    outcomes: Outcomes,
}

impl Default for Http {
    fn default() -> Self {
        let size_of = |_: &_, (_, response): &(_, Value)| response.weight(MAX_KEPT_BYTES);
        Self {
            clients: Cache::new(8),
            kept: cache::sized(MAX_KEPT_BYTES as u64, size_of),
            outcomes: Outcomes::default(),
        }
    }
}

impl Source for Http {
    type Key = HttpRequest;
    const NAME: &'static str = "an HTTP request";

    fn answer(&self, request: &HttpRequest, _: &SourceView) -> Result<Value, Diagnostic> {
        let server = request.server();
        let answer = self.send(request, &server);
        self.outcomes.note(&server, &answer);
        answer
    }

    /// A template may make a host's name from a minion's id, so the metrics have one label for all servers.
    fn health(&self, _: &Snapshot) -> Vec<Health> {
        let of_servers = self.outcomes.health("http").into_iter();
        of_servers.map(|health| Health { name: "http".into(), ..health }).collect()
    }

    fn status(&self, _: &SourceView) -> Vec<SourceStatus> {
        self.outcomes.health("http").into_iter().map(SourceStatus::from).collect()
    }
}

impl Http {
    fn send(&self, request: &HttpRequest, server: &str) -> Result<Value, Diagnostic> {
        let id = Fingerprint::of(request);
        let kept = self.kept.get(&id);
        let mut headers = header_map(request)?;
        let is_conditional =
            request.is_safe() && !request.wants_headers && !headers.contains_key(IF_NONE_MATCH);
        headers.extend(kept.as_ref().map(|(etag, _)| (IF_NONE_MATCH, etag.clone())));
        let url = client::parse_url(&request.url).ok_or_else(|| invalid("the URL", &request.url))?;
        let mut builder = self.client(request)?.request(request.method.clone(), url).headers(headers);
        if !request.body.is_empty() || !request.is_safe() {
            builder = builder.body(request.body.clone());
        }
        let response = client::exchange(builder.timeout(TIMEOUT)).map_err(|cause| {
            unavailable(format!("{server} cannot be reached: {cause}; check that server"))
        })?;
        let status = response.status();
        if let (StatusCode::NOT_MODIFIED, Some((_, unchanged))) = (status, kept) {
            return Ok(unchanged);
        }
        let is_temporary = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        if (status.is_server_error() || is_temporary) && !request.accepts_server_errors {
            return Err(unavailable(format!("{server} answered {status}; check that server")));
        }
        let etag = reliable_etag(&response).filter(|_| is_conditional);
        let answer = Value::from(to_answer(response, request.wants_headers));
        match etag {
            Some(etag) => self.kept.insert(id, (etag, answer.clone())),
            None => _ = self.kept.remove(&id),
        }
        Ok(answer)
    }

    fn client(&self, request: &HttpRequest) -> Result<Client, Diagnostic> {
        let tls = Tls::from(match &request.authorities {
            _ if request.verifies_tls == Some(false) => Trust::Anyone,
            Some(pem) => Trust::Authorities(pem.clone()),
            None => Trust::System,
        });
        self.clients.get_or_insert_with(&tls, || client::new(&tls))
    }
}

fn header_map(request: &HttpRequest) -> Result<HeaderMap, Diagnostic> {
    let parse = |(name, value): &(String, String)| {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| invalid("the header", name))
    };
    request.headers.iter().map(parse).collect()
}

fn invalid(what: &str, text: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} `{}` is not valid; correct it", Confidential(text)))
        .with_kind(ErrorKind::LookupFailed)
}

/// The `ETag`, unless the response has only just been modified. nginx and others make the tag from the second of the
/// last edit, so another edit in that second would leave it unchanged.
fn reliable_etag(response: &Response<Vec<u8>>) -> Option<HeaderValue> {
    let headers = response.headers();
    let second = |name| {
        Some(jiff::fmt::rfc2822::parse(headers.get(name)?.to_str().ok()?).ok()?.timestamp().as_second())
    };
    let is_new = second(DATE).zip(second(LAST_MODIFIED)).is_some_and(|(now, modified)| now - modified < 2);
    headers.get(ETAG).filter(|_| response.status() == StatusCode::OK && !is_new).cloned()
}

fn to_answer(response: Response<Vec<u8>>, wants_headers: bool) -> HttpResponse {
    let (head, body) = response.into_parts();
    let wanted = head.headers.iter().filter(|(name, _)| wants_headers || *name == CONTENT_TYPE);
    let headers =
        wanted.map(|(name, value)| (name.as_str(), (*String::from_utf8_lossy(value.as_bytes())).into()));
    HttpResponse { status: head.status, headers: Arc::new(Map::from_iter(headers)), body: body.into() }
}
