//! `GET /minions/{id}/pillar`

use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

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
use crate::http::middleware::guard::{Audience, AuthContext, path_of};
use crate::http::middleware::{audit_log, guard, salt_version};
use crate::http::problem::{Code, Problem};
use crate::http::refusal::explain;
use crate::http::transport::http1::DeferredResponse;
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
    let wait = Some(query.wait.unwrap_or(0.0)).filter(|seconds| (0.0..=MAX_WAIT_SECONDS).contains(seconds));
    let wait = wait.ok_or_else(|| Problem::bad_request("`wait` is out of range; give 0 to 300 seconds"))?;
    let request = checked_request(&app, &auth, id, &query, &headers)?;
    if wait > 0.0 && headers.contains_key(IF_NONE_MATCH) {
        let read = Read::new(app, &auth, request, query, copy_of_those_read(&headers));
        let longest_wait = Duration::from_secs_f64(wait);
        return Ok(DeferredResponse::new(
            async move { read.once_changed(longest_wait).await.into_response() },
        )
        .into_response());
    }
    Ok(Read::new(app, &auth, request, query, headers).answer(&auth).await)
}

/// What the query and the headers ask for, if the caller may ask that.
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

/// What the guard and a read look at, in memory of its own.
fn copy_of_those_read(headers: &HeaderMap) -> HeaderMap {
    let read = headers.iter().filter(|(name, _)| [ACCEPT, AUTHORIZATION, HOST, IF_NONE_MATCH].contains(name));
    read.filter_map(|(name, value)| Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?)))
        .collect()
}

/// One admitted request for a pillar.
pub(super) struct Read {
    app: Arc<App>,
    request: Request,
    query: PillarQuery,
    headers: HeaderMap,
    /// With `--log-level debug`, each step of the read is logged in this span.
    span: tracing::Span,
}

impl Read {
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

    /// The first answer that is not a 304, or the 304 at the end.
    async fn once_changed(&self, longest_wait: Duration) -> Result<Response, Problem> {
        let Self { app, request, .. } = self;
        let end = Instant::now() + longest_wait;
        let wait = app.service.begin_wait(request);
        let mut is_first = true;
        loop {
            // The future is boxed, since thousands wait and few read.
            let (token_time_left, response, result) = Box::pin(wait.read(self.poll(is_first))).await?;
            if response.status() != StatusCode::NOT_MODIFIED
                || Instant::now() >= end
                || *app.is_draining.borrow()
            {
                return Ok(response);
            }
            drop(response);
            is_first = false;
            let changed = app.service.changed_since(&wait, result);
            let time_left = end.saturating_duration_since(Instant::now()).min(token_time_left);
            tokio::select! {
                _ = tokio::time::timeout(time_left, changed) => {}
                () = app.draining() => {}
            }
        }
    }

    /// One read of a wait. It runs no command and asks no database if the last poll of those is recent enough.
    async fn poll(&self, is_first: bool) -> Result<(Duration, Response, ReadResult), Problem> {
        let Self { app, request, headers, .. } = self;
        let auth = guard::admit(app, headers, &path_of(&request.id), Audience::Minion(&request.id)).await?;
        // A demand to compute volatile inputs anew is met once, and not again for each wake-up.
        let polling = Request {
            accepts_last_poll: true,
            recomputes: request.recomputes && is_first,
            ..request.clone()
        };
        let arrived = Instant::now();
        let mut result = self.read(&polling).await;
        let mut response = self.respond(&auth, &result).await;
        // The client's copy may be newer than the last poll, so only a plain read can show that it is outdated.
        let is_from_earlier_poll =
            result.pillar.as_ref().is_ok_and(|it| it.has_lookups || it.is_volatile() && it.started < arrived);
        if is_first && is_from_earlier_poll && response.status() != StatusCode::NOT_MODIFIED {
            drop(response);
            result = self.read(request).await;
            response = self.respond(&auth, &result).await;
        }
        self.log(&auth, &response);
        Ok((auth.time_left(), response, result))
    }

    pub async fn answer(&self, auth: &AuthContext) -> Response {
        let result = self.read(&self.request).await;
        let response = self.respond(auth, &result).await;
        self.log(auth, &response);
        response
    }

    async fn read(&self, request: &Request) -> ReadResult {
        self.app.service.read(request).instrument(self.span.clone()).await
    }

    async fn respond(&self, auth: &AuthContext, result: &ReadResult) -> Response {
        let Self { app, request, query, headers, .. } = self;
        let secrets = &auth.credentials.secrets;
        let response = match body_or_304(app, result, &request.id, query, headers, secrets).await {
            Ok(response) => response,
            Err(problem) => {
                problem.in_commit(self.commit_at_fault(result)).redact_for(&auth.caller).into_response()
            }
        };
        let unverified = result.unverified_for.map(|age| [(PILLAR_UNVERIFIED, age.as_secs())]);
        let volatile = result.is_volatile().then_some([(PILLAR_VOLATILE, "true")]);
        let revision = secrets.keyed_hash(result.revision()).to_string();
        ([(PILLAR_REVISION, revision)], unverified, volatile, response).into_response()
    }

    fn commit_at_fault(&self, result: &ReadResult) -> Option<Text> {
        let cause = result.pillar.as_ref().ok()?.failure()?;
        self.app.service.commit_of(cause, &self.request, &result.snapshot)
    }

    fn log(&self, auth: &AuthContext, response: &Response) {
        tracing::debug!(parent: &self.span, status = response.status().as_u16(), "answered");
        if response.status() == StatusCode::OK {
            audit_log::gave_pillar(&auth.caller, &self.request, self.query.key.as_deref());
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
    let refused = |refusal| explain(refusal, id, headers, app.access());
    let pillar = result.pillar.as_ref().map_err(refused)?;
    let (data, format) = (pillar.data.as_ref().map_err(refused)?, Format::accepted(headers));
    let (value, known_hash) = match &query.key {
        None => (data, &pillar.etags[format as usize]),
        Some(key) => (look_up(data, key, query.delimiter.as_deref())?, &OnceLock::new()),
    };
    // With the hash known, a 304 needs no encoding.
    let (hash, encoded) = match known_hash.get() {
        Some(hash) => (hash, None),
        None => {
            let encoded = app.large_bodies.encode(id, value, format).await?;
            (known_hash.get_or_init(|| Fingerprint::of_bytes(&encoded)), Some(encoded))
        }
    };
    let mut etag = String::with_capacity(34);
    _ = write!(etag, "\"{}\"", secrets.keyed_hash(*hash));
    // No tag holds a quote, so finding ours in a list is RFC 9110's weak comparison.
    let is_current = headers
        .get_all(IF_NONE_MATCH)
        .iter()
        .flat_map(HeaderValue::to_str)
        .any(|tags| tags == "*" || tags.contains(&etag));
    let caching = [(CACHE_CONTROL, "private, no-cache"), (VARY, "Accept, Grains-Digest")]
        .map(|(name, value)| (name, HeaderValue::from_static(value)));
    if is_current {
        return Ok((StatusCode::NOT_MODIFIED, [(ETAG, etag)], caching).into_response());
    }
    let encoded = if let Some(encoded) = encoded {
        encoded
    } else {
        app.large_bodies.encode(id, value, format).await?
    };
    Ok(([(ETAG, etag)], caching, [(CONTENT_TYPE, format.media_type())], encoded).into_response())
}

pub(super) fn delimiter(given: Option<&str>) -> Result<&str, Problem> {
    Some(given.unwrap_or(":"))
        .filter(|delimiter| !delimiter.is_empty())
        .ok_or_else(|| Problem::bad_request("`delimiter` is empty; leave it out to use `:`"))
}

pub(super) fn look_up<'a>(pillar: &'a Value, key: &str, given: Option<&str>) -> Result<&'a Value, Problem> {
    let delimiter = delimiter(given)?;
    lookup::find(pillar, key, delimiter).ok_or_else(|| {
        let hint = suggest::key_hint(pillar, key, delimiter, "read it without `key` to see what it has");
        Problem::new(Code::NoSuchKey, format!("the pillar has no key {key:?}; {hint}"))
    })
}
