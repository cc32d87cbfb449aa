//! A [`Sighting`] is what a minion's own requests have shown of the pillar that it holds.
//!
//! It has a [`Holding`] for each environment that the minion reads. Replicas share sightings as JSON, so the fields of
//! both are a stored format.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::holding::{Evidence, Holding};
use super::time::Time;
use crate::compiler::inputs::Environments;
use crate::service::Request;
use crate::service::cache::PillarKey;
use crate::service::grains::Digest;
use crate::value::{Fingerprint, Format};

const MAX_ENVIRONMENTS: usize = 4;

/// An environment no longer counts once the minion has asked only for others for this long. It is longer than the
/// longest wait of a read.
const ENVIRONMENT_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sighting {
    /// Grows whenever a holding changes. Replicas keep the sighting with the greatest version, and of those the latest.
    pub version: u64,
    pub last_seen: Time,
    #[serde(serialize_with = "serialize_holdings", deserialize_with = "deserialize_holdings")]
    pub holdings: Holdings,
}

/// Nearly every minion has one holding. Keeping that inline saves each 304 a miss of the processor's cache.
type Holdings = SmallVec<[Holding; 1]>;

fn serialize_holdings<S: Serializer>(holdings: &Holdings, output: S) -> Result<S::Ok, S::Error> {
    output.collect_seq(holdings)
}

fn deserialize_holdings<'de, D: Deserializer<'de>>(input: D) -> Result<Holdings, D::Error> {
    Vec::deserialize(input).map(Into::into)
}

/// Each method that records an event returns whether the other replicas must be told of it at once.
impl Sighting {
    pub fn note_request(&mut self, request: &Request, format: Format, evidence: Evidence, now: Time) -> bool {
        self.last_seen = now;
        let has_changed = match evidence {
            Evidence::Unconditional { served } if !self.holdings.is_empty() => {
                let holding = self.holding_mut(&request.environments);
                holding.is_some_and(|holding| holding.note_unconditional(request, format, served, now))
            }
            _ => {
                let has_dropped = self.drop_abandoned(&request.environments, evidence, now);
                let known = self.index_of(&request.environments);
                let index = known.unwrap_or_else(|| self.add_holding(request, format, now));
                self.holdings[index].note_request(request, format, evidence, now)
                    || has_dropped
                    || known.is_none()
            }
        };
        self.advance_version_if(has_changed, now)
    }

    /// Records what a waiting read has found after it began. The minion sent `confirmed` back then, so this says
    /// nothing about it now, and is ignored if a later request has shown another ETag.
    pub fn note_wake_up(
        &mut self,
        request: &Request,
        confirmed: Fingerprint,
        evidence: Evidence,
        now: Time,
    ) -> bool {
        let holding =
            self.holding_mut(&request.environments).filter(|holding| holding.etag == Some(confirmed));
        let has_changed = holding.is_some_and(|holding| holding.apply(evidence, now));
        self.advance_version_if(has_changed, now)
    }

    /// Records that the pillar of `key`, which is compiled from `report`, has changed.
    pub fn note_change(&mut self, key: &PillarKey, report: Option<Digest>, now: Time) -> bool {
        let holding = self.holding_mut(&key.environments);
        let has_changed = holding.is_some_and(|holding| holding.note_change(key, report, now));
        self.advance_version_if(has_changed, now)
    }

    /// Remembers since when a holding has not been current, or forgets that after a revert.
    pub fn set_missed_change(&mut self, environments: &Environments, changed_at: Option<Time>) {
        if let Some(holding) = self.holding_mut(environments) {
            holding.set_missed_change(changed_at);
        }
    }

    /// Takes over what another replica has seen, if that is newer.
    pub fn merge(&mut self, mut other: Self) {
        if (other.version, other.last_seen) <= (self.version, self.last_seen) {
            return;
        }
        for holding in &mut other.holdings {
            if let Some(own) = self.holding(&holding.environments) {
                holding.keep_local_part_of(own);
            }
        }
        *self = other;
    }

    pub fn holding(&self, environments: &Environments) -> Option<&Holding> {
        Some(&self.holdings[self.index_of(environments)?])
    }

    /// The holding of the environment that the minion has asked for last.
    pub fn latest_holding(&self) -> Option<&Holding> {
        self.holdings.iter().max_by_key(|holding| holding.asked_at)
    }

    /// Drops the other environments that the minion has left. One that it has never confirmed may have been a typing
    /// error, and goes as soon as the minion confirms another.
    fn drop_abandoned(&mut self, asked: &Environments, evidence: Evidence, now: Time) -> bool {
        let count = self.holdings.len();
        self.holdings.retain(|holding| {
            let is_superseded =
                holding.confirmed_at.is_none() && matches!(evidence, Evidence::Current { .. });
            holding.environments == *asked
                || !is_superseded && now.since(holding.asked_at) < ENVIRONMENT_LIFETIME
        });
        self.holdings.len() != count
    }

    /// The clock is part of the version, so that a replica which has lost a sighting does not start below the others.
    fn advance_version_if(&mut self, has_changed: bool, now: Time) -> bool {
        if has_changed {
            self.version = now.0.max(self.version.saturating_add(1));
        }
        has_changed
    }

    fn index_of(&self, environments: &Environments) -> Option<usize> {
        self.holdings.iter().position(|holding| holding.environments == *environments)
    }

    fn holding_mut(&mut self, environments: &Environments) -> Option<&mut Holding> {
        self.holdings.iter_mut().find(|holding| holding.environments == *environments)
    }

    fn add_holding(&mut self, request: &Request, format: Format, now: Time) -> usize {
        self.holdings.sort_by_key(|holding| std::cmp::Reverse(holding.asked_at));
        self.holdings.truncate(MAX_ENVIRONMENTS - 1);
        self.holdings.push(Holding::new(request, format, now));
        self.holdings.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(pillarenv: &str) -> Request {
        let environments = Environments::new(Some(pillarenv), None).unwrap();
        Request { environments, ..Request::latest("web1".parse().unwrap()) }
    }

    fn current(pillar: &str) -> Evidence {
        Evidence::Current { etag: Fingerprint::of(pillar), site_revision: None }
    }

    #[test]
    fn an_environment_that_the_minion_has_left_stops_counting() {
        let mut sighting = Sighting::default();
        sighting.note_request(&request("dev"), Format::Json, current("a"), Time(1));
        sighting.note_request(&request("prod"), Format::Json, current("b"), Time(599_000));
        assert_eq!(sighting.holdings.len(), 2);
        assert!(sighting.note_request(&request("prod"), Format::Json, current("b"), Time(601_000)));
        assert_eq!(sighting.holdings.len(), 1);
        assert_eq!(sighting.holdings[0].etag, Some(Fingerprint::of("b")));

        for number in 0..10 {
            sighting.note_request(
                &request(&format!("e{number}")),
                Format::Json,
                current("c"),
                Time(602_000 + number),
            );
        }
        assert_eq!(sighting.holdings.len(), MAX_ENVIRONMENTS);
    }

    #[test]
    fn a_minion_is_behind_since_the_first_change_that_it_missed() {
        let key = PillarKey::default_of("web1".parse().unwrap());
        let mut sighting = Sighting::default();
        sighting.note_change(&key, None, Time(1));
        sighting.note_request(&request(""), Format::Json, current("a"), Time(2));
        sighting.note_change(&key, None, Time(3));
        sighting.note_change(&key, None, Time(4));
        sighting.note_request(&request(""), Format::Json, Evidence::Outdated, Time(5));
        sighting.note_request(&request(""), Format::Json, Evidence::Outdated, Time(6));
        assert_eq!((sighting.holdings[0].since.0, sighting.holdings[0].etag), (3, None));
    }

    #[test]
    fn the_end_of_an_old_wait_does_not_undo_a_newer_confirmation() {
        let mut sighting = Sighting::default();
        sighting.note_request(&request(""), Format::Json, current("a"), Time(1));
        sighting.note_request(&request(""), Format::Json, current("b"), Time(2));
        assert!(!sighting.note_wake_up(&request(""), Fingerprint::of("a"), Evidence::Outdated, Time(3)));
        assert!(sighting.note_wake_up(&request(""), Fingerprint::of("b"), Evidence::Outdated, Time(4)));
        assert_eq!((sighting.last_seen.0, sighting.holdings[0].etag), (2, None));
    }
}
