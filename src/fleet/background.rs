//! The threads that work ahead of reads. No answer depends on them: each read checks for itself.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use super::Fleet;
use crate::source::Snapshot;
use crate::value::Diagnostic;

impl Fleet {
    /// Follows the disk, and recompiles the minions that each change affects, until the fleet is dropped.
    pub fn work_in_background(self: &Arc<Self>) -> std::io::Result<()> {
        let fleet = Arc::downgrade(self);
        thread::Builder::new().name("follow".into()).spawn(move || {
            while let Some(fleet) = fleet.upgrade() {
                fleet.source().follow_changes();
            }
        })?;
        let fleet = Arc::downgrade(self);
        thread::Builder::new().name("recompile".into()).spawn(move || recompile(&fleet))?;
        Ok(())
    }
}

fn recompile(fleet: &Weak<Fleet>) {
    let (mut done, mut logged) = (None, Vec::new());
    while let Some(fleet) = fleet.upgrade() {
        let Some(snapshot) = fleet.source().wait_for_other_than(done, Duration::from_secs(1)) else {
            continue;
        };
        done = Some(snapshot.generation);
        log_new_problems(&fleet, &snapshot, &mut logged);
        let is_latest = |_: &_| fleet.source().latest().generation == snapshot.generation;
        fleet
            .all_requests(&snapshot)
            .into_iter()
            .take_while(is_latest)
            .for_each(|request| drop(fleet.revisit(&request, &snapshot)));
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
