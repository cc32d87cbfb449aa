//! Keeps a replica's reports in step with Valkey.
//!
//! A round brings only the digests of new reports. A body is loaded afterwards, by the background or by the first
//! read that needs it.

use std::io;

use super::reports::{History, digest_of};
use super::{Digest, GrainsChange, GrainsStore};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::Refusal;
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
            let trusted = if is_first { self.store.stored_bodies(id, history) } else { Vec::new() };
            (id.as_text().as_str(), history.owner, trusted)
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

    /// The bodies in the minion's file that are grains, oldest first. There are none unless the latest is among them.
    fn stored_bodies(&self, id: &MinionId, history: &History) -> Vec<(Digest, Vec<u8>)> {
        let bodies = self.files.bodies(id).unwrap_or_default().into_iter().rev();
        let valid = bodies.filter(|body| self.parser.parse(id, body, None).is_some());
        let valid: Vec<_> = valid.map(|body| (digest_of(&body), body)).collect();
        let latest = history.entries.first().map(|entry| entry.digest);
        if valid.last().map(|(digest, _)| *digest) == latest { valid } else { Vec::new() }
    }

    /// A file that could not be deleted would bring its report back once Valkey had lost a newer one.
    pub fn check_files_removable(&self) -> io::Result<()> {
        self.files.check_removable()
    }
}

impl From<ValkeyUnavailable> for Refusal {
    fn from(cause: ValkeyUnavailable) -> Self {
        Self::SourceUnavailable(Diagnostic::new(format!("the latest reported grains are not known: {cause}")))
    }
}
