//! Lets reads share their requests to a source that cannot be watched, and has to be asked again.
//!
//! An answer is kept with the time at which its request started. A plain read may use it only if that was after
//! the read arrived, because an earlier request may have missed a write that was acknowledged meanwhile. So any
//! number of reads that arrive together cost at most two requests for a key: the one under way, and the next.
//!
//! A waiting read may use any answer of the current `poll_interval`. Where minions ask for the same thing with
//! different rights, `polls` lets one of them ask for all.

mod polls;

use std::ops::Range;
use std::time::{Duration, Instant};

use self::polls::Polls;
use crate::cache;
use crate::cache::SizedCache;
use crate::compiler::{LookedUp, LookupKey};
use crate::scheduler::KeyedSemaphore;
use crate::value::{Diagnostic, ErrorKind, ExactHash, Fingerprint, Value};

const MAX_BYTES: usize = 256 << 20;

/// A request that fails after this long has met a source that hangs. Those who queued behind it fail with it.
const SLOW_FAILURE: Duration = Duration::from_secs(2);

/// Which kept answers a view may use.
#[derive(Clone, Copy)]
pub enum Freshness {
    /// Those whose request started at or after this instant. For other keys the source is asked.
    Since(Instant),
    /// For a waiting read: those whose request started in the current `poll_interval`, which began at this instant.
    /// An older answer is used too if another minion's poll has confirmed it.
    Polled(Instant),
    /// Any. Only a watched source is asked, since nobody is reading.
    LastKnown,
}

#[derive(Clone)]
struct Answer {
    requested_at: Instant,
    received_at: Instant,
    result: Result<LookedUp, Diagnostic>,
}

impl Answer {
    fn is_good_since(&self, since: Instant) -> bool {
        let has_timed_out = self.has_error(ErrorKind::SourceUnavailable)
            && self.received_at - self.requested_at > SLOW_FAILURE;
        since <= if has_timed_out { self.received_at } else { self.requested_at }
    }

    fn has_error(&self, kind: ErrorKind) -> bool {
        self.result.as_ref().is_err_and(|error| error.kind == kind)
    }
}

/// Passes a key to its source.
type Ask<'a> = &'a dyn Fn(&LookupKey) -> Result<Value, Diagnostic>;

pub(super) struct Lookups {
    answers: SizedCache<Fingerprint, Answer>,
    /// One request at a time for each key, and one poll at a time for each subject.
    requests: KeyedSemaphore<Fingerprint>,
    polls: Polls,
    first_poll: Instant,
    poll_interval: Duration,
}

impl Lookups {
    pub fn new(poll_interval: Duration) -> Self {
        let size_of =
            |_: &_, answer: &Answer| 256 + answer.result.as_ref().map_or(0, |it| it.value.weight(MAX_BYTES));
        Self {
            answers: cache::sized(MAX_BYTES as u64, size_of),
            requests: KeyedSemaphore::new(1),
            polls: Polls::new(poll_interval),
            first_poll: Instant::now(),
            poll_interval,
        }
    }

    /// A kept answer, or else that of `ask`. `before_waiting` is called first if the thread may have to wait.
    pub fn answer(
        &self,
        key: &LookupKey,
        freshness: Freshness,
        before_waiting: impl FnOnce() -> Result<(), Diagnostic>,
        ask: Ask,
    ) -> Result<LookedUp, Diagnostic> {
        if key.is_watched {
            return self.request(key, ask).result;
        }
        let last = self.answers.get(&key.id);
        let (Freshness::Since(since) | Freshness::Polled(since)) = freshness else {
            let deferred = Diagnostic::new(format!("{} is asked only when the pillar is read", key.source));
            return last.map_or(Err(deferred.with_kind(ErrorKind::Deferred)), |answer| answer.result);
        };
        if let Some(answer) = last.as_ref().filter(|answer| answer.is_good_since(since)) {
            return answer.result.clone();
        }
        before_waiting()?;
        if let (Freshness::Polled(_), Some(subject), Some(last)) = (freshness, key.subject, last) {
            let _only_poll = self.requests.acquire_blocking(subject);
            if let Some(asker) = self.polls.next_asker(key, &last, since) {
                self.shared_request(&asker, since, ask);
            }
            let last = self.answers.get(&key.id).unwrap_or(last);
            if self.polls.confirms(key, &last, since) {
                return last.result;
            }
        }
        self.shared_request(key, since, ask).result
    }

    /// The periods are the same for all waiting reads, so they poll together however often each renews its wait.
    pub fn poll_period(&self) -> Range<Instant> {
        let now = Instant::now();
        let elapsed = (now - self.first_poll).as_nanos() % self.poll_interval.as_nanos();
        let start = now - Duration::from_nanos(elapsed as u64);
        start..start + self.poll_interval
    }

    fn shared_request(&self, key: &LookupKey, since: Instant, ask: Ask) -> Answer {
        let _only_request = self.requests.acquire_blocking(key.id);
        let shared = self.answers.get(&key.id).filter(|answer| answer.is_good_since(since));
        shared.unwrap_or_else(|| self.request(key, ask))
    }

    fn request(&self, key: &LookupKey, ask: Ask) -> Answer {
        let requested_at = Instant::now();
        let result = ask(key);
        let last = self.answers.get(&key.id);
        let result = result.map(|value| match last.as_ref().map(|last| &last.result) {
            // A source that keeps its answer gives the same allocation again, which makes this test cheap.
            Some(Ok(same)) if same.value.is_identical(&value) => same.clone(),
            _ => LookedUp { fingerprint: Fingerprint::of(ExactHash(&value)), value },
        });
        let answer = Answer { requested_at, received_at: Instant::now(), result };
        self.polls.note(key, last.as_ref(), &answer);
        if !key.is_watched || last.is_none_or(|last| fingerprint_of(&last) != fingerprint_of(&answer)) {
            self.answers.insert(key.id, answer.clone());
        }
        answer
    }
}

fn fingerprint_of(answer: &Answer) -> Option<Fingerprint> {
    answer.result.as_ref().ok().map(|found| found.fingerprint)
}
