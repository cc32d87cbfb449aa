//! The threads that run for as long as the server does.
//!
//! No answer depends on one of them, but without them waiting reads are not woken and git is not fetched. So a
//! thread that panics is remembered, and `/healthz` fails from then on, which has the server restarted.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

static FIRST_FAILED: OnceLock<&'static str> = OnceLock::new();

pub fn spawn(name: &'static str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let supervised = move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            tracing::error!(
                task = name,
                "a background task has died; restart pillard, and please report this"
            );
            _ = FIRST_FAILED.set(name);
        }
    };
    std::thread::Builder::new().name(name.into()).spawn(supervised).map(drop)
}

/// The name of a thread that has died.
pub fn failed() -> Option<&'static str> {
    FIRST_FAILED.get().copied()
}
