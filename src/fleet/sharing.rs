//! Keeps this replica's reports and mirrors in step with what the others have been told.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};

use super::reports::{Digest, Report};
use super::{Fleet, MinionId, Request};
use crate::cluster::{Cluster, Cursor, CutOff, Listener, Standing};
use crate::pillar::Refusal;
use crate::source::Snapshot;
use crate::value::Diagnostic;

struct Follower<'a> {
    fleet: &'a Fleet,
    cluster: &'a Cluster,
    /// Takes the minions whose reports have changed. Loading them here would let one hold up every read.
    changed: &'a Sender<MinionId>,
}

/// Runs until the fleet is dropped.
pub(super) fn follow_valkey(fleet: &Weak<Fleet>, changed: &Sender<MinionId>) {
    let mut cursor = Cursor::default();
    while let Some(fleet) = fleet.upgrade()
        && let Some(cluster) = &fleet.cluster
    {
        let was_in_touch = cluster.failure().is_none();
        cluster.run_round(&mut cursor, &Follower { fleet: &fleet, cluster, changed });
        fleet.hear_pushes(&fleet.source().latest());
        if was_in_touch && cluster.failure().is_some() {
            fleet.waiters.wake_all();
        }
    }
}

impl Listener for Follower<'_> {
    fn begin_era(&self, is_first: bool) -> Result<(), CutOff> {
        // Before the first, these are from the files of a server that ran alone, and so are the latest.
        let all = self.fleet.reports.all();
        let offers = all.iter().map(|(id, history)| {
            let trusted = history.loaded().rev().filter(|_| is_first);
            (
                id.as_text().as_str(),
                history.owner,
                trusted.map(|report| (report.digest, report.body())).collect(),
            )
        });
        self.cluster.store.offer(offers)?;
        if !is_first {
            tracing::warn!(
                minions = all.len(),
                "Valkey has lost its data; minions have to report again, and each remote is fetched"
            );
        }
        for (id, history) in &all {
            if let Err(error) = self.fleet.files.remove(id) {
                tracing::warn!(minion = id.as_text().as_str(), %error, "stored grains cannot be deleted");
            }
            self.set_standing(id.as_text(), Standing::Lost(history.owner));
        }
        Ok(())
    }

    fn set_standing(&self, id: &str, standing: Standing) {
        let Ok(id) = id.parse::<MinionId>() else { return };
        match standing {
            Standing::Forgotten => return self.fleet.drop_minion(&id),
            Standing::Reported(digests, owner) => self.fleet.reports.set_digests(&id, &digests, owner),
            Standing::Lost(owner) => self.fleet.reports.set_digests(&id, &[], owner),
        }
        self.fleet.waiters.wake(&id);
        _ = self.changed.send(id);
    }
}

impl Fleet {
    pub fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()
    }

    /// After this, the reports here are as new as any that a replica has acknowledged.
    pub(super) fn catch_up(&self) -> Result<(), CutOff> {
        self.cluster().map_or(Ok(()), Cluster::catch_up_blocking)
    }

    /// Marks the remotes as behind that have had a hook since they last heard.
    pub(super) fn hear_pushes(&self, snapshot: &Snapshot) {
        let Some(cluster) = &self.cluster else { return };
        for pinned in &snapshot.remotes {
            pinned.remote.hear(|heard| cluster.pushes_since(&pinned.remote.repository, heard));
        }
    }

    /// Loads a minion's reports before they are asked for, so that they are here should Valkey go.
    pub(super) fn warm_up(&self, id: &MinionId) {
        self.reports.unloaded(id).iter().for_each(|digest| drop(self.load_report(id, digest)));
        self.revisit_minion(id);
    }

    /// The report that Valkey has named. A request without a digest takes a newer one just as well.
    pub(super) fn report_from_valkey(
        &self,
        request: &Request,
        digest: &Digest,
    ) -> Result<Arc<Report>, Refusal> {
        match self.load_report(&request.id, digest)? {
            Some(report) if request.digest.is_none_or(|digest| digest == report.digest) => Ok(report),
            _ if request.digest.is_some() => Err(Refusal::UnknownDigest),
            _ => Err(Refusal::SourceUnavailable(Diagnostic::new(
                "the minion's report has just gone from Valkey; try again",
            ))),
        }
    }

    fn load_report(&self, id: &MinionId, digest: &Digest) -> Result<Option<Arc<Report>>, CutOff> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let body = cluster.failure().map_or_else(|| cluster.store.load(id.as_text(), digest), Err)?;
        let report = body.and_then(|body| Report::parse(id, &body).ok()).map(Arc::new);
        Ok(report.inspect(|report| self.reports.fill_in(id, report)))
    }
}

impl From<CutOff> for Refusal {
    fn from(cause: CutOff) -> Self {
        Self::SourceUnavailable(Diagnostic::new(format!("the latest reported grains are not known: {cause}")))
    }
}
