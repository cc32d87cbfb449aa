//! `/healthz` and `/readyz`. Anyone may ask, so they show no path, id or value.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;

use super::app::{App, Queue};
use super::problem::{Code, Problem};
use crate::fleet::Fleet;

/// Check that the process answers
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "It does.", body = String)))]
pub async fn get_health() -> &'static str {
    "ok\n"
}

/// Check that the sources are there
///
/// A broken SLS file does not count, nor does a git remote once it has been fetched. It fails from SIGTERM on.
#[utoipa::path(get, path = "/readyz", tag = "operations",
    responses(
        (status = 200, description = "They are.", body = String),
        (status = 503, description = "`source-unavailable`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_readiness(State(app): State<Arc<App>>) -> Result<&'static str, Problem> {
    if app.is_stopping.load(Relaxed) {
        return Err(Problem::new(Code::SourceUnavailable, "this server is stopping; ask another"));
    }
    let is_ready = app.blocking(Queue::Probes, Fleet::is_ready).await?;
    is_ready.then_some("ok\n").ok_or_else(|| {
        Problem::new(Code::SourceUnavailable, "a source is missing or has no top file; /status says which")
    })
}
