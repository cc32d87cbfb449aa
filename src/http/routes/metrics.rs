//! `GET /metrics` serves the metrics in Prometheus's text format. Anyone may ask, so no label is a minion's id or a
//! value.
//!
//! Only the metrics of requests are kept in Prometheus's types. The others are built for each scrape from the
//! service's own numbers, so that the service need not know Prometheus.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use itertools::Itertools;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, GaugeVec, IntCounter, Opts, TEXT_FORMAT, TextEncoder};

use crate::http::app::App;
use crate::http::problem::{Code, Problem};
use crate::service::{FleetMetrics, RolloutState};
use crate::sources::Health;

/// Give the metrics, in Prometheus's text format
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics.", body = String, content_type = "text/plain")),
)]
pub async fn get_metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Problem> {
    let (credentials, _) = app.credentials().await?;
    let metrics = app.service.metrics(credentials.etag_of()).await?;
    let internal_error = |error: prometheus::Error| Problem::new(Code::InternalError, error);
    let of_service = service_families(&metrics, credentials.problems.len()).map_err(internal_error)?;
    let of_process = ProcessCollector::for_self().collect();
    let all: Vec<_> = app.request_metrics.collect().chain(of_service).chain(of_process).collect();
    let text = TextEncoder::new().encode_to_string(&all).map_err(internal_error)?;
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text))
}

fn service_families(
    metrics: &FleetMetrics,
    credential_problems: usize,
) -> prometheus::Result<Vec<MetricFamily>> {
    let mut all = Vec::new();
    for (name, value, help) in [
        ("pillard_compiles_total", metrics.compiles, "Pillars compiled."),
        ("pillard_renders_total", metrics.renders, "Files rendered."),
        ("pillard_memo_hits_total", metrics.memo_hits, "Files that the memo saved from being rendered."),
    ] {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        all.extend(counter.collect());
    }
    let of_valkey = metrics.cluster.iter().flat_map(|cluster| {
        [
            ("pillard_valkey_up", cluster.failure.is_none().into(), "1 unless this replica is cut off."),
            (
                "pillard_unshared_hooks",
                cluster.unshared_hooks,
                "Repositories with a webhook that only this replica knows of.",
            ),
        ]
    });
    let gauges = [
        (
            "pillard_ready",
            metrics.is_ready.into(),
            "1 while the roots are there and each remote has a mirror.",
        ),
        ("pillard_known_minions", metrics.known_minions, "Minions that are declared or have reported."),
        ("pillard_failing_minions", metrics.failing_minions, "Minions whose pillar did not compile."),
        (
            "pillard_minions_awaiting_grains",
            metrics.minions_awaiting_grains,
            "Minions whose pillar lacked grains.",
        ),
        (
            "pillard_minions_not_checked",
            metrics.minions_not_checked,
            "Minions whose pillar needs a command or Python, and has not been read since it changed.",
        ),
        (
            "pillard_longest_behind_seconds",
            metrics.rollout.longest_behind.as_secs() as usize,
            "The longest time for which a minion has been behind its current pillar.",
        ),
        ("pillard_waiters", metrics.waiting, "Reads that wait for a change."),
        (
            "pillard_rejected_edits",
            metrics.rejected_edits,
            "Broken edits of the configuration or the inventory.",
        ),
        (
            "pillard_credential_problems",
            credential_problems,
            "Secrets, revocations or certificates that need attention.",
        ),
    ];
    for (name, value, help) in gauges.into_iter().chain(of_valkey) {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value as f64);
        all.extend(gauge.collect());
    }
    let help = "Minions by whether they hold their current pillar.";
    let by_state = GaugeVec::new(Opts::new("pillard_minions", help), &["state"])?;
    for state in RolloutState::ALL {
        by_state.with_label_values(&[state.name()]).set(metrics.rollout.minions[state as usize] as f64);
    }
    all.extend(by_state.collect());
    let gauge_per_source =
        |name: &str, help: &str, value_of: fn(&Health) -> Option<f64>, worst: fn(f64, f64) -> f64| {
            let gauges = GaugeVec::new(Opts::new(name, help), &["kind", "source"])?;
            let values = metrics
                .sources
                .iter()
                .filter_map(|source| Some(([source.kind, &source.name], value_of(source)?)));
            // One repository can be two remotes, such as with different refspecs. They have the same labels, so the
            // gauge shows the worse of their values.
            for (labels, value) in values.into_grouping_map().reduce(|a, _, b| worst(a, b)) {
                gauges.with_label_values(&labels).set(value);
            }
            Ok::<_, prometheus::Error>(gauges.collect())
        };
    all.extend(gauge_per_source(
        "pillard_source_up",
        "1 if the folder is there, or the last fetch or request worked.",
        |source| Some(source.error.is_none().into()),
        f64::min,
    )?);
    all.extend(gauge_per_source(
        "pillard_source_behind",
        "1 while an announced push has yet to be fetched.",
        |source| Some(source.is_behind.into()),
        f64::max,
    )?);
    all.extend(gauge_per_source(
        "pillard_source_age_seconds",
        "The time since it was last verified.",
        |source| Some(source.last_verified?.elapsed().unwrap_or_default().as_secs_f64()),
        f64::max,
    )?);
    // The encoder refuses a family without any metric.
    all.retain(|family| !family.get_metric().is_empty());
    Ok(all)
}
