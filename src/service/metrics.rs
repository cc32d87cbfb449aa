//! What monitoring asks for: readiness, and the figures of `/metrics`. Nothing is compiled or fetched for them,
//! and none names a minion.

use std::sync::Arc;

use super::rollout::RolloutMetrics;
use super::{ClusterStatus, EtagOf, Service};
use crate::compiler::inputs::Environments;
use crate::compiler::pillar::{check_folders, check_has_data};
use crate::scheduler::JobError;
use crate::sources::Health;

pub struct FleetMetrics {
    pub is_ready: bool,
    pub sources: Vec<Health>,
    pub cluster: Option<ClusterStatus>,
    pub known_minions: usize,
    pub failing_minions: usize,
    pub minions_not_checked: usize,
    pub minions_awaiting_grains: usize,
    /// A broken configuration or inventory, and edits that count only after a restart.
    pub rejected_edits: usize,
    pub rollout: RolloutMetrics,
    pub waiting: usize,
    pub compiles: u64,
    pub renders: u64,
    pub memo_hits: u64,
}

impl Service {
    /// Whether the roots are there, and each source is ready. It needs no thread, so no backlog of reads delays it.
    pub async fn is_ready(&self) -> Result<bool, JobError> {
        // A root that is being replaced as a whole is missing for a moment.
        let synced = self.sources.snapshots.after_pending_writes(|pending| pending.path.is_empty()).await?;
        let snapshot = &synced.snapshot;
        Ok(self.sources.is_ready(snapshot)
            && check_has_data(snapshot.files()).is_ok()
            && snapshot.modules.check_readable().is_ok()
            && check_folders(&self.context_of_nobody(snapshot.clone(), Environments::default())).is_ok())
    }

    pub async fn metrics(self: &Arc<Self>, etag_of: EtagOf) -> Result<FleetMetrics, JobError> {
        let is_ready = self.is_ready().await?;
        let service = self.clone();
        self.metrics_queue.run(move || service.collect_metrics(is_ready, &etag_of)).await
    }

    fn collect_metrics(&self, is_ready: bool, etag_of: &EtagOf) -> FleetMetrics {
        let snapshot = self.sources.snapshots.latest();
        let refusals = self.pillars.count_refusals();
        FleetMetrics {
            is_ready,
            sources: self.sources.health(&snapshot),
            cluster: self.replication.as_ref().map(|replication| replication.status()),
            known_minions: self.known_ids(&snapshot).len(),
            failing_minions: refusals.failing,
            minions_not_checked: refusals.not_checked,
            minions_awaiting_grains: refusals.awaiting_grains,
            rejected_edits: snapshot.rejected.len(),
            rollout: self.rollout_metrics(&snapshot, etag_of),
            waiting: self.notifier.waiter_count(),
            compiles: self.pillars.compiles(),
            renders: self.pillars.renderer().renders(),
            memo_hits: self.pillars.renderer().memo_hits(),
        }
    }
}
