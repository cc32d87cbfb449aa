//! `GET /metrics`. Anyone may ask, so no label is a minion's id or a value.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use itertools::Itertools;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, GaugeVec, IntCounter, Opts, TEXT_FORMAT, TextEncoder};

use super::app::{App, Queue};
use super::problem::{Code, Problem};
use crate::fleet::{SourceVitals, Vitals};

/// Give the metrics, in Prometheus's text format
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "The metrics.", body = String, content_type = "text/plain")),
)]
pub async fn get_metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Problem> {
    let turn = app.scraping.clone().acquire_owned().await;
    let vitals = app.blocking(Queue::Probes, move |fleet| (fleet.vitals(), drop(turn)).0).await?;
    let unusable_files = app.credentials(None).await?.problems.len();
    let text = families(&vitals, unusable_files).and_then(|own| {
        let all: Vec<_> =
            app.tally.collect().chain(own).chain(ProcessCollector::for_self().collect()).collect();
        TextEncoder::new().encode_to_string(&all)
    });
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text.map_err(|error| Problem::new(Code::InternalError, error))?))
}

fn families(vitals: &Vitals, credential_problems: usize) -> prometheus::Result<Vec<MetricFamily>> {
    let mut all = Vec::new();
    for (name, value, help) in [
        ("pillard_compiles_total", vitals.compiles, "Pillars compiled."),
        ("pillard_renders_total", vitals.renders, "Files rendered."),
        ("pillard_memo_hits_total", vitals.memo_hits, "Files that the memo saved from being rendered."),
    ] {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        all.extend(counter.collect());
    }
    let of_valkey = vitals.sharing.iter().flat_map(|sharing| {
        [
            ("pillard_valkey_up", sharing.failure.is_none().into(), "1 unless this replica is cut off."),
            (
                "pillard_unshared_hooks",
                sharing.unshared_hooks,
                "Repositories with a hook that only this replica knows of.",
            ),
        ]
    });
    let gauges = [
        (
            "pillard_ready",
            vitals.is_ready.into(),
            "1 while the roots are there and each remote has a mirror.",
        ),
        ("pillard_known_minions", vitals.known_minions, "Minions that are declared or have reported."),
        ("pillard_failing_minions", vitals.failing_minions, "Minions whose pillar did not compile."),
        (
            "pillard_minions_awaiting_grains",
            vitals.minions_awaiting_grains,
            "Minions whose pillar lacked grains.",
        ),
        ("pillard_waiters", vitals.waiting, "Reads that wait for a change."),
        (
            "pillard_rejected_edits",
            vitals.rejected_edits,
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
    let by_source = |name: &str,
                     help: &str,
                     value_of: fn(&SourceVitals) -> Option<f64>,
                     worst: fn(f64, f64) -> f64| {
        let gauges = GaugeVec::new(Opts::new(name, help), &["kind", "source"])?;
        let values =
            vitals.sources.iter().filter_map(|source| Some(([source.kind, &source.name], value_of(source)?)));
        // One repository can be two remotes, as with other refspecs.
        for (labels, value) in values.into_grouping_map().reduce(|a, _, b| worst(a, b)) {
            gauges.with_label_values(&labels).set(value);
        }
        Ok::<_, prometheus::Error>(gauges.collect())
    };
    all.extend(by_source(
        "pillard_source_up",
        "1 if the folder is there, or the last fetch worked.",
        |it| Some(it.is_up.into()),
        f64::min,
    )?);
    all.extend(by_source(
        "pillard_source_behind",
        "1 while an announced push has yet to be fetched.",
        |it| Some(it.is_behind.into()),
        f64::max,
    )?);
    all.extend(by_source(
        "pillard_source_age_seconds",
        "The time since it was last verified.",
        |it| Some(it.age?.as_secs_f64()),
        f64::max,
    )?);
    all.retain(|family| !family.get_metric().is_empty());
    Ok(all)
}
