//! Keeps a replica's reports in step with Valkey.
//!
//! A round brings only the digests of new reports. A body is loaded afterwards, by the background or by the first
//! read that needs it.

use std::io;
use std::sync::Arc;

use super::{Digest, GrainsChange, GrainsStore, Report};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::Refusal;
use crate::scheduler;
use crate::service::Request;
use crate::service::replication::{Listener, ReportState, SharedStore};
use crate::value::{Diagnostic, MinionId};

struct ReportListener<'a> {
    store: &'a GrainsStore,
    on_change: &'a dyn Fn(&MinionId, GrainsChange),
}

impl Listener for ReportListener<'_> {
    fn begin_epoch(&self, valkey: &SharedStore, is_first: bool) -> Result<(), ValkeyUnavailable> {
        // Before the first epoch, these reports are from the files of a server that ran alone, and so are the
        // latest. Later they may be outdated, so Valkey is told only that the minions had some.
        let all = self.store.reports.all();
        valkey.reseed(all.iter().map(|(id, history)| {
            let trusted = history.loaded().rev().filter(|_| is_first);
            (
                id.as_text().as_str(),
                history.owner,
                trusted.map(|report| (report.digest, report.body())).collect(),
            )
        }))?;
        if !is_first {
            tracing::warn!(
                minions = all.len(),
                "Valkey has lost its data; minions have to report again, and each remote is fetched"
            );
        }
        for (id, history) in &all {
            if let Err(error) = self.store.files.remove(id) {
                tracing::warn!(minion = id.as_text().as_str(), %error, "stored grains cannot be deleted");
            }
            self.set_report_state(id.as_text(), ReportState::Lost(history.owner));
        }
        Ok(())
    }

    fn set_report_state(&self, id: &str, state: ReportState) {
        let Ok(id) = id.parse::<MinionId>() else { return };
        let reports = &self.store.reports;
        match state {
            ReportState::Forgotten => {
                return (self.on_change)(&id, GrainsChange::Forgotten { had_reported: reports.remove(&id) });
            }
            ReportState::Reported(digests, owner) => reports.set_digests(&id, &digests, owner),
            ReportState::Lost(owner) => reports.set_digests(&id, &[], owner),
        }
        (self.on_change)(&id, GrainsChange::Reported);
    }
}

impl GrainsStore {
    /// Applies what a round says of the reports, and passes each change on.
    pub fn listener<'a>(&'a self, on_change: &'a dyn Fn(&MinionId, GrainsChange)) -> impl Listener + 'a {
        ReportListener { store: self, on_change }
    }

    /// A file that could not be deleted would bring its report back once Valkey had lost a newer one.
    pub fn check_files_removable(&self) -> io::Result<()> {
        self.files.check_removable()
    }

    pub fn load_all_of(&self, id: &MinionId) {
        for digest in self.reports.unloaded(id) {
            _ = self.load(id, &digest);
        }
    }

    /// The report that Valkey has named. A request without a digest takes a newer one just as well.
    pub(super) fn load_for(&self, request: &Request, digest: &Digest) -> Result<Arc<Report>, Refusal> {
        if let Some(replication) = &self.replication {
            scheduler::move_to(&replication.queue)
                .map_err(|requeued| Refusal::NotAttempted(requeued.into()))?;
        }
        match self.load(&request.id, digest)? {
            Some(report) if request.digest.is_none_or(|digest| digest == report.digest) => Ok(report),
            _ if request.digest.is_some() => Err(Refusal::UnknownDigest),
            _ => Err(Refusal::SourceUnavailable(Diagnostic::new(
                "the minion's report has just gone from Valkey; try again",
            ))),
        }
    }

    fn load(&self, id: &MinionId, digest: &Digest) -> Result<Option<Arc<Report>>, ValkeyUnavailable> {
        let Some(replication) = &self.replication else { return Ok(None) };
        if let Some(failure) = replication.rounds.failure() {
            return Err(failure);
        }
        let body = replication.store.load(id.as_text(), digest)?;
        let report = body.and_then(|body| Report::parse(id, &body).ok()).map(Arc::new);
        Ok(report.inspect(|report| self.reports.fill_in(id, report)))
    }
}

impl From<ValkeyUnavailable> for Refusal {
    fn from(cause: ValkeyUnavailable) -> Self {
        Self::SourceUnavailable(Diagnostic::new(format!("the latest reported grains are not known: {cause}")))
    }
}
