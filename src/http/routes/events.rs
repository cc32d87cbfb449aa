//! `GET /events`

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

/// How soon a stream with nothing to say ends after its token has.
const TOKEN_CHECK_INTERVAL: Duration = Duration::from_secs(1);

struct Feed {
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
    let batches = stream::unfold(Some(Feed { app, subscriber, headers }), async |feed: Option<Feed>| {
        Connection::enter(if feed.is_some() { Phase::Handling } else { Phase::Answering });
        Some(feed?.next().await)
    });
    let events =
        stream::iter([Ok(Event::default().comment("following"))]).chain(batches.flat_map(stream::iter));
    // nginx would hold the events back.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new())))
}

impl Feed {
    /// Some events, and itself unless they are the last.
    async fn next(self) -> (Vec<Result<Event, axum::Error>>, Option<Self>) {
        let goes_on = tokio::select! {
            _ = tokio::time::timeout(TOKEN_CHECK_INTERVAL, self.subscriber.notified()) => true,
            () = self.app.draining() => false,
        };
        let changed = self.subscriber.take_changed();
        if let Err(problem) = guard::admit(&self.app, &self.headers, "/events", Audience::Operator).await {
            return (vec![Event::default().event("refused").json_data(problem)], None);
        }
        // One who reads these slowly is not kept for ever.
        Connection::enter(Phase::AwaitingClient);
        let events = changed
            .iter()
            .map(|id| Event::default().event("changed").json_data(json!({"id": id.as_text().as_str()})));
        (events.collect(), goes_on.then_some(self))
    }
}
