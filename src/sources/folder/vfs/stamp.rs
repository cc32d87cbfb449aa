//! A stamp is the part of a file's metadata that shows whether the file has changed.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, StatxFlags};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    /// The device and the inode.
    pub inode: (u64, u64),
    pub size: u64,
    pub links: u64,
    /// The time of the last write, in seconds and nanoseconds.
    pub modified: (i64, i64),
    /// The time of the last write, rename, link or change of attributes.
    pub changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Self> {
        let metadata = std::fs::metadata(path)?;
        Ok(Self {
            inode: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            links: metadata.nlink(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

/// Makes a network file system ask its server about `path`. It would otherwise answer from its cache for up
/// to a minute.
pub fn refresh(path: &Path) {
    // The `stat` that follows reports any error.
    _ = rustix::fs::statx(CWD, path, AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS);
}

/// How far a file's time is from now, in either direction. A file server's clock may be ahead of this host's.
pub fn age((seconds, nanoseconds): (i64, i64)) -> Duration {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    now.abs_diff(Duration::new(seconds.max(0) as u64, nanoseconds as u32))
}
