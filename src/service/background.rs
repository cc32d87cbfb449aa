//! The threads that work ahead of reads. No answer depends on their timing, since each read checks for itself.
//!
//! | Thread | Its job |
//! |---|---|
//! | `follow` | Applies inotify's events and git's fetches as they come |
//! | `wake` | Wakes the waiting reads that a new snapshot, the mine or an outage concerns |
//! | `recompile` | Recompiles the minions that a new snapshot or the mine affects |
//! | `renew` | Keeps the login to Vault from expiring |
//! | `keys` | Deletes the reports of minions whose key is gone |
//! | `valkey`, `load` | Polls Valkey, and loads the reports that other replicas have taken |
//!
//! Each holds the service only weakly between its steps, and ends when that is dropped.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;
use std::{io, thread};

use super::Service;
use super::grains::{GrainsChange, KeyFollower, QUIET_TIME};
use super::replication::Cursor;
use crate::compiler::inputs::Environments;
use crate::scheduler::{self, background};
use crate::sources::{Snapshot, SyncRequest};
use crate::value::{Diagnostic, MinionId};

/// How soon waiting reads hear of what makes no new snapshot.
const TICK: Duration = Duration::from_millis(250);

/// Fewer pillars than this are not worth more threads.
const MIN_PILLARS_FOR_HELPERS: usize = 500;
const MAX_HELPERS: usize = 7;

/// How long a recompile pauses after each pillar while reads use every core. It does not stop altogether, because
/// subscribers hear of a change only once the pillar has been recompiled.
const PAUSE_FOR_READS: Duration = Duration::from_millis(20);

impl Service {
    pub fn start_background_tasks(self: &Arc<Self>) -> io::Result<()> {
        self.spawn("follow", follow)?;
        self.spawn("wake", wake)?;
        self.spawn("recompile", recompile)?;
        self.spawn("renew", renew)?;
        if let Some(follower) = KeyFollower::start(&self.grains) {
            self.spawn("keys", |service| follow_keys(service, follower))?;
        }
        if self.replication.is_some() {
            self.grains.check_files_removable()?;
            let (sender, changed) = mpsc::channel();
            self.spawn("valkey", move |service| follow_valkey(service, &sender))?;
            self.spawn("load", move |service| load_reports(service, &changed))?;
        }
        Ok(())
    }

    fn spawn(
        self: &Arc<Self>,
        name: &'static str,
        task: impl FnOnce(&Weak<Self>) + Send + 'static,
    ) -> io::Result<()> {
        let service = Arc::downgrade(self);
        background::spawn(name, move || task(&service))
    }
}

fn follow(service: &Weak<Service>) {
    while let Some(service) = service.upgrade() {
        service.sources.snapshots.follow_changes();
    }
}

fn renew(service: &Weak<Service>) {
    while let Some(service) = service.upgrade() {
        service.sources.renew_logins();
        drop(service);
        thread::sleep(TICK);
    }
}

fn wake(service: &Weak<Service>) {
    let Some(mut earlier) = service.upgrade().map(|service| service.sources.snapshots.latest()) else {
        return;
    };
    let mut key_activity = 0;
    let mut outages = Vec::new();
    let mut sources_version = 0;
    while let Some(service) = service.upgrade() {
        let snapshots = &service.sources.snapshots;
        let mut snapshot = earlier.clone();
        if let Some(new) = snapshots.wait_for_other_than(Some(earlier.generation), TICK) {
            service.wake_affected(&earlier, &new);
            snapshot = new;
        }
        if has_changed(&mut sources_version, service.sources.version()) {
            service.wake_readers_of_watched_sources(&snapshot);
        }
        let is_without_valkey = service.replication.as_ref().is_some_and(|it| it.rounds.failure().is_some());
        let verifies = service.config().git_verify || is_without_valkey;
        let request = SyncRequest { environments: &Environments::default(), verifies, arrived: None };
        let outages_now = service.sources.outages(&request, &snapshot);
        let key_activity_now = snapshots.key_activity();
        // Each waiter has to show again that it may read, and that its sources let it.
        if !Arc::ptr_eq(&snapshot.access_files, &earlier.access_files)
            || key_activity_now != key_activity
            || outages_now.iter().any(|outage| !outages.contains(outage))
        {
            service.notifier.wake_all();
        }
        earlier = snapshot;
        key_activity = key_activity_now;
        outages = outages_now;
    }
}

fn recompile(service: &Weak<Service>) {
    // The last snapshot for which every affected minion has been dealt with.
    let mut completed = None::<Arc<Snapshot>>;
    let mut last_seen = None;
    let mut logged = Vec::new();
    let next_key = AtomicUsize::new(0);
    let mut sources_version = 0;
    while let Some(service) = service.upgrade() {
        if has_changed(&mut sources_version, service.sources.version()) {
            refresh_readers_of_watched_sources(&service);
        }
        let Some(snapshot) = service.sources.snapshots.wait_for_other_than(last_seen, TICK) else {
            let late = service.pillars.reverse_deps.lock().take_late();
            refresh_compiled(&service, late);
            continue;
        };
        last_seen = Some(snapshot.generation);
        log_new_problems(&service, &snapshot, &mut logged);
        let changed = completed.take().and_then(|earlier| snapshot.files_changed_since(&earlier));
        let affected = service.pillars.reverse_deps.lock().affected(changed.as_ref(), snapshot.generation);
        match affected {
            Some(ids) => refresh_compiled(&service, ids),
            None if refresh_all(&service, &snapshot, &next_key) => {}
            None => continue,
        }
        completed = Some(snapshot);
    }
}

fn has_changed(last: &mut u64, now: u64) -> bool {
    std::mem::replace(last, now) != now
}

fn refresh_readers_of_watched_sources(service: &Service) {
    for key in service.pillars.keys() {
        if service.pillars.last(&key).is_some_and(|(_, pillar)| pillar.has_watched_lookups()) {
            service.refresh_if_wanted(key, &service.sources.snapshots.latest());
            give_way_to_reads(service);
        }
    }
}

/// Refreshes only the pillars that are in the cache, so that a minion that has been deleted does not come back.
fn refresh_compiled(service: &Service, ids: impl IntoIterator<Item = MinionId>) {
    for key in ids.into_iter().flat_map(|id| service.pillars.keys_of(&id)) {
        if !key.is_transient && service.pillars.last(&key).is_some() {
            service.refresh_if_wanted(key, &service.sources.snapshots.latest());
        }
    }
}

/// Works on all cores. Returns whether it has finished before a later snapshot came.
fn refresh_all(service: &Service, snapshot: &Arc<Snapshot>, next_key: &AtomicUsize) -> bool {
    let keys = service.all_keys(snapshot);
    // It goes on where the last round was overtaken, so that constant edits starve no minion.
    let end = next_key.load(Relaxed) + keys.len();
    let work = || {
        while let at = next_key.fetch_add(1, Relaxed)
            && at < end
        {
            service.refresh_if_wanted(keys[at % keys.len()].clone(), snapshot);
            give_way_to_reads(service);
            if service.sources.snapshots.latest().generation != snapshot.generation {
                break;
            }
        }
    };
    let helpers =
        if keys.len() < MIN_PILLARS_FOR_HELPERS { 0 } else { MAX_HELPERS.min(scheduler::cores() - 1) };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Without a helper, the work only takes longer.
            _ = thread::Builder::new().name("recompile".into()).spawn_scoped(scope, work);
        }
        work();
    });
    next_key.load(Relaxed) >= end
}

/// Lets a read that wants this core have it now, and not at the end of a time slice.
fn give_way_to_reads(service: &Service) {
    if service.compile_pool.is_full() {
        thread::sleep(PAUSE_FOR_READS);
    } else {
        thread::yield_now();
    }
}

/// These come from the configuration and from paths, so no name in them was made from a value.
fn log_new_problems(service: &Service, snapshot: &Arc<Snapshot>, logged: &mut Vec<Diagnostic>) {
    let polled = snapshot.roots.values().flatten().filter_map(|root| {
        Some(Diagnostic::new(format!(
            "{} is checked on every read, which is slower: {}",
            root.path.display(),
            root.polled_because.as_ref()?
        )))
    });
    let problems: Vec<_> = service.site_problems(snapshot).into_iter().chain(polled).collect();
    for problem in problems.iter().filter(|problem| !logged.contains(problem)) {
        let event = if snapshot.site_errors().any(|error| error == problem) {
            "the reads that depend on a broken file are refused"
        } else if snapshot.rejected.contains(problem) {
            "an edit is not in force"
        } else {
            "the site needs attention"
        };
        tracing::warn!(problem = problem.to_string(), "{event}");
    }
    *logged = problems;
}

fn follow_keys(service: &Weak<Service>, mut follower: KeyFollower) {
    while let Some(service) = service.upgrade() {
        follower.step(&service.grains, |id, change| service.react_to(id, change));
        drop(service);
        thread::sleep(QUIET_TIME);
    }
}

/// `changed` takes the minions whose reports have changed. Loading those here would let one hold up every read.
fn follow_valkey(service: &Weak<Service>, changed: &mpsc::Sender<MinionId>) {
    let mut cursor = Cursor::default();
    while let Some(service) = service.upgrade()
        && let Some(replication) = &service.replication
    {
        let on_change = |id: &MinionId, change| match change {
            GrainsChange::Reported => {
                service.notifier.wake(id);
                _ = changed.send(id.clone());
            }
            other => service.react_to(id, other),
        };
        let was_up = replication.rounds.failure().is_none();
        replication.run_round(&mut cursor, &service.grains.listener(&on_change));
        service.sources.git.apply_shared_hooks(&service.sources.snapshots.latest());
        if was_up && replication.rounds.failure().is_some() {
            service.notifier.wake_all();
        }
    }
}

/// Loads reports before they are asked for, so that this replica has them should Valkey go down.
fn load_reports(service: &Weak<Service>, changed: &mpsc::Receiver<MinionId>) {
    while let Ok(id) = changed.recv()
        && let Some(service) = service.upgrade()
    {
        service.grains.load_all_of(&id);
        service.refresh_minion(&id);
    }
}
