//! The threads that compile for reads, and how a compile leaves them when it has to wait.
//!
//! A compile is ordinary blocking code, so it cannot give its thread back in the middle. Before it waits, it
//! calls [`move_to`] with the queue of what it waits for. If that queue has room, the compile keeps its thread,
//! which now counts against the queue, and the pool starts another compile. If the queue is full, the compile
//! is abandoned. It waits in the queue without a thread, and then starts again. Starting again costs little,
//! because the files that it had rendered are in the memo.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::cores;
use super::queue::{JobError, Queue, on_a_thread};

/// Heavy compiles share half of the cores in time slices. This many can take part, or one for each core.
const MIN_HEAVY_THREADS: usize = 8;

pub struct CompilePool {
    light: Arc<Queue>,
    heavy: Arc<Queue>,
}

/// The queue is full, so this attempt at the compile has to end. Its result must not be stored anywhere.
#[derive(Debug, thiserror::Error)]
#[error("the compile has to wait for a thread, and starts again")]
pub struct Requeued;

/// One attempt at a compile.
struct Attempt {
    /// The place in the pool, until the compile moves to a queue.
    pool_permit: Option<OwnedSemaphorePermit>,
    /// The compile keeps these to its end, since it is likely to wait for the same source again.
    permits: Vec<(Arc<Queue>, OwnedSemaphorePermit)>,
    heavy_queue: Arc<Queue>,
    /// The queue that was full, once the attempt is abandoned.
    full_queue: Option<Arc<Queue>>,
}

thread_local! {
    static ATTEMPT: RefCell<Option<Attempt>> = const { RefCell::new(None) };
    static HELD_UNTIL_WAIT: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

impl Default for CompilePool {
    fn default() -> Self {
        Self {
            // The spare thread keeps the cores busy while one that has finished hands over to the next compile.
            light: Queue::new("a compile", cores() + 1),
            heavy: Queue::new("a costly compile", cores().max(MIN_HEAVY_THREADS)),
        }
    }
}

impl CompilePool {
    /// Runs `compile` until an attempt is not abandoned. No attempt starts after the deadline.
    pub async fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        compile: impl Fn() -> T + Send + Sync + 'static,
    ) -> Result<T, JobError> {
        let compile = Arc::new(compile);
        let mut needed = Vec::new();
        loop {
            let attempt = self.await_permits(&needed, deadline).await?;
            let compile = compile.clone();
            match on_a_thread(move || attempt.run(&*compile)).await? {
                Ok(result) => return Ok(result),
                Err(queues) => needed = queues,
            }
            // All compiles take their permits in the same order, so no two wait for each other. The smallest
            // queue comes first, so that waiting in it does not use up the threads of a larger one.
            needed.sort_by_key(|queue| (queue.threads, Arc::as_ptr(queue)));
            tracing::debug!(queue = needed.first().map(|queue| queue.name()), "waiting for a thread");
        }
    }

    /// Whether compiles for reads are using every core.
    pub fn is_full(&self) -> bool {
        self.light.is_full()
    }

    async fn await_permits(&self, needed: &[Arc<Queue>], deadline: Instant) -> Result<Attempt, JobError> {
        let mut permits = Vec::new();
        for queue in needed {
            permits.push((queue.clone(), queue.acquire(deadline).await?));
        }
        let pool_permit = if needed.is_empty() { Some(self.light.acquire(deadline).await?) } else { None };
        Ok(Attempt { pool_permit, permits, heavy_queue: self.heavy.clone(), full_queue: None })
    }
}

impl Attempt {
    /// Gives the result, or the queues in which the next attempt needs a place.
    fn run<T>(self, compile: impl Fn() -> T) -> Result<T, Vec<Arc<Queue>>> {
        /// Releases the permits even if the compile panics, since tokio keeps the thread.
        struct Release;
        impl Drop for Release {
            fn drop(&mut self) {
                ATTEMPT.set(None);
            }
        }
        let _release = Release;
        ATTEMPT.set(Some(self));
        let result = compile();
        match ATTEMPT.take() {
            Some(Self { full_queue: Some(full), permits, .. }) => {
                Err(permits.into_iter().map(|(queue, _)| queue).chain([full]).collect())
            }
            _ => Ok(result),
        }
    }

    fn move_to(&mut self, queue: &Arc<Queue>) -> Result<(), Requeued> {
        if self.full_queue.is_some() {
            return Err(Requeued);
        }
        if self.permits.iter().any(|(held, _)| Arc::ptr_eq(held, queue)) {
            return Ok(());
        }
        let Some(permit) = queue.try_acquire() else {
            self.full_queue = Some(queue.clone());
            return Err(Requeued);
        };
        self.permits.push((queue.clone(), permit));
        self.pool_permit = None;
        Ok(())
    }
}

/// Frees this thread's place in the pool, because its compile is about to wait for what `queue` stands for.
/// A thread that is not the pool's, as in a command of the CLI, simply waits.
pub fn move_to(queue: &Arc<Queue>) -> Result<(), Requeued> {
    super::heavy_jobs::release_permits();
    ATTEMPT.with_borrow_mut(|attempt| {
        let Some(attempt) = attempt else { return Ok(()) };
        HELD_UNTIL_WAIT.take();
        attempt.move_to(queue)
    })
}

/// Keeps a lock's guard until the result is dropped, or until the compile on this thread leaves the pool to wait
/// for a source. Whoever wants that lock then does not wait for the source too.
pub fn hold_until_wait(guard: impl Any) -> impl Drop {
    struct Release;
    impl Drop for Release {
        fn drop(&mut self) {
            HELD_UNTIL_WAIT.take();
        }
    }
    HELD_UNTIL_WAIT.set(Some(Box::new(guard)));
    Release
}

/// Frees this thread's place in the pool, if it still has one, because its compile has become costly.
pub fn move_to_heavy_queue() -> Result<(), Requeued> {
    ATTEMPT.with_borrow_mut(|attempt| match attempt {
        Some(attempt) if attempt.pool_permit.is_some() => attempt.move_to(&attempt.heavy_queue.clone()),
        _ => Ok(()),
    })
}

/// Whether the attempt on this thread has been abandoned.
pub fn is_requeued() -> bool {
    ATTEMPT.with_borrow(|attempt| attempt.as_ref().is_some_and(|attempt| attempt.full_queue.is_some()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;
    use std::time::Duration;

    use super::*;

    fn in_an_hour() -> Instant {
        Instant::now() + Duration::from_secs(3600)
    }

    #[tokio::test]
    async fn compiles_that_wait_for_a_full_queue_hold_up_no_other_and_start_again() {
        let pool = Arc::new(CompilePool::default());
        let queue = Queue::new("a source", 1);
        let taken = queue.try_acquire().unwrap();
        let (attempted, mut attempts) = tokio::sync::mpsc::unbounded_channel();
        let running = Arc::new(AtomicUsize::new(0));
        let mut waiting = tokio::task::JoinSet::new();
        for _ in 0..100 {
            let (pool, queue, attempted, running) =
                (pool.clone(), queue.clone(), attempted.clone(), running.clone());
            let compile = move || {
                move_to(&queue).inspect_err(|_| attempted.send(()).unwrap()).ok()?;
                let others = running.fetch_add(1, SeqCst);
                std::thread::yield_now();
                running.fetch_sub(1, SeqCst);
                Some(others)
            };
            waiting.spawn(async move { pool.run(in_an_hour(), compile).await });
        }
        for _ in 0..100 {
            attempts.recv().await;
        }
        assert_eq!(pool.run(in_an_hour(), || "light").await, Ok("light"));
        drop(taken);
        assert_eq!(waiting.join_all().await, [Ok(Some(0)); 100]);
    }

    #[tokio::test]
    async fn a_compile_that_gets_no_thread_in_time_names_the_queue() {
        let queue = Queue::new("a source", 1);
        let _taken = queue.try_acquire();
        let result = CompilePool::default().run(Instant::now(), move || _ = move_to(&queue)).await;
        assert_eq!(result, Err(JobError::Overloaded("a source")));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_panic_frees_its_thread() {
        let pool = CompilePool::default();
        let panicking = || pool.run::<()>(Instant::now(), || panic!("a bug"));
        for _ in 0..=pool.light.threads {
            assert_eq!(panicking().await, Err(JobError::Panicked));
            assert_eq!(crate::scheduler::run_jobs_in_place(panicking()).await, Err(JobError::Panicked));
        }
    }
}
