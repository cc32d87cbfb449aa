//! Loads the reports of which only the digest is in memory: from Valkey on a replica, and otherwise from the disk.

use std::sync::Arc;

use super::reports::digest_of;
use super::{Digest, GrainsStore, Report, SelectedReport};
use crate::compiler::Refusal;
use crate::scheduler;
use crate::service::Request;
use crate::sources::Snapshot;
use crate::value::{Diagnostic, MinionId};

impl GrainsStore {
    /// Like [`GrainsStore::select`], but loads the report if it is not in memory yet.
    pub fn select_and_load(&self, request: &Request, snapshot: &Snapshot) -> Result<SelectedReport, Refusal> {
        loop {
            let mut selected = self.select(request, snapshot, self.key_events())?;
            let Some(entry) = selected.entry.as_mut().filter(|entry| entry.report.is_none()) else {
                return Ok(selected);
            };
            let loaded = match self.replication {
                Some(_) => Some(self.load_from_valkey_for(request, &entry.digest)?),
                None => {
                    self.load_from_disk(&request.id, &entry.digest).map_err(Refusal::SourceUnavailable)?
                }
            };
            // A report that is lost has left the history, so the next round selects without it.
            if let Some(report) = loaded {
                *entry = report.into();
                return Ok(selected);
            }
        }
    }

    /// The minion's latest report, unless that would have to be fetched from Valkey.
    pub fn latest(&self, id: &MinionId) -> Option<Arc<Report>> {
        let latest = self.reports.get(id)?.entries.into_iter().next()?;
        if latest.report.is_none() && self.replication.is_none() {
            return self.load_from_disk(id, &latest.digest).ok().flatten();
        }
        latest.report
    }

    pub fn load_all_of(&self, id: &MinionId) {
        for digest in self.reports.unloaded(id) {
            _ = self.load_from_valkey(id, &digest);
        }
    }

    /// Gives `None`, and takes the report out of the history, if its file has been deleted or damaged.
    fn load_from_disk(&self, id: &MinionId, digest: &Digest) -> Result<Option<Arc<Report>>, Diagnostic> {
        let bodies = self.files.bodies(id).map_err(|error| self.files.unreadable(id, Some(error)))?;
        let report =
            bodies.iter().find(|body| digest_of(body) == *digest).and_then(|body| self.keep(id, body));
        if report.is_none() {
            tracing::warn!(
                minion = id.as_text().as_str(),
                "stored grains are gone or damaged, and are skipped"
            );
            self.reports.note_lost(id, digest);
        }
        Ok(report)
    }

    /// The report that Valkey has named. A request without a digest takes a newer one just as well.
    fn load_from_valkey_for(&self, request: &Request, digest: &Digest) -> Result<Arc<Report>, Refusal> {
        if let Some(replication) = &self.replication {
            scheduler::move_to(&replication.queue)
                .map_err(|requeued| Refusal::NotAttempted(requeued.into()))?;
        }
        match self.load_from_valkey(&request.id, digest)? {
            Some(report) if request.digest.is_none_or(|digest| digest == report.digest) => Ok(report),
            _ if request.digest.is_some() => Err(Refusal::UnknownDigest),
            _ => Err(Refusal::SourceUnavailable(Diagnostic::new(
                "the minion's report has just gone from Valkey; try again",
            ))),
        }
    }

    fn load_from_valkey(&self, id: &MinionId, digest: &Digest) -> Result<Option<Arc<Report>>, Refusal> {
        let Some(replication) = &self.replication else { return Ok(None) };
        if let Some(failure) = replication.rounds.failure() {
            return Err(failure.into());
        }
        Ok(replication.store.load(id.as_text(), digest)?.and_then(|body| self.keep(id, &body)))
    }

    /// Parses a stored body, and puts the report into its entry.
    fn keep(&self, id: &MinionId, body: &[u8]) -> Option<Arc<Report>> {
        let report = self.parser.parse(id, body, self.reports.any_loaded(id).as_deref())?;
        self.reports.fill_in(id, &report);
        Some(report)
    }
}
