//! Keeps a message that repeats, such as one mistake that 10,000 minions share, from filling the log.

use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use crate::value::Fingerprint;

const MAX_MESSAGES: usize = 100_000;

pub struct LogThrottle {
    interval: Duration,
    last_logged: Mutex<Cache<Fingerprint, Instant>>,
}

impl LogThrottle {
    pub fn once_every(interval: Duration) -> Self {
        Self { interval, last_logged: Mutex::new(Cache::new(MAX_MESSAGES)) }
    }

    /// Whether to log this message now. If so, it counts as logged.
    pub fn allows(&self, message: impl Hash) -> bool {
        let message = Fingerprint::of(message);
        let mut last_logged = self.last_logged.lock();
        if last_logged.get(&message).is_some_and(|time| time.elapsed() < self.interval) {
            return false;
        }
        last_logged.insert(message, Instant::now());
        true
    }
}
