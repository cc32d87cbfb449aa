//! Brings cached pillars up to date although nobody is reading them: after an edit, and for `/status`.
//!
//! That is no reason to run a command, so a volatile pillar is given as it was last read, or as far as it gets
//! without one.
//!
//! The default pillar of each known minion is kept up to date for good. Any other pillar is in the cache only because
//! somebody once asked for it, and is dropped when it has been compiled a few times without another read.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexSet;

use super::cache::{PillarKey, Reuse};
use super::request::check_sources;
use super::{Pillar, Request, Service};
use crate::sources::{Freshness, Snapshot};
use crate::value::MinionId;

const MAX_UNREAD_COMPILES: u8 = 3;

impl Service {
    /// The minions that are declared in the inventory, or have reported.
    pub(super) fn known_ids(&self, snapshot: &Snapshot) -> BTreeSet<MinionId> {
        let declared = snapshot.inventory.minions.keys().filter_map(|id| id.parse().ok());
        declared.chain(self.grains.reported_ids()).collect()
    }

    /// The default key of each known minion, and the key of each other pillar in the cache.
    pub(super) fn all_keys(&self, snapshot: &Snapshot) -> Vec<PillarKey> {
        let known = self.known_ids(snapshot).into_iter().map(PillarKey::default_of);
        IndexSet::<_>::from_iter(known.chain(self.pillars.keys())).into_iter().collect()
    }

    /// Refreshes each of a minion's pillars, and its default one even if that has never been compiled.
    pub(super) fn refresh_minion(&self, id: &MinionId) {
        let snapshot = self.sources.snapshots.latest();
        for key in self.pillars.keys_of(id).into_iter().filter(|key| !key.is_transient) {
            self.refresh(key, &snapshot);
        }
    }

    /// Refreshes a pillar ahead of its next read, if it is likely to have one or if somebody would hear of a change.
    pub(super) fn refresh_if_wanted(&self, key: PillarKey, snapshot: &Arc<Snapshot>) {
        // A failure has to be checked again, or the metrics would count it for ever.
        let is_failing = || self.pillars.last(&key).is_some_and(|(_, pillar)| pillar.data.is_err());
        if self.is_known(&key.id, snapshot)
            || self.sightings.contains(&key.id)
            || self.notifier.has_subscribers()
            || is_failing()
        {
            self.refresh(key, snapshot);
        }
    }

    /// The pillar in `snapshot`. `None` if it cannot even be tried, as while a source is missing.
    pub(super) fn refresh(&self, key: PillarKey, snapshot: &Arc<Snapshot>) -> Option<Arc<Pillar>> {
        if snapshot.lacks_roots_for(&key.environments) {
            return None;
        }
        let (resolved, context) = self.resolve(&Request::from(key), snapshot, Freshness::LastKnown).ok()?;
        let (key, at) = (&resolved.key, resolved.at);
        let has_sources = check_sources(&context, snapshot).is_ok();
        if self.pillars.note_sources(key, has_sources) {
            self.publish_change(&resolved);
        }
        if !has_sources {
            return None;
        }
        if let Some((last_at, pillar)) = self.pillars.last(key)
            && !pillar.dependencies.volatility.is_snapshot_outdated
            && pillar.needs_no_refresh(last_at, at)
        {
            return Some(pillar);
        }
        if let Some(pillar) = self.pillars.as_last_read(key, &context) {
            return Some(pillar);
        }
        let reuse = Reuse { volatile_max_age: self.config().volatile_ttl, recomputes_since: None };
        let update = self.pillars.validate_or_compile(key, &context, at, reuse).ok()?;
        if update.has_changed {
            self.publish_change(&resolved);
        }
        // Subscribers must not miss a change, so for them only the compiles count that they were told of.
        let counts = update.has_changed || (update.was_compiled && !self.notifier.has_subscribers());
        let is_kept_for_good = || key.is_default() && self.is_known(&key.id, snapshot);
        if counts && !is_kept_for_good() && self.pillars.count_unread_compile(key) >= MAX_UNREAD_COMPILES {
            self.pillars.remove(key);
        }
        Some(update.pillar)
    }

    fn is_known(&self, id: &MinionId, snapshot: &Snapshot) -> bool {
        snapshot.inventory.minions.contains_key(id.as_text()) || self.grains.has_reported(id)
    }
}
