//! A [`Sighting`] is what a minion's own requests have shown of the pillar that it holds.
//!
//! A minion holds a pillar once it has sent that pillar's ETag. It is not enough that the pillar was sent to it, because
//! the answer may never have arrived. Replicas share sightings as JSON, so the fields here are a stored format.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::compiler::inputs::Environments;
use crate::service::Request;
use crate::service::cache::PillarKey;
use crate::service::grains::Digest;
use crate::value::{Fingerprint, Format, MinionId};

const MAX_ENVIRONMENTS: usize = 4;

/// An environment no longer counts once the minion has asked only for others for this long. It is longer than the
/// longest wait of a read.
const ENVIRONMENT_LIFETIME: Duration = Duration::from_secs(600);

/// Milliseconds since 1970.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

/// What one request of a minion has shown.
#[derive(Clone, Copy)]
pub enum Evidence {
    /// It has sent this ETag, which is the current one. `site_revision` is given if the pillar is volatile.
    Current { etag: Fingerprint, site_revision: Option<Fingerprint> },
    /// It has sent an ETag that is not the current one.
    Outdated,
    /// It has sent an ETag, and was refused.
    Refused,
    /// It has sent no ETag. Unless it was refused, it was given the pillar with the ETag `served`.
    Unconditional { served: Option<Fingerprint> },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sighting {
    /// Grows whenever a holding changes. Replicas keep the sighting with the greatest version, and of those the latest.
    pub version: u64,
    pub last_seen: Time,
    pub holdings: Vec<Holding>,
}

/// The minion's copy of its pillar in one environment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Holding {
    pub environments: Environments,
    digest: Option<HexDigest>,
    needs_report: bool,
    pub format: Format,
    /// `None` if the minion has never sent a current ETag, or has since been sent another pillar. This is the ETag as
    /// it was served, which is keyed, so it is safe to store in Valkey.
    pub etag: Option<Fingerprint>,
    /// The revision of the site when a volatile pillar was confirmed. A replica that has not run the pillar's commands
    /// cannot know its ETag, and goes by this. That revision leaves out grains, Vault and files outside the roots, so
    /// the replica that took the confirmation clears this when it finds a change in any input.
    pub site_revision: Option<Fingerprint>,
    /// Since when `etag` has had its value. If that is `None`, this is since when the minion has been behind.
    pub since: Time,
    /// When the minion last sent a current ETag.
    pub confirmed_at: Option<Time>,
    /// When the minion last asked for this environment.
    asked_at: Time,
    #[serde(skip)]
    local: Local,
}

/// What one replica knows of a holding, and does not share.
#[derive(Clone, Copy, Default)]
struct Local {
    /// When it found the minion's pillar to differ from the one that is held.
    changed_at: Option<Time>,
    took_confirmation: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct HexDigest(#[serde(with = "hex")] Digest);

impl Time {
    pub fn now() -> Self {
        Self(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<Time> for SystemTime {
    /// Another replica's clock may be ahead, and no time in the future is shown for that.
    fn from(time: Time) -> Self {
        UNIX_EPOCH + Duration::from_millis(time.0.min(Time::now().0))
    }
}

/// Each method that takes something in says whether the other replicas have to hear of it at once.
impl Sighting {
    pub fn note_request(&mut self, request: &Request, format: Format, evidence: Evidence, now: Time) -> bool {
        self.last_seen = now;
        let has_changed = match evidence {
            Evidence::Unconditional { served } if !self.holdings.is_empty() => {
                self.note_unconditional(request, format, served, now)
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

    /// Takes in what a waiting read has found after it began. The minion sent `confirmed` back then, so this says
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

    /// Takes in that the pillar of `key`, which is compiled from `report`, has changed.
    pub fn note_change(&mut self, key: &PillarKey, report: Option<Digest>, now: Time) -> bool {
        let has_same_grains = |holding: &&mut Holding| match holding.digest {
            Some(digest) => Some(digest.0) == report,
            None => key.named_report.is_none() || holding.needs_report,
        };
        let Some(holding) = self.holding_mut(&key.environments).filter(has_same_grains) else { return false };
        holding.local.changed_at = holding.first_missed_change().or(Some(now));
        let has_changed = holding.local.took_confirmation && holding.site_revision.take().is_some();
        self.advance_version_if(has_changed, now)
    }

    /// Remembers since when a holding has not been current, or forgets that after a revert.
    pub fn set_missed_change(&mut self, environments: &Environments, changed_at: Option<Time>) {
        if let Some(holding) = self.holding_mut(environments) {
            holding.local.changed_at = changed_at;
        }
    }

    /// Takes over what another replica has seen, if that is newer.
    pub fn merge(&mut self, mut other: Self) {
        if (other.version, other.last_seen) <= (self.version, self.last_seen) {
            return;
        }
        for holding in &mut other.holdings {
            if let Some(own) = self.holding(&holding.environments) {
                let took_confirmation =
                    own.local.took_confirmation && own.confirmed_at >= holding.confirmed_at;
                holding.local = Local { took_confirmation, ..own.local };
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

    /// A person may run `curl` on a minion, which says nothing about the copy that Salt has there. But a request that is
    /// like the minion's own comes from a client that has lost its copy, and now has the pillar that was served.
    fn note_unconditional(
        &mut self,
        request: &Request,
        format: Format,
        served: Option<Fingerprint>,
        now: Time,
    ) -> bool {
        let Some(holding) = self.holding_mut(&request.environments) else { return false };
        let is_alike = holding.format == format && holding.digest == request.digest.map(HexDigest);
        is_alike && served.is_some() && served != holding.etag && holding.apply(Evidence::Outdated, now)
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
        self.holdings.reserve_exact(1);
        self.holdings.push(Holding {
            environments: request.environments.clone(),
            digest: None,
            needs_report: false,
            format,
            etag: None,
            site_revision: None,
            since: now,
            confirmed_at: None,
            asked_at: now,
            local: Local::default(),
        });
        self.holdings.len() - 1
    }
}

impl Holding {
    /// The request with which the minion last asked for this pillar.
    pub fn request(&self, id: MinionId) -> Request {
        Request {
            environments: self.environments.clone(),
            digest: self.digest.map(|digest| digest.0),
            needs_report: self.needs_report,
            ..Request::latest(id)
        }
    }

    /// When the pillar first changed after the minion had confirmed it, as far as this replica has noticed.
    pub fn first_missed_change(&self) -> Option<Time> {
        self.local.changed_at.filter(|_| self.local.changed_at > self.confirmed_at)
    }

    fn note_request(&mut self, request: &Request, format: Format, evidence: Evidence, now: Time) -> bool {
        let before = (self.digest, self.needs_report, self.format);
        self.asked_at = now;
        self.digest = request.digest.map(HexDigest);
        self.needs_report = request.needs_report;
        if matches!(evidence, Evidence::Current { .. }) {
            self.format = format;
        }
        let has_other_copy = self.apply(evidence, now);
        has_other_copy || before != (self.digest, self.needs_report, self.format)
    }

    fn apply(&mut self, evidence: Evidence, now: Time) -> bool {
        let before = (self.etag, self.site_revision);
        match evidence {
            Evidence::Current { etag, site_revision } => {
                if self.etag != Some(etag) {
                    self.since = now;
                }
                (self.etag, self.site_revision, self.confirmed_at) = (Some(etag), site_revision, Some(now));
                self.local = Local { changed_at: None, took_confirmation: true };
            }
            // The minion has probably taken the new pillar, so it would not be current again if that were reverted.
            Evidence::Outdated if self.etag.is_some() => {
                self.since = self.first_missed_change().unwrap_or(now);
                (self.etag, self.site_revision) = (None, None);
            }
            Evidence::Refused => self.site_revision = None,
            Evidence::Outdated | Evidence::Unconditional { .. } => {}
        }
        before != (self.etag, self.site_revision)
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
