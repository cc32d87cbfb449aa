//! Takes a plain read to its guard and its handler, past the router, which would cost a 304 more than they do.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{Method, Request};
use axum::response::Response;

use super::App;
use super::extract::{Id, Parameters};
use super::guard::Pass;
use super::pillar::get_pillar;
use super::problem::Problem;
use crate::fleet::MinionId;

/// `None` leaves the request to the router, which also decodes ids and refuses those that are invalid.
pub fn minion_read_by<B>(request: &Request<B>) -> Option<MinionId> {
    let id = request.uri().path().strip_prefix("/minions/")?.strip_suffix("/pillar")?;
    (request.method() == Method::GET && !id.contains('%')).then(|| id.parse().ok())?
}

pub async fn read<B>(app: &Arc<App>, id: MinionId, request: Request<B>) -> Result<Response, Problem> {
    let (head, _) = request.into_parts();
    let pass = Pass::authenticate(&head.headers, head.uri.path(), app).await?;
    pass.check_minion(app, head.uri.path(), &id)?;
    let query = head.uri.query().map_or(Ok(Parameters(Default::default())), |_| Parameters::of(&head.uri))?;
    get_pillar(State(app.clone()), pass, Id(id), query, head.headers).await
}
