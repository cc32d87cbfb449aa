//! Decides when a read that waits for a change has to read again.
//!
//! A new snapshot, or a write to the mine, wakes only the waiters whose dependencies it changes. Nothing announces
//! a change of a command's output or of a database, so a pillar that depends on one is also read again at each poll.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::notifier::Waiter;
use super::request::check_sources;
use super::{Pillar, ReadResult, Request, Service, Subscriber, Wait};
use crate::scheduler::JobError;
use crate::sources::snapshot::ChangedFiles;
use crate::sources::{Freshness, Snapshot};

/// A command may write a file that another minion's pillar reads. Without a pause, two such waiters would
/// wake each other as fast as their commands can run.
const MIN_VOLATILE_PAUSE: Duration = Duration::from_secs(1);

/// No read waits this long, so a later poll need not be timed.
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

impl Service {
    pub fn begin_wait(&self, request: &Request) -> Wait<'_> {
        self.notifier.register(request)
    }

    /// Returns when another read may give something other than `last`, which can be at once.
    pub fn changed_since<'a>(&self, wait: &'a Wait, last: ReadResult) -> impl Future<Output = ()> + use<'a> {
        let is_volatile = last.is_volatile();
        let next_poll =
            Instant::now() + last.pillar.as_ref().map_or(LONGEST_SLEEP, |it| self.time_to_next_poll(it));
        let waiter = &*wait.waiter;
        *waiter.seen.lock() = last.pillar.ok().map(|pillar| (last.snapshot.generation, pillar));
        async move {
            if is_volatile {
                tokio::time::sleep(MIN_VOLATILE_PAUSE).await;
            }
            _ = tokio::time::timeout_at(next_poll.into(), waiter.notify.notified()).await;
        }
    }

    fn time_to_next_poll(&self, pillar: &Pillar) -> Duration {
        let mut time = LONGEST_SLEEP;
        if pillar.is_volatile() {
            let interval = self.config().volatile_poll_interval.max(self.config().volatile_ttl);
            time = time.min(interval.saturating_sub(pillar.started.elapsed()));
        }
        if pillar.has_lookups {
            time = time.min(self.sources.poll_period().end.saturating_duration_since(Instant::now()));
        }
        time
    }

    /// The subscriber gets each change that is made after this call, and no earlier one.
    pub async fn subscribe(self: &Arc<Self>) -> Result<Arc<Subscriber>, JobError> {
        _ = self.sync_with_valkey().await;
        let snapshot = self.sources.snapshots.after_config_writes().await?.snapshot.clone();
        let service = self.clone();
        let subscribe = move || {
            // A change shows only beside the pillar from before it, so every minion needs a current one.
            for key in service.all_keys(&snapshot) {
                service.refresh(key, &snapshot);
            }
            service.notifier.subscribe()
        };
        self.operator_queue.run(subscribe).await
    }

    /// Wakes the waiters whose pillar is not valid in `snapshot`. It compiles nothing.
    pub(super) fn wake_affected(&self, earlier: &Snapshot, snapshot: &Arc<Snapshot>) {
        let waiters = self.notifier.waiters();
        let changed = if waiters.is_empty() { None } else { snapshot.files_changed_since(earlier) };
        for waiter in waiters {
            if !self.keep_waiting(
                &waiter,
                changed.as_ref().map(|changed| (earlier.generation, changed)),
                snapshot,
            ) {
                waiter.notify.notify_one();
            }
        }
    }

    /// Wakes the waiters to whom a watched source now gives another answer.
    pub(super) fn wake_readers_of_watched_sources(&self, snapshot: &Arc<Snapshot>) {
        for waiter in self.notifier.waiters() {
            let seen = waiter.seen.lock().clone();
            if seen.is_none_or(|(_, it)| it.has_watched_lookups() && !self.is_valid(&waiter, &it, snapshot)) {
                waiter.notify.notify_one();
            }
        }
    }

    fn is_valid(&self, waiter: &Waiter, pillar: &Pillar, snapshot: &Arc<Snapshot>) -> bool {
        self.resolve(&waiter.request, snapshot, Freshness::LastKnown).is_ok_and(|(_, context)| {
            check_sources(&context, snapshot).is_ok() && pillar.dependencies.is_valid_in(&context)
        })
    }

    /// Whether the waiter's pillar is still valid. `changed` is what has changed since some generation.
    fn keep_waiting(
        &self,
        waiter: &Waiter,
        changed: Option<(u64, &ChangedFiles)>,
        snapshot: &Arc<Snapshot>,
    ) -> bool {
        let Some((valid_in, pillar)) = waiter.seen.lock().clone() else { return false };
        let env = waiter.request.environments.dynamic_env(&snapshot.config.settings);
        let is_untouched = || {
            changed.is_some_and(|(since, changed)| {
                since == valid_in && !changed.may_affect(&pillar.dependencies, env)
            })
        };
        if valid_in < snapshot.generation && !is_untouched() && !self.is_valid(waiter, &pillar, snapshot) {
            return false;
        }
        if let Some((valid_in, seen)) = waiter.seen.lock().as_mut()
            && Arc::ptr_eq(seen, &pillar)
        {
            *valid_in = snapshot.generation.max(*valid_in);
        }
        true
    }
}
