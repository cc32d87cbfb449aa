//! `GET /minions` lists the known minions, and `DELETE /minions/{id}` forgets one's reports. A page of the list
//! starts after an id and not at an offset, so no minion is skipped or repeated when others come or go between two
//! pages.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::grains::problem_for_report_error;
use crate::http::app::App;
use crate::http::extract::{Id, Parameters};
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::{Code, Problem};
use crate::service::ListError;

const MAX_PAGE: usize = 10_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MinionsQuery {
    /// A compound target, such as `web* and G@os:Debian`.
    target: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// How many to give; 1,000 if left out.
    #[param(minimum = 1, maximum = 10_000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct MinionPage {
    /// Sorted by id.
    minions: Vec<Minion>,
    /// How many there are on all pages together.
    total: usize,
    /// Send this as `after` for the next page. Null on the last one.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Minion {
    id: String,
    /// Whether the inventory lists it.
    declared: bool,
    /// Whether it has reported its grains.
    reported: bool,
}

/// List the known minions
///
/// Those in the inventory, and those that have reported their grains.
#[utoipa::path(get, path = "/minions", tag = "minions", params(MinionsQuery),
    responses(
        (status = 200, description = "One page.", body = MinionPage),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the configuration or the inventory is broken, or this replica is cut off from Valkey", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn list_minions(
    State(app): State<Arc<App>>,
    _: AuthContext,
    Parameters(query): Parameters<MinionsQuery>,
) -> Result<Json<MinionPage>, Problem> {
    let limit = query.limit.unwrap_or(1000);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Problem::bad_request("`limit` is out of range; give 1 to 10000"));
    }
    let known = app.service.known_minions(query.target).await;
    let known = known.map_err(|error| match error {
        ListError::Target(_) => Problem::bad_request(error),
        ListError::ValkeyUnavailable(_) => Problem::new(Code::SourceUnavailable, error),
        ListError::NotAttempted(cause) => Problem::not_attempted(&cause),
        ListError::BrokenFile(cause) => Problem::from_diagnostic(Code::SourceUnavailable, &cause),
    })?;
    let start = match &query.after {
        Some(after) => known.partition_point(|minion| minion.id.as_text().as_str() <= after.as_str()),
        None => 0,
    };
    let rest = &known[start..];
    let page = rest.iter().take(limit);
    let minions: Vec<_> = page
        .map(|known| Minion {
            id: known.id.as_text().to_string(),
            declared: known.is_declared,
            reported: known.has_reported,
        })
        .collect();
    let next = minions.last().filter(|_| rest.len() > limit).map(|last| last.id.clone());
    Ok(Json(MinionPage { minions, total: known.len(), next }))
}

/// Forget what a minion reported
///
/// What the inventory declares for it stays.
#[utoipa::path(delete, path = "/minions/{id}", tag = "minions",
    params(("id" = String, Path, description = "The minion's id.")),
    responses(
        (status = 204, description = "No report of it is left."),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the deletion cannot be stored", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn delete_minion(State(app): State<Arc<App>>, Id(id): Id) -> Result<StatusCode, Problem> {
    app.service.forget(id).await.map_err(problem_for_report_error)?;
    Ok(StatusCode::NO_CONTENT)
}
