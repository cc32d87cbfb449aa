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
use crate::http::problem::Problem;
use crate::inspect::rollout::{self, timestamp};

const MAX_PAGE: usize = 10_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MinionsQuery {
    /// A compound target, such as `web* and G@os:Debian`.
    target: Option<String>,
    /// Lists only the minions in this state.
    #[param(inline)]
    state: Option<rollout::State>,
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
    state: rollout::State,
    /// RFC 3339. Since when it has held its current pillar, or has not. Null if it has not been seen.
    since: Option<String>,
    /// RFC 3339. When it last asked for its pillar. Null if it has not been seen.
    last_seen: Option<String>,
}

/// List the known minions
///
/// Those in the inventory, those that have reported their grains, and those that have asked for their pillar within a
/// day.
#[utoipa::path(get, path = "/minions", tag = "minions", params(MinionsQuery),
    responses(
        (status = 200, description = "One page.", body = MinionPage),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the configuration or the inventory is broken, or this replica is cut off from Valkey", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn list_minions(
    State(app): State<Arc<App>>,
    auth: AuthContext,
    Parameters(query): Parameters<MinionsQuery>,
) -> Result<Json<MinionPage>, Problem> {
    let limit = query.limit.unwrap_or(1000);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Problem::bad_request(format!("`limit` is out of range; give 1 to {MAX_PAGE}")));
    }
    let mut known = app.service.known_minions(query.target).await?;
    let mut total = known.len();
    let is_after = |id: &str| query.after.as_ref().is_none_or(|after| id > after.as_str());
    // Without a filter, only this page needs states. The one minion beyond it tells that there is another page.
    if query.state.is_none() {
        known.retain(|minion| is_after(minion.id.as_text()));
        known.truncate(limit + 1);
    }
    let ids = known.iter().map(|minion| minion.id.clone()).collect();
    let states = app.service.states(ids, false, auth.credentials.etag_of()).await?;
    let rows = known.iter().zip(states).map(|(known, state)| Minion {
        id: known.id.as_text().to_string(),
        declared: known.is_declared,
        reported: known.has_reported,
        state: state.state.into(),
        since: state.since.map(timestamp),
        last_seen: state.last_seen.map(timestamp),
    });
    let mut minions: Vec<_> = rows.collect();
    if let Some(state) = query.state {
        minions.retain(|minion| minion.state == state);
        total = minions.len();
        minions.retain(|minion| is_after(&minion.id));
    }
    let has_more = minions.len() > limit;
    minions.truncate(limit);
    let next = minions.last().filter(|_| has_more).map(|last| last.id.clone());
    Ok(Json(MinionPage { minions, total, next }))
}

/// Forget what a minion reported
///
/// It is then `unseen` until it asks again. What the inventory declares for it stays.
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
