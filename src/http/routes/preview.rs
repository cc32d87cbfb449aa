//! `POST /minions/{id}/preview` compiles a pillar from the grains in the request's body. Unlike a report, those
//! grains are not stored, so they change nothing for the minion's own reads.

use std::sync::Arc;

use axum::extract::{Request as HttpRequest, State};
use axum::response::Response;

use super::grains::{problem_for_report_error, read_body};
use super::pillar::{PillarQuery, PillarRead, checked_request};
use crate::http::app::App;
use crate::http::extract::{Id, Parameters};
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::Problem;

/// Compile a pillar from the grains in the body
///
/// For grains that are not the minion's own report, as with `salt-run pillar.show_pillar web1 role=db`.
/// Nothing is stored. The parameters and the answer are those of a read, except that it never waits.
#[utoipa::path(post, path = "/minions/{id}/preview", tag = "pillar",
    params(
        ("id" = String, Path, description = "The minion's id."),
        PillarQuery,
        ("Salt-Version" = Option<String>, Header, description = "From a master: its version of Salt, such as `3006.30`. The request is refused unless the major release is `salt_version`."),
    ),
    request_body(content = Object, content_type = "application/json", description = "Grains, as for a report."),
    responses(
        (status = 200, description = "The pillar, or the value at `key`.",
            content((serde_json::Value = "application/json"), (serde_json::Value = "application/msgpack"))),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 404, description = "`no-such-key` or `no-such-environment`", body = Problem, content_type = "application/problem+json"),
        (status = 412, description = "`salt-version-mismatch`", body = Problem, content_type = "application/problem+json"),
        (status = 413, description = "`too-large`", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "`compile-failed` or `schema-violation` or `grains-incomplete`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn post_preview(
    State(app): State<Arc<App>>,
    auth: AuthContext,
    Id(id): Id,
    Parameters(query): Parameters<PillarQuery>,
    http_request: HttpRequest,
) -> Result<Response, Problem> {
    let headers = http_request.headers().clone();
    let mut request = checked_request(&app, &auth, id.clone(), &query, &headers)?;
    let (upload, permit) = read_body(&app, &id, http_request).await?;
    let parsed = app.service.parse_report(id, upload).await;
    // A large response needs one of the same permits, so holding on to this one could block it.
    drop(permit);
    request.preview = Some(parsed.map_err(problem_for_report_error)?);
    let read = PillarRead::new(app, &auth, request.clone(), query, headers);
    Ok(read.answer(&auth, &read.read(&request).await).await)
}
