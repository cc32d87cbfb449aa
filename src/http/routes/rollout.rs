//! `GET /rollout` tells which minions hold their current pillar.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::app::App;
use crate::http::extract::{Parameters, flag};
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::Problem;
use crate::inspect::rollout::Rollout;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RolloutQuery {
    /// A compound target, such as `web* and G@os:Debian`. All minions if left out.
    target: Option<String>,
    /// Asks the git remotes, Vault and databases first, so that a change counts although no webhook has announced it.
    #[serde(default, deserialize_with = "flag")]
    verify: Option<bool>,
    /// How many minions of each state to list; all if left out.
    limit: Option<usize>,
}

/// Say which minions hold their current pillar
///
/// A minion holds a pillar once it has itself sent that pillar's ETag. This runs no command and no Python.
#[utoipa::path(get, path = "/rollout", tag = "minions", params(RolloutQuery),
    responses(
        (status = 200, description = "The state of each targeted minion.", body = Rollout),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the configuration or the inventory is broken, or this replica is cut off from Valkey", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_rollout(
    State(app): State<Arc<App>>,
    auth: AuthContext,
    Parameters(query): Parameters<RolloutQuery>,
) -> Result<Json<Rollout>, Problem> {
    let verifies = query.verify == Some(true);
    let states = app.service.rollout(query.target, verifies, auth.credentials.etag_of()).await?;
    Ok(Json(Rollout::of(&states, query.limit.unwrap_or(usize::MAX))))
}
