//! Takes a minion's report, or forgets its reports: in Valkey, or else on the disk and then here.
//!
//! A change is stored before it is in force, so that a restart cannot undo one that was acknowledged.

use std::sync::Arc;

use super::reports::{History, Report};
use super::{Fleet, MinionId, ReportError};
use crate::cluster::Owner;
use crate::meter;

impl Fleet {
    /// Reads a body of grains, and checks it against the limits and `required_grains`.
    pub fn parse_report(&self, id: &MinionId, body: &[u8]) -> Result<Arc<Report>, ReportError> {
        let report = {
            let _turn = self.reporting.take_blocking(id.clone());
            meter::job(|| Report::receive(id, body))?
        };
        let required = self.source().service().required_grains.iter();
        let lacking: Vec<_> = required.filter(|name| report.grains.field(name).is_none()).cloned().collect();
        if !lacking.is_empty() {
            return Err(ReportError::Incomplete(lacking));
        }
        Ok(Arc::new(report))
    }

    /// `sender` is what the request itself shows of the minion's key.
    pub fn report(&self, id: &MinionId, body: &[u8], sender: Owner) -> Result<(), ReportError> {
        let owner = sender.or(self.owner_in_folder(id));
        let parsed = self.parse_report(id, body);
        if parsed.is_err() && sender.at_master.is_none() {
            return parsed.map(drop);
        }
        // Out of turn, so that reports do not wait for a silent Valkey one after another.
        self.catch_up()?;
        // A refused report leaves the last one in force, which must not be another machine's.
        let report = parsed
            .or_else(|refusal| self.set_owner(id, self.reports.find(id, None).1, owner).and(Err(refusal)))?;
        self.reports.check_room_for(id)?;
        let _turn = self.reporting.take_blocking(id.clone());
        let earlier = self.reports.get(id).unwrap_or_default();
        let mut history = earlier.clone().passed_to(owner);
        // A master reports again with each read, to be sure that these grains are the latest.
        let is_stored = history.owner == earlier.owner
            && history.entries.first().is_some_and(|latest| latest.digest == report.digest);
        match &self.cluster {
            Some(cluster) => {
                if !is_stored {
                    cluster.store.report(id.as_text(), owner, &report.digest, report.body())?;
                    // It is shared now. This only has it at hand, should Valkey go.
                    _ = self.catch_up();
                }
                self.reports.fill_in(id, &report);
            }
            None if is_stored && self.files.has(id) => {}
            None => {
                history.add(report);
                self.store_here(id, history)?;
            }
        }
        Ok(())
    }

    pub fn forget(&self, id: &MinionId) -> Result<(), ReportError> {
        self.catch_up()?;
        let _turn = self.reporting.take_blocking(id.clone());
        match &self.cluster {
            Some(cluster) if self.reports.get(id).is_some() => cluster.store.forget(id.as_text())?,
            Some(_) => self.pillars.forget(id),
            None => self.store_here(id, History::default())?,
        }
        Ok(())
    }

    /// Deletes the minion's reports if they are another owner's, and otherwise notes what is now known of theirs.
    /// Does nothing unless their owner is still `stored`, since a report that came meanwhile knows better.
    pub(super) fn set_owner(&self, id: &MinionId, stored: Owner, owner: Owner) -> Result<(), ReportError> {
        let _turn = self.reporting.take_blocking(id.clone());
        let Some(earlier) = self.reports.get(id).filter(|earlier| earlier.owner == stored) else {
            return Ok(());
        };
        let history = earlier.passed_to(owner);
        match &self.cluster {
            _ if history.owner == stored => Ok(()),
            Some(cluster) => Ok(cluster.store.set_owner(id.as_text(), stored, owner)?),
            None => self.store_here(id, history),
        }
    }

    /// For a server without Valkey. A history without reports deletes the minion.
    fn store_here(&self, id: &MinionId, history: History) -> Result<(), ReportError> {
        if history.entries.is_empty() {
            self.files.remove(id)?;
            self.drop_minion(id);
            return Ok(());
        }
        self.files.save(id, &history)?;
        self.reports.set(id, history);
        self.waiters.wake(id);
        // Otherwise its pillars would be compiled, and found changed, only when they are read.
        if self.pillars.followers.exist() {
            self.revisit_minion(id);
        }
        Ok(())
    }

    pub(super) fn drop_minion(&self, id: &MinionId) {
        let had_reported = self.reports.remove(id);
        self.pillars.forget(id);
        if had_reported {
            self.waiters.wake(id);
            self.pillars.followers.tell(id);
        }
    }
}
