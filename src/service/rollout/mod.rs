//! Tells which minions hold their current pillar.
//!
//! Each read that a minion makes for itself leaves a [`Sighting`], which has the ETag that it has sent. A minion's
//! [`RolloutState`] is not stored. It is worked out when somebody asks, by reading the pillar as the minion would and
//! comparing the two ETags. So it is as fresh as a read.

mod holding;
mod sighting;
mod sightings;
mod time;
mod verdict;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use self::holding::Evidence;
use self::holding::Holding;
pub use self::sighting::Sighting;
pub use self::sightings::{SightingLink, Sightings};
use self::time::Time;
use self::verdict::Verdict;
use super::cache::PillarKey;
use super::request::{Resolved, check_inventory};
use super::{Failure, ListError, ReadResult, Request, Service};
use crate::sources::Snapshot;
use crate::value::{Fingerprint, Format, MinionId};

/// A minion that is neither declared nor has reported is listed for this long after its last request.
const LISTED_FOR: Duration = Duration::from_secs(24 * 3600);

/// Turns the hash of a body into the ETag that is served for it.
pub type EtagOf = Arc<dyn Fn(Fingerprint) -> Fingerprint + Send + Sync>;

/// Of a minion that reads several environments, the greatest of their states counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RolloutState {
    /// It has not asked for its pillar.
    Unseen,
    /// It has sent the ETag of its current pillar.
    Current,
    Behind,
    /// Its pillar is refused.
    Failing,
}

impl RolloutState {
    pub const ALL: [Self; 4] = [Self::Current, Self::Behind, Self::Failing, Self::Unseen];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unseen => "unseen",
            Self::Current => "current",
            Self::Behind => "behind",
            Self::Failing => "failing",
        }
    }
}

pub struct MinionState {
    pub id: MinionId,
    pub state: RolloutState,
    /// Since when it has held its current pillar, or has not. `None` if it has not been seen.
    pub since: Option<SystemTime>,
    pub last_seen: Option<SystemTime>,
    /// Why it is failing.
    pub failure: Option<Failure>,
}

#[derive(Default)]
pub struct RolloutMetrics {
    /// How many minions are in each state, by its number.
    pub minions: [usize; 4],
    /// The longest time for which a minion has been behind.
    pub longest_behind: Duration,
}

impl Service {
    /// Records a request that a minion has made for itself. Once this returns, every replica knows what it has shown.
    pub async fn note_request(
        &self,
        request: &Request,
        result: &ReadResult,
        format: Format,
        evidence: Evidence,
    ) {
        let note = |sighting: &mut Sighting| sighting.note_request(request, format, evidence, Time::now());
        let link = result.pillar.as_ref().ok().map(|pillar| &pillar.sighting);
        if self.sightings.update(&request.id, link, note) {
            self.share_sightings().await;
        }
    }

    /// Records what a waiting read has found, after it began with the current ETag `confirmed`.
    pub async fn note_wake_up(&self, request: &Request, confirmed: Fingerprint, evidence: Evidence) {
        let note = |sighting: &mut Sighting| sighting.note_wake_up(request, confirmed, evidence, Time::now());
        if self.sightings.update_if_seen(&request.id, note) {
            self.share_sightings().await;
        }
    }

    /// Tells the rollout and the subscribers that a pillar has changed.
    pub(super) fn publish_change(&self, Resolved { key, at, .. }: &Resolved) {
        self.sightings.update_if_seen(&key.id, |sighting| sighting.note_change(key, at.report, Time::now()));
        self.notifier.publish(&key.id);
    }

    async fn share_sightings(&self) {
        if let Some(replication) = self.replication.as_ref().filter(|it| it.rounds.failure().is_none()) {
            // If the round fails, a later one shares them. The read itself does not depend on it.
            _ = Box::pin(replication.rounds.sync()).await;
        }
    }

    /// The state of each minion that matches `target`, by the grains and the environment that it has last asked with.
    pub async fn rollout(
        self: &Arc<Self>,
        target: Option<String>,
        verifies: bool,
        etag_of: EtagOf,
    ) -> Result<Vec<MinionState>, ListError> {
        let own_request = |id: &MinionId| {
            let sighting = self.sightings.get(id).unwrap_or_default();
            let request = sighting
                .latest_holding()
                .map_or_else(|| Request::latest(id.clone()), |it| it.request(id.clone()));
            Request { verifies, accepts_polled_lookups: !verifies, ..request }
        };
        let ids = self.match_without_running(target, own_request).await?;
        self.states(ids, verifies, etag_of).await
    }

    /// The state of each of these minions, with every change that was made or announced before this call. Nothing
    /// with effects is run for it. `verifies` asks the git remotes and sources such as Vault first.
    pub async fn states(
        self: &Arc<Self>,
        ids: Vec<MinionId>,
        verifies: bool,
        etag_of: EtagOf,
    ) -> Result<Vec<MinionState>, ListError> {
        self.sync_with_valkey().await?;
        let minions: Vec<_> = ids.into_iter().map(|id| (self.sightings.get(&id), id)).collect();
        let requests = minions.iter().flat_map(|(sighting, id)| {
            let holdings = sighting.iter().flat_map(|sighting| &sighting.holdings);
            holdings.map(|holding| Request {
                verifies,
                accepts_polled_lookups: !verifies,
                ..holding.request(id.clone())
            })
        });
        let mut results = self.read_many(requests.collect()).await?.into_iter();
        // The reads may have found that a volatile pillar has changed, which the other replicas cannot see for
        // themselves.
        self.share_sightings().await;
        let snapshot = self.sources.snapshots.after_config_writes().await?.snapshot.clone();
        let service = self.clone();
        let state_of = move |(sighting, id)| match sighting {
            Some(sighting) => service.state_of_seen(id, &sighting, &mut results, &etag_of),
            None => service.state_of_unseen(id, &snapshot),
        };
        Ok(self.operator_queue.run(move || minions.into_iter().map(state_of).collect()).await?)
    }

    /// Takes one of the `results` for each holding of the sighting.
    fn state_of_seen(
        &self,
        id: MinionId,
        sighting: &Sighting,
        results: impl Iterator<Item = ReadResult>,
        etag_of: &EtagOf,
    ) -> MinionState {
        // The reads themselves may have found a change, and noted it in the sighting.
        let updated = self.sightings.get(&id).unwrap_or_default();
        let verdicts = sighting.holdings.iter().zip(results).map(|(holding, result)| {
            let holding = updated.holding(&holding.environments).unwrap_or(holding);
            let verdict = Verdict::of(holding, result.pillar.as_deref(), &result.snapshot, etag_of);
            self.remember_since(&id, holding, &verdict);
            (verdict, holding, result.snapshot)
        });
        let worst = verdicts.max_by_key(|(verdict, ..)| verdict.severity());
        let (verdict, holding, snapshot) = worst.expect("a sighting has a holding");
        MinionState {
            state: verdict.state,
            since: Some(verdict.since.into()),
            last_seen: Some(sighting.last_seen.into()),
            failure: verdict.cause.map(|cause| self.failure(cause, &holding.request(id.clone()), &snapshot)),
            id,
        }
    }

    /// Only a verdict shows that a change has been reverted, or that one was made before this replica started. This
    /// keeps what it has shown, so that later verdicts give the right time.
    fn remember_since(&self, id: &MinionId, holding: &Holding, verdict: &Verdict) {
        let missed_change = (verdict.state != RolloutState::Current).then_some(verdict.since);
        if holding.etag.is_some() && missed_change != holding.first_missed_change() {
            self.sightings.update_if_seen(id, |sighting| {
                sighting.set_missed_change(&holding.environments, missed_change);
                false
            });
        }
    }

    /// Nobody is asking for this minion's pillar, so no source is asked for it either.
    fn state_of_unseen(&self, id: MinionId, snapshot: &Arc<Snapshot>) -> MinionState {
        let pillar = self.refresh(PillarKey::default_of(id.clone()), snapshot);
        let cause = pillar.and_then(|pillar| pillar.failure().cloned());
        let cause = cause.or_else(|| check_inventory(&id, snapshot, self.config()).err());
        let failure = cause.map(|cause| self.failure(cause, &Request::latest(id.clone()), snapshot));
        let state = if failure.is_some() { RolloutState::Failing } else { RolloutState::Unseen };
        MinionState { id, state, since: None, last_seen: None, failure }
    }

    /// The minions that are declared, have reported, or have lately asked for their pillar.
    pub(super) fn listed_ids(&self, snapshot: &Snapshot) -> Vec<MinionId> {
        let mut ids = self.known_ids(snapshot);
        ids.extend(self.sightings.seen_within(LISTED_FOR));
        ids.into_iter().collect()
    }

    /// Counts the minions by the pillars as they were last compiled. Nothing is compiled or fetched for this.
    pub(super) fn rollout_metrics(&self, snapshot: &Snapshot, etag_of: &EtagOf) -> RolloutMetrics {
        let key_events = self.grains.key_events();
        let last_compiled = |request: &Request| {
            let selected = self.grains.select(request, snapshot, key_events).ok()?;
            Some(self.pillars.last(&Resolved::new(request, snapshot, selected).key)?.1)
        };
        let mut metrics = RolloutMetrics::default();
        for id in self.listed_ids(snapshot) {
            let holdings = self.sightings.get(&id).into_iter().flat_map(|sighting| sighting.holdings);
            let verdicts = holdings.map(|holding| {
                let verdict = match last_compiled(&holding.request(id.clone())) {
                    Some(pillar) => Verdict::of(&holding, Ok(&pillar), snapshot, etag_of),
                    None => Verdict::without_pillar(&holding),
                };
                self.remember_since(&id, &holding, &verdict);
                verdict
            });
            let state = match verdicts.max_by_key(Verdict::severity) {
                Some(Verdict { state: RolloutState::Behind, since, .. }) => {
                    metrics.longest_behind = metrics.longest_behind.max(Time::now().since(since));
                    RolloutState::Behind
                }
                Some(verdict) => verdict.state,
                None if last_compiled(&Request::latest(id)).is_some_and(|it| it.failure().is_some()) => {
                    RolloutState::Failing
                }
                None => RolloutState::Unseen,
            };
            metrics.minions[state as usize] += 1;
        }
        metrics
    }
}
