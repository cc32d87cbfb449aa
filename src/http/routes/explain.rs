//! `/minions/{id}/explain` says where a key of a pillar comes from, and `/minions/{id}/keys` lists the keys of a
//! mapping. Neither shows a value, so the web page can browse a pillar without fetching its secrets.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use utoipa::IntoParams;

use super::pillar::{delimiter, look_up};
use crate::compiler::inputs::{CompileContext, Environments};
use crate::http::app::App;
use crate::http::extract::{Id, Parameters, request_for};
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::{Code, Problem};
use crate::http::refusal;
use crate::inspect::explain::{Explanation, explain};
use crate::inspect::keys::{Key, keys_of};
use crate::service::{Pillar, Request};
use crate::sources::Snapshot;
use crate::value::MinionId;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct KeyQuery {
    /// As in `users:deploy:groups:0`. The whole pillar if left out.
    key: Option<String>,
    /// What stands between the steps of `key`; `:` if left out.
    delimiter: Option<String>,
    /// Reads this environment alone.
    pillarenv: Option<String>,
    /// As in Salt.
    saltenv: Option<String>,
}

/// Declares one of the two routes, which have the same parameters and the same problems.
macro_rules! key_route {
    ($path:literal, $body:ty, $handler:item) => {
        #[utoipa::path(get, path = $path, tag = "pillar",
            params(
                ("id" = String, Path, description = "The minion's id."),
                KeyQuery,
                ("Grains-Digest" = Option<String>, Header, description = "SHA-256, in hex, of the grains report to compile from, or `latest`. If left out, the latest is used, except under `inventory_complete`."),
            ),
            responses(
                (status = 200, description = "The answer, which holds no value.", body = $body),
                (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
                (status = 404, description = "`no-such-key` or `no-such-environment`", body = Problem, content_type = "application/problem+json"),
                (status = 409, description = "`grains-required`", body = Problem, content_type = "application/problem+json"),
                (status = 422, description = "`compile-failed` or `schema-violation`", body = Problem, content_type = "application/problem+json"),
                (status = 503, description = "`source-unavailable`", body = Problem, content_type = "application/problem+json"),
            ),
        )]
        $handler
    };
}

key_route! { "/minions/{id}/explain", Explanation,
    /// Say where a value comes from
    ///
    /// The pillar is compiled once more for this, without the memo. For a missing key, the 404 has `nearest`,
    /// `environments` and `files`.
    pub async fn get_explanation(
        State(app): State<Arc<App>>,
        auth: AuthContext,
        Id(id): Id,
        Parameters(query): Parameters<KeyQuery>,
        headers: HeaderMap,
    ) -> Result<Json<Explanation>, Problem> {
        with_pillar(&app, auth, id, query, &headers, explanation).await
    }
}

key_route! { "/minions/{id}/keys", Vec<Key>,
    /// List the keys of a pillar, or of one mapping in it
    ///
    /// With their kinds and the lines that set them. The list is empty for what is not a mapping.
    pub async fn get_keys(
        State(app): State<Arc<App>>,
        auth: AuthContext,
        Id(id): Id,
        Parameters(query): Parameters<KeyQuery>,
        headers: HeaderMap,
    ) -> Result<Json<Vec<Key>>, Problem> {
        with_pillar(&app, auth, id, query, &headers, keys).await
    }
}

fn explanation(
    context: &CompileContext,
    snapshot: &Snapshot,
    _: &Pillar,
    query: &KeyQuery,
) -> Result<Explanation, Problem> {
    let explained = explain(context, snapshot, query.key.as_deref(), delimiter(query.delimiter.as_deref())?);
    explained.compiled.pillar.map_err(|cause| Problem::from_compile_error(&cause))?;
    let Some(missing) = explained.missing else { return Ok(explained.explanation) };
    let hint = missing.nearest.as_ref().map_or(String::new(), |key| format!("the nearest is {key:?}, and "));
    let key = query.key.as_deref().unwrap_or_default();
    let detail =
        format!("the pillar has no key {key:?}; {hint}`environments` and `files` say where it is set");
    Err(Problem::new(Code::NoSuchKey, detail).with_suggestions(missing))
}

fn keys(
    context: &CompileContext,
    _: &Snapshot,
    pillar: &Pillar,
    query: &KeyQuery,
) -> Result<Vec<Key>, Problem> {
    let Ok(data) = &pillar.data else { return Ok(Vec::new()) };
    let value = query.key.as_ref().map_or(Ok(data), |key| look_up(data, key, query.delimiter.as_deref()))?;
    Ok(value.as_map().map(|map| keys_of(map, context)).unwrap_or_default())
}

/// Reads the pillar as a minion would, so that it is refused for the same reasons. Then runs `inspect` on the
/// snapshot of that read.
async fn with_pillar<T: Send + 'static>(
    app: &App,
    auth: AuthContext,
    id: MinionId,
    query: KeyQuery,
    headers: &HeaderMap,
    inspect: fn(&CompileContext, &Snapshot, &Pillar, &KeyQuery) -> Result<T, Problem>,
) -> Result<Json<T>, Problem> {
    delimiter(query.delimiter.as_deref())?;
    let environments = Environments::new(query.pillarenv.as_deref(), query.saltenv.as_deref())
        .map_err(Problem::bad_request)?;
    let request = Request { environments, ..request_for(id.clone(), headers)? };
    auth.check_environments(app, &request)?;
    let refused = |why| refusal::problem_for_refusal(&why, &id, headers, app.access());
    let result = app.service.read(&request).await;
    let pillar = result.pillar.map_err(refused)?;
    if let Err(refusal) = &pillar.data {
        let commit =
            pillar.failure().and_then(|cause| app.service.commit_of(cause, &request, &result.snapshot));
        return Err(refused(refusal.clone()).with_commit(commit));
    }
    let inspect =
        move |context: &CompileContext, snapshot: &Snapshot| inspect(context, snapshot, &pillar, &query);
    app.service.inspect(request, result.snapshot, inspect).await.map_err(refused)?.map(Json)
}
