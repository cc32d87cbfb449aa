//! What is known about a place that changed and has not been read again yet.

use std::time::{Duration, Instant};

/// How long a read waits for a deleted file to come back, or for a writer that has just begun.
/// Editors and git need about 40 ms.
pub const GRACE: Duration = Duration::from_millis(250);

/// After this long without a write, a file that only seems to be open counts as finished.
pub const ABANDONED: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Created,
    Written,
    /// Closed by a writer, or renamed into place.
    Finished,
    /// Permissions, links or times.
    Touched,
    Removed,
    /// Anything may have happened: a folder or link on the way changed, or events were lost.
    Unknown,
}

impl Event {
    /// Whether the event may be one step of a checkout or a swap, which spans several files.
    pub fn is_structural(self) -> bool {
        matches!(self, Self::Created | Self::Removed | Self::Unknown)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The last event that says anything about a writer.
    pub state: Event,
    /// Whether a finished version has gone unread, so that the copy in hand is stale.
    pub is_overdue: bool,
    pub first_seen: Instant,
    pub last_seen: Instant,
}

impl Change {
    pub fn new(event: Event) -> Self {
        let now = Instant::now();
        let mut change = Self { state: Event::Touched, is_overdue: false, first_seen: now, last_seen: now };
        change.note(event);
        change
    }

    pub fn note(&mut self, event: Event) {
        self.last_seen = Instant::now();
        self.is_overdue |= matches!(event, Event::Finished | Event::Unknown);
        let forgets_a_writer = event == Event::Unknown && self.state == Event::Written;
        if event != Event::Touched && !forgets_a_writer {
            self.state = event;
        }
    }

    /// Whether a read should wait for this file's writer rather than take the previous content.
    pub fn is_worth_waiting_for(&self) -> bool {
        self.is_overdue || self.first_seen.elapsed() < GRACE
    }
}
