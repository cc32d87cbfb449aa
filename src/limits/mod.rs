//! Measures the CPU time and memory of the work on this thread, to refuse a file that takes too much.
//!
//! A [`job`] is one piece of work for somebody, such as a compile, and within it each [`file`] has limits of its
//! own. Nothing is interrupted from outside: code that can run for long calls [`tick`] or [`check`]. Where it cannot
//! pass their error on, it may stop with any answer, since [`file`] then fails.
//!
//! The same checks tell the scheduler when a job has become heavy. This is the only clock that the compiler
//! reaches by itself, and no value in a pillar depends on it.

mod allocator;

use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub use self::allocator::{Counting, held_bytes};
use crate::scheduler;
use crate::scheduler::heavy_jobs;

/// A build without optimisation takes about ten times as long over the same work.
const SECOND: Duration = Duration::from_secs(if cfg!(debug_assertions) { 10 } else { 1 });
const MAX_FILE_TIME: Duration = SECOND.saturating_mul(3);
const MAX_JOB_TIME: Duration = SECOND.saturating_mul(10);
const MAX_FILE_BYTES: isize = 320 << 20;

const TICKS_PER_CHECK: usize = 256;

/// Reading a thread's CPU time takes a system call, so it is done this seldom.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    #[error("this takes more than 3 s of CPU time; look for a loop that repeats costly work")]
    Time,
    #[error("this takes more than 320 MiB of memory; look for data that grows in a loop")]
    Memory,
    #[error(
        "by here, the pillar has taken more than 10 s of CPU time; look for a file that is included many times"
    )]
    JobTime,
    /// The job has become heavy, and the scheduler has no thread for it yet.
    #[error("{}", scheduler::Requeued)]
    Requeued,
}

#[derive(Clone, Copy)]
struct Job {
    bytes_at_start: isize,
    /// The CPU time since the first sample, which a job that ends sooner never takes.
    time: Duration,
    first_sample: Option<Duration>,
    next_sample: Instant,
}

#[derive(Clone, Copy)]
enum File {
    /// With what the job had used at its start.
    Within {
        time: Duration,
        bytes: isize,
    },
    Past(Exceeded),
}

thread_local! {
    static JOB: Cell<Option<Job>> = const { Cell::new(None) };
    static FILE: Cell<Option<File>> = const { Cell::new(None) };
    static TICKS_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Meters one piece of work for somebody, such as a compile.
pub fn job<T>(work: impl FnOnce() -> T) -> T {
    /// Ends the job, and its turn, even if it panics.
    struct End;
    impl Drop for End {
        fn drop(&mut self) {
            JOB.set(None);
            FILE.set(None);
            heavy_jobs::release_permits();
        }
    }
    let (_end, next_sample) = (End, Instant::now() + SAMPLE_INTERVAL);
    JOB.set(Some(Job {
        bytes_at_start: held_bytes(),
        time: Duration::ZERO,
        first_sample: None,
        next_sample,
    }));
    work()
}

/// Holds the work on one file or target of a job to the limits. Its own error comes first, for its place.
pub fn file<T, E>(work: impl FnOnce() -> Result<T, E>, refusal: impl FnOnce(Exceeded) -> E) -> Result<T, E> {
    let outer = FILE.replace(JOB.get().map(|job| File::Within { time: job.time, bytes: held_bytes() }));
    match (work(), FILE.replace(outer)) {
        (Ok(_), Some(File::Past(limit))) => Err(refusal(limit)),
        (result, _) => result,
    }
}

/// Does work that is not the job's own, or that holds a lock and so must not wait for a turn.
pub fn unmetered<T>(work: impl FnOnce() -> T) -> T {
    let job = JOB.take();
    let result = work();
    JOB.set(job);
    result
}

/// Notes some small steps, and checks now and then.
#[inline]
pub fn tick(steps: usize) -> Result<(), Exceeded> {
    let left = TICKS_LEFT.get().checked_sub(steps);
    TICKS_LEFT.set(left.unwrap_or(TICKS_PER_CHECK));
    if left.is_some() { Ok(()) } else { check() }
}

/// Fails if the file is past a limit. Waits for a turn if the job has become heavy.
pub fn check() -> Result<(), Exceeded> {
    let Some(mut job) = JOB.get() else { return Ok(()) };
    let (now, held) = (Instant::now(), held_bytes());
    if now >= job.next_sample {
        let sample = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        job.time = sample.saturating_sub(*job.first_sample.get_or_insert(sample));
        job.next_sample = now + SAMPLE_INTERVAL;
        JOB.set(Some(job));
    }
    let limit = match FILE.get() {
        Some(File::Past(limit)) => limit,
        Some(File::Within { time, .. }) if job.time - time > MAX_FILE_TIME => Exceeded::Time,
        Some(File::Within { bytes, .. }) if held.wrapping_sub(bytes) > MAX_FILE_BYTES => Exceeded::Memory,
        _ => match heavy_jobs::await_permits(job.time, held.wrapping_sub(job.bytes_at_start)) {
            Ok(()) => return Ok(()),
            Err(_) => Exceeded::Requeued,
        },
    };
    FILE.set(Some(File::Past(limit)));
    Err(limit)
}

/// For between files. A file's own result is shared, and so must not depend on what came before it.
pub fn check_job() -> Result<(), Exceeded> {
    check()?;
    let is_overdue = FILE.get().is_none() && JOB.get().is_some_and(|job| job.time > MAX_JOB_TIME);
    if is_overdue { Err(Exceeded::JobTime) } else { Ok(()) }
}

/// Whether the scheduler has abandoned this job, to start it again later. Its results must then not be kept.
pub fn is_abandoned() -> bool {
    scheduler::is_requeued()
}

/// Gives the result of `work` and the time that it took, for `/status` and `explain` to report.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let started = Instant::now();
    let result = work();
    (result, started.elapsed())
}
