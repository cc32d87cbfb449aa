//! Takes one admitted request for a pillar through the service, and records it for the audit log and the rollout.
//!
//! With `wait` and `If-None-Match`, the response is delayed. The pillar is then read again each time that it may
//! have changed, until the result is not a 304 or the time is up. The guard checks the token again for each of those
//! reads.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::http::header::IF_NONE_MATCH;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use tracing::Instrument;

use super::PillarQuery;
use super::answer::Answer;
use crate::auth::Caller;
use crate::http::accept::accepted_format;
use crate::http::app::App;
use crate::http::middleware::guard::{Audience, AuthContext, pillar_path};
use crate::http::middleware::salt_version::SALT_VERSION;
use crate::http::middleware::{audit_log, guard};
use crate::http::problem::Problem;
use crate::service::{Evidence, ReadResult, Request};
use crate::value::{Fingerprint, Format};

pub struct PillarRead {
    pub(super) app: Arc<App>,
    pub(super) request: Request,
    pub(super) query: PillarQuery,
    pub(super) headers: HeaderMap,
    pub(super) format: Format,
    /// Whether the minion itself asks for its whole pillar, so that the request tells which one it holds.
    counts_for_rollout: bool,
    /// With `--log-level debug`, each step of the read is logged in this span.
    pub(super) span: tracing::Span,
}

impl PillarRead {
    pub fn new(
        app: Arc<App>,
        auth: &AuthContext,
        request: Request,
        query: PillarQuery,
        headers: HeaderMap,
    ) -> Self {
        static READS: AtomicU64 = AtomicU64::new(1);
        let minion = request.id.as_text().as_str();
        let span = tracing::debug_span!("read", number = READS.fetch_add(1, Relaxed), minion);
        tracing::debug!(parent: &span, who = auth.caller.to_string(), "admitted");
        let counts_for_rollout = query.key.is_none() && is_minions_own(&auth.caller, &request, &headers);
        Self { app, request, query, format: accepted_format(&headers), headers, counts_for_rollout, span }
    }

    pub async fn read(&self, request: &Request) -> ReadResult {
        self.app.service.read(request).instrument(self.span.clone()).await
    }

    /// The final response of a read that does not wait for a change.
    pub async fn answer(&self, auth: &AuthContext, result: &ReadResult) -> Response {
        let answer = self.respond(auth, result).await;
        if self.counts_for_rollout {
            let evidence = self.evidence(auth, &answer, result);
            self.app.service.note_request(&self.request, result, self.format, evidence).await;
        }
        self.log(auth, &answer.response, result);
        answer.response
    }

    /// Returns the first response that is not a 304. The 304 is returned once the time is up or the server shuts
    /// down.
    pub(super) async fn wait_for_change(&self, longest_wait: Duration) -> Result<Response, Problem> {
        let Self { app, request, .. } = self;
        let end = Instant::now() + longest_wait;
        let wait = app.service.begin_wait(request);
        let mut confirmed = None;
        loop {
            // The future is boxed, because thousands of requests wait at once and only a few of them are reading.
            let (token_time_left, answer, result) =
                Box::pin(wait.read(self.read_during_wait(confirmed))).await?;
            confirmed = answer.confirmed();
            if confirmed.is_none() || Instant::now() >= end || *app.is_draining.borrow() {
                return Ok(answer.response);
            }
            drop(answer);
            let changed = app.service.changed_since(&wait, result);
            // Waking when the token expires lets the guard refuse the request then.
            let time_left = end.saturating_duration_since(Instant::now()).min(token_time_left);
            tokio::select! {
                _ = tokio::time::timeout(time_left, changed) => {}
                () = app.draining() => {}
            }
        }
    }

    /// One read of a long poll. It runs no command and asks no database if the last poll of those is recent enough.
    /// `confirmed` is the ETag that the read before it found to be current. Returns how long the token stays valid, the
    /// answer, and the result that the answer was made from.
    async fn read_during_wait(
        &self,
        confirmed: Option<Fingerprint>,
    ) -> Result<(Duration, Answer, ReadResult), Problem> {
        let Self { app, request, headers, .. } = self;
        let is_first = confirmed.is_none();
        let auth =
            guard::admit(app, headers, &pillar_path(&request.id), Audience::Minion(&request.id)).await?;
        // If the request asks to recompute volatile inputs, only its first read does so, and not each wake-up.
        let polling = Request {
            accepts_last_poll: true,
            accepts_polled_lookups: true,
            recomputes: request.recomputes && is_first,
            ..request.clone()
        };
        let arrived = Instant::now();
        let mut result = self.read(&polling).await;
        let mut answer = self.respond(&auth, &result).await;
        // The client's copy may be newer than the last poll. So if the two differ, only a read that asks the sources
        // again can tell whether the copy is outdated. A body always comes from new look-ups, since the last poll may
        // have been another minion's, and so says nothing of this one's rights.
        let recheck = match &result.pillar {
            _ if answer.confirmed().is_some() => None,
            Ok(pillar) if is_first && pillar.is_volatile() && pillar.started < arrived => {
                Some(request.clone())
            }
            Ok(pillar) if pillar.has_lookups && (is_first || pillar.data.is_ok()) => {
                Some(Request { accepts_polled_lookups: false, recomputes: false, ..polling })
            }
            _ => None,
        };
        if let Some(recheck) = recheck {
            drop(answer);
            result = self.read(&recheck).await;
            answer = self.respond(&auth, &result).await;
        }
        if self.counts_for_rollout {
            let evidence = self.evidence(&auth, &answer, &result);
            match confirmed {
                None => app.service.note_request(request, &result, self.format, evidence).await,
                Some(confirmed) => app.service.note_wake_up(request, confirmed, evidence).await,
            }
        }
        if answer.confirmed().is_some() {
            tracing::debug!(parent: &self.span, "unchanged, so the 304 is held back until the wait ends");
        } else {
            self.log(&auth, &answer.response, &result);
        }
        Ok((auth.time_left(), answer, result))
    }

    fn evidence(&self, auth: &AuthContext, answer: &Answer, result: &ReadResult) -> Evidence {
        let site_revision = || auth.credentials.secrets.keyed_hash(result.snapshot.revision());
        match answer.confirmed() {
            Some(etag) => Evidence::Current { etag, site_revision: result.is_volatile().then(site_revision) },
            None if !self.headers.contains_key(IF_NONE_MATCH) => {
                Evidence::Unconditional { served: answer.etag }
            }
            None if answer.etag.is_some() => Evidence::Outdated,
            None => Evidence::Refused,
        }
    }

    fn log(&self, auth: &AuthContext, response: &Response, result: &ReadResult) {
        tracing::debug!(parent: &self.span, status = response.status().as_u16(), "answered");
        if response.status() == StatusCode::OK {
            audit_log::log_served_pillar(auth, &self.request, self.query.key.as_deref(), result);
        }
    }
}

/// The ETag `*` matches any pillar, and a preview is of other grains, so neither tells what the minion holds.
fn is_minions_own(caller: &Caller, request: &Request, headers: &HeaderMap) -> bool {
    let etags = headers.get(IF_NONE_MATCH);
    let is_minion = match caller {
        // Without tokens, a minion is known only by how it asks: with an ETag, and without a master's headers.
        Caller::Anyone => {
            etags.is_some() && request.key_at_master.is_none() && !headers.contains_key(SALT_VERSION)
        }
        Caller::Authenticated { .. } => caller.is_minion(),
    };
    is_minion && request.preview.is_none() && etags.is_none_or(|etags| etags != "*")
}
