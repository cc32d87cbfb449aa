//! Publishes snapshots, and holds the read barrier for the disk.
//!
//! The barrier is what makes an answer fresh: before a read takes a snapshot, every event that the kernel has
//! queued is in that snapshot. When nothing has changed, [`SnapshotStore::if_unchanged`] shows that with one `ioctl`.
//! Otherwise one thread catches up, on behalf of all the reads that are waiting for that.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::sync::watch;

use super::Snapshot;
use super::builder::SnapshotBuilder;
use crate::compiler::inputs::Environments;
use crate::config::{ServiceConfig, Site};
use crate::scheduler::{JobError, Queue};
use crate::sources::folder::mounts::Mounts;
use crate::sources::folder::{
    PENDING_WRITE_TIMEOUT, RECHECK_INTERVAL, WatchMode, WatchScope, WatchTarget, WatchedPath,
};
use crate::sources::git::RemoteSnapshot;
use crate::tree::Tree;
use crate::value::Diagnostic;

/// Past this many paths that templates have named, all are forgotten. Those still in use come back as they are read.
const MAX_ON_DEMAND_PATHS: usize = 500_000;

/// With more pending writes, as during a checkout, comparing them with each pillar is not worth it.
const MAX_WRITES_ON_FAST_PATH: usize = 32;

/// Reads that wait for a save look again less and less often, down to this, since there may be thousands.
const LONGEST_RECHECK_INTERVAL: Duration = Duration::from_millis(64);

/// The range of the pauses of the thread that follows the disk, while no event comes.
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub struct SnapshotStore {
    builder: Mutex<SnapshotBuilder>,
    /// Reads wait here for their turn to catch up, so that they need no thread meanwhile.
    catch_up_queue: Arc<Queue>,
    /// The result of the last catch-up, and when that began.
    last_catch_up: Mutex<Option<(Instant, Arc<Synced>)>>,
    /// The same, with the writes that were noticed during that catch-up, for the reads that came after them.
    latest: ArcSwap<Synced>,
    /// Whether `latest` has every event that has left the kernel's queue. It is cleared before any is taken.
    is_latest_complete: AtomicBool,
    key_activity: AtomicU64,
    event_queue: Option<Arc<OwnedFd>>,
    fetch_signal: Option<Arc<OwnedFd>>,
    mounts: Mutex<Option<Mounts>>,
    follows_changes: bool,
    /// Wakes the background threads when there is a new snapshot.
    new_snapshot: (Mutex<()>, Condvar),
    /// Wakes the reads that wait for a save, when the snapshot or the pending writes have changed.
    new_version: watch::Sender<()>,
    /// When there last was an event or a new version.
    last_activity: Mutex<Instant>,
    config: Arc<ServiceConfig>,
}

/// A snapshot, and the paths at which it is behind the disk because a save is under way.
pub struct Synced {
    pub snapshot: Arc<Snapshot>,
    pub pending_writes: Vec<WatchedPath>,
    /// How many events the folder of minions' keys has had. `None` while some may be missed.
    pub key_events: Option<u64>,
    /// This changes whenever the first two fields do. Only the results of [`SnapshotStore::if_unchanged`] have one.
    pub version: Option<u64>,
}

impl Synced {
    pub fn is_being_written(&self, target: &WatchTarget) -> bool {
        self.pending_writes.iter().any(|pending| *pending.target == *target)
    }
}

impl SnapshotStore {
    /// `adjust` applies the command line to pillard's own keys.
    pub fn open(
        site: Site,
        watch_mode: WatchMode,
        adjust: impl FnOnce(&mut ServiceConfig),
    ) -> Result<Self, Diagnostic> {
        let mounts = matches!(watch_mode, WatchMode::Watch).then(Mounts::open).and_then(Result::ok);
        let follows_changes = watch_mode.follows_changes();
        let mut builder = SnapshotBuilder::start(site, watch_mode, adjust)?;
        let snapshot = builder.catch_up(None);
        let store = Self {
            catch_up_queue: Queue::new("the disk", 1),
            last_catch_up: Mutex::default(),
            latest: ArcSwap::from_pointee(Synced {
                snapshot,
                pending_writes: Vec::new(),
                key_events: None,
                version: Some(0),
            }),
            is_latest_complete: AtomicBool::new(false),
            key_activity: AtomicU64::new(0),
            event_queue: builder.vfs.event_queue(),
            fetch_signal: builder.remotes.fetch_signal.clone(),
            mounts: Mutex::new(mounts),
            follows_changes,
            new_snapshot: Default::default(),
            new_version: watch::Sender::default(),
            last_activity: Mutex::new(Instant::now()),
            config: Arc::new(builder.service.clone()),
            builder: Mutex::new(builder),
        };
        store.publish(&store.builder.lock(), store.latest());
        Ok(store)
    }

    pub fn config(&self) -> &Arc<ServiceConfig> {
        &self.config
    }

    /// A server does. A command of the CLI reads each file once.
    pub fn follows_changes(&self) -> bool {
        self.follows_changes
    }

    /// The barrier's fast path, which never blocks: the latest snapshot, if it is behind the disk nowhere but at
    /// its pending writes.
    pub fn if_unchanged(&self) -> Option<Arc<Synced>> {
        // The order matters. An event that has left the queue has already cleared the flag.
        let is_queue_empty = rustix::io::ioctl_fionread(self.event_queue.as_ref()?) == Ok(0);
        (is_queue_empty && self.is_latest_complete.load(SeqCst)).then(|| self.latest.load_full())
    }

    /// The barrier: a snapshot with every change made before this call. It also has the roots that `__env__`
    /// gives these environments.
    pub async fn sync(
        self: &Arc<Self>,
        environments: Option<&Environments>,
    ) -> Result<Arc<Synced>, JobError> {
        let asked_at = Instant::now();
        if let Some(synced) = self.without_catching_up(asked_at, environments) {
            return Ok(synced);
        }
        // A command of the CLI has no other reads to make room for, and no runtime.
        if !self.follows_changes {
            return Ok(self.sync_blocking(environments));
        }
        let (store, wanted) = (self.clone(), environments.cloned());
        let catch_up = move || store.catch_up(asked_at, wanted.as_ref());
        self.catch_up_queue.run_unless(|| self.without_catching_up(asked_at, environments), catch_up).await
    }

    /// [`SnapshotStore::sync`], for a caller that has a thread of its own.
    pub fn sync_blocking(&self, environments: Option<&Environments>) -> Arc<Synced> {
        let asked_at = Instant::now();
        self.without_catching_up(asked_at, environments)
            .unwrap_or_else(|| self.catch_up(asked_at, environments))
    }

    /// Syncs until no pending write `matters`. If the deadline comes first, the result still lists that write.
    pub async fn await_writes(
        self: &Arc<Self>,
        environments: Option<&Environments>,
        deadline: Instant,
        matters: impl Fn(&WatchedPath) -> bool,
    ) -> Result<Arc<Synced>, JobError> {
        let mut interval = RECHECK_INTERVAL;
        loop {
            let synced = self.sync(environments).await?;
            if !synced.pending_writes.iter().any(&matters) || Instant::now() >= deadline {
                return Ok(synced);
            }
            _ = tokio::time::timeout(interval, self.new_version.subscribe().changed()).await;
            interval = LONGEST_RECHECK_INTERVAL.min(interval * 2);
        }
    }

    /// The current snapshot, once no write that `matters` is pending, or that has taken too long.
    pub async fn after_pending_writes(
        self: &Arc<Self>,
        matters: impl Fn(&WatchedPath) -> bool,
    ) -> Result<Arc<Synced>, JobError> {
        if let Some(synced) = self.if_unchanged().filter(|synced| {
            !synced.pending_writes.iter().any(&matters)
                && is_enough(&synced.snapshot, Some(&Environments::default()))
        }) {
            return Ok(synced);
        }
        let deadline = Instant::now() + PENDING_WRITE_TIMEOUT;
        Box::pin(self.await_writes(Some(&Environments::default()), deadline, matters)).await
    }

    /// The current snapshot, once no configuration file is being saved.
    pub async fn after_config_writes(self: &Arc<Self>) -> Result<Arc<Synced>, JobError> {
        self.after_pending_writes(|pending| pending.target.scope.is_configuration()).await
    }

    /// The last snapshot made, with no barrier. It is good for background work, and never for an answer.
    pub fn latest(&self) -> Arc<Snapshot> {
        self.latest.load().snapshot.clone()
    }

    /// How many events the folder of minions' keys has had so far, with no barrier. It is for background work.
    pub fn key_activity(&self) -> u64 {
        self.key_activity.load(SeqCst)
    }

    pub fn latest_synced(&self) -> Arc<Synced> {
        self.latest.load_full()
    }

    /// Starts to watch a path that a compile has named, and adds it to `snapshot`. Gives `None` if the disk has
    /// changed since that snapshot, because a pillar must not mix two states of the disk.
    pub fn watch(&self, snapshot: &Snapshot, target: &WatchTarget) -> Option<Arc<Tree>> {
        let mut builder = self.builder.lock();
        self.is_latest_complete.store(false, SeqCst);
        if builder.vfs.on_demand().trees.len() >= MAX_ON_DEMAND_PATHS {
            builder.vfs.retain(|watched| !watched.scope.is_on_demand());
        }
        let tree = builder.vfs.tree(target);
        let synced = self.build(&mut builder, None);
        if synced.snapshot.generation != snapshot.generation || synced.is_being_written(target) {
            return None;
        }
        snapshot.on_demand.write().trees.insert(Arc::new(target.clone()), tree.clone());
        Some(tree)
    }

    pub fn unwatch(&self, target: &WatchTarget) {
        let mut builder = self.builder.lock();
        self.is_latest_complete.store(false, SeqCst);
        builder.vfs.retain(|watched| watched != target);
        self.build(&mut builder, None);
    }

    /// Waits for events and applies them, so that reads seldom have to. Returns within a second.
    pub fn follow_changes(&self) {
        let timeout = Timespec::try_from(self.time_to_next_look()).unwrap_or_default();
        let mut mounts = self.mounts.lock();
        let table = mounts.iter().map(|mounts| PollFd::new(&mounts.signal, PollFlags::PRI));
        let queues = self.event_queue.iter().chain(&self.fetch_signal);
        let mut watched: Vec<_> =
            table.chain(queues.map(|queue| PollFd::new(queue, PollFlags::IN))).collect();
        // An interrupted wait only makes this thread look at the disk early.
        if rustix::event::poll(&mut watched, Some(&timeout)).is_ok_and(|ready| ready > 0) {
            *self.last_activity.lock() = Instant::now();
        }
        let has_mounted = watched.iter().any(|polled| polled.revents().contains(PollFlags::PRI));
        for point in mounts.as_mut().filter(|_| has_mounted).map(Mounts::changed_points).unwrap_or_default() {
            let mut builder = self.builder.lock();
            self.is_latest_complete.store(false, SeqCst);
            builder.vfs.record_mount(&point);
        }
        if let Some(signal) = &self.fetch_signal {
            _ = rustix::io::read(signal, &mut [0; 8]);
        }
        self.sync_blocking(None);
    }

    /// A save may end without an event: it may take too long, and the kernel reports a close a moment before the file
    /// counts as closed. So the disk has to be looked at again. That is done less often the longer nothing happens,
    /// because each look takes other reads off the fast path for a moment.
    fn time_to_next_look(&self) -> Duration {
        if self.latest.load().pending_writes.is_empty() {
            return LONGEST_PAUSE;
        }
        self.last_activity.lock().elapsed().clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    /// The latest snapshot once it is not of that `generation`, unless `timeout` passes first.
    pub fn wait_for_other_than(&self, generation: Option<u64>, timeout: Duration) -> Option<Arc<Snapshot>> {
        let (lock, condition) = &self.new_snapshot;
        let is_same = |_: &mut ()| Some(self.latest.load().snapshot.generation) == generation;
        condition.wait_while_for(&mut lock.lock(), is_same, timeout);
        Some(self.latest()).filter(|snapshot| Some(snapshot.generation) != generation)
    }

    /// A result that is known to be current: nothing has changed, or a catch-up began after the caller asked.
    fn without_catching_up(
        &self,
        asked_at: Instant,
        environments: Option<&Environments>,
    ) -> Option<Arc<Synced>> {
        let unchanged = self.if_unchanged().filter(|synced| synced.pending_writes.is_empty());
        let shared = || {
            let last = self.last_catch_up.lock();
            last.as_ref().filter(|(began, _)| *began > asked_at).map(|(_, synced)| synced.clone())
        };
        unchanged.or_else(shared).filter(|synced| is_enough(&synced.snapshot, environments))
    }

    fn catch_up(&self, asked_at: Instant, environments: Option<&Environments>) -> Arc<Synced> {
        let mut builder = self.builder.lock();
        if let Some(synced) = self.without_catching_up(asked_at, environments) {
            return synced;
        }
        self.is_latest_complete.store(false, SeqCst);
        self.build(&mut builder, environments)
    }

    fn build(&self, builder: &mut SnapshotBuilder, environments: Option<&Environments>) -> Arc<Synced> {
        let began = Instant::now();
        let snapshot = builder.catch_up(environments);
        self.publish(builder, snapshot.clone());
        let pending_writes = builder.vfs.pending_writes().iter().cloned().collect();
        let key_events = self.latest.load().key_events;
        let synced = Arc::new(Synced { snapshot, pending_writes, key_events, version: None });
        *self.last_catch_up.lock() = Some((began, synced.clone()));
        synced
    }

    fn publish(&self, builder: &SnapshotBuilder, snapshot: Arc<Snapshot>) {
        let outdated = builder.vfs.possibly_outdated();
        let outdated = outdated.map(|paths| Vec::from_iter(paths.take(MAX_WRITES_ON_FAST_PATH + 1).cloned()));
        let is_complete = outdated.as_ref().is_some_and(|paths| paths.len() <= MAX_WRITES_ON_FAST_PATH);
        let pending_writes =
            outdated.unwrap_or_else(|| builder.vfs.pending_writes().iter().cloned().collect());
        let sees_all_keys =
            is_complete && pending_writes.iter().all(|pending| pending.target.scope != WatchScope::Activity);
        let key_events = sees_all_keys.then_some(builder.vfs.activity);

        let previous = self.latest.load_full();
        let is_new_snapshot = previous.snapshot.generation != snapshot.generation;
        let is_new_version = is_new_snapshot || previous.pending_writes != pending_writes;
        let version = previous.version.map(|version| version + u64::from(is_new_version));
        self.key_activity.store(builder.vfs.activity, SeqCst);
        self.latest.store(Arc::new(Synced { snapshot, pending_writes, key_events, version }));
        self.is_latest_complete.store(is_complete, SeqCst);
        if is_new_version {
            *self.last_activity.lock() = Instant::now();
            self.new_version.send_replace(());
        }
        if is_new_snapshot {
            let _waiters_are_asleep = self.new_snapshot.0.lock();
            self.new_snapshot.1.notify_all();
        }
    }
}

/// Whether the snapshot has the roots of the environments, and the latest fetch of each remote.
fn is_enough(snapshot: &Snapshot, environments: Option<&Environments>) -> bool {
    environments.is_none_or(|environments| !snapshot.lacks_roots_for(environments))
        && snapshot.remotes.iter().all(RemoteSnapshot::is_latest)
}
