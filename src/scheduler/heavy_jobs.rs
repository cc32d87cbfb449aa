//! Makes costly jobs share half of the cores and a bounded amount of memory, so that cheap ones always find both.
//!
//! A job is a compile, or the parsing of a report. It counts as heavy once it has used some CPU time or memory.
//! From then on it needs a permit to go on. A permit for CPU time lasts for one time slice. A permit for memory
//! lasts until the job ends, since a job cannot give its memory back meanwhile.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Requeued, cores, move_to_heavy_queue};

/// A job is light until it has taken this long, and then runs this long at a time.
const TIME_SLICE: Duration = Duration::from_millis(20);

/// A job is light while it holds no more than this.
const LIGHT_BYTES: isize = 32 << 20;

struct HeavyJobLimits {
    time: Semaphore,
    memory: Semaphore,
}

static LIMITS: OnceLock<HeavyJobLimits> = OnceLock::new();

#[derive(Default)]
struct Permits {
    /// The permit, and the job's CPU time when it got it.
    time: Option<(SemaphorePermit<'static>, Duration)>,
    memory: Option<SemaphorePermit<'static>>,
}

thread_local! {
    static PERMITS: RefCell<Permits> = const { RefCell::new(Permits { time: None, memory: None }) };
}

/// Only a server calls this. A command of the CLI has no cheap requests to protect, and uses all cores.
pub fn limit() {
    let at_once = cores().div_ceil(2);
    LIMITS.get_or_init(|| HeavyJobLimits { time: Semaphore::new(at_once), memory: Semaphore::new(at_once) });
}

/// Lets other heavy jobs run, because this thread's job has ended or is about to wait.
pub fn release_permits() {
    PERMITS.take();
}

/// Returns when a job that has used this much CPU time and memory may go on.
pub fn await_permits(time: Duration, bytes: isize) -> Result<(), Requeued> {
    let is_heavy = time > TIME_SLICE || bytes > LIGHT_BYTES;
    let Some(limits) = LIMITS.get().filter(|_| is_heavy) else { return Ok(()) };
    move_to_heavy_queue()?;
    PERMITS.with_borrow_mut(|permits| {
        if bytes > LIGHT_BYTES && permits.memory.is_none() {
            permits.time = None;
            permits.memory = pollster::block_on(limits.memory.acquire()).ok();
        }
        permits.time.take_if(|(_, since)| time - *since > TIME_SLICE);
        if time > TIME_SLICE && permits.time.is_none() {
            permits.time = pollster::block_on(limits.time.acquire()).ok().map(|permit| (permit, time));
        }
    });
    Ok(())
}
