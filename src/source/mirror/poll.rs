//! Finds changes by comparing metadata, where inotify cannot be trusted.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use super::change::Event;
use crate::source::tree::Nodes;

pub struct Poller {
    pub reason: String,
    /// Taken before the read that followed, so a change in between shows at the next poll.
    stamps: HashMap<String, Option<Stamp>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    file: (u64, u64),
    size: u64,
    changed: (i64, i64),
    /// Timestamps are coarse: a second change soon after this one could leave them equal.
    is_recent: bool,
}

impl Poller {
    pub fn new(reason: String) -> Self {
        Self { reason, stamps: HashMap::default() }
    }

    /// The paths below `top` that may have changed since the last poll.
    pub fn poll(&mut self, top: &Path, nodes: &Nodes) -> Vec<(String, Event)> {
        let previous = std::mem::take(&mut self.stamps);
        let mut changes = Vec::new();
        for path in
            std::iter::once("").chain(nodes.keys().map(String::as_str).filter(|path| !path.is_empty()))
        {
            let stamp = Stamp::of(&if path.is_empty() { top.to_owned() } else { top.join(path) });
            match stamp {
                _ if previous.get(path) == Some(&stamp) && !stamp.is_some_and(|stamp| stamp.is_recent) => {}
                Some(_) => changes.push((path.to_owned(), Event::Unknown)),
                None => changes.push((path.to_owned(), Event::Removed)),
            }
            self.stamps.insert(path.to_owned(), stamp);
        }
        changes
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        const COARSEST_TICK_SECONDS: u64 = 2;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        let metadata = std::fs::metadata(path).ok()?;
        Some(Self {
            file: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            is_recent: now.abs_diff(metadata.ctime()) <= COARSEST_TICK_SECONDS,
        })
    }
}
