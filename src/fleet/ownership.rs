//! Keeps a minion's reports with the Salt key that they came under.
//!
//! Each use of a report compares its owner with the minion's key, so a report stops counting in the instant
//! that `salt-key -d` deletes the key. A background thread then deletes it from the disk or from Valkey.

use std::collections::HashMap;
use std::sync::Weak;
use std::time::Duration;

use super::reports::History;
use super::{Fleet, MinionId, ReportError};
use crate::cluster::{KeyDigest, Owner};

/// How long the folder of keys must be quiet before reports are deleted. A tool that replaces all keys with
/// equal copies has then finished, and no minion has to report again because of it.
const QUIET_TIME: Duration = Duration::from_secs(1);

type Keys = HashMap<MinionId, KeyDigest>;

impl Fleet {
    /// The count of events in the folder of keys, unless some are still in the kernel's queue.
    pub(super) fn key_events(&self) -> Option<u64> {
        self.keys.folder()?;
        self.source().if_unchanged().map(|_| self.source().key_events())
    }

    pub(super) fn owner_in_folder(&self, id: &MinionId) -> Owner {
        self.keys.owner(id, self.key_events())
    }

    /// The minions that have reported under the key that they have now.
    pub(super) fn reported_ids(&self) -> impl Iterator<Item = MinionId> {
        let events = self.key_events();
        let owners = self.reports.owners().into_iter();
        owners.filter(move |(id, owner)| !owner.differs_from(&self.keys.owner(id, events))).map(|(id, _)| id)
    }

    /// Gives each report that was stored without a key the one that its minion has now, and names those minions.
    /// Their files are rewritten in the background, which would delay the start by seconds.
    pub(super) fn adopt_stored_reports(&self) -> Vec<MinionId> {
        let mut adopted = Vec::new();
        for (id, history) in self.reports.all() {
            if history.owner.in_folder.is_some() {
                continue;
            }
            let owner = history.owner.or(self.owner_in_folder(&id));
            if owner != history.owner {
                self.reports.set(&id, History { owner, ..history });
                adopted.push(id);
            }
        }
        adopted
    }

    fn save_adopted_reports(&self, adopted: &[MinionId]) -> Result<(), ReportError> {
        for id in adopted {
            let _turn = self.reporting.take_blocking(id.clone());
            if let Some(history) = self.reports.get(id) {
                self.files.save(id, &history)?;
            }
        }
        Ok(())
    }

    /// The keys that this replica has now. A server without Valkey needs no list.
    pub(super) fn keys_of_this_replica(&self) -> Keys {
        if self.cluster.is_some() { self.keys.all(self.key_events()) } else { Keys::new() }
    }

    fn delete_reports_of_former_keys(&self, before: &Keys, now: &Keys) -> Result<(), ReportError> {
        self.catch_up()?;
        for (id, stored) in self.reports.owners() {
            // A replica's copy of the folder may lag or be empty, so it deletes only for a key that it saw go.
            let is_certain = self.cluster.is_none()
                || stored.in_folder.map_or(now.contains_key(&id), |key| before.get(&id) == Some(&key));
            if !is_certain {
                continue;
            }
            let owner = self.owner_in_folder(&id);
            self.set_owner(&id, stored, owner)?;
            if stored.differs_from(&owner) {
                tracing::info!(
                    minion = id.as_text().as_str(),
                    "its key has changed, so its grains are deleted"
                );
            }
        }
        Ok(())
    }
}

/// Runs until the fleet is dropped. No answer depends on it.
pub(super) fn follow_keys(fleet: &Weak<Fleet>, adopted: &[MinionId], mut before: Keys) {
    if let Some(fleet) = fleet.upgrade().filter(|fleet| fleet.cluster.is_none())
        && let Err(error) = fleet.save_adopted_reports(adopted)
    {
        tracing::warn!(%error, "stored grains cannot be tied to their minions' keys");
    }
    let Some(mut last_seen) = fleet.upgrade().map(|fleet| fleet.source().key_events()) else { return };
    let (mut handled, mut has_warned) = (None, false);
    while let Some(fleet) = fleet.upgrade() {
        let events = fleet.source().key_events();
        if events == last_seen && handled != Some(events) {
            let now = fleet.keys_of_this_replica();
            match fleet.delete_reports_of_former_keys(&before, &now) {
                Ok(()) => (handled, has_warned, before) = (Some(events), false, now),
                Err(_) if has_warned => {}
                Err(error) => {
                    tracing::warn!(%error, "the grains of deleted keys are not used, but cannot be deleted yet");
                    has_warned = true;
                }
            }
        }
        last_seen = events;
        drop(fleet);
        std::thread::sleep(QUIET_TIME);
    }
}
