//! A [`Sighting`] is what a minion's own requests have shown of the pillar that it holds.
//!
//! A minion holds a pillar once it has sent that pillar's ETag. It is not enough that the pillar was sent to it, because
//! the answer may never have arrived. Replicas share sightings as JSON, so the fields here are a stored format.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::compiler::inputs::Environments;
use crate::service::Request;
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
    /// It has sent no ETag.
    Unconditional,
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
    environments: Environments,
    digest: Option<HexDigest>,
    needs_report: bool,
    pub format: Format,
    /// `None` if the minion has never sent a current ETag, or has since been sent another pillar. This is the ETag as
    /// it was served, which is keyed, so it is safe to store in Valkey.
    pub etag: Option<Fingerprint>,
    /// The revision of the site when a volatile pillar was confirmed. A replica that has not run the pillar's commands
    /// cannot know its ETag, and goes by this.
    pub site_revision: Option<Fingerprint>,
    /// When the minion came to hold `etag`, or ceased to hold its current pillar if that is `None`.
    pub since: Time,
    pub confirmed_at: Time,
    asked_at: Time,
    /// When this replica found the minion's pillar to have changed.
    #[serde(skip)]
    changed_at: Time,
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
    fn from(time: Time) -> Self {
        UNIX_EPOCH + Duration::from_millis(time.0.min(Time::now().0))
    }
}

impl Sighting {
    /// Takes in a request, and says whether it has changed more than the times.
    pub fn note(&mut self, request: &Request, format: Format, evidence: Evidence, now: Time) -> bool {
        self.last_seen = now;
        // A person may run `curl` on a minion, which says nothing about the copy that Salt has there.
        if matches!(evidence, Evidence::Unconditional) && !self.holdings.is_empty() {
            return false;
        }
        let count = self.holdings.len();
        self.holdings.retain(|holding| {
            holding.environments == request.environments || now.since(holding.asked_at) < ENVIRONMENT_LIFETIME
        });
        let mut has_changed = self.holdings.len() != count;
        let index = self.index_of(&request.environments).unwrap_or_else(|| {
            has_changed = true;
            self.add_holding(request, format, now)
        });
        has_changed |= self.holdings[index].note(request, format, evidence, now);
        if has_changed {
            self.advance_version(now);
        }
        has_changed
    }

    /// Takes in what a waiting read has found after it began. The minion sent `confirmed` back then, so this says
    /// nothing about it now, and is ignored if a later request has shown another ETag.
    pub fn note_during_wait(
        &mut self,
        request: &Request,
        confirmed: Fingerprint,
        evidence: Evidence,
        now: Time,
    ) -> bool {
        let Some(index) = self.index_of(&request.environments) else { return false };
        let holding = &mut self.holdings[index];
        let has_changed = holding.etag == Some(confirmed) && holding.apply(evidence, now);
        if has_changed {
            self.advance_version(now);
        }
        has_changed
    }

    /// Notes that one of the minion's pillars has changed. Only the first change since each was confirmed counts.
    pub fn note_change(&mut self, now: Time) {
        for holding in self.holdings.iter_mut().filter(|holding| holding.first_missed_change().is_none()) {
            holding.changed_at = now;
        }
    }

    /// Takes over what another replica has seen, if that is newer.
    pub fn merge(&mut self, mut other: Self) {
        if (other.version, other.last_seen) <= (self.version, self.last_seen) {
            return;
        }
        for holding in &mut other.holdings {
            if let Some(index) = self.index_of(&holding.environments) {
                holding.changed_at = self.holdings[index].changed_at;
            }
        }
        *self = other;
    }

    /// The clock is part of the version, so that a replica which has lost a sighting does not start below the others.
    fn advance_version(&mut self, now: Time) {
        self.version = now.0.max(self.version.saturating_add(1));
    }

    fn index_of(&self, environments: &Environments) -> Option<usize> {
        self.holdings.iter().position(|holding| holding.environments == *environments)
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
            confirmed_at: Time::default(),
            asked_at: now,
            changed_at: Time::default(),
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
        Some(self.changed_at).filter(|changed_at| *changed_at > self.confirmed_at)
    }

    fn note(&mut self, request: &Request, format: Format, evidence: Evidence, now: Time) -> bool {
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
                (self.etag, self.site_revision, self.confirmed_at) = (Some(etag), site_revision, now);
            }
            // The minion has probably taken the new pillar, so it would not be current again if that were reverted.
            Evidence::Outdated if self.etag.is_some() => {
                self.since = self.first_missed_change().unwrap_or(now);
                (self.etag, self.site_revision) = (None, None);
            }
            Evidence::Refused => self.site_revision = None,
            Evidence::Outdated | Evidence::Unconditional => {}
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
        sighting.note(&request("dev"), Format::Json, current("a"), Time(1));
        sighting.note(&request("prod"), Format::Json, current("b"), Time(599_000));
        assert_eq!(sighting.holdings.len(), 2);
        assert!(sighting.note(&request("prod"), Format::Json, current("b"), Time(601_000)));
        assert_eq!(sighting.holdings.len(), 1);
        assert_eq!(sighting.holdings[0].etag, Some(Fingerprint::of("b")));

        for number in 0..10 {
            sighting.note(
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
        let mut sighting = Sighting::default();
        sighting.note_change(Time(1));
        sighting.note(&request(""), Format::Json, current("a"), Time(2));
        sighting.note_change(Time(3));
        sighting.note_change(Time(4));
        sighting.note(&request(""), Format::Json, Evidence::Outdated, Time(5));
        sighting.note(&request(""), Format::Json, Evidence::Outdated, Time(6));
        assert_eq!((sighting.holdings[0].since.0, sighting.holdings[0].etag), (3, None));
    }

    #[test]
    fn the_end_of_an_old_wait_does_not_undo_a_newer_confirmation() {
        let mut sighting = Sighting::default();
        sighting.note(&request(""), Format::Json, current("a"), Time(1));
        sighting.note(&request(""), Format::Json, current("b"), Time(2));
        assert!(!sighting.note_during_wait(&request(""), Fingerprint::of("a"), Evidence::Outdated, Time(3)));
        assert!(sighting.note_during_wait(&request(""), Fingerprint::of("b"), Evidence::Outdated, Time(4)));
        assert_eq!((sighting.last_seen.0, sighting.holdings[0].etag), (2, None));
    }
}
