//! `/minions/{id}/grains`

use std::sync::Arc;

use axum::extract::{Request as HttpRequest, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::OwnedSemaphorePermit;

use super::app::{App, Queue};
use super::extract::{Id, request_for};
use super::format::Format;
use super::guard::Pass;
use super::problem::{Code, Problem};
use super::refusal::explain;
use super::upload::Upload;
use super::{body, upload};
use crate::cluster::Owner;
use crate::fleet::{MinionId, ReportError, Request};

const MAX_REPORT_BYTES: usize = 4 << 20;

/// Show the grains in force
///
/// Those that the minion reported, with those that the inventory declares over them.
#[utoipa::path(get, path = "/minions/{id}/grains", tag = "grains",
    params(
        ("id" = String, Path, description = "The minion's id."),
        ("Grains-Digest" = Option<String>, Header, description = "SHA-256, in hex, of the report to show, or `latest`. If left out, the latest is used, except under `inventory_complete`."),
    ),
    responses(
        (status = 200, description = "The grains.", content((Object = "application/json"), (Object = "application/msgpack"))),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 409, description = "`grains-required`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`compile-failed`: the inventory is broken, or JSON cannot hold these grains", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the inventory is missing, or this replica is cut off from Valkey", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_grains(
    State(app): State<Arc<App>>,
    pass: Pass,
    Id(id): Id,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let request =
        Request { key_at_master: pass.key_at_master(&headers)?, ..request_for(id.clone(), &headers)? };
    let grains = app.blocking(Queue::Minion(id.clone()), move |fleet| fleet.grains(&request)).await?;
    let (grains, format) = (
        grains.map_err(|refusal| explain(&refusal, &id, &headers, app.access()).told_to(&pass.caller))?,
        Format::accepted(&headers),
    );
    let body = body::encode(&app, &id, &grains.into(), format)
        .await
        .map_err(|problem| problem.told_to(&pass.caller))?;
    Ok(([(CONTENT_TYPE, format.media_type()), (CACHE_CONTROL, "no-store")], body).into_response())
}

/// Report a minion's grains
///
/// Every read that starts after the answer is compiled from these grains. The last four reports
/// are kept, and a read picks one with `Grains-Digest`.
#[utoipa::path(put, path = "/minions/{id}/grains", tag = "grains",
    params(
        ("id" = String, Path, description = "The minion's id."),
        ("Minion-Key" = Option<String>, Header, description = "From a master: SHA-256, in hex, of the minion's public key without its white space. Reports that came under another key are dropped."),
    ),
    request_body(content = Object, content_type = "application/json", description = "A JSON or YAML mapping of at most 4 MiB, whatever the content type says. It may stand under `local` or the id, as Salt prints it."),
    responses(
        (status = 204, description = "The grains are in force."),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 413, description = "`too-large`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`grains-incomplete`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the report cannot be stored", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn put_grains(
    State(app): State<Arc<App>>,
    pass: Pass,
    Id(id): Id,
    request: HttpRequest,
) -> Result<StatusCode, Problem> {
    let sender = Owner { in_folder: pass.signed_by, at_master: pass.key_at_master(request.headers())? };
    let (upload, _turn) = read_body(&app, &id, request).await?;
    let stored =
        app.blocking(Queue::Minion(id.clone()), move |fleet| fleet.report(&id, &upload, sender)).await?;
    stored.map(|()| StatusCode::NO_CONTENT).map_err(|error| problem_of(error).told_to(&pass.caller))
}

/// A body of grains. A large one comes with its minion's turn, which the caller keeps while it has the body.
pub(super) async fn read_body(
    app: &App,
    id: &MinionId,
    request: HttpRequest,
) -> Result<(Upload, Option<OwnedSemaphorePermit>), Problem> {
    let if_too_large = "a report has at most 4 MiB; leave the largest grains out";
    let turn = if upload::is_large(&request) { Some(app.turn_for_large_body(id).await) } else { None };
    Ok((app.room_for_reports.read(request, MAX_REPORT_BYTES, if_too_large).await?, turn))
}

pub(super) fn problem_of(error: ReportError) -> Problem {
    match &error {
        ReportError::Malformed(_) => Problem::bad_request(error),
        ReportError::Incomplete(lacking) => {
            Problem::new(Code::GrainsIncomplete, &error).naming_grains(lacking)
        }
        ReportError::TooManyMinions | ReportError::TooLarge => Problem::new(Code::TooLarge, error),
        ReportError::Unshared(_) => Problem::new(Code::SourceUnavailable, error),
        ReportError::NotStored(_) => {
            // A minion or a master is not told the cause, so the operator needs it here.
            tracing::warn!(%error, "a change of reported grains is refused");
            Problem::new(Code::SourceUnavailable, error)
        }
    }
}
