//! The threads that serve connections. Each has an event loop of its own, and keeps the connections that it is given.
//!
//! A 304 takes microseconds. Threads that share one event loop spend much of that on waking each other and on handing
//! tasks over, while a thread with its own loop takes many requests for each time that it wakes.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::scheduler;

/// One thread answers tens of thousands of requests a second.
const MAX_WORKERS: usize = 8;

/// The scheduler's queues limit how many threads are used. tokio's own limit only has to be above the sum of their
/// sizes.
const MAX_BLOCKING_THREADS: usize = 4096;

pub struct Workers(Vec<Runtime>);

impl Workers {
    /// There is one for every two cores, since compiles and large bodies have threads of their own.
    pub fn start() -> io::Result<Self> {
        // Unlike a current-thread runtime, this kind lets a compile run in place while another thread takes over.
        let start = |_| {
            Builder::new_multi_thread()
                .worker_threads(1)
                .max_blocking_threads(MAX_BLOCKING_THREADS)
                .enable_all()
                .build()
        };
        (0..scheduler::cores().div_ceil(2).min(MAX_WORKERS)).map(start).collect::<io::Result<_>>().map(Self)
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0[0].block_on(work)
    }

    /// The worker for the nth connection.
    pub(super) fn nth(&self, number: usize) -> &Handle {
        self.0[number % self.0.len()].handle()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // Dropping a runtime would wait for any compile that is still running.
        self.0.drain(..).for_each(Runtime::shutdown_background);
    }
}
