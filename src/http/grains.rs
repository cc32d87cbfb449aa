//! `/minions/{id}/grains`

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::extract::{Id, grains_digest};
use super::format::Format;
use super::problem::{Code, Problem};
use super::refusal::explain;
use crate::fleet::{Fleet, ReportError, Request};

pub const MAX_REPORT_BYTES: usize = 4 << 20;

/// Show the grains in force
///
/// Those that the minion reported, with those that the inventory declares over them.
#[utoipa::path(get, path = "/minions/{id}/grains", tag = "grains",
    params(
        ("id" = String, Path, description = "The minion's id."),
        ("Grains-Digest" = Option<String>, Header, description = "SHA-256, in hex, of the report to show. The latest if left out."),
    ),
    responses(
        (status = 200, description = "The grains.", content((Object = "application/json"), (Object = "application/msgpack"))),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 403, description = "`forbidden`", body = Problem, content_type = "application/problem+json"),
        (status = 409, description = "`grains-required`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`compile-failed`: JSON cannot hold these grains", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_grains(
    State(fleet): State<Arc<Fleet>>,
    Id(id): Id,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let request = Request { digest: grains_digest(&headers)?, ..Request::latest(id.clone()) };
    let grains = super::blocking(fleet, move |fleet| fleet.grains(&request)).await?;
    let (grains, format) =
        (grains.map_err(|refusal| explain(&refusal, &id, &headers))?, Format::accepted(&headers));
    Ok(([(CONTENT_TYPE, format.media_type()), (CACHE_CONTROL, "no-store")], format.encode(&grains.into())?)
        .into_response())
}

/// Report a minion's grains
///
/// Every read that starts after the answer is compiled from these grains. The last four reports
/// are kept, and a read picks one with `Grains-Digest`.
#[utoipa::path(put, path = "/minions/{id}/grains", tag = "grains",
    params(("id" = String, Path, description = "The minion's id.")),
    request_body(content = Object, content_type = "application/json", description = "A JSON object of at most 4 MiB, whatever the content type says."),
    responses(
        (status = 204, description = "The grains are in force."),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 403, description = "`forbidden`", body = Problem, content_type = "application/problem+json"),
        (status = 413, description = "`too-large`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`grains-incomplete`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn put_grains(
    State(fleet): State<Arc<Fleet>>,
    Id(id): Id,
    body: Result<Bytes, BytesRejection>,
) -> Result<StatusCode, Problem> {
    let body = body.map_err(|rejection| {
        Problem::of_body(&rejection, "a report has at most 4 MiB; leave the largest grains out")
    })?;
    match super::blocking(fleet, move |fleet| fleet.report(&id, &body)).await? {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(ref error @ ReportError::Incomplete(ref lacking)) => {
            Err(Problem::new(Code::GrainsIncomplete, error).naming_grains(lacking))
        }
        Err(error @ ReportError::TooManyMinions) => Err(Problem::new(Code::TooLarge, error)),
        Err(error) => Err(Problem::bad_request(error)),
    }
}
