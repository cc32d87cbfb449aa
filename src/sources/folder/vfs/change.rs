//! Tracks a path that has changed and has not been read again yet.
//!
//! A [`Change`] is a small state machine that is fed with the path's events. Its main job is to tell whether a
//! writer still has the file open. inotify does not say which process caused an event, so opens and closes are
//! counted, and `read` asks the kernel when that leaves a doubt.

use std::time::{Duration, Instant};

use super::lease::Writers;
use super::stamp::Stamp;

/// How long a read waits for a deleted file to come back. Editors and git need about 40 ms.
pub const GRACE_PERIOD: Duration = Duration::from_millis(250);

/// A writer that has been silent for this long is not about to finish.
pub const MAX_WRITER_PAUSE: Duration = Duration::from_secs(2);

/// A writer that has been writing for this long is not about to finish either.
const MAX_SAVE_DURATION: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Created,
    Written,
    /// A writer closed the file, as reported by the watch on its folder.
    Closed,
    /// The same close, as reported afterwards by the watch on the file itself.
    ClosedByWriter,
    /// This event and the next are reported only for a file that a scan once found in the middle of a save.
    Opened,
    ClosedByReader,
    RenamedIntoPlace,
    /// Permissions, links or times changed.
    MetadataChanged,
    Removed,
    /// A folder was created, and may have been filled before it was watched.
    NewFolder,
    /// A folder or a symlink on the way to the path was replaced.
    AncestorReplaced,
    /// The path was not watched until now, so nothing is known about its writers.
    NewlyWatched,
    /// The kernel's queue overflowed.
    QueueOverflowed,
    /// A poll found that the metadata may differ.
    Polled,
}

impl Event {
    /// Whether the event may be one step of a checkout or a swap, which spans several files.
    pub fn is_structural(self) -> bool {
        matches!(
            self,
            Self::Created
                | Self::Removed
                | Self::NewFolder
                | Self::AncestorReplaced
                | Self::NewlyWatched
                | Self::QueueOverflowed
        )
    }

    /// Whether merely reading the file causes this event. pillard's own reads do too.
    pub fn is_from_reading(self) -> bool {
        matches!(self, Self::Opened | Self::ClosedByReader)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The last event that says anything about a writer.
    pub state: Event,
    pub last_event: Instant,
    pub last_write: Instant,
    /// When the save that is under way was first noticed.
    began: Instant,
    /// The file's metadata when a scan last looked at it.
    pub stamp: Option<Stamp>,
    /// The result of the last attempt to take a lease on the file.
    pub writers: Option<Writers>,
    /// Whether a second process may have had the file open, so that a close need not be the first writer's.
    pub may_be_shared: bool,
    /// How many other processes have opened the file since the last write, and still have it open.
    other_opens: u32,
    /// Whether a close by a writer was attributed to one of those other processes.
    has_ignored_a_close: bool,
    /// Whether reads have stopped waiting for the writer, and are refused.
    pub is_refused: bool,
    /// Whether reads stay refused until the next event, so that scanning the file before then is pointless.
    pub awaits_event: bool,
}

impl Change {
    pub fn new(event: Event) -> Self {
        let now = Instant::now();
        Self {
            state: if event == Event::ClosedByWriter { Event::Closed } else { event },
            last_event: now,
            last_write: now,
            began: now,
            stamp: None,
            writers: None,
            may_be_shared: false,
            other_opens: 0,
            has_ignored_a_close: false,
            is_refused: false,
            awaits_event: false,
        }
    }

    /// Whether the events show a writer that has not closed the file.
    pub fn has_writer(&self) -> bool {
        matches!(self.state, Event::Created | Event::Written)
    }

    /// Whether the events show that the last writer is done.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, Event::Closed | Event::RenamedIntoPlace)
    }

    pub fn has_taken_too_long(&self) -> bool {
        self.last_write.elapsed() >= MAX_WRITER_PAUSE || self.began.elapsed() >= MAX_SAVE_DURATION
    }

    pub fn record_event(&mut self, event: Event) {
        if !event.is_from_reading() {
            self.last_event = Instant::now();
            self.awaits_event = false;
        }
        match event {
            Event::Created | Event::RenamedIntoPlace | Event::Removed | Event::NewFolder => {
                *self = Self::new(event)
            }
            Event::Written => self.record_write(),
            Event::Opened if self.has_writer() => self.other_opens += 1,
            Event::Closed if self.other_opens == 0 => self.record_close(),
            Event::ClosedByWriter if self.other_opens > 0 => {
                self.other_opens -= 1;
                self.has_ignored_a_close = true;
            }
            // inotify merges equal events, so this one may stand for every reader.
            Event::ClosedByReader if self.other_opens > 0 => self.other_opens = 0,
            Event::ClosedByWriter => self.record_close(),
            // The writer closed the file before this reader did.
            Event::ClosedByReader if self.has_ignored_a_close => self.record_close(),
            // `touch` closes the file as a writer does, and may have opened it before opens were reported.
            Event::MetadataChanged => self.may_be_shared |= self.has_writer(),
            // An unfinished save is not forgotten once its inode is known. If the file was replaced,
            // `record_stamp` notices that.
            Event::AncestorReplaced | Event::NewlyWatched if self.stamp.is_none() || self.is_finished() => {
                self.state = event
            }
            // The close may be among the lost events, so the writer must not be waited for.
            Event::QueueOverflowed if !self.is_refused => *self = Self::new(event),
            Event::Polled if matches!(self.state, Event::MetadataChanged | Event::Removed) => {
                *self = Self::new(event)
            }
            _ => {}
        }
    }

    /// Records the file's metadata, and returns whether it differs from what was recorded before.
    pub fn record_stamp(&mut self, stamp: Stamp) -> bool {
        match self.stamp {
            Some(last) if last == stamp => return false,
            Some(last) if last.inode != stamp.inode => *self = Self::new(Event::NewlyWatched),
            Some(last) if last.modified != stamp.modified || last.size != stamp.size => {
                // Without events, a write after a pause may be the writer's last, and so is worth a new wait.
                if !self.has_writer() && self.last_write.elapsed() >= MAX_WRITER_PAUSE {
                    self.began = Instant::now();
                    self.is_refused = false;
                }
                self.last_write = Instant::now();
            }
            _ => {}
        }
        self.stamp = Some(stamp);
        true
    }

    fn record_write(&mut self) {
        self.last_write = Instant::now();
        if !self.has_writer() {
            self.began = self.last_write;
        }
        self.state = Event::Written;
        self.may_be_shared |= self.other_opens > 0;
        self.other_opens = 0;
        self.has_ignored_a_close = false;
    }

    fn record_close(&mut self) {
        *self = Self { may_be_shared: self.may_be_shared, ..Self::new(Event::Closed) };
    }
}
