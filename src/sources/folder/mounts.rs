//! Notices file systems being mounted and unmounted. A mount changes what a path leads to without an inotify
//! event, so this module compares the kernel's mount table with its previous content.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

const TABLE: &str = "/proc/self/mountinfo";

pub struct Mounts {
    /// `poll` reports `POLLPRI` on this file when the mount table has changed.
    pub signal: File,
    lines: BTreeSet<String>,
}

impl Mounts {
    pub fn open() -> io::Result<Self> {
        let mut mounts = Self { signal: File::open(TABLE)?, lines: BTreeSet::new() };
        mounts.changed_points();
        Ok(mounts)
    }

    /// Returns the mount points that were added or removed since the last call.
    pub fn changed_points(&mut self) -> Vec<PathBuf> {
        let table = fs::read(TABLE).unwrap_or_default();
        let now = String::from_utf8_lossy(&table).lines().map(Into::into).collect();
        let before = std::mem::replace(&mut self.lines, now);
        let points = before.symmetric_difference(&self.lines).filter_map(|line| line.split(' ').nth(4));
        points.map(|point| unescape(point).into()).collect()
    }
}

/// The kernel writes a space, a tab, a newline and a backslash in a mount point as octal escapes.
fn unescape(point: &str) -> String {
    point.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}
