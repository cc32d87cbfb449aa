//! Lists the minions, and those among them that a target matches.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ReadResult, Request, Service};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::Refusal;
use crate::compiler::matchers::Target;
use crate::scheduler::JobError;
use crate::sources::{Freshness, Snapshot};
use crate::value::{Diagnostic, MinionId, Value};

pub struct KnownMinion {
    pub id: MinionId,
    pub is_declared: bool,
    pub has_reported: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("`target` is wrong: {0}")]
    Target(String),
    #[error("the minions that have reported are not known: {0}")]
    ValkeyUnavailable(#[from] ValkeyUnavailable),
    #[error("{0}")]
    NoSuchEnvironment(Refusal),
    #[error("{0}")]
    BrokenFile(Diagnostic),
    #[error("{0}")]
    NotAttempted(Diagnostic),
}

impl From<JobError> for ListError {
    fn from(error: JobError) -> Self {
        Self::NotAttempted(error.into())
    }
}

/// All the minions, sorted by id, and the target to choose from them by.
struct Candidates {
    ids: Vec<MinionId>,
    target: Option<Target>,
    snapshot: Arc<Snapshot>,
}

impl Service {
    /// The minions that match a compound `target`, sorted by id. If that reads the pillar, each minion's is read, and
    /// one that is refused matches nothing.
    pub async fn known_minions(
        self: &Arc<Self>,
        target: Option<String>,
    ) -> Result<Vec<KnownMinion>, ListError> {
        let Candidates { ids, target, snapshot } = self.candidates(target).await?;
        let mut pillars = Vec::new();
        for id in ids.iter().filter(|_| target.as_ref().is_some_and(Target::reads_pillar)) {
            let result = self.read(&Request::latest(id.clone())).await;
            if let Err(Refusal::NotAttempted(cause)) = result.pillar {
                return Err(ListError::NotAttempted(cause));
            }
            pillars.push(Some(data_of(&result).unwrap_or_else(Value::empty_map)));
        }
        let service = self.clone();
        let list = move || {
            let reported: BTreeSet<_> = service.grains.reported_ids().collect();
            let describe = |id: MinionId| KnownMinion {
                is_declared: snapshot.inventory.minions.contains_key(id.as_text()),
                has_reported: reported.contains(&id),
                id,
            };
            let ids = match target {
                Some(target) => service.matching(
                    &target,
                    ids.into_iter().map(Request::latest).collect(),
                    pillars,
                    &snapshot,
                )?,
                None => ids,
            };
            Ok(ids.into_iter().map(describe).collect())
        };
        self.operator_queue.run(list).await?
    }

    /// Like [`Service::known_minions`], but runs no command to read a pillar. A minion whose pillar cannot be had so is
    /// kept, since leaving it out would hide that it may be meant. `request_of` says which grains and pillar to match.
    pub(super) async fn match_without_running(
        self: &Arc<Self>,
        target: Option<String>,
        request_of: impl Fn(&MinionId) -> Request,
    ) -> Result<Vec<MinionId>, ListError> {
        let Candidates { ids, target, snapshot } = self.candidates(target).await?;
        let Some(target) = target else { return Ok(ids) };
        let requests: Vec<_> = ids.iter().map(request_of).collect();
        let results =
            if target.reads_pillar() { self.read_many(requests.clone()).await? } else { Vec::new() };
        let pillars = results.iter().map(data_of).collect();
        let service = self.clone();
        self.operator_queue.run(move || service.matching(&target, requests, pillars, &snapshot)).await?
    }

    async fn candidates(self: &Arc<Self>, target: Option<String>) -> Result<Candidates, ListError> {
        self.sync_with_valkey().await?;
        let snapshot = self.sources.snapshots.after_config_writes().await?.snapshot.clone();
        if let Some(error) = snapshot.site_errors().next() {
            return Err(ListError::BrokenFile(error.clone()));
        }
        let service = self.clone();
        let list = move || {
            let target =
                target.map(|text| Target::parse_strictly(&text, &snapshot.config.settings.nodegroups));
            let target = target.transpose().map_err(ListError::Target)?;
            Ok(Candidates { ids: service.listed_ids(&snapshot), target, snapshot })
        };
        self.operator_queue.run(list).await?
    }

    /// `pillars` has an item for each request if the target reads them, and none otherwise.
    fn matching(
        &self,
        target: &Target,
        requests: Vec<Request>,
        pillars: Vec<Option<Value>>,
        snapshot: &Arc<Snapshot>,
    ) -> Result<Vec<MinionId>, ListError> {
        let mut pillars = pillars.into_iter();
        let mut matching = Vec::new();
        for request in requests {
            let pillar = pillars.next().flatten();
            let resolve = |request: &Request| self.resolve(request, snapshot, Freshness::LastKnown);
            // Newer reports may have pushed out the one that the request names.
            let resolved = resolve(&request).or_else(|_| resolve(&Request::latest(request.id.clone())));
            let (_, context) =
                resolved.map_err(|refusal| ListError::NotAttempted(refusal.to_diagnostic()))?;
            if target.may_match(context, pillar.as_ref()).map_err(ListError::Target)? {
                matching.push(request.id);
            }
        }
        Ok(matching)
    }
}

fn data_of(result: &ReadResult) -> Option<Value> {
    result.pillar.as_ref().ok()?.data.as_ref().ok().cloned()
}
