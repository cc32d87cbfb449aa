//! What happens to every request before and after its handler. [`handle`] is the one place that orders these steps.
//!
//! Most requests are reads of a pillar that end in a 304. They take a fast path, which calls the guard and the
//! handler directly. All other requests go through axum's router, where the guards are layers.

pub mod audit_log;
mod browsers;
pub mod guard;
pub mod request_metrics;
pub mod salt_version;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::http::{Method, Request};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use self::guard::Audience;
use self::request_metrics::RequestKind;
use super::App;
use super::extract::{Id, Parameters, drop_trailing_slash};
use super::problem::Problem;
use super::routes::pillar::get_pillar;
use super::transport::http1::DelayedResponse;
use crate::value::MinionId;

/// Drops a trailing slash from the path, passes the request to its guard and its handler, and counts the response.
pub async fn handle(
    app: &Arc<App>,
    router: &TowerToHyperService<Router>,
    mut request: Request<Incoming>,
) -> Response {
    let started = Instant::now();
    drop_trailing_slash(request.uri_mut());
    let (kind, fast_path_id) = classify(&request);
    let response = match fast_path_id {
        Some(id) => fast_path(app, id, request).await.unwrap_or_else(|problem| {
            let response = problem.into_response();
            tracing::debug!(status = response.status().as_u16(), "a read was refused before it began");
            response
        }),
        None => router.call(request).await.into_response(),
    };
    let Some(delayed) = DelayedResponse::take_from(&response) else {
        app.request_metrics.count(kind, &response, started);
        return response;
    };
    // A delayed response is counted once it is ready.
    let app = app.clone();
    let counted = delayed.inspect(move |response| app.request_metrics.count(kind, response, started));
    DelayedResponse::new(counted).into_response()
}

/// Returns what the metrics count the request as, and the minion's id if the request can take the fast path. That is
/// a `GET` of a pillar whose id is valid and needs no percent-decoding.
fn classify<B>(request: &Request<B>) -> (Option<RequestKind>, Option<MinionId>) {
    let path = request.uri().path();
    let of_minion = path.strip_prefix("/minions/").and_then(|rest| rest.split_once('/'));
    match (request.method(), of_minion) {
        (&Method::GET, Some((id, "pillar"))) if !id.contains('%') => {
            (Some(RequestKind::Read), id.parse().ok())
        }
        (&Method::GET | &Method::HEAD, Some((_, "pillar"))) => (Some(RequestKind::Read), None),
        (&Method::PUT, Some((_, "grains"))) => (Some(RequestKind::Report), None),
        (&Method::POST, _) if path.starts_with("/hooks/") => (Some(RequestKind::Hook), None),
        _ => (None, None),
    }
}

/// Calls the same guard and handler as the router would. For a 304, the router would cost more than both of them.
async fn fast_path<B>(app: &Arc<App>, id: MinionId, request: Request<B>) -> Result<Response, Problem> {
    let (head, _) = request.into_parts();
    let auth = guard::admit(app, &head.headers, head.uri.path(), Audience::Minion(&id)).await?;
    let query = match head.uri.query() {
        Some(_) => Parameters::of(&head.uri)?,
        None => Parameters(Default::default()),
    };
    get_pillar(State(app.clone()), auth, Id(id), query, head.headers).await
}
