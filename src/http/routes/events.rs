//! `GET /events` streams the ids of minions whose pillar has changed, as server-sent events.
//!
//! A stream can outlive its token, so the guard checks the token again before each batch of events.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::http::app::App;
use crate::http::middleware::guard;
use crate::http::middleware::guard::{Audience, AuthContext};
use crate::http::problem::Problem;
use crate::http::transport::connections::{Connection, Phase};
use crate::service::Subscriber;

/// How often an idle stream checks its token, and so how soon it ends once that has expired or been revoked.
const TOKEN_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The state of one client's stream. It keeps the request's headers for the guard.
struct EventStream {
    app: Arc<App>,
    subscriber: Arc<Subscriber>,
    headers: HeaderMap,
}

/// Follow whose pillar changes
///
/// Server-sent events, for each change made after the head of the answer has come. There is no history.
/// `changed` has the data `{"id": ...}`. When the token ends, `refused` has a problem, and the stream ends.
#[utoipa::path(get, path = "/events", tag = "minions",
    responses((status = 200, description = "The stream.", body = String, content_type = "text/event-stream")),
)]
pub async fn get_events(
    State(app): State<Arc<App>>,
    _: AuthContext,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    let subscriber = app.service.subscribe().await?;
    let batches =
        stream::unfold(Some(EventStream { app, subscriber, headers }), async |state: Option<EventStream>| {
            // hyper asks for the next batch, so the client has kept up. Waiting for a change must not time out.
            Connection::enter(if state.is_some() { Phase::Handling } else { Phase::Answering });
            Some(state?.next_batch().await)
        });
    let events =
        stream::iter([Ok(Event::default().comment("following"))]).chain(batches.flat_map(stream::iter));
    // Without this header, nginx would buffer the events.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new())))
}

impl EventStream {
    /// Waits for the next events, of which there may be none. Also returns `self`, unless the stream ends after them.
    async fn next_batch(self) -> (Vec<Result<Event, axum::Error>>, Option<Self>) {
        let stays_open = tokio::select! {
            _ = tokio::time::timeout(TOKEN_CHECK_INTERVAL, self.subscriber.notified()) => true,
            () = self.app.draining() => false,
        };
        let changed = self.subscriber.take_changed();
        if let Err(problem) = guard::admit(&self.app, &self.headers, "/events", Audience::Operator).await {
            return (vec![Event::default().event("refused").json_data(problem)], None);
        }
        // This starts the client's timeout, so that the connection is closed if the client stops reading.
        Connection::enter(Phase::AwaitingClient);
        let events = changed
            .iter()
            .map(|id| Event::default().event("changed").json_data(json!({"id": id.as_text().as_str()})));
        (events.collect(), stays_open.then_some(self))
    }
}
