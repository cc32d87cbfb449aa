//! Notices file systems being mounted and unmounted, of which inotify says nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

const TABLE: &str = "/proc/self/mountinfo";

pub struct Mounts {
    /// Polls as urgent when the table has changed.
    pub signal: File,
    lines: BTreeSet<String>,
}

impl Mounts {
    pub fn open() -> io::Result<Self> {
        let mut mounts = Self { signal: File::open(TABLE)?, lines: BTreeSet::new() };
        mounts.changed_points();
        Ok(mounts)
    }

    /// The mount points that came or went since the last call.
    pub fn changed_points(&mut self) -> Vec<PathBuf> {
        let now =
            String::from_utf8_lossy(&fs::read(TABLE).unwrap_or_default()).lines().map(Into::into).collect();
        let before = std::mem::replace(&mut self.lines, now);
        let points = before.symmetric_difference(&self.lines).filter_map(|line| line.split(' ').nth(4));
        points.map(|point| unescape(point).into()).collect()
    }
}

/// The table has these four characters in octal.
fn unescape(point: &str) -> String {
    point.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}
