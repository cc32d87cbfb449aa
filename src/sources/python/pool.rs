//! The pool of Python workers. A worker is started when a compile finds no idle one, and is reused until it fails
//! or the site's modules change.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::worker::Worker;
use crate::compiler::keys::PythonWorker;
use crate::config::Python;
use crate::sources::Snapshot;
use crate::tree::Root;
use crate::value::{Diagnostic, ErrorKind, Map};

pub struct Pool {
    python: Python,
    workers: Mutex<Workers>,
    /// Notified when a lease ends.
    returned: Condvar,
}

#[derive(Default)]
struct Workers {
    idle: Vec<Worker>,
    busy: usize,
}

/// A worker that one compile has to itself. Dropping the lease returns the worker to the pool.
pub struct Lease {
    worker: Option<Worker>,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(python: Python) -> Arc<Self> {
        Arc::new(Self { python, workers: Mutex::default(), returned: Condvar::new() })
    }

    pub fn max_workers(&self) -> usize {
        self.python.max_workers
    }

    /// A worker that has the site's modules as they are in `snapshot`.
    pub(super) fn lease(self: &Arc<Self>, snapshot: &Snapshot) -> Result<Lease, Diagnostic> {
        let mut workers = self.workers.lock();
        let max = self.python.max_workers;
        // Reads queue before they come here, so only `explain` and the CLI can find all workers busy. They wait for
        // twice the timeout, which leaves room for a worker that hangs, and for the call that is next in line.
        let timeout = self.python.timeout.saturating_mul(2);
        if self.returned.wait_while_for(&mut workers, |workers| workers.busy == max, timeout).timed_out() {
            let cause =
                format!("all {max} Python workers are busy; raise `python_workers`, or set `volatile_ttl`");
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Overloaded));
        }
        workers.busy += 1;
        let outdated: Vec<_> = workers.idle.extract_if(.., |worker| !worker.can_serve(snapshot)).collect();
        let mut lease = Lease { worker: workers.idle.pop(), pool: self.clone() };
        // Killing and starting processes is slow, so both happen without the lock.
        drop(workers);
        drop(outdated);
        if lease.worker.is_none() {
            lease.worker = Some(Worker::start(&self.python, snapshot).map_err(Diagnostic::new)?);
        }
        Ok(lease)
    }
}

const HAS_WORKER: &str = "a lease is handed out with a worker";

impl PythonWorker for Lease {
    fn salt_major(&self) -> &str {
        &self.worker.as_ref().expect(HAS_WORKER).salt_major
    }

    fn copied_modules(&self) -> Option<&(PathBuf, PathBuf)> {
        self.worker.as_ref()?.copied_modules.as_ref()
    }

    fn check_out(&mut self, root: &Root) -> Result<PathBuf, String> {
        self.worker.as_mut().expect(HAS_WORKER).check_out(root)
    }

    fn call(&mut self, message: Map) -> Result<Arc<Map>, String> {
        self.worker.as_mut().expect(HAS_WORKER).ask(message)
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
