//! `/healthz` and `/readyz` are the liveness and readiness probes. Anyone may ask them, so they show no path, id or
//! value.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;

use crate::http::app::App;
use crate::http::problem::{Code, Problem};
use crate::scheduler::background;

/// Check that the process works
///
/// It fails if a background task has died, which only a restart cures.
#[utoipa::path(get, path = "/healthz", tag = "operations",
    responses(
        (status = 200, description = "It does.", body = String),
        (status = 500, description = "`internal-error`", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_health() -> Result<&'static str, Problem> {
    match background::failed() {
        None => Ok("ok\n"),
        Some(task) => Err(Problem::new(
            Code::InternalError,
            format!("the background task `{task}` has died; restart pillard"),
        )),
    }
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
    if !app.service.is_ready().await? {
        let detail = "a source is missing or has no top file; /status says which";
        return Err(Problem::new(Code::SourceUnavailable, detail));
    }
    Ok("ok\n")
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    #[tokio::test]
    async fn a_background_task_that_dies_fails_the_health_check() {
        assert_eq!(get_health().await.into_response().status(), 200);
        background::spawn("doomed", || panic!("a bug")).unwrap();
        let status = async {
            while get_health().await.is_ok() {
                tokio::task::yield_now().await;
            }
            get_health().await.into_response().status()
        };
        assert_eq!(tokio::time::timeout(std::time::Duration::from_secs(60), status).await.unwrap(), 500);
    }
}
