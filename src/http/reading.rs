//! Gets a read its pillar, on the thread that took the request if that needs no waiting.

use std::sync::Arc;
use std::time::Instant;

use super::app::{App, Queue};
use super::problem::Problem;
use crate::cluster::Cluster;
use crate::fleet::{Reading, Request};
use crate::pillar::Refusal;
use crate::source::Snapshot;

impl App {
    /// `unchanged` is what the barrier's fast path has said since the request came.
    pub(super) async fn read(
        &self,
        request: &Request,
        unchanged: Option<Arc<Snapshot>>,
    ) -> Result<Reading, Problem> {
        match self.fleet.cluster() {
            None => self.read_here(request, unchanged).await,
            // Boxed, so that a server without Valkey does not pay for its size.
            Some(cluster) => Box::pin(self.read_in_step(cluster, request, unchanged)).await,
        }
    }

    async fn read_in_step(
        &self,
        cluster: &Cluster,
        request: &Request,
        unchanged: Option<Arc<Snapshot>>,
    ) -> Result<Reading, Problem> {
        // A replica that is known to be cut off does not make each read wait for Valkey again.
        let known_failure = cluster.failure();
        let is_known = known_failure.is_some();
        let Some(cause) = (if is_known { known_failure } else { cluster.catch_up().await.err() }) else {
            return self.read_here(request, unchanged).await;
        };
        let mut reading = self.read_here(&Request { is_cut_off: true, ..request.clone() }, unchanged).await?;
        let lacks_latest_report = match reading.refusal() {
            Some(Refusal::GrainsRequired(_)) => request.digest.is_none(),
            Some(Refusal::UnknownDigest | Refusal::SourceUnavailable(_)) => false,
            _ => return Ok(reading),
        };
        if is_known && cluster.catch_up().await.is_ok() {
            return self.read_here(request, None).await;
        }
        if lacks_latest_report {
            reading.pillar = Err(cause.into());
        }
        Ok(reading)
    }

    async fn read_here(
        &self,
        request: &Request,
        unchanged: Option<Arc<Snapshot>>,
    ) -> Result<Reading, Problem> {
        if let Some(reading) = unchanged.and_then(|snapshot| self.fleet.read_if_ready(request, snapshot)) {
            return Ok(reading);
        }
        let (request, asked_at) = (request.clone(), Instant::now());
        self.blocking(Queue::Minion(request.id.clone()), move |fleet| fleet.read_since(&request, asked_at))
            .await
    }
}
