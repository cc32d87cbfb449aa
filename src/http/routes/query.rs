//! `GET /query` tells which minions have a key, in groups that have the same value.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use serde::Deserialize;
use utoipa::IntoParams;

use super::pillar::delimiter;
use crate::compiler::CompileContext;
use crate::compiler::inputs::Environments;
use crate::http::app::App;
use crate::http::extract::{Parameters, flag};
use crate::http::middleware::audit_log;
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::Problem;
use crate::inspect::query::{QueryAnswer, Search};
use crate::service::ReadResult;
use crate::value::MinionId;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct KeySearch {
    /// As in `users:deploy:shell`. A step may be `*`, which stands for each key of a mapping or item of a list.
    key: String,
    /// A compound target, such as `web* and G@os:Debian`. All minions if left out.
    target: Option<String>,
    /// What stands between the steps of `key`; `:` if left out.
    delimiter: Option<String>,
    /// Reads this environment alone.
    pillarenv: Option<String>,
    /// As in Salt.
    saltenv: Option<String>,
    /// Gives each group's value, and writes a line for it in the audit log.
    #[serde(default, deserialize_with = "flag")]
    show_values: Option<bool>,
}

/// Say which minions have a key
///
/// They are grouped by equal value, with the lines that set it. This runs no command and no Python, so a minion that
/// needs one counts as it was last read.
#[utoipa::path(get, path = "/query", tag = "minions", params(KeySearch),
    responses(
        (status = 200, description = "The groups, without their values unless those were asked for.", body = QueryAnswer),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 404, description = "`no-such-environment`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the configuration or the inventory is broken, or this replica is cut off from Valkey", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_query(
    State(app): State<Arc<App>>,
    auth: AuthContext,
    Parameters(query): Parameters<KeySearch>,
) -> Result<impl IntoResponse, Problem> {
    let environments = Environments::new(query.pillarenv.as_deref(), query.saltenv.as_deref())
        .map_err(Problem::bad_request)?;
    let mut search =
        Search::new(&query.key, delimiter(query.delimiter.as_deref())?).map_err(Problem::bad_request)?;
    let shows_values = query.show_values == Some(true);
    let search_all = move |context: &CompileContext, results: Vec<(MinionId, ReadResult)>| {
        for (id, result) in &results {
            search.add(id.as_text(), result.pillar.as_deref())?;
        }
        Ok::<_, String>(search.finish(context, shows_values))
    };
    let answer = app.service.inspect_fleet(query.target, environments.clone(), search_all).await?;
    let answer = answer.map_err(Problem::bad_request)?;
    for group in answer.groups.iter().filter(|_| shows_values) {
        audit_log::log_shown_value(&auth.caller, &query.key, &environments, group);
    }
    Ok(([(CACHE_CONTROL, "no-store")], Json(answer)))
}
