//! What is known about a place that changed and has not been read again yet.

use std::time::{Duration, Instant};

use super::lease::Writers;
use super::stamp::Stamp;

/// How long a read waits for a deleted file to come back. Editors and git need about 40 ms.
pub const GRACE: Duration = Duration::from_millis(250);

/// A writer that has been silent for this long is not about to finish.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Nor is one that has been writing for this long.
const LONGEST_SAVE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Created,
    Written,
    /// A writer closed the file, as its folder reports it.
    Closed,
    /// The same close, as the file's own watch reports it afterwards.
    ClosedByWriter,
    /// This event and the next come only for a file that was once caught in the middle of a save.
    Opened,
    ClosedByReader,
    RenamedIntoPlace,
    /// Permissions, links or times changed.
    Touched,
    Removed,
    /// A folder was created, and may have been filled before it was watched.
    NewFolder,
    /// A folder or a link on the way was replaced.
    Rerouted,
    /// The place was not watched until now.
    Unwatched,
    /// The kernel's queue overflowed.
    Lost,
    /// A poll found that the metadata may differ.
    Polled,
}

impl Event {
    /// Whether the event may be one step of a checkout or a swap, which spans several files.
    pub fn is_structural(self) -> bool {
        matches!(
            self,
            Self::Created | Self::Removed | Self::NewFolder | Self::Rerouted | Self::Unwatched | Self::Lost
        )
    }

    /// Whether any reader causes it, pillard included.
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
    /// The file's metadata when it was last looked at.
    pub stamp: Option<Stamp>,
    /// What the kernel said when it was last asked.
    pub writers: Option<Writers>,
    /// Whether a second process may have had the file open, so that a close need not be the first writer's.
    pub may_be_shared: bool,
    /// How many other processes have opened the file since the last write, and still have it open.
    other_opens: u32,
    /// Whether a writer's close was put down to one of those processes.
    has_ignored_a_close: bool,
    /// Whether reads have stopped waiting for the writer, and are refused.
    pub is_refused: bool,
    /// Whether nothing can change that until the next event.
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
        self.last_write.elapsed() >= LONGEST_PAUSE || self.began.elapsed() >= LONGEST_SAVE
    }

    pub fn note(&mut self, event: Event) {
        if !event.is_from_reading() {
            self.last_event = Instant::now();
            self.awaits_event = false;
        }
        match event {
            Event::Created | Event::RenamedIntoPlace | Event::Removed | Event::NewFolder => {
                *self = Self::new(event)
            }
            Event::Written => self.note_write(),
            Event::Opened if self.has_writer() => self.other_opens += 1,
            Event::Closed if self.other_opens == 0 => self.note_close(),
            Event::ClosedByWriter if self.other_opens > 0 => {
                self.other_opens -= 1;
                self.has_ignored_a_close = true;
            }
            // inotify merges equal events, so this one may stand for every reader.
            Event::ClosedByReader if self.other_opens > 0 => self.other_opens = 0,
            Event::ClosedByWriter => self.note_close(),
            // The writer closed the file before this reader did.
            Event::ClosedByReader if self.has_ignored_a_close => self.note_close(),
            // `touch` closes the file as a writer does, and may have opened it before opens were reported.
            Event::Touched => self.may_be_shared |= self.has_writer(),
            // A writer is remembered once its inode is known, since `note_stamp` then notices a replacement.
            Event::Rerouted | Event::Unwatched if self.stamp.is_none() || self.is_finished() => {
                self.state = event
            }
            // The close may be among the lost events.
            Event::Lost if !self.is_refused => *self = Self::new(event),
            Event::Polled if matches!(self.state, Event::Touched | Event::Removed) => {
                *self = Self::new(event)
            }
            _ => {}
        }
    }

    /// Notes the file's metadata, and says whether it is new.
    pub fn note_stamp(&mut self, stamp: Stamp) -> bool {
        match self.stamp {
            Some(last) if last == stamp => return false,
            Some(last) if last.inode != stamp.inode => *self = Self::new(Event::Unwatched),
            Some(last) if last.modified != stamp.modified || last.size != stamp.size => {
                // Without events, a write after a pause may be the writer's last, and so is worth a new wait.
                if !self.has_writer() && self.last_write.elapsed() >= LONGEST_PAUSE {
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

    fn note_write(&mut self) {
        self.last_write = Instant::now();
        if !self.has_writer() {
            self.began = self.last_write;
        }
        self.state = Event::Written;
        self.may_be_shared |= self.other_opens > 0;
        self.other_opens = 0;
        self.has_ignored_a_close = false;
    }

    fn note_close(&mut self) {
        *self = Self { may_be_shared: self.may_be_shared, ..Self::new(Event::Closed) };
    }
}
