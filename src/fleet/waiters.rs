//! Reads that wait for their answer to change. Nothing is compiled here: one that may be affected is woken,
//! and reads again for itself, so a slow pillar delays no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Fleet, MinionId, Pillar, Reading, Request, changed_files, check_sources};
use crate::source::Snapshot;

/// Nothing tells when a volatile pillar changes, so it is read again this often, or after `volatile_ttl`.
const VOLATILE_INTERVAL: Duration = Duration::from_secs(5);

/// A command may write a file that another minion's pillar reads. Without a pause, two such waiters would
/// wake each other as fast as their commands can run.
const MIN_VOLATILE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Waiters {
    all: Mutex<BTreeMap<(MinionId, u64), Arc<Waiter>>>,
    next_number: AtomicU64,
}

struct Waiter {
    request: Request,
    /// Its pillar, and the last generation that this is known to hold for. `None` while it reads.
    seen: Mutex<Option<(u64, Arc<Pillar>)>>,
    bell: Notify,
}

/// Made before the first read, so that no change after that read is missed.
pub struct Wait<'a> {
    fleet: &'a Fleet,
    number: u64,
    waiter: Arc<Waiter>,
}

impl Wait<'_> {
    /// From now until [`Wait::outdating`], any change counts.
    pub fn begin_read(&self) {
        *self.waiter.seen.lock() = None;
    }

    /// Ends when another read may give something else, which can be at once.
    pub fn outdating(&self, reading: Reading) -> impl Future<Output = ()> {
        let is_volatile = reading.is_volatile();
        *self.waiter.seen.lock() = reading.pillar.ok().map(|pillar| (reading.snapshot.generation, pillar));
        async move {
            if is_volatile {
                tokio::time::sleep(MIN_VOLATILE_PAUSE).await;
            }
            let interval = self.fleet.source().service().volatile_ttl.max(VOLATILE_INTERVAL);
            _ = tokio::time::timeout(
                if is_volatile { interval - MIN_VOLATILE_PAUSE } else { Duration::MAX },
                self.waiter.bell.notified(),
            )
            .await;
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.fleet.waiters.all.lock().remove(&(self.waiter.request.id.clone(), self.number));
    }
}

impl Waiters {
    pub fn count(&self) -> usize {
        self.all.lock().len()
    }

    pub fn wake(&self, id: &MinionId) {
        let own = (id.clone(), 0)..=(id.clone(), u64::MAX);
        self.all.lock().range(own).for_each(|(_, waiter)| waiter.bell.notify_one());
    }

    pub fn wake_all(&self) {
        self.all.lock().values().for_each(|waiter| waiter.bell.notify_one());
    }
}

impl Fleet {
    pub fn wait_for(&self, request: &Request) -> Wait<'_> {
        let waiter =
            Arc::new(Waiter { request: request.clone(), seen: Mutex::default(), bell: Notify::new() });
        let number = self.waiters.next_number.fetch_add(1, Relaxed);
        self.waiters.all.lock().insert((request.id.clone(), number), waiter.clone());
        Wait { fleet: self, number, waiter }
    }

    /// Wakes those whose pillar does not hold in `snapshot`.
    pub(super) fn wake_affected(&self, earlier: &Snapshot, snapshot: &Arc<Snapshot>) {
        let waiters: Vec<_> = self.waiters.all.lock().values().cloned().collect();
        let changed = if waiters.is_empty() { None } else { changed_files(earlier, snapshot) };
        for waiter in waiters {
            let Some((held_at, pillar)) = waiter.seen.lock().clone() else {
                waiter.bell.notify_one();
                continue;
            };
            let is_untouched = || {
                held_at == earlier.generation
                    && changed.as_ref().is_some_and(|changed| !pillar.record.may_have_read(changed))
            };
            if held_at < snapshot.generation
                && !is_untouched()
                && !self.holds(&waiter.request, &pillar, snapshot)
            {
                waiter.bell.notify_one();
            } else if let Some((at, _)) =
                waiter.seen.lock().as_mut().filter(|seen| Arc::ptr_eq(&seen.1, &pillar))
            {
                *at = snapshot.generation.max(*at);
            }
        }
    }

    fn holds(&self, request: &Request, pillar: &Pillar, snapshot: &Arc<Snapshot>) -> bool {
        self.resolve(request, snapshot).is_ok_and(|resolved| {
            let world = self.world(&resolved, snapshot);
            check_sources(&world).is_ok() && pillar.record.holds_in(&world)
        })
    }
}
