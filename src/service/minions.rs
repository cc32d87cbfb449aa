//! Lists the known minions, and those among them that a target matches.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Request, Service};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::Refusal;
use crate::compiler::inputs::{Data, Inputs};
use crate::compiler::matchers::Target;
use crate::limits;
use crate::scheduler::JobError;
use crate::sources::{Freshness, Snapshot};
use crate::value::{Diagnostic, Map, MinionId};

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
    BrokenFile(Diagnostic),
    #[error("{0}")]
    NotAttempted(Diagnostic),
}

impl From<JobError> for ListError {
    fn from(error: JobError) -> Self {
        Self::NotAttempted(error.into())
    }
}

impl Service {
    /// The minions that are declared or have reported, and that match a compound `target`, sorted by id.
    pub async fn known_minions(
        self: &Arc<Self>,
        target: Option<String>,
    ) -> Result<Vec<KnownMinion>, ListError> {
        self.sync_with_valkey().await?;
        let snapshot = self.sources.snapshots.after_config_writes().await?.snapshot.clone();
        if let Some(error) = snapshot.site_errors().next() {
            return Err(ListError::BrokenFile(error.clone()));
        }
        let (service, listed) = (self.clone(), snapshot.clone());
        let list =
            move || (target.map(|text| parse_target(&text, &listed)).transpose(), service.list(&listed));
        let (target, known) = self.operator_queue.run(list).await?;
        let Some(target) = target? else { return Ok(known) };

        let mut candidates = Vec::new();
        for minion in known {
            let pillar = if target.reads_pillar() { self.pillar_to_match(&minion.id).await? } else { None };
            candidates.push((minion, pillar));
        }
        let service = self.clone();
        let filter = move || {
            let mut matching = Vec::new();
            for (minion, pillar) in candidates {
                if service.is_targeted(&minion.id, pillar, &target, &snapshot).map_err(ListError::Target)? {
                    matching.push(minion);
                }
            }
            Ok(matching)
        };
        self.operator_queue.run(filter).await?
    }

    fn list(&self, snapshot: &Snapshot) -> Vec<KnownMinion> {
        let reported: BTreeSet<_> = self.grains.reported_ids().collect();
        let describe = |id: MinionId| KnownMinion {
            is_declared: snapshot.inventory.minions.contains_key(id.as_text()),
            has_reported: reported.contains(&id),
            id,
        };
        self.known_ids(snapshot).into_iter().map(describe).collect()
    }

    /// A pillar that does not compile matches nothing. One that the server was too busy for fails the list.
    async fn pillar_to_match(self: &Arc<Self>, id: &MinionId) -> Result<Option<Arc<Map>>, ListError> {
        match self.read(&Request::latest(id.clone())).await.pillar {
            Ok(pillar) => Ok(pillar.data.as_ref().ok().and_then(|data| data.as_map()).cloned()),
            Err(Refusal::NotAttempted(cause)) => Err(ListError::NotAttempted(cause)),
            Err(_) => Ok(None),
        }
    }

    /// A grain that is not known matches nothing.
    fn is_targeted(
        &self,
        id: &MinionId,
        pillar: Option<Arc<Map>>,
        target: &Target,
        snapshot: &Arc<Snapshot>,
    ) -> Result<bool, String> {
        let Ok((_, context)) = self.resolve(&Request::latest(id.clone()), snapshot, Freshness::LastKnown)
        else {
            return Ok(false);
        };
        let inputs = Inputs::new(context);
        if let Some(pillar) = pillar {
            inputs.write(Data::Pillar, pillar, true);
        }
        limits::job(|| target.matches(&inputs))
    }
}

/// Salt lets a target with a mistake match nobody. An operator who asks for a list is told of it instead.
fn parse_target(text: &str, snapshot: &Snapshot) -> Result<Target, ListError> {
    let target = Target::parse(text, "compound", &snapshot.config.settings.nodegroups);
    let target = target.map_err(|error| ListError::Target(error.to_string()))?;
    match target.mistakes.first() {
        Some(mistake) => Err(ListError::Target(mistake.clone())),
        None => Ok(target),
    }
}
