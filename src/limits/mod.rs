//! Measures the CPU time and memory of the work on this thread, to refuse a file that takes too much.
//!
//! A [`job`] is one piece of work, such as a compile, and within it each [`file()`] has limits of its own. Nothing is
//! interrupted from outside: code that can run for long calls [`tick`] or [`check`]. Code that cannot return their
//! error may stop with any result, because the exceeded limit is remembered and [`file()`] then fails.
//!
//! The same checks tell the scheduler when a job has become heavy. This is the only clock that the compiler reads
//! directly, and no value in a pillar depends on it.

mod allocator;

use std::cell::Cell;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustix::time::{ClockId, clock_gettime};

pub use self::allocator::{Counting, held_bytes, holding};
use crate::scheduler;
use crate::scheduler::heavy_jobs;

/// A build without optimisation takes about ten times as long over the same work.
const SECOND: Duration = Duration::from_secs(if cfg!(debug_assertions) { 10 } else { 1 });
pub const MAX_FILE_SECONDS: u32 = 3;
const MAX_JOB_SECONDS: u32 = 10;
const MAX_FILE_TIME: Duration = SECOND.saturating_mul(MAX_FILE_SECONDS);
const MAX_JOB_TIME: Duration = SECOND.saturating_mul(MAX_JOB_SECONDS);
const MAX_FILE_BYTES: isize = 320 << 20;

const TICKS_PER_CHECK: usize = 256;

/// Reading a thread's CPU time takes a system call, so it is done at most once in this interval.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    #[error(
        "this takes more than {MAX_FILE_SECONDS} s of CPU time; look for a loop that repeats costly work"
    )]
    Time,
    #[error("this takes more than {} MiB of memory; look for data that grows in a loop", MAX_FILE_BYTES >> 20)]
    Memory,
    #[error(
        "by here, the pillar has taken more than {MAX_JOB_SECONDS} s of CPU time; look for a file that is included many times"
    )]
    JobTime,
    /// The job has become heavy, and the scheduler has no thread for it yet.
    #[error("{}", scheduler::Requeued)]
    Requeued,
}

#[derive(Clone, Copy)]
struct Job {
    bytes_at_start: isize,
    /// The CPU time used since the first sample. A job that ends within [`SAMPLE_INTERVAL`] takes no sample at all.
    time: Duration,
    first_sample: Option<Duration>,
    next_sample: Instant,
}

#[derive(Clone, Copy)]
enum FileState {
    /// The fields are the job's CPU time and the thread's memory count when the file began.
    WithinLimits {
        time: Duration,
        bytes: isize,
    },
    OverLimit(Exceeded),
}

thread_local! {
    static JOB: Cell<Option<Job>> = const { Cell::new(None) };
    static FILE: Cell<Option<FileState>> = const { Cell::new(None) };
    static TICKS_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Runs one piece of work, such as a compile, and measures it. Outside a job, no limit applies.
pub fn job<T>(work: impl FnOnce() -> T) -> T {
    /// Ends the job and releases its permits, even if the work panics.
    struct EndJobOnDrop;
    impl Drop for EndJobOnDrop {
        fn drop(&mut self) {
            JOB.set(None);
            FILE.set(None);
            heavy_jobs::release_permits();
        }
    }
    let _end = EndJobOnDrop;
    let next_sample = Instant::now() + SAMPLE_INTERVAL;
    JOB.set(Some(Job {
        bytes_at_start: held_bytes(),
        time: Duration::ZERO,
        first_sample: None,
        next_sample,
    }));
    work()
}

/// Runs the work on one file or target within the limits for a file. If the work fails, its own error is returned,
/// because that has a line. If it succeeds although a limit was exceeded, `to_error` makes the error.
pub fn file<T, E>(work: impl FnOnce() -> Result<T, E>, to_error: impl FnOnce(Exceeded) -> E) -> Result<T, E> {
    let outer =
        FILE.replace(JOB.get().map(|job| FileState::WithinLimits { time: job.time, bytes: held_bytes() }));
    match (work(), FILE.replace(outer)) {
        (Ok(_), Some(FileState::OverLimit(limit))) => Err(to_error(limit)),
        (result, _) => result,
    }
}

/// Runs `work` with the checks turned off. This is for work that is not the job's own, or that holds a lock and so
/// must not wait for a permit of heavy jobs.
pub fn without_limits<T>(work: impl FnOnce() -> T) -> T {
    let job = JOB.take();
    let result = work();
    JOB.set(job);
    result
}

/// Takes a lock that another job may hold during costly work. A job that has to wait for long counts as heavy, so
/// that it holds up no cheap one. It gives up its permits meanwhile, since the holder may need them to finish.
pub fn lock<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>, Exceeded> {
    if let Some(guard) = mutex.try_lock().or_else(|| mutex.try_lock_for(SAMPLE_INTERVAL)) {
        return Ok(guard);
    }
    heavy_jobs::release_permits();
    scheduler::move_to_heavy_queue().map_err(|_| Exceeded::Requeued)?;
    Ok(mutex.lock())
}

/// Counts small steps of work, and calls [`check`] once every [`TICKS_PER_CHECK`] of them. It is cheap enough for
/// inner loops.
#[inline]
pub fn tick(steps: usize) -> Result<(), Exceeded> {
    let left = TICKS_LEFT.get().checked_sub(steps);
    TICKS_LEFT.set(left.unwrap_or(TICKS_PER_CHECK));
    // After a failure the next tick checks again, in case this one's caller could not return the error.
    if left.is_some() { Ok(()) } else { check().inspect_err(|_| TICKS_LEFT.set(0)) }
}

/// Fails if the current file has exceeded a limit. If the job has become heavy, this waits for the scheduler's
/// permits.
pub fn check() -> Result<(), Exceeded> {
    let Some(mut job) = JOB.get() else { return Ok(()) };
    let now = Instant::now();
    let held = held_bytes();
    if now >= job.next_sample {
        let sample = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        job.time = sample.saturating_sub(*job.first_sample.get_or_insert(sample));
        job.next_sample = now + SAMPLE_INTERVAL;
        JOB.set(Some(job));
    }
    let limit = match FILE.get() {
        Some(FileState::OverLimit(limit)) => limit,
        Some(FileState::WithinLimits { time, .. }) if job.time - time > MAX_FILE_TIME => Exceeded::Time,
        Some(FileState::WithinLimits { bytes, .. }) if held.wrapping_sub(bytes) > MAX_FILE_BYTES => {
            Exceeded::Memory
        }
        _ => match heavy_jobs::await_permits(job.time, held.wrapping_sub(job.bytes_at_start)) {
            Ok(()) => return Ok(()),
            Err(_) => Exceeded::Requeued,
        },
    };
    FILE.set(Some(FileState::OverLimit(limit)));
    Err(limit)
}

/// Like [`check`], but also applies the limit on the whole job. That one applies only between files, because a file's
/// result is shared between minions and so must not depend on how long the files before it took.
pub fn check_job() -> Result<(), Exceeded> {
    check()?;
    tick_job()
}

/// Like [`check_job`], but as cheap as a [`tick`]. It is for thousands of small pieces of work, such as targets.
#[inline]
pub fn tick_job() -> Result<(), Exceeded> {
    tick(1)?;
    let is_overdue = FILE.get().is_none() && JOB.get().is_some_and(|job| job.time > MAX_JOB_TIME);
    if is_overdue { Err(Exceeded::JobTime) } else { Ok(()) }
}

/// Whether the scheduler has abandoned this job, to start it again later. Its results must then not be kept.
pub fn is_abandoned() -> bool {
    scheduler::is_requeued()
}

/// Writes a limit for a message, with commas between the thousands as in the manual.
pub fn with_commas(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}

/// Gives the result of `work` and the time that it took, for `/status` and `explain` to report.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let started = Instant::now();
    let result = work();
    (result, started.elapsed())
}
