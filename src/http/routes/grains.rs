//! `/minions/{id}/grains` takes a minion's report of its grains, and shows the grains that its pillar is compiled
//! from. A report is stored before it is acknowledged, so every later read uses it.

use std::sync::Arc;

use axum::extract::{Request as HttpRequest, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::sync::OwnedSemaphorePermit;

use crate::http::accept::accepted_format;
use crate::http::app::App;
use crate::http::extract::{Id, request_for};
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::{Code, Problem};
use crate::http::refusal::problem_for_refusal;
use crate::http::transport::connections::{Connection, Phase};
use crate::http::upload;
use crate::http::upload::Upload;
use crate::service::Request;
use crate::service::grains::{Owner, ReportError};
use crate::value::MinionId;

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
    auth: AuthContext,
    Id(id): Id,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let request =
        Request { key_at_master: auth.key_at_master(&headers)?, ..request_for(id.clone(), &headers)? };
    let grains = app.service.grains(request).await;
    let grains = grains.map_err(|refusal| {
        problem_for_refusal(&refusal, &id, &headers, app.access()).redact_for(&auth.caller)
    })?;
    let format = accepted_format(&headers);
    let body = app
        .large_bodies
        .encode(&id, &grains.into(), format)
        .await
        .map_err(|problem| problem.redact_for(&auth.caller))?;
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
    auth: AuthContext,
    Id(id): Id,
    request: HttpRequest,
) -> Result<StatusCode, Problem> {
    let sender = Owner { in_folder: auth.signed_by, at_master: auth.key_at_master(request.headers())? };
    let (upload, _permit) = read_body(&app, &id, request).await?;
    match app.service.report(id, upload, sender).await {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(error) => Err(problem_for_report_error(error).redact_for(&auth.caller)),
    }
}

/// Reads a body of grains. A large one comes with one of its minion's permits, which the caller holds for as long as
/// it has the body.
pub(super) async fn read_body(
    app: &App,
    id: &MinionId,
    request: HttpRequest,
) -> Result<(Upload, Option<OwnedSemaphorePermit>), Problem> {
    let if_too_large =
        format!("a report has at most {} MiB; leave the largest grains out", MAX_REPORT_BYTES >> 20);
    // A wait for the permit is caused by this minion's other slow transfers, so the client's timeout applies to it.
    Connection::enter(Phase::AwaitingClient);
    let permit = if upload::is_large(&request) { Some(app.large_bodies.permit_for(id).await) } else { None };
    let upload = app.report_uploads.read(request, MAX_REPORT_BYTES, &if_too_large).await?;
    Ok((upload, permit))
}

pub(super) fn problem_for_report_error(error: ReportError) -> Problem {
    match &error {
        ReportError::Malformed(_) => Problem::bad_request(error),
        ReportError::Incomplete(lacking) => Problem::new(Code::GrainsIncomplete, &error).with_grains(lacking),
        ReportError::TooManyMinions | ReportError::TooLarge => Problem::new(Code::TooLarge, error),
        ReportError::NotAttempted(error) => (*error).into(),
        ReportError::Unshared(_) => Problem::new(Code::SourceUnavailable, error),
        ReportError::NotStored(_) => {
            // A minion or a master is not told the cause, so the operator needs it here.
            tracing::warn!(%error, "a change of reported grains is refused");
            Problem::new(Code::SourceUnavailable, error)
        }
    }
}
