//! The HTTP service. One registration of each route feeds both the router and the OpenAPI document.

mod extract;
mod format;
mod grains;
mod health;
mod hooks;
mod host;
mod minions;
mod pillar;
mod problem;
mod refusal;
mod server;
mod status;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router, middleware};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::problem::{Code, Problem};
pub use self::server::Server;
use crate::fleet::Fleet;

#[derive(OpenApi)]
#[openapi(info(
    title = "pillard",
    description = "SaltStack pillar over HTTP, never stale.",
    license(name = "Apache-2.0", identifier = "Apache-2.0")
))]
struct Api;

/// The routes that show ids or values.
fn private_routes() -> OpenApiRouter<Arc<Fleet>> {
    OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(pillar::get_pillar))
        .routes(routes!(grains::get_grains, grains::put_grains))
        .routes(routes!(minions::list_minions))
        .routes(routes!(minions::delete_minion))
        .routes(routes!(status::get_status))
}

/// Hooks come through a proxy under any name, and prove a secret instead.
fn public_routes() -> OpenApiRouter<Arc<Fleet>> {
    OpenApiRouter::new()
        .routes(routes!(hooks::post_gitlab_hook))
        .routes(routes!(hooks::post_github_hook))
        .routes(routes!(hooks::post_gitea_hook))
        .layer(DefaultBodyLimit::max(hooks::MAX_PAYLOAD_BYTES))
        .routes(routes!(health::get_health))
        .routes(routes!(health::get_readiness))
}

pub fn openapi() -> utoipa::openapi::OpenApi {
    private_routes().merge(public_routes()).into_openapi()
}

fn router(fleet: Arc<Fleet>) -> Router {
    let checks_host = middleware::from_extractor_with_state::<host::TrustedHost, _>(fleet.clone());
    Router::from(private_routes().route_layer(checks_host).merge(public_routes()))
        .route("/openapi.json", get(async || Json(openapi())))
        .fallback(async || {
            Problem::new(Code::NoSuchRoute, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(Code::MethodNotAllowed, "this route does not take that method; see the Allow header")
        })
        .layer(DefaultBodyLimit::max(grains::MAX_REPORT_BYTES))
        .with_state(fleet)
}

/// Runs work that may wait or compile, off the threads that answer requests.
async fn blocking<T: Send + 'static>(
    fleet: Arc<Fleet>,
    work: impl FnOnce(&Fleet) -> T + Send + 'static,
) -> Result<T, Problem> {
    let done = tokio::task::spawn_blocking(move || work(&fleet)).await;
    done.map_err(|_| {
        Problem::new(Code::InternalError, "pillard met a bug of its own; please report it, with its log")
    })
}
