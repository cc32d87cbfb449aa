//! A [`Holding`] says which pillar a minion has in one environment.
//!
//! A minion holds a pillar once it has sent that pillar's ETag. It is not enough that the pillar was sent to it,
//! because the answer may never have arrived.

use serde::{Deserialize, Serialize};

use super::time::Time;
use crate::compiler::inputs::Environments;
use crate::service::Request;
use crate::service::cache::PillarKey;
use crate::service::grains::Digest;
use crate::value::{Fingerprint, Format, MinionId};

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
    pub asked_at: Time,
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

/// Each method that records an event returns whether the other replicas must be told of it at once.
impl Holding {
    pub fn new(request: &Request, format: Format, now: Time) -> Self {
        Self {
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
        }
    }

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

    pub fn set_missed_change(&mut self, changed_at: Option<Time>) {
        self.local.changed_at = changed_at;
    }

    /// This holding has come from another replica, and takes the place of `own`.
    pub fn keep_local_part_of(&mut self, own: &Self) {
        let took_confirmation = own.local.took_confirmation && own.confirmed_at >= self.confirmed_at;
        self.local = Local { took_confirmation, ..own.local };
    }

    /// Records that the pillar of `key`, which is compiled from `report`, has changed.
    pub fn note_change(&mut self, key: &PillarKey, report: Option<Digest>, now: Time) -> bool {
        let has_same_grains = match self.digest {
            Some(digest) => Some(digest.0) == report,
            None => key.named_report.is_none() || self.needs_report,
        };
        if !has_same_grains {
            return false;
        }
        self.local.changed_at = self.first_missed_change().or(Some(now));
        self.local.took_confirmation && self.site_revision.take().is_some()
    }

    /// A person may run `curl` on a minion, which says nothing about the copy that Salt has there. But a request that
    /// is like the minion's own comes from a client that has lost its copy, and now has the pillar that was served.
    pub fn note_unconditional(
        &mut self,
        request: &Request,
        format: Format,
        served: Option<Fingerprint>,
        now: Time,
    ) -> bool {
        let is_alike = self.format == format && self.digest == request.digest.map(HexDigest);
        is_alike && served.is_some() && served != self.etag && self.apply(Evidence::Outdated, now)
    }

    pub fn note_request(&mut self, request: &Request, format: Format, evidence: Evidence, now: Time) -> bool {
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

    pub fn apply(&mut self, evidence: Evidence, now: Time) -> bool {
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
