//! Tells those who are waiting that a pillar has changed, or may have.
//!
//! A [`Subscriber`] follows the whole fleet, and gets the id of each minion whose stored pillar has changed. A
//! waiter is one read with `wait`. It is only woken, and then reads for itself, so a slow pillar delays no other.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::{Pillar, Request};
use crate::scheduler::KeyedSemaphore;
use crate::value::MinionId;

/// One edit may wake every waiter. Only this many read at once, so that plain reads do not queue behind them all.
const WOKEN_AT_ONCE: usize = 16;
const WOKEN_PER_MINION: usize = 4;

/// A woken waiter whose read takes longer than this no longer counts against those limits.
const SLOW_READ_THRESHOLD: Duration = Duration::from_millis(50);

pub(super) struct Notifier {
    subscribers: Mutex<Vec<Weak<Subscriber>>>,
    waiters: Mutex<BTreeMap<(MinionId, u64), Arc<Waiter>>>,
    next_waiter: AtomicU64,
    woken: Semaphore,
    woken_of_minion: KeyedSemaphore<MinionId>,
}

/// A subscriber that is slow misses nothing, and gets each minion once however often it has changed meanwhile.
#[derive(Default)]
pub struct Subscriber {
    changed: Mutex<IndexSet<MinionId>>,
    notify: Notify,
}

pub(super) struct Waiter {
    pub request: Request,
    /// Its pillar, and the last generation in which that is known to be valid. `None` while it reads.
    pub seen: Mutex<Option<(u64, Arc<Pillar>)>>,
    pub notify: Notify,
}

/// A waiter's registration. It is made before the first read, so that no change after that read is missed.
pub struct Wait<'a> {
    notifier: &'a Notifier,
    number: u64,
    pub(super) waiter: Arc<Waiter>,
}

impl Default for Notifier {
    fn default() -> Self {
        Self {
            subscribers: Mutex::default(),
            waiters: Mutex::default(),
            next_waiter: AtomicU64::new(0),
            woken: Semaphore::new(WOKEN_AT_ONCE),
            woken_of_minion: KeyedSemaphore::new(WOKEN_PER_MINION),
        }
    }
}

impl Notifier {
    pub fn subscribe(&self) -> Arc<Subscriber> {
        let subscriber = Arc::default();
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        subscribers.push(Arc::downgrade(&subscriber));
        subscriber
    }

    pub fn has_subscribers(&self) -> bool {
        self.subscribers.lock().iter().any(|subscriber| subscriber.strong_count() > 0)
    }

    /// Tells the subscribers that this minion's pillar has changed.
    pub fn publish(&self, id: &MinionId) {
        for subscriber in self.subscribers.lock().iter().filter_map(Weak::upgrade) {
            subscriber.changed.lock().insert(id.clone());
            subscriber.notify.notify_one();
        }
    }

    pub fn register(&self, request: &Request) -> Wait<'_> {
        let waiter =
            Arc::new(Waiter { request: request.clone(), seen: Mutex::default(), notify: Notify::new() });
        let number = self.next_waiter.fetch_add(1, Relaxed);
        self.waiters.lock().insert((request.id.clone(), number), waiter.clone());
        Wait { notifier: self, number, waiter }
    }

    pub fn waiters(&self) -> Vec<Arc<Waiter>> {
        self.waiters.lock().values().cloned().collect()
    }

    pub fn waiter_count(&self) -> usize {
        self.waiters.lock().len()
    }

    pub fn wake(&self, id: &MinionId) {
        for (_, waiter) in self.waiters.lock().range((id.clone(), 0)..=(id.clone(), u64::MAX)) {
            waiter.notify.notify_one();
        }
    }

    pub fn wake_all(&self) {
        for waiter in self.waiters.lock().values() {
            waiter.notify.notify_one();
        }
    }
}

impl Subscriber {
    /// Returns once [`Subscriber::take_changed`] may have something.
    pub async fn notified(&self) {
        self.notify.notified().await;
    }

    pub fn take_changed(&self) -> IndexSet<MinionId> {
        std::mem::take(&mut self.changed.lock())
    }
}

impl Wait<'_> {
    /// Runs one of the waiter's reads, in its turn. Any change from the start of that read wakes the waiter again.
    pub async fn read<T>(&self, read: impl Future<Output = T>) -> T {
        let of_minion = self.notifier.woken_of_minion.acquire(self.waiter.request.id.clone()).await;
        let of_fleet = self.notifier.woken.acquire().await;
        *self.waiter.seen.lock() = None;
        let mut read = pin!(read);
        let early = tokio::time::timeout(SLOW_READ_THRESHOLD, &mut read).await;
        drop((of_minion, of_fleet));
        if let Ok(result) = early { result } else { read.await }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.notifier.waiters.lock().remove(&(self.waiter.request.id.clone(), self.number));
    }
}
