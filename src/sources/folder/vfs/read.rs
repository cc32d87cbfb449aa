//! Reads one file without taking a half-written version for a finished one.
//!
//! There are three ways to tell that a file is finished, and they are tried in this order:
//!
//! 1. The events show that its writer has closed it, or that it was renamed into place.
//! 2. The kernel grants a lease on it. That can disturb a writer, so it is kept for the cases that events
//!    leave open: a writer that has paused, a second process, and a file that was written before it was watched.
//! 3. Where no lease is possible and no write was seen, the file has not changed for long enough.
//!
//! A file with a write and no close is never taken for finished because time has passed.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use super::change::{Change, Event, GRACE_PERIOD, MAX_WRITER_PAUSE};
use super::lease::Writers;
use super::stamp::Stamp;
use super::{checkout, lease, stamp};
use crate::sources::folder::file_systems;

/// Most writers close a file within this time of their last write. Waiting that long keeps the lease out of their way.
const USUAL_SAVE_DURATION: Duration = Duration::from_millis(20);

/// A program that saves a file again and again pauses for less than this between saves, even on a busy host.
const PAUSE_BEFORE_LEASE: Duration = Duration::from_millis(250);

/// How long a file must stay unchanged if it looks like the redirected output of a command that has stalled.
const STALLED_COMMAND_WAIT: Duration = Duration::from_secs(10);

pub enum ReadOutcome {
    /// The file is finished, unless the event queue turns out to hold a later write.
    Finished(Vec<u8>),
    /// A writer is expected to finish soon, so reads should wait.
    BeingWritten,
    /// The writer has taken too long, so reads should be refused.
    Unfinished,
}

pub struct ChangedFile<'a> {
    /// The real path, with all symlinks resolved.
    pub path: &'a Path,
    /// Whether a symlink led to it.
    pub is_behind_link: bool,
    /// The largest size that is accepted, in bytes.
    pub limit: u64,
    pub change: &'a mut Change,
    /// Whether these bytes are those of the last finished version.
    pub is_last_version: &'a dyn Fn(&[u8]) -> bool,
}

impl ChangedFile<'_> {
    pub fn read(mut self) -> io::Result<ReadOutcome> {
        let stamp = Stamp::of(self.path)?;
        let is_new_stamp = self.change.record_stamp(stamp);
        let has_no_events = !self.change.has_writer() && !self.change.is_finished();
        if has_no_events
            && is_new_stamp
            && let Some(bytes) = self.read_if_last_version(stamp)?
        {
            return Ok(ReadOutcome::Finished(bytes));
        }
        if self.is_finished(stamp)? {
            return Ok(self
                .read_unless_changed(stamp)?
                .map_or(ReadOutcome::BeingWritten, ReadOutcome::Finished));
        }
        if !self.change.is_refused {
            if !self.change.has_taken_too_long() {
                return Ok(ReadOutcome::BeingWritten);
            }
            // Setting only a file's modification time is reported as a write, and no close follows it.
            if let Some(bytes) = self.read_if_last_version(stamp)? {
                return Ok(ReadOutcome::Finished(bytes));
            }
            self.change.is_refused = true;
        }
        let will_report_close = self.change.has_writer() || self.change.writers == Some(Writers::Some);
        self.change.awaits_event = will_report_close && !self.was_just_written();
        Ok(ReadOutcome::Unfinished)
    }

    fn is_finished(&mut self, stamp: Stamp) -> io::Result<bool> {
        if self.change.is_finished() {
            // An empty file may have been truncated by the next writer, whose event is not queued yet.
            if stamp.size == 0 && self.was_just_written() {
                return Ok(false);
            }
            return Ok(
                !self.change.may_be_shared || self.probe_writers()?.is_some_and(|it| it != Writers::Some)
            );
        }
        if self.change.has_writer() && self.was_just_written() && !self.change.has_taken_too_long() {
            return Ok(false);
        }
        let Some(writers) = self.probe_writers()? else { return Ok(false) };
        Ok(match (writers, self.change.state) {
            (Writers::None, _) => true,
            (Writers::Some, _) | (Writers::Unknown, Event::Written) => false,
            // Nobody closes a new link. A new empty file is how `command > file` looks until the command prints.
            (Writers::Unknown, Event::Created) => stamp.size > 0 || stamp.links > 1 || self.is_behind_link,
            (Writers::Unknown, _) => self.has_been_unchanged_long_enough(stamp),
        })
    }

    fn was_just_written(&self) -> bool {
        self.change.last_write.elapsed() < USUAL_SAVE_DURATION
    }

    /// Tries to take a lease. Returns `None` if the file was written so recently that its writer may be about to
    /// open it again, which the lease could make fail.
    fn probe_writers(&mut self) -> io::Result<Option<Writers>> {
        // On a network file system a lease says nothing about writers on other hosts.
        let writers = if self.change.writers == Some(Writers::Unknown) || !file_systems::is_local(self.path) {
            Writers::Unknown
        } else {
            let file = open(self.path)?;
            let has_seen_a_writer = self.change.has_writer() || self.change.may_be_shared;
            let pause = if has_seen_a_writer { PAUSE_BEFORE_LEASE } else { USUAL_SAVE_DURATION };
            // This uses the file's own time, because this thread may have been held up since it took the events.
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

    /// The last resort, when no write was seen and no lease is possible. A finished file then looks the same as one
    /// whose writer is silent, so this goes by how long the file has stayed unchanged.
    fn has_been_unchanged_long_enough(&self, stamp: Stamp) -> bool {
        let needed = match self.change.state {
            // It was renamed, linked or given its attributes after the last write, as a finished file is.
            _ if stamp.changed != stamp.modified => GRACE_PERIOD,
            Event::NewFolder => STALLED_COMMAND_WAIT,
            // Another host's writes often arrive only when it closes the file.
            Event::Polled if stamp.size == 0 => STALLED_COMMAND_WAIT,
            Event::Polled | Event::NewlyWatched | Event::QueueOverflowed => MAX_WRITER_PAUSE,
            _ => GRACE_PERIOD,
        };
        let observed = self.change.last_write.elapsed();
        // A file server's clock may differ from this host's, so a polled file's own time is not believed.
        let is_old = self.change.state != Event::Polled && stamp::age(stamp.modified) >= needed;
        observed >= needed || is_old || checkout::has_finished_since(self.path, stamp)
    }

    fn read_if_last_version(&self, stamp: Stamp) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_unless_changed(stamp)?.filter(|bytes| (self.is_last_version)(bytes)))
    }

    /// Returns `None` if the file's metadata no longer equals `stamp`.
    fn read_unless_changed(&self, stamp: Stamp) -> io::Result<Option<Vec<u8>>> {
        let file = open(self.path)?;
        let bytes = read_up_to(&file, self.limit)?;
        // A truncation is visible before its event is queued. The writer holds the inode's lock until then, and
        // this seek is only here to wait for that lock.
        _ = rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(0));
        // Some FUSE file systems report a size that is not the content's.
        let is_torn = bytes.len() as u64 != stamp.size && file_systems::is_local(self.path);
        let is_unchanged = !is_torn && Stamp::of(self.path)? == stamp;
        Ok(is_unchanged.then_some(bytes))
    }
}

/// Reads a file without asking whether it is being written.
pub fn read_as_is(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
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
