//! Measures the CPU time and memory of the work on this thread: to refuse a file that takes too much,
//! and to make heavy jobs take turns, so that light ones always find a core and memory.
//!
//! Nothing is interrupted. Code that can run for long calls [`tick`] or [`check`].

mod allocator;
mod turns;

use std::cell::{Cell, RefCell};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::allocator::Counting;
use self::allocator::held_bytes;
pub use self::turns::Turns;

/// A build without optimisation takes about ten times as long over the same file.
const MAX_FILE_TIME: Duration = Duration::from_secs(if cfg!(debug_assertions) { 30 } else { 3 });
const MAX_FILE_BYTES: isize = 320 << 20;

/// A job that takes more than either of these is heavy.
const LIGHT_TIME: Duration = Duration::from_millis(20);
const LIGHT_BYTES: isize = 16 << 20;

const TICKS_PER_CHECK: usize = 256;

/// Reading a thread's CPU time takes a system call, so it is done this seldom.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exceeded {
    #[error("this file takes more than 3 s of CPU time; look for a loop that repeats costly work")]
    Time,
    #[error("this file takes more than 320 MiB of memory; look for data that grows in a loop")]
    Memory,
}

static HEAVY_LANE: OnceLock<Semaphore> = OnceLock::new();

/// What a thread had used at some moment.
#[derive(Clone, Copy)]
struct Usage {
    time: Duration,
    bytes: isize,
}

#[derive(Clone, Copy)]
struct Job {
    bytes_at_start: isize,
    /// The CPU time since the first sample, which a job that ends sooner never takes.
    time: Duration,
    first_sample: Option<Duration>,
    next_sample: Instant,
    file_start: Option<Usage>,
}

thread_local! {
    static JOB: Cell<Option<Job>> = const { Cell::new(None) };
    static TICKS_LEFT: Cell<usize> = const { Cell::new(0) };
    static TURN: RefCell<Option<SemaphorePermit<'static>>> = const { RefCell::new(None) };
}

/// From now on, heavy jobs share half of the cores.
pub fn make_heavy_jobs_take_turns() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    HEAVY_LANE.get_or_init(|| Semaphore::new(cores.div_ceil(2)));
}

/// Meters one piece of work for somebody, such as a compile.
pub fn job<T>(work: impl FnOnce() -> T) -> T {
    let _outer = Outer::replace(Some(Job {
        bytes_at_start: held_bytes(),
        time: Duration::ZERO,
        first_sample: None,
        next_sample: Instant::now() + SAMPLE_INTERVAL,
        file_start: None,
    }));
    work()
}

/// Holds the work on one file of a job to the limits. A file that another one reads counts for both.
pub fn file<T>(work: impl FnOnce() -> T) -> T {
    let Some(job) = JOB.get().filter(|job| job.file_start.is_none()) else { return work() };
    JOB.set(Some(Job { file_start: Some(Usage { time: job.time, bytes: held_bytes() }), ..job }));
    let result = work();
    JOB.set(JOB.get().map(|job| Job { file_start: None, ..job }));
    result
}

/// Does work that is not the job's own, or that holds a lock and so must not wait for a turn.
pub fn unmetered<T>(work: impl FnOnce() -> T) -> T {
    let job = JOB.take();
    let result = work();
    JOB.set(job);
    result
}

/// Lets another heavy job run while this one waits for a program or the network.
pub fn give_way() {
    TURN.take();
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
    let (now, bytes) = (Instant::now(), held_bytes());
    if now >= job.next_sample {
        let sample = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        job.time = sample.saturating_sub(*job.first_sample.get_or_insert(sample));
        job.next_sample = now + SAMPLE_INTERVAL;
        JOB.set(Some(job));
    }
    match job.file_start {
        Some(start) if job.time - start.time > MAX_FILE_TIME => return Err(Exceeded::Time),
        Some(start) if bytes.wrapping_sub(start.bytes) > MAX_FILE_BYTES => return Err(Exceeded::Memory),
        _ => {}
    }
    let is_heavy = job.time > LIGHT_TIME || bytes.wrapping_sub(job.bytes_at_start) > LIGHT_BYTES;
    if let Some(lane) = HEAVY_LANE.get().filter(|_| is_heavy && TURN.with_borrow(Option::is_none)) {
        TURN.set(pollster::block_on(lane.acquire()).ok());
    }
    Ok(())
}

/// Ends a job, and its turn, even if it panics.
struct Outer(Option<Job>);

impl Outer {
    fn replace(job: Option<Job>) -> Self {
        Self(JOB.replace(job))
    }
}

impl Drop for Outer {
    fn drop(&mut self) {
        JOB.set(self.0);
        give_way();
    }
}
