//! Keeps the [`Sighting`] of each minion in memory, and a list of those that the other replicas have yet to hear of.
//!
//! This is soft state. A server that runs alone loses it when it restarts, and each minion is then unseen until it
//! asks again.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use super::sighting::Sighting;
use super::time::Time;
use crate::value::MinionId;

const MAX_MINIONS: usize = 250_000;

/// If only the time of a sighting has changed, the other replicas hear of it this often. A 304 would otherwise cost a
/// write to Valkey.
const SHARE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Sightings {
    by_minion: Cache<MinionId, Arc<Mutex<Entry>>>,
    /// `None` for a server that runs alone.
    unshared: Option<Mutex<IndexSet<MinionId>>>,
}

/// A cached pillar's link to its minion's sighting. Looking that up by the id would add 4% to the cost of a 304.
#[derive(Default)]
pub struct SightingLink(OnceLock<Weak<Mutex<Entry>>>);

#[derive(Default)]
struct Entry {
    sighting: Sighting,
    /// The `last_seen` that the other replicas have.
    shared: Time,
}

impl Sightings {
    pub fn new(has_replicas: bool) -> Self {
        Self { by_minion: Cache::new(MAX_MINIONS), unshared: has_replicas.then(Mutex::default) }
    }

    pub fn get(&self, id: &MinionId) -> Option<Sighting> {
        Some(self.by_minion.get(id)?.lock().sighting.clone()).filter(|sighting| !sighting.holdings.is_empty())
    }

    pub fn contains(&self, id: &MinionId) -> bool {
        self.by_minion.contains_key(id)
    }

    /// The minions that have been seen within this time.
    pub fn seen_within(&self, time: Duration) -> impl Iterator<Item = MinionId> {
        let now = Time::now();
        let is_recent = move |entry: &Mutex<Entry>| now.since(entry.lock().sighting.last_seen) < time;
        self.by_minion.iter().filter(move |(_, entry)| is_recent(entry)).map(|(id, _)| id)
    }

    /// Updates a minion's sighting, which is made if there is none. `update` says whether the other replicas have to
    /// hear of it at once, and that is returned.
    pub fn update(
        &self,
        id: &MinionId,
        link: Option<&SightingLink>,
        update: impl FnOnce(&mut Sighting) -> bool,
    ) -> bool {
        let linked = link.and_then(|link| link.0.get_or_init(|| Arc::downgrade(&self.entry(id))).upgrade());
        self.update_entry(id, &linked.unwrap_or_else(|| self.entry(id)), update)
    }

    /// Like [`Sightings::update`], but does nothing for a minion that has not been seen.
    pub fn update_if_seen(&self, id: &MinionId, update: impl FnOnce(&mut Sighting) -> bool) -> bool {
        self.by_minion.get(id).is_some_and(|entry| self.update_entry(id, &entry, update))
    }

    fn update_entry(
        &self,
        id: &MinionId,
        entry: &Mutex<Entry>,
        update: impl FnOnce(&mut Sighting) -> bool,
    ) -> bool {
        let Entry { sighting, shared } = &mut *entry.lock();
        let has_changed = update(sighting);
        if let Some(unshared) = &self.unshared
            && (has_changed || sighting.last_seen.since(*shared) >= SHARE_INTERVAL)
        {
            *shared = sighting.last_seen;
            unshared.lock().insert(id.clone());
        }
        has_changed
    }

    pub fn remove(&self, id: &MinionId) {
        self.by_minion.remove(id);
    }

    /// Merges a sighting from Valkey into what this replica has seen.
    pub fn merge(&self, id: &MinionId, other: Sighting) {
        let entry = self.entry(id);
        let mut entry = entry.lock();
        entry.shared = entry.shared.max(other.last_seen);
        entry.sighting.merge(other);
    }

    /// Has `write` store the sightings that have not been shared yet. They are kept for the next call if it fails.
    pub fn share<E>(&self, write: impl FnOnce(&[(MinionId, Sighting)]) -> Result<(), E>) -> Result<(), E> {
        let Some(unshared) = &self.unshared else { return Ok(()) };
        let ids = std::mem::take(&mut *unshared.lock());
        let sightings: Vec<_> = ids.iter().filter_map(|id| Some((id.clone(), self.get(id)?))).collect();
        write(&sightings).inspect_err(|_| unshared.lock().extend(ids))
    }

    /// Has every sighting shared again, since Valkey has lost them.
    pub fn share_all_again(&self) {
        if let Some(unshared) = &self.unshared {
            let ids: Vec<_> = self.by_minion.iter().map(|(id, _)| id).collect();
            unshared.lock().extend(ids);
        }
    }

    fn entry(&self, id: &MinionId) -> Arc<Mutex<Entry>> {
        self.by_minion.get(id).unwrap_or_else(|| {
            let Ok(entry) = self.by_minion.get_or_insert_with(id, || Ok::<_, Infallible>(Arc::default()));
            entry
        })
    }
}
