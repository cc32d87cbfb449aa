//! Takes a minion's report, or forgets its reports: in Valkey, or else on the disk and then in memory.
//!
//! The caller of each method here holds the minion's permit of [`GrainsStore::changes`].

use std::sync::Arc;

use super::reports::History;
use super::{GrainsStore, Owner, Report, ReportError};
use crate::cluster::ValkeyUnavailable;
use crate::limits;
use crate::value::MinionId;

/// What has happened to a minion's reports in this server's memory.
#[derive(Clone, Copy)]
pub enum GrainsChange {
    /// This is also the result of a write to Valkey, which takes effect here with the next round.
    None,
    Reported,
    Forgotten {
        had_reported: bool,
    },
}

impl GrainsStore {
    /// Reads a body of grains, and checks it against the limits and `required_grains`.
    pub fn parse(&self, id: &MinionId, body: &[u8]) -> Result<Arc<Report>, ReportError> {
        let report = limits::job(|| self.parser.receive(id, body, self.reports.any_loaded(id).as_deref()))?;
        let required = self.snapshots.config().required_grains.iter();
        let lacking: Vec<_> = required.filter(|name| report.grains.field(name).is_none()).cloned().collect();
        if !lacking.is_empty() {
            return Err(ReportError::Incomplete(lacking));
        }
        Ok(report)
    }

    /// `synced` is the outcome of a round with Valkey since the report came. Even a refused report can cause a change.
    pub fn report(
        &self,
        id: &MinionId,
        body: &[u8],
        sender: Owner,
        synced: Result<(), ValkeyUnavailable>,
        on_change: impl Fn(GrainsChange),
    ) -> Result<(), ReportError> {
        let owner = sender.or(self.owner_in_folder(id));
        let report = match self.parse(id, body) {
            Ok(report) => report,
            Err(refusal) => {
                // A refused report leaves the last one in force, which must not be another machine's.
                if sender.at_master.is_some() {
                    synced?;
                    on_change(self.set_owner(id, self.reports.find(id, None).1, owner)?);
                }
                return Err(refusal);
            }
        };
        synced?;
        self.reports.check_minion_limit(id)?;
        let earlier = self.reports.get(id).unwrap_or_default();
        let mut history = earlier.clone().with_owner(owner);
        // A master reports again with each read, to be sure that these grains are the latest.
        let is_stored = history.owner == earlier.owner
            && history.entries.first().is_some_and(|latest| latest.digest == report.digest);
        match &self.replication {
            Some(replication) => {
                if !is_stored {
                    replication.store.report(id.as_text(), owner, &report.digest, body)?;
                    // The report is shared now. The round only gives it an entry here, for the body to go in.
                    _ = replication.rounds.sync_blocking();
                }
                self.reports.fill_in(id, &report);
            }
            None if is_stored && self.files.bodies(id)?.first().is_some_and(|latest| latest == body) => {
                self.reports.fill_in(id, &report);
            }
            None => {
                history.add(report);
                on_change(self.store_locally(id, history, Some(body))?);
            }
        }
        Ok(())
    }

    /// `is_seen` says that the minion has a sighting, which the other replicas have to drop even if it has no report.
    pub fn forget(&self, id: &MinionId, is_seen: bool) -> Result<GrainsChange, ReportError> {
        match &self.replication {
            Some(replication) if is_seen || self.reports.get(id).is_some() => {
                replication.store.forget(id.as_text())?;
                Ok(GrainsChange::None)
            }
            Some(_) => Ok(GrainsChange::Forgotten { had_reported: false }),
            None => self.store_locally(id, History::default(), None),
        }
    }

    /// Deletes the minion's reports if they are another owner's, and otherwise notes what is now known of theirs.
    /// Does nothing unless their owner is still `stored`, since a report that came meanwhile knows better.
    pub(super) fn set_owner(
        &self,
        id: &MinionId,
        stored: Owner,
        owner: Owner,
    ) -> Result<GrainsChange, ReportError> {
        let Some(earlier) = self.reports.get(id).filter(|earlier| earlier.owner == stored) else {
            return Ok(GrainsChange::None);
        };
        let history = earlier.with_owner(owner);
        match &self.replication {
            _ if history.owner == stored => {}
            Some(replication) => replication.store.set_owner(id.as_text(), stored, owner)?,
            // The reports are lost, but the minion is still known to have had some.
            None if history.entries.is_empty() && !stored.differs_from(&owner) => {
                self.reports.set(id, history)
            }
            None => return self.store_locally(id, history, None),
        }
        Ok(GrainsChange::None)
    }

    /// For a server without Valkey. A history without reports deletes the minion.
    fn store_locally(
        &self,
        id: &MinionId,
        history: History,
        new_body: Option<&[u8]>,
    ) -> Result<GrainsChange, ReportError> {
        if history.entries.is_empty() {
            self.files.remove(id)?;
            return Ok(GrainsChange::Forgotten { had_reported: self.reports.remove(id) });
        }
        self.files.save(id, &history, new_body)?;
        self.reports.set(id, history);
        Ok(GrainsChange::Reported)
    }
}
