//! A queue for blocking work of one kind, with a fixed number of threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

/// The longest that work waits for a thread. It is shorter than the clients' timeouts, so that they get the 503.
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Queue {
    /// What the work waits for, such as `Python`. Messages quote it.
    name: &'static str,
    pub(super) threads: usize,
    permits: Arc<Semaphore>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JobError {
    #[error("this server is overloaded: too many requests are waiting for {0}; try again")]
    Overloaded(&'static str),
    #[error("pillard met a bug of its own; please report it, with its log")]
    Panicked,
}

impl Queue {
    pub fn new(name: &'static str, threads: usize) -> Arc<Self> {
        Arc::new(Self { name, threads, permits: Arc::new(Semaphore::new(threads)) })
    }

    /// Runs `work` once one of the queue's threads is free.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JobError> {
        self.run_unless(|| None, work).await
    }

    /// Like [`Queue::run`], for work that an earlier job in the queue may have done meanwhile. When this one's
    /// turn comes, `shared_result` is asked first.
    pub async fn run_unless<T: Send + 'static>(
        &self,
        shared_result: impl FnOnce() -> Option<T>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JobError> {
        let permit = self.acquire(Instant::now() + QUEUE_TIMEOUT).await?;
        if let Some(result) = shared_result() {
            return Ok(result);
        }
        // The work goes on if its caller stops waiting, so the work itself holds the permit.
        on_a_thread(move || {
            let _permit = permit;
            work()
        })
        .await
    }

    pub(super) async fn acquire(&self, deadline: Instant) -> Result<OwnedSemaphorePermit, JobError> {
        match timeout_at(deadline, self.permits.clone().acquire_owned()).await {
            Ok(Ok(permit)) => Ok(permit),
            _ => Err(JobError::Overloaded(self.name)),
        }
    }

    /// Gives `None` while others are waiting, so it never overtakes them.
    pub(super) fn try_acquire(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().try_acquire_owned().ok()
    }

    pub(super) fn is_full(&self) -> bool {
        self.permits.available_permits() == 0
    }

    pub(super) fn name(&self) -> &'static str {
        self.name
    }
}

tokio::task_local! {
    static HAS_RUNNING_JOB: Arc<AtomicBool>;
    static RUNS_JOBS_IN_PLACE: ();
}

/// Runs `task`, and each of its jobs on the thread that polls it, while another thread takes over as tokio's worker.
/// The answer then does not wait for two threads to wake. Nothing else in the same tokio task runs during a job, so
/// this is not for a task that must notice a timeout meanwhile.
pub fn run_jobs_in_place<F: Future>(task: F) -> impl Future<Output = F::Output> {
    RUNS_JOBS_IN_PLACE.scope((), task)
}

/// Runs `task`, and keeps `flag` set while a job that it has queued is running on a thread.
pub fn report_running_jobs_to<F: Future>(flag: Arc<AtomicBool>, task: F) -> impl Future<Output = F::Output> {
    HAS_RUNNING_JOB.scope(flag, task)
}

/// The caller holds a permit of some queue, which is what bounds the number of tokio's blocking threads.
pub(super) async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JobError> {
    let report = |is_running| _ = HAS_RUNNING_JOB.try_with(|flag| flag.store(is_running, Relaxed));
    report(true);
    let result = if RUNS_JOBS_IN_PLACE.try_get().is_ok() {
        tokio::task::block_in_place(|| catch_unwind(AssertUnwindSafe(work))).ok()
    } else {
        let span = tracing::Span::current();
        tokio::task::spawn_blocking(move || span.in_scope(work)).await.ok()
    };
    report(false);
    result.ok_or(JobError::Panicked)
}
