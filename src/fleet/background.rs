//! The threads that work ahead of reads. No answer depends on their timing: each read checks for itself,
//! or waits for a round with Valkey.

use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use super::Fleet;
use super::sharing::follow_valkey;
use crate::source::Snapshot;
use crate::value::Diagnostic;

/// How soon those who wait hear of what makes no new snapshot.
const TICK: Duration = Duration::from_millis(250);

impl Fleet {
    /// Follows the disk, wakes those who wait, and recompiles the minions that each change affects, until the
    /// fleet is dropped.
    pub fn work_in_background(self: &Arc<Self>) -> std::io::Result<()> {
        for (name, work) in [("follow", follow as fn(&_)), ("wake", wake), ("recompile", recompile)] {
            let fleet = Arc::downgrade(self);
            thread::Builder::new().name(name.into()).spawn(move || work(&fleet))?;
        }
        if self.cluster.is_some() {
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
    let (mut done, mut logged, mut next) = (None, Vec::new(), 0);
    while let Some(fleet) = fleet.upgrade() {
        let Some(snapshot) = fleet.source().wait_for_other_than(done, Duration::from_secs(1)) else {
            continue;
        };
        done = Some(snapshot.generation);
        log_new_problems(&fleet, &snapshot, &mut logged);
        // It goes on where the last round was overtaken, so that constant edits starve no minion.
        let requests = fleet.all_requests(&snapshot);
        for _ in 0..requests.len() {
            next = (next + 1) % requests.len();
            fleet.revisit(&requests[next], &snapshot);
            if fleet.source().latest().generation != snapshot.generation {
                break;
            }
        }
    }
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
        let event = if snapshot.rejected.contains(problem) {
            "an edit is not in force, and the last good version stays"
        } else {
            "the site needs attention"
        };
        tracing::warn!(problem = problem.to_string(), "{event}");
    }
    *logged = problems;
}
