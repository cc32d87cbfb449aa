//! `GET /minions/{id}/pillar`

use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Id, Parameters, grains_digest};
use super::format::Format;

use super::problem::{Code, Problem};
use super::refusal::explain;
use crate::fleet::{Fleet, Reading, Request};
use crate::inputs::Environments;
use crate::value::{Fingerprint, Value, lookup};

const PILLAR_REVISION: HeaderName = HeaderName::from_static("pillar-revision");
const PILLAR_UNVERIFIED: HeaderName = HeaderName::from_static("pillar-unverified");

#[derive(Deserialize, IntoParams)]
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
    /// Asks the git remotes first, and refuses if one does not answer.
    verify: Option<bool>,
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
        ("Grains-Digest" = Option<String>, Header, description = "SHA-256, in hex, of the grains report to compile from. The latest if left out."),
    ),
    responses(
        (status = 200, description = "The pillar, or the value at `key`.",
            content((serde_json::Value = "application/json"), (serde_json::Value = "application/msgpack")),
            headers(("ETag" = String, description = "Strong, and depends on the body alone."), ("Pillar-Revision" = String, description = "Names the snapshot."),
                ("Pillar-Unverified" = u64, description = "Seconds since a git remote that cannot be reached was last fetched."))),
        (status = 304, description = "The copy in hand is current."),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 403, description = "`forbidden`", body = Problem, content_type = "application/problem+json"),
        (status = 404, description = "`no-such-key` or `no-such-environment`", body = Problem, content_type = "application/problem+json"),
        (status = 409, description = "`grains-required`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`compile-failed`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_pillar(
    State(fleet): State<Arc<Fleet>>,
    Id(id): Id,
    Parameters(query): Parameters<PillarQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    if query.delimiter.as_deref() == Some("") {
        return Err(Problem::bad_request("`delimiter` is empty; leave it out to use `:`"));
    }
    let environments = Environments::new(query.pillarenv.as_deref(), query.saltenv.as_deref())
        .map_err(Problem::bad_request)?;
    let request =
        Request { id, environments, digest: grains_digest(&headers)?, verifies: query.verify == Some(true) };
    let reading = match fleet.read_if_ready(&request) {
        Some(reading) => reading,
        None => {
            let request = request.clone();
            super::blocking(fleet, move |fleet| fleet.read(&request)).await?
        }
    };
    let response = answer(&reading, &request, &query, &headers);
    let unverified = reading.unverified_for.map(|age| [(PILLAR_UNVERIFIED, age.as_secs())]);
    Ok(([(PILLAR_REVISION, reading.snapshot.revision())], unverified, response).into_response())
}

fn answer(
    reading: &Reading,
    request: &Request,
    query: &PillarQuery,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let refused = |refusal| explain(refusal, &request.id, headers);
    let pillar = reading.pillar.as_ref().map_err(refused)?;
    let (data, format) = (pillar.data.as_ref().map_err(refused)?, Format::accepted(headers));
    let Some(key) = &query.key else {
        return conditional(data, format, &pillar.etags[format as usize], headers);
    };
    match lookup::find(data, key, query.delimiter.as_deref().unwrap_or(":")) {
        Some(value) => conditional(value, format, &OnceLock::new(), headers),
        None => Err(Problem::new(
            Code::NoSuchKey,
            format!("the pillar has no key {key:?}; read it without `key` to see what it has"),
        )),
    }
}

/// A 304 or the body. With its hash in `known_hash`, a 304 needs no encoding.
fn conditional(
    value: &Value,
    format: Format,
    known_hash: &OnceLock<Fingerprint>,
    headers: &HeaderMap,
) -> Result<Response, Problem> {
    let (hash, body) = match known_hash.get() {
        Some(hash) => (hash, None),
        None => {
            let body = format.encode(value)?;
            (known_hash.get_or_init(|| Fingerprint::of_bytes(&body)), Some(body))
        }
    };
    let etag = format!("\"{hash}\"");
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
    let body = body.map_or_else(|| format.encode(value), Ok)?;
    Ok(([(ETAG, etag)], caching, [(CONTENT_TYPE, format.media_type())], body).into_response())
}
