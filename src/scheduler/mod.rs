//! Decides which work gets a thread, so that the number of threads does not grow with the load.
//!
//! tokio's workers only do what takes microseconds. All else waits, without a thread, in a [`Queue`] that has a
//! fixed number of threads. Work that gets no thread within [`QUEUE_TIMEOUT`] fails as overloaded.
//!
//! Compiles run in the [`CompilePool`], which has one thread more than there are cores. A compile that is about to
//! wait for a program or the network moves to that source's queue, and one that has become costly moves to the queue
//! of heavy compiles. Either way it frees its place in the pool, so that it holds up no other compile.

pub mod background;
mod compile_pool;
pub mod heavy_jobs;
mod keyed_semaphore;
mod queue;

pub use self::compile_pool::{
    CompilePool, Requeued, hold_until_wait, is_requeued, move_to, move_to_heavy_queue,
};
pub use self::keyed_semaphore::KeyedSemaphore;
pub use self::queue::{JobError, QUEUE_TIMEOUT, Queue, report_running_jobs_to, run_jobs_in_place};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
