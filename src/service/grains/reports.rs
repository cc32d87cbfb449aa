//! The grains that minions have reported, as this server has them in memory.
//!
//! Each minion has a [`History`] of its last few reports. A report is identified by the SHA-256 of its body, which a
//! client can compute itself and send in `Grains-Digest`. An [`Entry`] may be only a digest, until its report is
//! loaded from the disk or from Valkey. The bodies stay there.
//!
//! Nothing here does I/O. `changes` and `replica` keep this copy in step with the disk or with Valkey.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use sha2::{Digest as _, Sha256};

use super::Owner;
use super::parser::MAX_WEIGHT;
use crate::cluster::ValkeyUnavailable;
use crate::limits::with_commas;
use crate::scheduler::JobError;
use crate::value::{Diagnostic, MinionId, Row};

/// A minion's daemon and its `salt-call` report different grains, so one report is not enough.
const KEPT_PER_MINION: usize = 4;
pub(super) const MAX_MINIONS: usize = 250_000;

/// SHA-256 of the bytes that were reported.
pub type Digest = [u8; 32];

pub struct Report {
    pub digest: Digest,
    pub grains: Row,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("{0}")]
    Malformed(Diagnostic),
    #[error("the report lacks the required grains {}, so the last one stays; report them too", .0.join(", "))]
    Incomplete(Vec<String>),
    #[error("{} minions have reported already; delete those that are gone", with_commas(MAX_MINIONS))]
    TooManyMinions,
    #[error("the grains take more than {} MiB of memory, which is about 150,000 keys; leave the largest out", MAX_WEIGHT >> 20)]
    TooLarge,
    #[error("the other replicas cannot be told: {0}")]
    Unshared(#[from] ValkeyUnavailable),
    #[error(
        "`cache_dir` cannot be written ({0}), so nothing has changed; free some space there, or make it writable"
    )]
    NotStored(#[from] io::Error),
    #[error(transparent)]
    NotAttempted(#[from] JobError),
}

pub fn digest_of(body: &[u8]) -> Digest {
    Sha256::digest(body).into()
}

/// Every minion's reports. Callers must not change one minion's reports from two threads at once, since a change is a
/// `get` and then a `set`.
pub struct Reports {
    by_minion: RwLock<HashMap<MinionId, History>>,
}

/// One minion's last reports.
#[derive(Clone, Default)]
pub struct History {
    pub owner: Owner,
    /// Newest first. If this is empty, the minion has reported but its reports are lost.
    pub entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    pub digest: Digest,
    /// `None` until it is loaded.
    pub report: Option<Arc<Report>>,
}

/// The result of looking for one of a minion's reports.
pub enum ReportLookup {
    Latest(Entry),
    Older(Entry),
    /// The minion has reported, but Valkey or the disk has lost its reports.
    Lost,
    /// The minion has not reported, or has no report with the digest that was asked for.
    Nothing,
}

impl From<Arc<Report>> for Entry {
    fn from(report: Arc<Report>) -> Self {
        Self { digest: report.digest, report: Some(report) }
    }
}

impl History {
    /// Returns the history as it is once the id is known to belong to `owner`. If the reports came from another
    /// machine, they are dropped.
    pub fn with_owner(self, owner: Owner) -> Self {
        if self.owner.differs_from(&owner) {
            return Self { owner, entries: Vec::new() };
        }
        Self { owner: self.owner.or(owner), ..self }
    }

    /// Makes `report` the latest, and drops the oldest if there are too many.
    pub fn add(&mut self, report: Arc<Report>) {
        self.entries.retain(|earlier| earlier.digest != report.digest);
        self.entries.insert(0, report.into());
        self.entries.truncate(KEPT_PER_MINION);
    }
}

impl Reports {
    pub fn new(stored: impl Iterator<Item = (MinionId, History)>) -> Self {
        Self { by_minion: RwLock::new(stored.collect()) }
    }

    /// Finds the report with `digest`, or the latest if no digest is given. Also returns the owner of the minion's
    /// reports.
    pub fn find(&self, id: &MinionId, digest: Option<&Digest>) -> (ReportLookup, Owner) {
        let by_minion = self.by_minion.read();
        let Some(History { owner, entries }) = by_minion.get(id) else {
            return (ReportLookup::Nothing, Owner::default());
        };
        let found = match entries.iter().position(|entry| digest.is_none_or(|digest| *digest == entry.digest))
        {
            Some(0) => ReportLookup::Latest(entries[0].clone()),
            Some(age) => ReportLookup::Older(entries[age].clone()),
            None if entries.is_empty() => ReportLookup::Lost,
            None => ReportLookup::Nothing,
        };
        (found, *owner)
    }

    pub fn get(&self, id: &MinionId) -> Option<History> {
        self.by_minion.read().get(id).cloned()
    }

    /// Fails if the minion is new and the limit of minions has been reached.
    pub fn check_minion_limit(&self, id: &MinionId) -> Result<(), ReportError> {
        let by_minion = self.by_minion.read();
        if by_minion.len() >= MAX_MINIONS && !by_minion.contains_key(id) {
            return Err(ReportError::TooManyMinions);
        }
        Ok(())
    }

    pub fn owners(&self) -> Vec<(MinionId, Owner)> {
        self.by_minion.read().iter().map(|(id, history)| (id.clone(), history.owner)).collect()
    }

    pub fn all(&self) -> Vec<(MinionId, History)> {
        self.by_minion.read().iter().map(|(id, history)| (id.clone(), history.clone())).collect()
    }

    pub fn set(&self, id: &MinionId, history: History) {
        self.by_minion.write().insert(id.clone(), history);
    }

    /// Forgets the minion, and returns whether it had reported.
    pub fn remove(&self, id: &MinionId) -> bool {
        self.by_minion.write().remove(id).is_some()
    }

    /// Replaces the minion's list of reports by the one from Valkey. Reports that are already loaded stay loaded.
    pub fn set_digests(&self, id: &MinionId, digests: &[Digest], owner: Owner) {
        let mut by_minion = self.by_minion.write();
        let history = by_minion.entry(id.clone()).or_default();
        let entry_for = |&digest| {
            let known = history.entries.iter().find(|entry| entry.digest == digest);
            known.cloned().unwrap_or(Entry { digest, report: None })
        };
        *history = History { owner, entries: digests.iter().map(entry_for).collect() };
    }

    pub fn unloaded(&self, id: &MinionId) -> Vec<Digest> {
        let entries = self.get(id).unwrap_or_default().entries;
        entries.iter().filter(|entry| entry.report.is_none()).map(|entry| entry.digest).collect()
    }

    /// Takes a report that cannot be loaded out of the history. If it is the latest, the others go too, so that an older
    /// one cannot take its place.
    pub fn note_lost(&self, id: &MinionId, digest: &Digest) {
        let mut by_minion = self.by_minion.write();
        let Some(History { entries, .. }) = by_minion.get_mut(id) else { return };
        match entries.iter().position(|entry| entry.digest == *digest && entry.report.is_none()) {
            Some(0) => entries.clear(),
            Some(age) => _ = entries.remove(age),
            None => {}
        }
    }

    /// Any one of the minion's reports that is in memory.
    pub fn any_loaded(&self, id: &MinionId) -> Option<Arc<Report>> {
        self.by_minion.read().get(id)?.entries.iter().find_map(|entry| entry.report.clone())
    }

    /// Attaches a loaded report to its entry, if the minion still has an entry with that digest.
    pub fn fill_in(&self, id: &MinionId, report: &Arc<Report>) {
        let mut by_minion = self.by_minion.write();
        let entries = by_minion.get_mut(id).into_iter().flat_map(|history| &mut history.entries);
        for entry in entries.filter(|entry| entry.digest == report.digest) {
            entry.report.get_or_insert_with(|| report.clone());
        }
    }
}
