//! Reads one file without taking a half-written version for a finished one.
//!
//! There are three ways to tell that a file is finished, and they are tried in this order:
//!
//! 1. The events show that its writer has closed it, or that it was renamed into place.
//! 2. The kernel grants a lease on it. That can disturb a writer, so it is kept for the cases that events
//!    leave open: a writer that has paused, a second process, and a file that was written before it was watched.
//! 3. Where there is no lease and no write was seen, the file has been left alone for long enough.
//!
//! A file with a write and no close is never taken for finished because time has passed.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use super::change::{Change, Event, GRACE, LONGEST_PAUSE};
use super::lease::Writers;
use super::stamp::Stamp;
use super::{checkout, lease, stamp};
use crate::sources::folder::file_systems;

/// Most writers close a file within this time of their last write, and so never meet a lease.
const USUAL_SAVE: Duration = Duration::from_millis(20);

/// A program that saves a file again and again pauses for less than this, also on a busy host.
const PAUSE_BEFORE_LEASE: Duration = Duration::from_millis(250);

/// How long a file must be left alone when it looks like the output of a command that has stalled.
const STALLED_COMMAND: Duration = Duration::from_secs(10);

pub enum Content {
    /// Finished, unless the queue of events turns out to hold a write.
    Finished(Vec<u8>),
    /// Reads should wait.
    BeingWritten,
    /// Reads should be refused.
    Unfinished,
}

pub struct ChangedFile<'a> {
    /// With all links resolved.
    pub path: &'a Path,
    /// Whether a symlink led to it.
    pub is_behind_link: bool,
    pub limit: u64,
    pub change: &'a mut Change,
    /// Whether these bytes are those of the last finished version.
    pub is_last_version: &'a dyn Fn(&[u8]) -> bool,
}

impl ChangedFile<'_> {
    pub fn read(mut self) -> io::Result<Content> {
        let stamp = Stamp::of(self.path)?;
        let is_new_stamp = self.change.note_stamp(stamp);
        let has_no_events = !self.change.has_writer() && !self.change.is_finished();
        if has_no_events
            && is_new_stamp
            && let Some(bytes) = self.read_if_last_version(stamp)?
        {
            return Ok(Content::Finished(bytes));
        }
        if self.is_finished(stamp)? {
            return Ok(self.read_unless_changed(stamp)?.map_or(Content::BeingWritten, Content::Finished));
        }
        if !self.change.is_refused {
            if !self.change.has_taken_too_long() {
                return Ok(Content::BeingWritten);
            }
            // Setting only a file's modification time is reported as a write, and no close follows it.
            if let Some(bytes) = self.read_if_last_version(stamp)? {
                return Ok(Content::Finished(bytes));
            }
            self.change.is_refused = true;
        }
        let will_report_close = self.change.has_writer() || self.change.writers == Some(Writers::Some);
        self.change.awaits_event = will_report_close && !self.was_just_written();
        Ok(Content::Unfinished)
    }

    fn is_finished(&mut self, stamp: Stamp) -> io::Result<bool> {
        if self.change.is_finished() {
            // The next writer's truncation shows before its event is queued.
            if stamp.size == 0 && self.was_just_written() {
                return Ok(false);
            }
            return Ok(!self.change.may_be_shared || self.ask_kernel()?.is_some_and(|it| it != Writers::Some));
        }
        if self.change.has_writer() && self.was_just_written() && !self.change.has_taken_too_long() {
            return Ok(false);
        }
        let Some(writers) = self.ask_kernel()? else { return Ok(false) };
        Ok(match (writers, self.change.state) {
            (Writers::None, _) => true,
            (Writers::Some, _) | (Writers::Unknown, Event::Written) => false,
            // Nobody closes a new link. A new empty file is how `command > file` looks until the command prints.
            (Writers::Unknown, Event::Created) => stamp.size > 0 || stamp.links > 1 || self.is_behind_link,
            (Writers::Unknown, _) => self.has_been_left_alone(stamp),
        })
    }

    fn was_just_written(&self) -> bool {
        self.change.last_write.elapsed() < USUAL_SAVE
    }

    /// `None` while a lease could fail a writer that is about to open the file again.
    fn ask_kernel(&mut self) -> io::Result<Option<Writers>> {
        // On a network file system a lease says nothing about writers on other hosts.
        let writers = if self.change.writers == Some(Writers::Unknown) || !file_systems::is_local(self.path) {
            Writers::Unknown
        } else {
            let file = open(self.path)?;
            let has_seen_a_writer = self.change.has_writer() || self.change.may_be_shared;
            let pause = if has_seen_a_writer { PAUSE_BEFORE_LEASE } else { USUAL_SAVE };
            // The file's own time counts, because this thread may have been held up since it took the events.
            let metadata = file.metadata()?;
            if stamp::age((metadata.mtime(), metadata.mtime_nsec())) < pause
                && !self.change.has_taken_too_long()
            {
                return Ok(None);
            }
            lease::find_writers(&file)
        };
        self.change.writers = Some(writers);
        self.change.may_be_shared |= writers == Writers::Some;
        Ok(Some(writers))
    }

    /// The last resort. Nothing tells a finished file from one whose writer is silent, if no write was seen.
    fn has_been_left_alone(&self, stamp: Stamp) -> bool {
        let needed = match self.change.state {
            // It was renamed, linked or given its attributes after the last write, as a finished file is.
            _ if stamp.changed != stamp.modified => GRACE,
            Event::NewFolder => STALLED_COMMAND,
            // Another host's writes often arrive only when it closes the file.
            Event::Polled if stamp.size == 0 => STALLED_COMMAND,
            Event::Polled | Event::Unwatched | Event::Lost => LONGEST_PAUSE,
            _ => GRACE,
        };
        let observed = self.change.last_write.elapsed();
        // A file server's clock may differ from this host's, so a polled file's own time is not believed.
        let is_old = self.change.state != Event::Polled && stamp::age(stamp.modified) >= needed;
        observed >= needed || is_old || checkout::has_finished_since(self.path, stamp)
    }

    fn read_if_last_version(&self, stamp: Stamp) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_unless_changed(stamp)?.filter(|bytes| (self.is_last_version)(bytes)))
    }

    /// `None` if the file is no longer as it was at `stamp`.
    fn read_unless_changed(&self, stamp: Stamp) -> io::Result<Option<Vec<u8>>> {
        let file = open(self.path)?;
        let bytes = read_up_to(&file, self.limit)?;
        // A truncation shows before its event is queued. This seek waits for the inode's lock, which the
        // writer holds until then, so its result does not matter.
        _ = rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(0));
        // Some FUSE file systems report a size that is not the content's.
        let is_torn = bytes.len() as u64 != stamp.size && file_systems::is_local(self.path);
        let is_unchanged = !is_torn && Stamp::of(self.path)? == stamp;
        Ok(is_unchanged.then_some(bytes))
    }
}

pub fn read_plainly(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_up_to(&open(path)?, limit)
}

fn open(path: &Path) -> io::Result<File> {
    // Should the file have become a pipe meanwhile, opening it must not hang.
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn read_up_to(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size > limit {
        return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
