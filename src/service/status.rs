//! What `/status` reports: the sources, and what is wrong with the site or with any minion's pillar.
//!
//! Every pillar is refreshed first. That runs no command, so a pillar that needs one after an edit cannot be
//! judged. It is listed as not checked, and never taken to be fine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::cache::PillarKey;
use super::request::{check_inventory, declared_grains};
use super::{ClusterStatus, Pillar, Request, Service};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::Refusal;
use crate::compiler::inputs::{GrainDependentInclude, Grains, InputKey};
use crate::compiler::pillar::{check_has_data, site_warnings};
use crate::scheduler::JobError;
use crate::sources::folder::{WatchScope, WatchedPath};
use crate::sources::{Freshness, Snapshot, SourceStatus};
use crate::value::{Diagnostic, Fingerprint, MinionId, Text};

pub struct FleetStatus {
    pub revision: Fingerprint,
    pub sources: Vec<SourceStatus>,
    pub cluster: Option<ClusterStatus>,
    /// What is wrong whoever asks.
    pub site_warnings: Vec<Diagnostic>,
    pub minions: MinionFindings,
    pub known_minions: usize,
    pub compiles: u64,
    pub renders: u64,
    pub waiting: usize,
}

#[derive(Default)]
pub struct MinionFindings {
    pub warnings: BTreeMap<Diagnostic, BTreeSet<MinionId>>,
    pub failing: BTreeMap<MinionId, Failure>,
    /// The minions whose compile stopped at a command or the like, with the place where it did.
    pub not_checked: BTreeMap<MinionId, Failure>,
    pub awaiting_grains: BTreeSet<MinionId>,
    /// The key has the input's name as its cause, and the place that reads it.
    pub volatile: BTreeMap<Diagnostic, VolatileInput>,
    /// The places where minions could get other files by reporting other grains, and which minions.
    pub grain_dependent: BTreeMap<GrainDependentInclude, BTreeSet<MinionId>>,
}

pub struct Failure {
    pub cause: Diagnostic,
    /// The commit that the cause's file is served from, if it is in git.
    pub commit: Option<Text>,
}

#[derive(Default)]
pub struct VolatileInput {
    pub minions: BTreeSet<MinionId>,
    /// The time that it took in each minion's last read.
    pub costs: Vec<Duration>,
}

impl Service {
    pub async fn status(self: &Arc<Self>) -> Result<FleetStatus, JobError> {
        let valkey_failure = self.sync_with_valkey().await.err();
        let snapshot =
            self.sources.snapshots.after_pending_writes(may_change_pillars).await?.snapshot.clone();
        let service = self.clone();
        self.operator_queue.run(move || service.status_of(&snapshot, valkey_failure)).await
    }

    /// What is wrong with the configuration, the inventory and the roots.
    pub(super) fn site_problems(&self, snapshot: &Arc<Snapshot>) -> Vec<Diagnostic> {
        let view = self.sources.view(snapshot.clone(), Freshness::LastKnown);
        let no_data =
            check_has_data(snapshot.files()).err().map(|refusal| Diagnostic::new(refusal.to_string()));
        let warnings = site_warnings(&*view, self.config().python.is_some());
        let of_files = snapshot.rejected.iter().chain(snapshot.inventory.not_returned.values());
        let of_keys = &self.config().access.unfollowed_keys;
        of_files.chain(of_keys).cloned().chain(warnings).chain(no_data).collect()
    }

    fn status_of(&self, snapshot: &Arc<Snapshot>, valkey_failure: Option<ValkeyUnavailable>) -> FleetStatus {
        let mut site_warnings = self.site_problems(snapshot);
        site_warnings.extend(self.webhooks.warning(snapshot));
        site_warnings
            .extend(valkey_failure.map(|cause| Diagnostic::new(format!("this replica is cut off: {cause}"))));
        site_warnings.extend(self.replication.as_ref().and_then(|replication| replication.disagreement()));
        let mut minions = MinionFindings::default();
        for key in self.all_keys(snapshot) {
            if let Some(cause) = &snapshot.config_error {
                minions.failing.insert(key.id, Failure { cause: cause.clone(), commit: None });
            } else if let Some(pillar) = self.refresh(key.clone(), snapshot) {
                self.note_inputs(&mut minions, &key, &pillar, snapshot);
                self.note_outcome(&mut minions, key, &pillar, snapshot);
            }
        }
        FleetStatus {
            revision: snapshot.revision(),
            sources: self.sources.status(&self.sources.view(snapshot.clone(), Freshness::LastKnown)),
            cluster: self.replication.as_ref().map(|replication| replication.status()),
            site_warnings,
            minions,
            known_minions: self.known_ids(snapshot).len(),
            compiles: self.pillars.compiles(),
            renders: self.pillars.renderer().renders(),
            waiting: self.notifier.waiter_count(),
        }
    }

    /// Notes the warnings of a pillar, its volatile inputs, and the grains that decide which files it gets.
    fn note_inputs(
        &self,
        findings: &mut MinionFindings,
        key: &PillarKey,
        pillar: &Pillar,
        snapshot: &Snapshot,
    ) {
        let declared = declared_grains(&key.id, snapshot, self.config());
        for include in
            pillar.dependencies.grain_dependent_includes().filter(|it| declared.can_claim(&it.grain))
        {
            findings.grain_dependent.entry(include.clone()).or_default().insert(key.id.clone());
        }
        for (input, cost) in &pillar.dependencies.volatility.volatile {
            let concerned = findings.volatile.entry(input.clone()).or_default();
            concerned.minions.insert(key.id.clone());
            concerned.costs.extend(cost);
        }
        for warning in pillar.warnings.iter().cloned().chain(self.unused_report(key, pillar, &declared)) {
            findings.warnings.entry(warning).or_default().insert(key.id.clone());
        }
    }

    fn note_outcome(
        &self,
        findings: &mut MinionFindings,
        key: PillarKey,
        pillar: &Pillar,
        snapshot: &Arc<Snapshot>,
    ) {
        let request = Request::from(key);
        let add = |list: &mut BTreeMap<_, _>, cause: &Diagnostic| {
            list.entry(request.id.clone()).or_insert_with(|| self.failure(cause.clone(), &request, snapshot));
        };
        if let Some(cause) = pillar.failure() {
            add(&mut findings.failing, cause);
        } else if let Some(place) = pillar.deferred_at() {
            add(&mut findings.not_checked, place);
        } else if let Err(Refusal::GrainsRequired(_)) = pillar.data {
            match check_inventory(&request.id, snapshot, self.config()) {
                Ok(()) => _ = findings.awaiting_grains.insert(request.id.clone()),
                Err(cause) => add(&mut findings.failing, &cause),
            }
        }
    }

    pub(super) fn failure(&self, cause: Diagnostic, request: &Request, snapshot: &Arc<Snapshot>) -> Failure {
        Failure { commit: self.commit_of(&cause, request, snapshot), cause }
    }

    /// A warning if `inventory_complete` makes a pillar take a grain as absent that its minion has reported.
    fn unused_report(&self, key: &PillarKey, pillar: &Pillar, declared: &Grains) -> Option<Diagnostic> {
        if key.named_report.is_some() || !declared.is_complete() {
            return None;
        }
        let reported = &self.grains.latest(&key.id)?.grains;
        let name = pillar.dependencies.keys().find_map(|input| match input {
            InputKey::Key(data, name) if data.is_grains() => {
                (declared.can_claim(name) && reported.field(name).is_some()).then_some(name)
            }
            _ => None,
        })?;
        Some(Diagnostic::new(format!(
            "the grain `{name}` was reported, but counts as absent for reads without `Grains-Digest`; declare it \
             in the inventory, or remove `inventory_complete`"
        )))
    }
}

/// Whether `/status` waits for this save.
fn may_change_pillars(pending: &WatchedPath) -> bool {
    match pending.target.scope {
        WatchScope::Tree => pending.path.is_empty() || pending.may_hold_sls("*"),
        // A template may read a log that is never closed.
        scope => !scope.is_on_demand(),
    }
}
