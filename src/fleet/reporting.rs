//! Takes a minion's report, or forgets its reports: in Valkey, or else here and on the disk.

use std::sync::Arc;

use super::reports::{Found, Report};
use super::{Fleet, MinionId, ReportError};
use crate::cluster::CutOff;
use crate::meter;

impl Fleet {
    pub fn report(&self, id: &MinionId, body: &[u8]) -> Result<(), ReportError> {
        let report = {
            let _turn = self.reporting.take_blocking(id.clone());
            Arc::new(meter::job(|| Report::receive(body))?)
        };
        let required = self.source().service().required_grains.iter();
        let lacking: Vec<_> = required.filter(|name| report.grains.field(name).is_none()).cloned().collect();
        if !lacking.is_empty() {
            return Err(ReportError::Incomplete(lacking));
        }
        // Out of turn, so that reports do not wait for a silent Valkey one after another.
        self.catch_up()?;
        self.reports.check_room_for(id)?;
        let _turn = self.reporting.take_blocking(id.clone());
        // A master reports again with each read, to be sure that these grains are the latest.
        let is_latest = matches!(self.reports.find(id, Some(&report.digest)), Found::Latest(_));
        match &self.cluster {
            Some(cluster) => {
                if !is_latest {
                    cluster.store.report(id.as_text(), &report.digest, report.text())?;
                    // It is shared now. This only has it at hand, should Valkey go.
                    _ = self.catch_up();
                }
                self.reports.fill_in(id, &report);
            }
            None if is_latest && self.files.has(id) => {}
            None => {
                self.files.save(id, &self.reports.add(id, report));
                self.waiters.wake(id);
                // Otherwise its pillars would be compiled, and found changed, only when they are read.
                if self.pillars.followers.exist() {
                    self.revisit_minion(id);
                }
            }
        }
        Ok(())
    }

    pub fn forget(&self, id: &MinionId) -> Result<(), CutOff> {
        self.catch_up()?;
        let _turn = self.reporting.take_blocking(id.clone());
        match &self.cluster {
            Some(cluster) if self.reports.has_reported(id) => return cluster.store.forget(id.as_text()),
            Some(_) => self.pillars.forget(id),
            None => {
                self.files.remove(id);
                self.drop_minion(id);
            }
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
