//! `GET /minions/{id}/pillar` reads a minion's pillar, at once or as a long poll.
//!
//! The handler turns the query and the headers into a [`Request`]. `read` has the service read it, and `answer` makes
//! the body or a 304 of the result. This is the commonest request, and its cost matters more than any other's.

mod answer;
mod read;

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tracing::Instrument;
use utoipa::IntoParams;

pub(super) use self::read::PillarRead;
use crate::compiler::inputs::Environments;
use crate::http::app::App;
use crate::http::extract::{Id, Parameters, flag, request_for};
use crate::http::middleware::guard::AuthContext;
use crate::http::middleware::request_metrics::LongPoll;
use crate::http::middleware::salt_version;
use crate::http::problem::{Code, Problem};
use crate::http::transport::http1::DelayedResponse;
use crate::scheduler::run_jobs_in_place;
use crate::service::Request;
use crate::value::{MinionId, Value, lookup, suggest};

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
    /// With `If-None-Match`: holds the 304 back for this many seconds, and answers as soon as the body changes or
    /// breaks.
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
        (status = 422, description = "`compile-failed` or `schema-violation`", body = Problem, content_type = "application/problem+json"),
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
        return Err(Problem::bad_request(format!(
            "`wait` is out of range; give 0 to {MAX_WAIT_SECONDS} seconds"
        )));
    }
    let request = checked_request(&app, &auth, id, &query, &headers)?;
    let mut read = PillarRead::new(app, &auth, request, query, headers);
    if wait > 0.0 && read.headers.contains_key(IF_NONE_MATCH) {
        read.headers = copy_needed_headers(&read.headers);
        let longest_wait = Duration::from_secs_f64(wait);
        let response =
            async move { (Extension(LongPoll), read.wait_for_change(longest_wait).await).into_response() };
        return Ok(DelayedResponse::new(response).into_response());
    }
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
        .filter(|(name, _)| [AUTHORIZATION, HOST, IF_NONE_MATCH].contains(name))
        .filter_map(|(name, value)| Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?)))
        .collect();
    // Every waiting read keeps this map, so it gets no more room than it needs.
    let mut copy = HeaderMap::with_capacity(needed.len());
    copy.extend(needed);
    copy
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
