//! Joins a mirror's packs, which also drops what force pushes have left behind.
//!
//! With a long history that takes many seconds. So a server does it on a thread of its own, at the lowest priority, and
//! goes on fetching meanwhile. Unlike `git gc`, a repack locks no ref, and it leaves the packs of later fetches alone.
//! Should a push bring an unreachable commit back just as it is dropped, the mirror is found damaged and is replaced.

use super::command;
use super::store::Store;

/// Each fetch that brings objects adds a pack.
const MAX_PACKS: usize = 20;

/// A command of the CLI has to wait for the work. With this limit, a server that shares the mirror does it first.
const MAX_PACKS_FOR_A_COMMAND: usize = 50;

const LOWEST_PRIORITY: i32 = 19;

pub(super) fn start_if_due(store: &Store) {
    if store.pack_count() <= MAX_PACKS {
        return;
    }
    let Some(lock) = store.try_lock_for_maintenance() else { return };
    let store = store.clone();
    let work = move || {
        // On Linux this applies to the calling thread alone, and to the programs that it starts.
        _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
        run(&store);
        drop(lock);
    };
    // If no thread can be started, the next fetch tries again.
    _ = std::thread::Builder::new().name("git repack".into()).spawn(work);
}

pub(super) fn run_if_overdue(store: &Store) {
    if store.pack_count() > MAX_PACKS_FOR_A_COMMAND
        && let Some(_lock) = store.try_lock_for_maintenance()
    {
        run(store);
    }
}

fn run(store: &Store) {
    store.remove_abandoned_packs();
    let repack = ["repack", "-a", "-d", "-n", "-q", "--threads=1", "--no-write-bitmap-index"];
    if let Err(failure) = command::local(&store.mirror(), &repack) {
        tracing::warn!(cause = failure.cause, "a git mirror could not be tidied");
    }
}
