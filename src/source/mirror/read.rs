//! Reads one file without ever taking a half-written version for a finished one.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::change::{ABANDONED, Change, Event, GRACE};
use super::lease::{self, Lease};

pub enum Content {
    /// Finished for certain.
    Whole(Vec<u8>),
    /// Finished, unless the queue of events turns out to hold a write.
    Tentative(Vec<u8>),
    BeingWritten,
}

/// `change` is what the events have said about the file.
pub fn read_finished(path: &Path, limit: u64, change: &Change) -> io::Result<Content> {
    let file = open(path)?;
    let metadata = file.metadata()?;
    // On a network file system a lease says nothing about writers on other hosts.
    let lease = if super::watch::is_remote(rustix::fs::fstatfs(&file)) {
        Lease::Unavailable
    } else {
        lease::take(&file)
    };
    let is_being_written = match lease {
        Lease::Held => {
            let bytes = read_up_to(&file, limit);
            lease::release(&file);
            return bytes.map(Content::Whole);
        }
        Lease::OpenForWriting => !change.is_overdue || !is_abandoned(&metadata),
        Lease::Unavailable => seems_open(change, &metadata),
    };
    if is_being_written {
        return Ok(Content::BeingWritten);
    }
    let bytes = read_up_to(&file, limit)?;
    // A truncation shows before its event is queued. This seek waits for the inode's lock, which the
    // writer holds until then, so its result does not matter.
    _ = rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(0));
    Ok(Content::Tentative(bytes))
}

pub fn read_plainly(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_up_to(&open(path)?, limit)
}

fn seems_open(change: &Change, metadata: &Metadata) -> bool {
    match change.state {
        Event::Written => !is_abandoned(metadata),
        // A new name with content and no write is a link, which nobody will close.
        Event::Created => metadata.len() == 0 && quiet_for(metadata) < ABANDONED,
        Event::Unknown => quiet_for(metadata) < GRACE,
        Event::Finished | Event::Touched | Event::Removed => false,
    }
}

/// An empty file never is: that is how `slow-command > file` looks until the command prints.
fn is_abandoned(metadata: &Metadata) -> bool {
    metadata.len() > 0 && quiet_for(metadata) >= ABANDONED
}

fn quiet_for(metadata: &Metadata) -> Duration {
    // A time just ahead of this host's clock is as recent as one just behind it.
    metadata.modified().map_or(Duration::MAX, |time| time.elapsed().unwrap_or_else(|ahead| ahead.duration()))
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
