//! `GET /minions/{id}/pillar` reads a minion's pillar, at once or as a long poll.
//!
//! The handler turns the query and the headers into a [`Request`], has the service read it, and answers with the body
//! or a 304. The ETag is a hash of the encoded body. That hash is kept with the cached pillar, so a 304 for a whole
//! pillar encodes nothing. This is the commonest request, and its cost matters more than any other's.
//!
//! With `wait` and `If-None-Match`, the response is delayed. The pillar is then read again each time that it may
//! have changed, until the result is not a 304 or the time is up. The guard checks the token again for each of those
//! reads.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::State;
use axum::http::header::{
    ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, ETAG, HOST, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tracing::Instrument;
use utoipa::IntoParams;

use crate::auth::Secrets;
use crate::compiler::inputs::Environments;
use crate::http::app::App;
use crate::http::extract::{Id, Parameters, flag, request_for};
use crate::http::format::Format;
use crate::http::middleware::guard::{Audience, AuthContext, pillar_path};
use crate::http::middleware::request_metrics::LongPoll;
use crate::http::middleware::{audit_log, guard, salt_version};
use crate::http::problem::{Code, Problem};
use crate::http::refusal::problem_for_refusal;
use crate::http::transport::http1::DelayedResponse;
use crate::scheduler::run_jobs_in_place;
use crate::service::{ReadResult, Request};
use crate::value::{Fingerprint, MinionId, Text, Value, lookup, suggest};

const PILLAR_REVISION: HeaderName = HeaderName::from_static("pillar-revision");
const PILLAR_UNVERIFIED: HeaderName = HeaderName::from_static("pillar-unverified");
const PILLAR_VOLATILE: HeaderName = HeaderName::from_static("pillar-volatile");

const MAX_WAIT_SECONDS: f64 = 300.0;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PillarQuery {
    /// Gives this value alone, as in `users:deploy:groups:0`.
    key: Option<String>,
    /// What stands between the steps of `key`; `:` if left out.
    delimiter: Option<String>,
    /// Reads this environment alone.
    pillarenv: Option<String>,
    /// As in Salt: matters to `__env__` roots, `pillarenv_from_saltenv` and the strategy `none`.
    saltenv: Option<String>,
    /// Asks the git remotes first, and refuses if one does not answer. Also computes volatile inputs anew.
    #[serde(default, deserialize_with = "flag")]
    verify: Option<bool>,
    /// With `If-None-Match`: holds the 304 back for this many seconds, and answers as soon as the body changes or breaks.
    #[param(minimum = 0, maximum = 300)]
    wait: Option<f64>,
}

/// Read a minion's pillar
///
/// The answer reflects every change made before the request. Send the last `ETag` in `If-None-Match`
/// on each read: an unchanged answer is a 304, and costs microseconds.
#[utoipa::path(get, path = "/minions/{id}/pillar", tag = "pillar",
    params(
        ("id" = String, Path, description = "The minion's id."),
        PillarQuery,
        ("If-None-Match" = Option<String>, Header, description = "The `ETag` of the copy in hand."),
        ("Grains-Digest" = Option<String>, Header, description = "SHA-256, in hex, of the grains report to compile from, or `latest`. If left out, the latest is used, except under `inventory_complete`."),
        ("Minion-Key" = Option<String>, Header, description = "From a master: SHA-256, in hex, of the minion's public key without its white space. Reports that came under another key are not used."),
        ("Salt-Version" = Option<String>, Header, description = "From a master: its version of Salt, such as `3006.30`. The request is refused unless the major release is `salt_version`."),
        ("Cache-Control" = Option<String>, Header, description = "`no-cache` computes volatile inputs anew, despite `volatile_ttl`."),
    ),
    responses(
        (status = 200, description = "The pillar, or the value at `key`.",
            content((serde_json::Value = "application/json"), (serde_json::Value = "application/msgpack")),
            headers(("ETag" = String, description = "Strong, and depends on the body alone."), ("Pillar-Revision" = String, description = "Changes when anything that this pillar read does, even if the body stays the same."),
                ("Pillar-Unverified" = u64, description = "Seconds since a git remote that cannot be reached was last fetched."),
                ("Pillar-Volatile" = bool, description = "Is there, and true, if the pillar has an input that cannot be watched."))),
        (status = 304, description = "The copy in hand is current."),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 404, description = "`no-such-key` or `no-such-environment`", body = Problem, content_type = "application/problem+json"),
        (status = 409, description = "`grains-required`", body = Problem, content_type = "application/problem+json"),
        (status = 412, description = "`salt-version-mismatch`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`compile-failed`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_pillar(
    State(app): State<Arc<App>>,
    auth: AuthContext,
    Id(id): Id,
    Parameters(query): Parameters<PillarQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let wait = query.wait.unwrap_or(0.0);
    if !(0.0..=MAX_WAIT_SECONDS).contains(&wait) {
        return Err(Problem::bad_request("`wait` is out of range; give 0 to 300 seconds"));
    }
    let request = checked_request(&app, &auth, id, &query, &headers)?;
    if wait > 0.0 && headers.contains_key(IF_NONE_MATCH) {
        let read = PillarRead::new(app, &auth, request, query, copy_needed_headers(&headers));
        let longest_wait = Duration::from_secs_f64(wait);
        let response =
            async move { (Extension(LongPoll), read.wait_for_change(longest_wait).await).into_response() };
        return Ok(DelayedResponse::new(response).into_response());
    }
    let mut read = PillarRead::new(app, &auth, request, query, headers);
    let cached = read.app.service.read_if_cached(&read.request, auth.synced.upgrade());
    let miss = match cached.instrument(read.span.clone()).await {
        Ok(result) => return Ok(read.answer(&auth, &result).await),
        Err(miss) => miss,
    };
    read.headers = copy_needed_headers(&read.headers);
    let app = read.app.clone();
    let response = async move {
        let result =
            read.app.service.read_after_miss(&read.request, miss).instrument(read.span.clone()).await;
        read.answer(&auth, &result).await
    };
    match app.in_place_reads.try_acquire() {
        Ok(_permit) => Ok(run_jobs_in_place(Box::pin(response)).await),
        // After an edit, thousands of reads may queue here. A delayed one takes a fraction of the memory meanwhile.
        Err(_) => Ok(DelayedResponse::new(response).into_response()),
    }
}

/// Builds the service's request from the query and the headers, and checks that the caller may make it.
pub(super) fn checked_request(
    app: &App,
    auth: &AuthContext,
    id: MinionId,
    query: &PillarQuery,
    headers: &HeaderMap,
) -> Result<Request, Problem> {
    salt_version::check(headers, app.service.config().salt_release)?;
    delimiter(query.delimiter.as_deref())?;
    let environments = Environments::new(query.pillarenv.as_deref(), query.saltenv.as_deref())
        .map_err(Problem::bad_request)?;
    let verifies = query.verify == Some(true);
    let request = Request {
        environments,
        key_at_master: auth.key_at_master(headers)?,
        verifies,
        recomputes: verifies || says_no_cache(headers),
        ..request_for(id, headers)?
    };
    auth.check_environments(app, &request)?;
    Ok(request)
}

fn says_no_cache(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(CACHE_CONTROL).iter().flat_map(HeaderValue::to_str);
    lists.flat_map(|list| list.split(',')).any(|directive| directive.trim().eq_ignore_ascii_case("no-cache"))
}

/// Copies the headers that the guard and the response need once the response is delayed. The bytes are copied too,
/// because a cloned value would keep hyper's read buffer alive.
fn copy_needed_headers(headers: &HeaderMap) -> HeaderMap {
    let needed: Vec<_> = headers
        .iter()
        .filter(|(name, _)| [ACCEPT, AUTHORIZATION, HOST, IF_NONE_MATCH].contains(name))
        .filter_map(|(name, value)| Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?)))
        .collect();
    // Every waiting read keeps this map, so it gets no more room than it needs.
    let mut copy = HeaderMap::with_capacity(needed.len());
    copy.extend(needed);
    copy
}

/// One admitted request for a pillar.
pub(super) struct PillarRead {
    app: Arc<App>,
    request: Request,
    query: PillarQuery,
    headers: HeaderMap,
    /// With `--log-level debug`, each step of the read is logged in this span.
    span: tracing::Span,
}

impl PillarRead {
    pub fn new(
        app: Arc<App>,
        auth: &AuthContext,
        request: Request,
        query: PillarQuery,
        headers: HeaderMap,
    ) -> Self {
        static READS: AtomicU64 = AtomicU64::new(1);
        let minion = request.id.as_text().as_str();
        let span = tracing::debug_span!("read", number = READS.fetch_add(1, Relaxed), minion);
        tracing::debug!(parent: &span, who = auth.caller.to_string(), "admitted");
        Self { app, request, query, headers, span }
    }

    /// Returns the first response that is not a 304. The 304 is returned once the time is up or the server shuts
    /// down.
    async fn wait_for_change(&self, longest_wait: Duration) -> Result<Response, Problem> {
        let Self { app, request, .. } = self;
        let end = Instant::now() + longest_wait;
        let wait = app.service.begin_wait(request);
        let mut is_first = true;
        loop {
            // The future is boxed, because thousands of requests wait at once and only a few of them are reading.
            let (token_time_left, response, result) =
                Box::pin(wait.read(self.read_during_wait(is_first))).await?;
            if response.status() != StatusCode::NOT_MODIFIED
                || Instant::now() >= end
                || *app.is_draining.borrow()
            {
                return Ok(response);
            }
            drop(response);
            is_first = false;
            let changed = app.service.changed_since(&wait, result);
            // Waking when the token expires lets the guard refuse the request then.
            let time_left = end.saturating_duration_since(Instant::now()).min(token_time_left);
            tokio::select! {
                _ = tokio::time::timeout(time_left, changed) => {}
                () = app.draining() => {}
            }
        }
    }

    /// One read of a long poll. It runs no command and asks no database if the last poll of those is recent enough.
    /// Returns how long the token stays valid, the response, and the result that the response was made from.
    async fn read_during_wait(&self, is_first: bool) -> Result<(Duration, Response, ReadResult), Problem> {
        let Self { app, request, headers, .. } = self;
        let auth =
            guard::admit(app, headers, &pillar_path(&request.id), Audience::Minion(&request.id)).await?;
        // If the request asks to recompute volatile inputs, only its first read does so, and not each wake-up.
        let polling = Request {
            accepts_last_poll: true,
            accepts_polled_lookups: true,
            recomputes: request.recomputes && is_first,
            ..request.clone()
        };
        let arrived = Instant::now();
        let mut result = self.read(&polling).await;
        let mut response = self.respond(&auth, &result).await;
        // The client's copy may be newer than the last poll. So if the two differ, only a read that asks the sources
        // again can tell whether the copy is outdated. A body always comes from new look-ups, since the last poll may
        // have been another minion's, and so says nothing of this one's rights.
        let recheck = match &result.pillar {
            _ if response.status() == StatusCode::NOT_MODIFIED => None,
            Ok(pillar) if is_first && pillar.is_volatile() && pillar.started < arrived => {
                Some(request.clone())
            }
            Ok(pillar) if pillar.has_lookups && (is_first || pillar.data.is_ok()) => {
                Some(Request { accepts_polled_lookups: false, recomputes: false, ..polling })
            }
            _ => None,
        };
        if let Some(recheck) = recheck {
            drop(response);
            result = self.read(&recheck).await;
            response = self.respond(&auth, &result).await;
        }
        if response.status() == StatusCode::NOT_MODIFIED {
            tracing::debug!(parent: &self.span, "unchanged, so the 304 is held back until the wait ends");
        } else {
            self.log(&auth, &response);
        }
        Ok((auth.time_left(), response, result))
    }

    /// The final response of a read that does not wait for a change.
    pub async fn answer(&self, auth: &AuthContext, result: &ReadResult) -> Response {
        let response = self.respond(auth, result).await;
        self.log(auth, &response);
        response
    }

    pub async fn read(&self, request: &Request) -> ReadResult {
        self.app.service.read(request).instrument(self.span.clone()).await
    }

    async fn respond(&self, auth: &AuthContext, result: &ReadResult) -> Response {
        let Self { app, request, query, headers, .. } = self;
        let secrets = &auth.credentials.secrets;
        let mut response = match body_or_304(app, result, &request.id, query, headers, secrets).await {
            Ok(response) => response,
            Err(problem) => problem
                .with_commit(self.commit_at_fault(result))
                .with_source(result.unavailable_source())
                .redact_for(&auth.caller)
                .into_response(),
        };
        let headers = response.headers_mut();
        headers.insert(PILLAR_REVISION, header_value(&secrets.keyed_hash(result.revision()).hex()));
        if let Some(age) = result.unverified_for {
            headers.insert(PILLAR_UNVERIFIED, age.as_secs().into());
        }
        if result.is_volatile() {
            headers.insert(PILLAR_VOLATILE, HeaderValue::from_static("true"));
        }
        response
    }

    /// The commit of the file that made the compile fail, if that file is in git.
    fn commit_at_fault(&self, result: &ReadResult) -> Option<Text> {
        let cause = result.pillar.as_ref().ok()?.failure()?;
        self.app.service.commit_of(cause, &self.request, &result.snapshot)
    }

    fn log(&self, auth: &AuthContext, response: &Response) {
        tracing::debug!(parent: &self.span, status = response.status().as_u16(), "answered");
        if response.status() == StatusCode::OK {
            audit_log::log_served_pillar(&auth.caller, &self.request, self.query.key.as_deref());
        }
    }
}

async fn body_or_304(
    app: &App,
    result: &ReadResult,
    id: &MinionId,
    query: &PillarQuery,
    headers: &HeaderMap,
    secrets: &Secrets,
) -> Result<Response, Problem> {
    let refused = |refusal| problem_for_refusal(refusal, id, headers, app.access());
    let pillar = result.pillar.as_ref().map_err(refused)?;
    let data = pillar.data.as_ref().map_err(refused)?;
    let format = Format::accepted(headers);
    // Only the hash of the whole pillar is cached. That of one key's value is computed for each request.
    let (value, cached_hash) = match &query.key {
        None => (data, &pillar.etags[format as usize]),
        Some(key) => (look_up(data, key, query.delimiter.as_deref())?, &OnceLock::new()),
    };
    // With the hash known, a 304 needs no encoding.
    let (hash, encoded) = match cached_hash.get() {
        Some(hash) => (hash, None),
        None => {
            let encoded = app.large_bodies.encode(id, value, format).await?;
            (cached_hash.get_or_init(|| Fingerprint::of_bytes(&encoded)), Some(encoded))
        }
    };
    let mut etag = [b'"'; 34];
    etag[1..33].copy_from_slice(&secrets.keyed_hash(*hash).hex());
    // An entity tag cannot contain a quote, so searching the list for ours, with its quotes, is the weak comparison
    // of RFC 9110.
    let has_etag = |tags: &HeaderValue| tags.as_bytes().windows(etag.len()).any(|tag| tag == etag);
    let is_current = headers.get_all(IF_NONE_MATCH).iter().any(|tags| tags == "*" || has_etag(tags));
    let mut response = match encoded {
        _ if is_current => StatusCode::NOT_MODIFIED.into_response(),
        Some(encoded) => ([(CONTENT_TYPE, format.media_type())], encoded).into_response(),
        None => {
            let encoded = app.large_bodies.encode(id, value, format).await?;
            ([(CONTENT_TYPE, format.media_type())], encoded).into_response()
        }
    };
    let headers = response.headers_mut();
    headers.insert(ETAG, header_value(&etag));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    headers.insert(VARY, HeaderValue::from_static("Accept, Grains-Digest"));
    Ok(response)
}

fn header_value(hex: &[u8]) -> HeaderValue {
    HeaderValue::from_bytes(hex).expect("a header may hold hex digits and quotes")
}

pub(super) fn delimiter(given: Option<&str>) -> Result<&str, Problem> {
    match given {
        None => Ok(":"),
        Some("") => Err(Problem::bad_request("`delimiter` is empty; leave it out to use `:`")),
        Some(delimiter) => Ok(delimiter),
    }
}

/// The value at `key`. If there is none, the problem has a hint on what to ask for.
pub(super) fn look_up<'a>(
    pillar: &'a Value,
    key: &str,
    given_delimiter: Option<&str>,
) -> Result<&'a Value, Problem> {
    let delimiter = delimiter(given_delimiter)?;
    lookup::find(pillar, key, delimiter).ok_or_else(|| {
        let hint = suggest::key_hint(pillar, key, delimiter, "read it without `key` to see what it has");
        Problem::new(Code::NoSuchKey, format!("the pillar has no key {key:?}; {hint}"))
    })
}
