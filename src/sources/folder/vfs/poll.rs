//! Finds changes by comparing each path's metadata with that of the last poll. This is for the targets where
//! inotify could miss changes, as on a network file system or past the limit on watches.

use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;

use super::change::Event;
use super::stamp;
use super::stamp::Stamp;
use crate::tree::Nodes;

/// Timestamps are coarse, so a second change within this time of the first could leave them equal.
const COARSEST_TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(3);

pub struct Poller {
    pub reason: String,
    /// Each stamp is taken before the file is read, so a change in between shows at the next poll. A path whose
    /// stamp is too recent to rely on is left out, which makes the next poll report it again.
    stamps: HashMap<String, Option<Stamp>>,
}

impl Poller {
    pub fn new(reason: String) -> Self {
        Self { reason, stamps: HashMap::default() }
    }

    /// The paths below `top` that may have changed since the last poll.
    pub fn poll(&mut self, top: &Path, nodes: &Nodes) -> Vec<(String, Event)> {
        // A network file system looks a name up anew only after it has seen that name's folder change.
        let mut folders_above: Vec<_> = top.ancestors().skip(1).collect();
        folders_above.reverse();
        for folder in folders_above {
            stamp::refresh(folder);
        }

        let previous = std::mem::take(&mut self.stamps);
        let below = nodes.keys().map(String::as_str).filter(|path| !path.is_empty());
        let mut changes = Vec::new();
        for path in std::iter::once("").chain(below) {
            let full_path = if path.is_empty() { top.to_owned() } else { top.join(path) };
            stamp::refresh(&full_path);
            let stamp = Stamp::of(&full_path).ok();
            if previous.get(path) != Some(&stamp) {
                changes.push((path.to_owned(), if stamp.is_some() { Event::Polled } else { Event::Removed }));
            }
            if stamp.is_none_or(|stamp| stamp::age(stamp.changed) > COARSEST_TIMESTAMP_RESOLUTION) {
                self.stamps.insert(path.to_owned(), stamp);
            }
        }
        changes
    }
}
