//! The Prometheus metrics of requests. Reads, reports and webhooks are counted by their outcome, and reads are timed.

use std::time::Instant;

use axum::http::StatusCode;
use axum::response::Response;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts};

use crate::http::problem::Code;

const BUCKET_SECONDS: [f64; 13] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

/// These counters exist from the start, at zero. An alert on an increase would miss the first event of a counter that
/// only appears with it.
const INITIAL_OUTCOMES: [&str; 8] = [
    "ok",
    "unauthenticated",
    "forbidden",
    "grains-required",
    "compile-failed",
    "schema-violation",
    "source-unavailable",
    "internal-error",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RequestKind {
    Read,
    Report,
    Hook,
}

pub struct RequestMetrics {
    /// Indexed by [`RequestKind`].
    outcomes: [IntCounterVec; 3],
    /// The counter of the commonest outcome, kept here so that a 304 need not look it up by its label.
    not_modified: IntCounter,
    read_seconds: Histogram,
}

impl Default for RequestMetrics {
    fn default() -> Self {
        const VALID: &str = "these names and buckets are valid";
        let outcomes = [
            ("pillard_reads_total", "Reads of a pillar, by `ok`, `not-modified` or the problem's code."),
            ("pillard_reports_total", "Grains reports, by `ok` or the problem's code."),
            ("pillard_hooks_total", "Webhooks, by `ok` or the problem's code."),
        ]
        .map(|(name, help)| IntCounterVec::new(Opts::new(name, help), &["outcome"]).expect(VALID));
        for counters in &outcomes {
            for outcome in INITIAL_OUTCOMES {
                // Looking a counter up creates it.
                counters.with_label_values(&[outcome]);
            }
        }
        let help = "How long reads took, not counting those that wait for a change.";
        let options =
            HistogramOpts::new("pillard_read_duration_seconds", help).buckets(BUCKET_SECONDS.into());
        let not_modified = outcomes[RequestKind::Read as usize].with_label_values(&["not-modified"]);
        Self { outcomes, not_modified, read_seconds: Histogram::with_opts(options).expect(VALID) }
    }
}

/// Marks the response of a read with `wait`. That has waited on purpose, and so is not timed.
#[derive(Clone)]
pub struct LongPoll;

impl RequestMetrics {
    /// Counts a response, and times it if it is that of a plain read.
    pub fn count(&self, kind: Option<RequestKind>, response: &Response, started: Instant) {
        let Some(kind) = kind else { return };
        let count = |outcome: &str| self.outcomes[kind as usize].with_label_values(&[outcome]).inc();
        match response.extensions().get::<Code>() {
            Some(code) => count(serde_json::json!(code).as_str().unwrap_or_default()),
            None if response.status() == StatusCode::NOT_MODIFIED => self.not_modified.inc(),
            None => count("ok"),
        }
        if kind == RequestKind::Read && response.extensions().get::<LongPoll>().is_none() {
            self.read_seconds.observe(started.elapsed().as_secs_f64());
        }
    }

    pub fn collect(&self) -> impl Iterator<Item = MetricFamily> {
        self.outcomes.iter().flat_map(Collector::collect).chain(self.read_seconds.collect())
    }
}
