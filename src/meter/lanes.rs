//! Makes heavy jobs share half of the cores, and a bounded amount of memory.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

/// A job is light until it has taken this long, and then runs this long at a time.
const TIME_SLICE: Duration = Duration::from_millis(20);

/// A job that holds more keeps its place to the end, since it cannot give its memory back meanwhile.
const LIGHT_BYTES: isize = 32 << 20;

struct Lanes {
    time: Semaphore,
    memory: Semaphore,
}

static LANES: OnceLock<Lanes> = OnceLock::new();

#[derive(Default)]
struct Places {
    /// With the job's CPU time when it got it.
    time: Option<(SemaphorePermit<'static>, Duration)>,
    memory: Option<SemaphorePermit<'static>>,
}

thread_local! {
    static PLACES: RefCell<Places> = const { RefCell::new(Places { time: None, memory: None }) };
}

pub fn make_heavy_jobs_take_turns() {
    let width = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2);
    LANES.get_or_init(|| Lanes { time: Semaphore::new(width), memory: Semaphore::new(width) });
}

/// Lets other heavy jobs run, as while this one waits for a program or the network.
pub fn give_way() {
    PLACES.take();
}

/// Returns when a job that has used this much may go on.
pub(super) fn await_turn(time: Duration, bytes: isize) {
    let Some(lanes) = LANES.get().filter(|_| time > TIME_SLICE || bytes > LIGHT_BYTES) else { return };
    PLACES.with_borrow_mut(|places| {
        if bytes > LIGHT_BYTES && places.memory.is_none() {
            places.time = None;
            places.memory = pollster::block_on(lanes.memory.acquire()).ok();
        }
        places.time.take_if(|(_, since)| time - *since > TIME_SLICE);
        if time > TIME_SLICE && places.time.is_none() {
            places.time = pollster::block_on(lanes.time.acquire()).ok().map(|place| (place, time));
        }
    });
}
