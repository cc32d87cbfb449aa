//! The grains that minions have reported, and which report a read uses.
//!
//! A server that runs alone keeps reports in memory and in `cache_dir`. Replicas keep them in Valkey, and each has
//! a copy in memory. Either way a change is stored before it is in force, so that a restart cannot undo one that
//! was acknowledged.
//!
//! Reports belong to the Salt key that their minion had when they came. Each use compares that with the minion's
//! key now, so a report stops counting in the instant that `salt-key -d` deletes the key.

mod accepted_keys;
mod changes;
mod key_follower;
mod loading;
mod owner;
mod parser;
mod replica;
mod report_files;
mod reports;
mod stored;

use std::sync::Arc;

pub use self::accepted_keys::AcceptedKey;
use self::accepted_keys::AcceptedKeys;
pub(super) use self::changes::GrainsChange;
pub(super) use self::key_follower::{KeyFollower, QUIET_TIME};
pub use self::owner::{KeyDigest, Owner};
use self::parser::ReportParser;
use self::report_files::ReportFiles;
pub use self::reports::{Digest, Report, ReportError};
use self::reports::{Entry, ReportLookup, Reports};
pub use self::stored::StoredReports;
use super::Request;
use super::replication::Replication;
use crate::compiler::Refusal;
use crate::compiler::inputs::ALL_GRAINS;
use crate::scheduler::KeyedSemaphore;
use crate::sources::{Snapshot, SnapshotStore};
use crate::value::MinionId;

pub(super) struct GrainsStore {
    reports: Reports,
    parser: ReportParser,
    files: ReportFiles,
    keys: AcceptedKeys,
    /// Says whether the folder of keys has changed.
    snapshots: Arc<SnapshotStore>,
    replication: Option<Arc<Replication>>,
    /// Whoever changes a minion's reports holds its permit, which keeps the changes and its file in one order.
    pub changes: KeyedSemaphore<MinionId>,
}

/// The report that a read compiles from.
#[derive(Default)]
pub(super) struct SelectedReport {
    /// `None` if the pillar is compiled from the inventory alone.
    pub entry: Option<Entry>,
    /// The report's digest, unless it is the one that a read without `Grains-Digest` gets.
    pub named_digest: Option<Digest>,
    /// The minion has, or may have, a report that Valkey has lost or cannot be asked for.
    pub is_missing: bool,
    /// The pillar is good for this read only, and says nothing about the minion.
    pub is_transient: bool,
}

impl GrainsStore {
    pub fn open(snapshots: Arc<SnapshotStore>, replication: Option<Arc<Replication>>) -> Self {
        let config = snapshots.config();
        let files = ReportFiles::new(&config.cache_dir);
        files.remove_unfinished();
        let stored = files.histories(|_| true).into_iter().filter_map(|loaded| {
            loaded.inspect_err(|error| tracing::warn!(%error, "stored grains are skipped")).ok()
        });
        Self {
            reports: Reports::new(stored),
            keys: AcceptedKeys::new(config.access.accepted_keys.clone()),
            changes: KeyedSemaphore::new(1),
            parser: ReportParser::default(),
            files,
            snapshots,
            replication,
        }
    }

    /// Never waits, so the report may not be loaded yet. `key_events` is from the barrier.
    pub fn select(
        &self,
        request: &Request,
        snapshot: &Snapshot,
        key_events: Option<u64>,
    ) -> Result<SelectedReport, Refusal> {
        let named = |entry: Entry| SelectedReport {
            named_digest: Some(entry.digest),
            entry: Some(entry),
            ..Default::default()
        };
        if let Some(given) = &request.preview {
            return Ok(SelectedReport { is_transient: true, ..named(given.clone().into()) });
        }
        let wants_any_report = request.digest.is_none() && !request.needs_report;
        // This gives what the rules below would, and saves a 304 the look-up in the inventory.
        if wants_any_report && !request.is_without_valkey && !self.has_reported(&request.id) {
            return Ok(SelectedReport::default());
        }
        // Were the latest report used for such a minion, losing that report would silently give another pillar.
        let has_complete_inventory = self.snapshots.config().inventory_complete
            && snapshot.inventory.minions.contains_key(request.id.as_text());
        if request.digest.is_none() && has_complete_inventory {
            if !request.needs_report {
                return Ok(SelectedReport::default());
            }
            return match self.find(request, key_events) {
                ReportLookup::Latest(entry) if !request.is_without_valkey => Ok(named(entry)),
                _ => Err(Refusal::GrainsRequired(vec![ALL_GRAINS.into()])),
            };
        }
        if request.digest.is_none() && request.is_without_valkey {
            return Ok(SelectedReport { is_missing: true, is_transient: true, ..Default::default() });
        }
        match self.find(request, key_events) {
            ReportLookup::Latest(entry) if !has_complete_inventory => {
                Ok(SelectedReport { entry: Some(entry), ..Default::default() })
            }
            ReportLookup::Latest(entry) | ReportLookup::Older(entry) => Ok(named(entry)),
            _ if request.digest.is_some() => Err(Refusal::UnknownDigest),
            ReportLookup::Lost => Ok(SelectedReport { is_missing: true, ..Default::default() }),
            ReportLookup::Nothing => Ok(SelectedReport::default()),
        }
    }

    /// The minions that have reported under the key that they have now.
    pub fn reported_ids(&self) -> impl Iterator<Item = MinionId> {
        let events = self.key_events();
        let owners = self.reports.owners().into_iter();
        owners.filter(move |(id, owner)| !owner.differs_from(&self.keys.owner(id, events))).map(|(id, _)| id)
    }

    /// Whether the minion has a report under any key.
    pub fn has_reported(&self, id: &MinionId) -> bool {
        !matches!(self.reports.find(id, None).0, ReportLookup::Nothing)
    }

    /// The report that the request asks for, unless it is that of a machine which had the id before.
    fn find(&self, request: &Request, key_events: Option<u64>) -> ReportLookup {
        let (found, owner) = self.reports.find(&request.id, request.digest.as_ref());
        // The master knows better than a copy of its folder, which may lag.
        let master_confirms_it = owner.at_master.is_some() && owner.at_master == request.key_at_master;
        if owner == Owner::default() || master_confirms_it {
            return found;
        }
        let now = Owner { at_master: request.key_at_master, ..self.keys.owner(&request.id, key_events) };
        if owner.differs_from(&now) { ReportLookup::Nothing } else { found }
    }

    /// The count of events in the folder of keys, unless some are still in the kernel's queue.
    pub fn key_events(&self) -> Option<u64> {
        self.keys.folder()?;
        self.snapshots.if_unchanged()?.key_events
    }

    fn owner_in_folder(&self, id: &MinionId) -> Owner {
        self.keys.owner(id, self.key_events())
    }
}
