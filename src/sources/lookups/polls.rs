//! Lets waiting minions with different rights share one poll of the same subject, such as a path in Vault.
//!
//! In each period one minion's key is asked. If that gives what another minion already has, its answer counts as
//! confirmed. Otherwise it asks with its own rights, so nobody is ever given what another has read.
//!
//! Such a poll cannot see a change in the rights of the others. So the minions take turns at asking, all ask again
//! when the rights of one turn out to have changed, and no answer is confirmed for longer than [`MAX_CONFIRMED_AGE`].

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Answer, fingerprint_of};
use crate::cache;
use crate::cache::SizedCache;
use crate::compiler::LookupKey;
use crate::value::{ErrorKind, Fingerprint};

const MAX_CONFIRMED_AGE: Duration = Duration::from_secs(3600);
const MAX_BYTES: u64 = 128 << 20;

pub(super) struct Polls {
    of_subjects: SizedCache<Fingerprint, Arc<Mutex<Poll>>>,
    interval: Duration,
}

#[derive(Default)]
struct Poll {
    /// When the last request that got an answer started, and that answer.
    last_answered: Option<(Instant, Fingerprint)>,
    /// When the last request that was denied started.
    last_denied: Option<Instant>,
    /// When the last request that failed otherwise started.
    last_failed: Option<Instant>,
    /// When the last request started that found some minion's rights changed.
    rights_changed: Option<Instant>,
    /// The key whose turn is next among those that get an answer, with the time at which it last asked.
    next_answered: Option<(Instant, LookupKey)>,
    /// The same among those that are denied.
    next_denied: Option<(Instant, LookupKey)>,
}

impl Polls {
    pub fn new(interval: Duration) -> Self {
        Self { of_subjects: cache::sized(MAX_BYTES, |_, _| 512), interval }
    }

    /// Notes the answer to any request. `last` is what the same key got before.
    pub fn note(&self, key: &LookupKey, last: Option<&Answer>, answer: &Answer) {
        let Some(poll) = self.poll_of(key) else { return };
        let poll = &mut *poll.lock();
        let at = answer.requested_at;
        if is_denied(answer) {
            poll.last_denied = poll.last_denied.max(Some(at));
        } else if let Some(fingerprint) = fingerprint_of(answer) {
            poll.last_answered =
                poll.last_answered.filter(|(last, _)| *last > at).or(Some((at, fingerprint)));
        } else {
            poll.last_failed = poll.last_failed.max(Some(at));
            return;
        }
        if last.is_some_and(|last| is_denied(last) != is_denied(answer)) {
            poll.rights_changed = poll.rights_changed.max(Some(at));
        }
    }

    /// The key to ask with, unless the period that began at `start` has had a poll that counts for `last`.
    pub fn next_asker(&self, key: &LookupKey, last: &Answer, start: Instant) -> Option<LookupKey> {
        let poll = self.poll_of(key)?;
        let mut poll = poll.lock();
        // After a failure each minion asks for itself, or they would wait for a source that hangs one by one.
        if self.has_polled(&poll, last, start) || poll.last_failed >= Some(start) {
            return None;
        }
        Some(poll.next_like(last).take().map_or_else(|| key.clone(), |(_, next)| next))
    }

    /// Whether this period's poll shows that `last`, which `key` got, still holds.
    pub fn confirms(&self, key: &LookupKey, last: &Answer, start: Instant) -> bool {
        let Some(poll) = self.poll_of(key) else { return false };
        let mut poll = poll.lock();
        let is_same = is_denied(last) || fingerprint_of(last) == poll.last_answered.map(|(_, answer)| answer);
        let is_confirmed = is_same
            && self.has_polled(&poll, last, start)
            && poll.rights_changed <= Some(last.requested_at)
            && last.requested_at.elapsed() < MAX_CONFIRMED_AGE;
        let next = poll.next_like(last);
        if is_confirmed && next.as_ref().is_none_or(|(asked_at, _)| last.requested_at < *asked_at) {
            *next = Some((last.requested_at, key.clone()));
        }
        is_confirmed
    }

    fn has_polled(&self, poll: &Poll, last: &Answer, start: Instant) -> bool {
        let answered_at = poll.last_answered.map(|(at, _)| at);
        if !is_denied(last) {
            return answered_at >= Some(start);
        }
        // Only a minion with access can see a new value, so the others leave the poll to it while there is one.
        answered_at.is_some_and(|at| at + self.interval >= start) || poll.last_denied >= Some(start)
    }

    fn poll_of(&self, key: &LookupKey) -> Option<Arc<Mutex<Poll>>> {
        let Ok(poll) =
            self.of_subjects.get_or_insert_with(&key.subject?, || Ok::<_, Infallible>(Arc::default()));
        Some(poll)
    }
}

impl Poll {
    fn next_like(&mut self, answer: &Answer) -> &mut Option<(Instant, LookupKey)> {
        if is_denied(answer) { &mut self.next_denied } else { &mut self.next_answered }
    }
}

fn is_denied(answer: &Answer) -> bool {
    answer.has_error(ErrorKind::AccessDenied)
}
