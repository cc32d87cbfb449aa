//! What happens to every request around its handler. [`handle`] is the one place that orders it.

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
use super::transport::http1::DeferredResponse;
use crate::value::MinionId;

/// Tidies the path, passes the request to its guard and its handler, and counts the answer.
pub async fn handle(
    app: &Arc<App>,
    router: &TowerToHyperService<Router>,
    mut request: Request<Incoming>,
) -> Response {
    let started = Instant::now();
    drop_trailing_slash(request.uri_mut());
    let (kind, plain_read) = classify(&request);
    let response = match plain_read {
        Some(id) => read_pillar(app, id, request).await.into_response(),
        None => router.call(request).await.into_response(),
    };
    let Some(deferred) = DeferredResponse::take_from(&response) else {
        app.request_metrics.count(kind, &response, Some(started));
        return response;
    };
    let app = app.clone();
    DeferredResponse::new(deferred.inspect(move |response| app.request_metrics.count(kind, response, None)))
        .into_response()
}

/// What the metrics count the request as. For a `GET` of a pillar with a valid id that needs no decoding, this also
/// gives the id.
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

/// Calls the same guard and handler as the router would. Going through the router costs a 304 more than they do.
async fn read_pillar<B>(app: &Arc<App>, id: MinionId, request: Request<B>) -> Result<Response, Problem> {
    let (head, _) = request.into_parts();
    let auth = guard::admit(app, &head.headers, head.uri.path(), Audience::Minion(&id)).await?;
    let query = head.uri.query().map_or(Ok(Parameters(Default::default())), |_| Parameters::of(&head.uri))?;
    get_pillar(State(app.clone()), auth, Id(id), query, head.headers).await
}
