//! Lets reads share their requests to a source that cannot be watched, and has to be asked again.
//!
//! An answer is kept with the time at which its request started. A plain read may use it only if that was after
//! the read arrived, because an earlier request may have missed a write that was acknowledged meanwhile. So any
//! number of reads that arrive together cost at most two requests for a key: the one under way, and the next.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::cache;
use crate::cache::SizedCache;
use crate::scheduler::KeyedSemaphore;
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Value};

const MAX_BYTES: usize = 64 << 20;

/// Which kept answers a view may use.
#[derive(Clone, Copy)]
pub enum Freshness {
    /// Those whose request started at or after this instant. For other keys the source is asked.
    Since(Instant),
    /// Any. The source is never asked, since nobody is reading.
    LastKnown,
}

#[derive(Clone)]
struct Answer {
    requested_at: Instant,
    result: Result<Value, Diagnostic>,
}

pub(super) struct Lookups {
    answers: SizedCache<Fingerprint, Answer>,
    /// One request at a time for each key.
    requests: KeyedSemaphore<Fingerprint>,
    first_poll: Instant,
    poll_interval: Duration,
}

impl Lookups {
    pub fn new(poll_interval: Duration) -> Self {
        let size_of =
            |_: &_, answer: &Answer| 256 + answer.result.as_ref().map_or(0, |it| it.weight(MAX_BYTES));
        Self {
            answers: cache::sized(MAX_BYTES as u64, size_of),
            requests: KeyedSemaphore::new(1),
            first_poll: Instant::now(),
            poll_interval,
        }
    }

    /// A kept answer, or else that of `ask`. `before_waiting` is called first if the thread may have to wait.
    pub fn answer(
        &self,
        key: Fingerprint,
        freshness: Freshness,
        before_waiting: impl FnOnce() -> Result<(), Diagnostic>,
        ask: impl FnOnce() -> Result<Value, Diagnostic>,
    ) -> Result<Value, Diagnostic> {
        let Freshness::Since(since) = freshness else {
            let deferred = Diagnostic::new("a source is asked only when the pillar is read");
            let last = self.answers.get(&key);
            return last.map_or(Err(deferred.with_kind(ErrorKind::Deferred)), |answer| answer.result);
        };
        let shared = || self.answers.get(&key).filter(|answer| answer.requested_at >= since);
        if let Some(answer) = shared() {
            return answer.result;
        }
        before_waiting()?;
        let _only_request = self.requests.acquire_blocking(key);
        if let Some(answer) = shared() {
            return answer.result;
        }
        let answer = Answer { requested_at: Instant::now(), result: ask() };
        self.answers.insert(key, answer.clone());
        answer.result
    }

    /// The periods are the same for all waiting reads, so they poll together however often each renews its wait.
    pub fn poll_period(&self) -> Range<Instant> {
        let now = Instant::now();
        let elapsed = (now - self.first_poll).as_nanos() % self.poll_interval.as_nanos();
        let start = now - Duration::from_nanos(elapsed as u64);
        start..start + self.poll_interval
    }
}
