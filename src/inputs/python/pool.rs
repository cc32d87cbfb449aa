//! The workers, started when they are first needed and replaced when they fail.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::worker::Worker;
use crate::config::Python;
use crate::source::Snapshot;

pub struct Pool {
    python: Python,
    workers: Mutex<Workers>,
    returned: Condvar,
}

#[derive(Default)]
struct Workers {
    idle: Vec<Worker>,
    busy: usize,
}

/// One compile's hold on a worker.
pub struct Lease {
    worker: Option<Worker>,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(python: Python) -> Arc<Self> {
        Arc::new(Self { python, workers: Mutex::default(), returned: Condvar::new() })
    }

    /// A worker that has the site's modules as they are in `snapshot`.
    pub(super) fn lease(self: &Arc<Self>, snapshot: &Snapshot) -> Result<Lease, String> {
        let (mut workers, max) = (self.workers.lock(), self.python.max_workers);
        // One that hangs is given up after the timeout, and the next in line deserves that long too.
        let patience = self.python.timeout.saturating_mul(2);
        if self.returned.wait_while_for(&mut workers, |workers| workers.busy == max, patience).timed_out() {
            return Err(format!(
                "all {max} Python workers are busy; raise `python_workers`, or set `volatile_ttl`"
            ));
        }
        workers.busy += 1;
        let outdated: Vec<_> = workers.idle.extract_if(.., |worker| !worker.can_serve(snapshot)).collect();
        let mut lease = Lease { worker: workers.idle.pop(), pool: self.clone() };
        drop((workers, outdated));
        if lease.worker.is_none() {
            lease.worker = Some(Worker::start(&self.python, snapshot)?);
        }
        Ok(lease)
    }
}

impl Lease {
    pub(super) fn worker(&mut self) -> &mut Worker {
        self.worker.as_mut().expect("a lease is handed out with a worker")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let reusable = self.worker.take().and_then(Worker::after_compile);
        let mut workers = self.pool.workers.lock();
        workers.idle.extend(reusable);
        workers.busy -= 1;
        self.pool.returned.notify_one();
    }
}
