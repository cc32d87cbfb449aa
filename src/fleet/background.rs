//! The threads that work ahead of reads. No answer depends on their timing: each read checks for itself,
//! or waits for a round with Valkey.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use super::ownership::follow_keys;
use super::sharing::follow_valkey;
use super::{Fleet, changed_files};
use crate::source::Snapshot;
use crate::value::Diagnostic;

/// How soon those who wait hear of what makes no new snapshot.
const TICK: Duration = Duration::from_millis(250);

/// Fewer pillars than this are not worth more threads.
const MIN_FOR_HELPERS: usize = 500;
const MAX_HELPERS: usize = 7;

impl Fleet {
    /// Follows the disk, wakes those who wait, and recompiles the minions that each change affects, until the
    /// fleet is dropped.
    pub fn work_in_background(self: &Arc<Self>) -> std::io::Result<()> {
        for (name, work) in [("follow", follow as fn(&_)), ("wake", wake), ("recompile", recompile)] {
            let fleet = Arc::downgrade(self);
            thread::Builder::new().name(name.into()).spawn(move || work(&fleet))?;
        }
        if self.keys.folder().is_some() {
            let (fleet, adopted) = (Arc::downgrade(self), self.adopt_stored_reports());
            let keys = self.keys_of_this_replica();
            thread::Builder::new().name("keys".into()).spawn(move || follow_keys(&fleet, &adopted, keys))?;
        }
        if self.cluster.is_some() {
            // A file that stayed would bring its report back once Valkey had lost a newer one.
            self.files.check_removable()?;
            let ((sender, changed), fleet) = (mpsc::channel(), Arc::downgrade(self));
            thread::Builder::new().name("share".into()).spawn(move || follow_valkey(&fleet, &sender))?;
            let fleet = Arc::downgrade(self);
            let warm_up = move || {
                while let (Ok(id), Some(fleet)) = (changed.recv(), fleet.upgrade()) {
                    fleet.warm_up(&id);
                }
            };
            thread::Builder::new().name("load".into()).spawn(warm_up)?;
        }
        Ok(())
    }
}

fn follow(fleet: &Weak<Fleet>) {
    let mut is_saving = false;
    while let Some(fleet) = fleet.upgrade() {
        is_saving = fleet.source().follow_changes(is_saving);
    }
}

fn wake(fleet: &Weak<Fleet>) {
    let Some(mut earlier) = fleet.upgrade().map(|fleet| fleet.source().latest()) else { return };
    let (mut key_events, mut refusals) = (0, Vec::new());
    while let Some(fleet) = fleet.upgrade() {
        let snapshot = fleet.source().wait_for_other_than(Some(earlier.generation), TICK);
        let snapshot =
            snapshot.inspect(|new| fleet.wake_affected(&earlier, new)).unwrap_or_else(|| earlier.clone());
        let (events_now, refusals_now) = (fleet.source().key_events(), fleet.git_refusals(&snapshot));
        // Each has to show again that it may read, and that git lets it.
        if !Arc::ptr_eq(&snapshot.access_files, &earlier.access_files)
            || events_now != key_events
            || refusals_now.iter().any(|refusal| !refusals.contains(refusal))
        {
            fleet.waiters.wake_all();
        }
        (earlier, key_events, refusals) = (snapshot, events_now, refusals_now);
    }
}

fn recompile(fleet: &Weak<Fleet>) {
    let (mut last, mut logged, next) = (None::<Arc<Snapshot>>, Vec::new(), AtomicUsize::new(0));
    let mut was_overtaken = false;
    while let Some(fleet) = fleet.upgrade() {
        let done = last.as_ref().map(|last| last.generation);
        let Some(snapshot) = fleet.source().wait_for_other_than(done, TICK) else {
            let late = fleet.pillars.readers.lock().take_late();
            late.iter().for_each(|id| fleet.revisit_if_compiled(id));
            continue;
        };
        log_new_problems(&fleet, &snapshot, &mut logged);
        let earlier = last.replace(snapshot.clone()).filter(|_| !was_overtaken);
        let changed = earlier.and_then(|earlier| changed_files(&earlier, &snapshot));
        let affected = fleet.pillars.readers.lock().affected(changed.as_ref(), snapshot.generation);
        if let Some(ids) = affected {
            ids.iter().for_each(|id| fleet.revisit_if_compiled(id));
            continue;
        }
        was_overtaken = !revisit_all(&fleet, &snapshot, &next);
    }
}

/// On all cores. Says whether it has finished before a later snapshot came.
fn revisit_all(fleet: &Fleet, snapshot: &Arc<Snapshot>, next: &AtomicUsize) -> bool {
    let (requests, first) = (fleet.all_requests(snapshot), next.load(Relaxed));
    let is_latest = || fleet.source().latest().generation == snapshot.generation;
    let work = || {
        // It goes on where the last round was overtaken, so that constant edits starve no minion.
        while let at = next.fetch_add(1, Relaxed)
            && at < first + requests.len()
        {
            fleet.revisit(&requests[at % requests.len()], snapshot);
            // A read that wants this core gets it now, and not at the end of a time slice.
            thread::yield_now();
            if !is_latest() {
                break;
            }
        }
    };
    let helpers = if requests.len() < MIN_FOR_HELPERS {
        0
    } else {
        thread::available_parallelism().map_or(1, usize::from) - 1
    };
    thread::scope(|scope| {
        (0..helpers.min(MAX_HELPERS))
            .for_each(|_| drop(thread::Builder::new().name("recompile".into()).spawn_scoped(scope, work)));
        work();
    });
    next.load(Relaxed) >= first + requests.len()
}

/// These come from the configuration and from paths, so no name in them was made from a value.
fn log_new_problems(fleet: &Fleet, snapshot: &Snapshot, logged: &mut Vec<Diagnostic>) {
    let polled = snapshot.roots.values().flatten().filter_map(|root| {
        Some(Diagnostic::new(format!(
            "{} is checked on every read, which is slower: {}",
            root.path.display(),
            root.polled_because.as_ref()?
        )))
    });
    let problems: Vec<_> = fleet.site_problems(snapshot).into_iter().chain(polled).collect();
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
