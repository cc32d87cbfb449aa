//! The routes, in four groups by who may use them. The guard belongs to the group, so a handler cannot forget it.
//! One registration feeds both the router and the OpenAPI document.
//!
//! The doc comments of handlers, and of their parameter and response types, are the text of that document.

mod events;
mod explain;
mod grains;
mod health;
pub mod hooks;
mod master_cache;
mod metrics;
mod minions;
pub mod pillar;
mod preview;
mod query;
mod rollout;
mod status;

use std::sync::Arc;

use axum::middleware::from_extractor_with_state;
use axum::routing::get;
use axum::{Json, Router};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::middleware::guard;
use super::problem::{Code, Problem};
use super::{App, openapi, ui};

pub type Routes = OpenApiRouter<Arc<App>>;

/// The routes that the minion in the path may use, as may a master or an operator.
pub fn minion_routes() -> Routes {
    Routes::new()
        .routes(routes!(pillar::get_pillar))
        .routes(routes!(grains::get_grains, grains::put_grains))
        .routes(routes!(preview::post_preview))
}

/// The routes that a master or an operator may use.
pub fn master_routes() -> Routes {
    Routes::new().routes(routes!(master_cache::get_master_cache, master_cache::patch_master_cache))
}

pub fn operator_routes() -> Routes {
    Routes::new()
        .routes(routes!(minions::list_minions))
        .routes(routes!(minions::delete_minion))
        .routes(routes!(rollout::get_rollout))
        .routes(routes!(query::get_query))
        .routes(routes!(explain::get_explanation))
        .routes(routes!(explain::get_keys))
        .routes(routes!(events::get_events))
        .routes(routes!(status::get_status))
}

/// The routes without a guard. They show no minion's id and no value, and the webhooks check their own secret.
pub fn public_routes() -> Routes {
    Routes::new()
        .routes(routes!(hooks::post_gitlab_hook))
        .routes(routes!(hooks::post_github_hook))
        .routes(routes!(hooks::post_gitea_hook))
        .routes(routes!(hooks::post_bitbucket_hook))
        .routes(routes!(hooks::post_plain_hook))
        .routes(routes!(health::get_health))
        .routes(routes!(health::get_readiness))
        .routes(routes!(metrics::get_metrics))
        .routes(routes!(ui::get_page))
        .merge(ui::files())
}

pub fn router(app: Arc<App>) -> Router {
    let with_405_fallback = |routes: Routes| {
        Router::from(routes).method_not_allowed_fallback(async || {
            Problem::new(Code::MethodNotAllowed, "this route does not take that method; see the Allow header")
        })
    };
    let minion = with_405_fallback(minion_routes())
        .route_layer(from_extractor_with_state::<guard::MinionGuard, _>(app.clone()));
    let master = with_405_fallback(master_routes())
        .route_layer(from_extractor_with_state::<guard::MasterGuard, _>(app.clone()));
    // The fallback is behind the operators' guard too, so nobody else even learns that a route does not exist.
    let operator = with_405_fallback(operator_routes())
        .fallback(async || {
            Problem::new(Code::NoSuchRoute, "there is no such route; /openapi.json lists them")
        })
        .layer(from_extractor_with_state::<guard::OperatorGuard, _>(app.clone()));
    let document = Json(openapi());
    let public = with_405_fallback(public_routes().route("/openapi.json", get(document)));
    operator.merge(minion).merge(master).merge(public).with_state(app)
}
