//! Deletes the reports of minions whose Salt key has changed or gone.
//!
//! Those reports have stopped counting already, so no answer depends on this. It only keeps a deleted machine's
//! grains from staying on the disk or in Valkey.

use std::collections::HashMap;
use std::time::Duration;

use super::reports::History;
use super::{GrainsChange, GrainsStore, KeyDigest, ReportError};
use crate::value::MinionId;

/// How long the folder of keys must be quiet before reports are deleted. A tool that replaces all keys with
/// equal copies has then finished, and no minion has to report again because of it.
pub const QUIET_TIME: Duration = Duration::from_secs(1);

type Keys = HashMap<MinionId, KeyDigest>;

pub struct KeyFollower {
    /// The minions whose reports were stored without a key, and whose files have yet to be rewritten with one.
    adopted: Vec<MinionId>,
    /// The keys that this replica had at the last deletion. A server without Valkey needs no list.
    keys: Keys,
    /// The count of the folder's events at the last step, and at the last deletion.
    last_seen: u64,
    handled: Option<u64>,
    has_warned: bool,
}

impl KeyFollower {
    /// `None` if the site has no folder of keys.
    pub(in crate::service) fn start(store: &GrainsStore) -> Option<Self> {
        store.keys.folder()?;
        let adopted = adopt_stored_reports(store);
        Some(Self {
            adopted: if store.replication.is_none() { adopted } else { Vec::new() },
            keys: keys_of_this_replica(store),
            last_seen: store.snapshots.key_activity(),
            handled: None,
            has_warned: false,
        })
    }

    /// The caller pauses for [`QUIET_TIME`] between two steps.
    pub(in crate::service) fn step(
        &mut self,
        store: &GrainsStore,
        on_change: impl Fn(&MinionId, GrainsChange),
    ) {
        if let Err(error) = save_reports(store, &std::mem::take(&mut self.adopted)) {
            tracing::warn!(%error, "stored grains cannot be tied to their minions' keys");
        }
        let events = store.snapshots.key_activity();
        let is_quiet = std::mem::replace(&mut self.last_seen, events) == events;
        if !is_quiet || self.handled == Some(events) {
            return;
        }
        let keys = keys_of_this_replica(store);
        match self.delete_reports_of_former_keys(store, &keys, on_change) {
            Ok(()) => {
                self.handled = Some(events);
                self.has_warned = false;
                self.keys = keys;
            }
            Err(_) if self.has_warned => {}
            Err(error) => {
                tracing::warn!(%error, "the grains of deleted keys are not used, but cannot be deleted yet");
                self.has_warned = true;
            }
        }
    }

    fn delete_reports_of_former_keys(
        &self,
        store: &GrainsStore,
        keys_now: &Keys,
        on_change: impl Fn(&MinionId, GrainsChange),
    ) -> Result<(), ReportError> {
        if let Some(replication) = &store.replication {
            replication.rounds.sync_blocking()?;
        }
        for (id, stored) in store.reports.owners() {
            // A replica's copy of the folder may lag or be empty, so it deletes only for a key that it saw go.
            let is_certain = store.replication.is_none()
                || stored
                    .in_folder
                    .map_or(keys_now.contains_key(&id), |key| self.keys.get(&id) == Some(&key));
            if !is_certain {
                continue;
            }
            let owner = store.owner_in_folder(&id);
            let _permit = store.changes.acquire_blocking(id.clone());
            on_change(&id, store.set_owner(&id, stored, owner)?);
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

/// Gives each report that was stored without a key the one that its minion has now, and names those minions.
/// Their files are rewritten later, since that would delay the start by seconds.
fn adopt_stored_reports(store: &GrainsStore) -> Vec<MinionId> {
    let mut adopted = Vec::new();
    for (id, history) in store.reports.all() {
        if history.owner.in_folder.is_some() {
            continue;
        }
        let owner = history.owner.or(store.owner_in_folder(&id));
        if owner != history.owner {
            store.reports.set(&id, History { owner, ..history });
            adopted.push(id);
        }
    }
    adopted
}

fn save_reports(store: &GrainsStore, ids: &[MinionId]) -> Result<(), ReportError> {
    for id in ids {
        let _permit = store.changes.acquire_blocking(id.clone());
        if let Some(history) = store.reports.get(id) {
            store.files.save(id, &history, None)?;
        }
    }
    Ok(())
}

fn keys_of_this_replica(store: &GrainsStore) -> Keys {
    if store.replication.is_some() { store.keys.all(store.key_events()) } else { Keys::new() }
}
