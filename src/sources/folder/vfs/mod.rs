//! The virtual file system: copies of files and folders in memory, which are kept in step with the disk.
//!
//! A caller names a [`WatchTarget`] and gets an immutable [`Tree`] of it. Snapshots are made of these trees, so a
//! compile does not read the roots from the disk, and never sees a file that is half saved.
//!
//! An event, from inotify (`watch`) or from comparing metadata (`poll`), only marks a path as changed (`change`).
//! [`Vfs::catch_up`] reads the marked paths again (`scan`), and then looks at the event queue once more. A file that
//! was written meanwhile may have been read in the middle of a save, so that result is thrown away.
//!
//! A path that cannot be brought up to date yet keeps its old nodes and becomes a *pending write*: reads that
//! depend on it wait. That happens while a writer has the file open (`read`), while git checks out a commit
//! (`checkout`), and for a moment after a file was deleted, since many programs delete a file to save it. If a
//! writer takes too long, the file's node becomes an error, and those reads are refused.

mod change;
mod checkout;
mod lease;
mod poll;
mod read;
mod scan;
mod stamp;
mod watch;
mod watched_path;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use self::change::{Change, Event, GRACE_PERIOD};
use self::poll::Poller;
use self::scan::{ScanResult, Scanner};
use self::watch::{EventsLost, Watcher};
pub use self::watched_path::{WatchScope, WatchTarget, WatchedPath};
use super::sandbox::SandboxRoots;
use crate::config::privilege;
use crate::tree::{Node, Nodes, Tree, is_within};
use crate::value::Fingerprint;

/// How the [`Vfs`] learns of changes.
pub enum WatchMode {
    /// It does not. Each target is read once, without waiting for writers.
    ReadOnce,
    /// Like `ReadOnce`, but a file in a tree is not read until it is used. This suits a single compile, which
    /// needs few of the files.
    ReadOnUse,
    /// From inotify. A target for which inotify could miss changes is polled as well.
    Watch,
    /// By comparing metadata. The text is the reason for polling, which `/status` shows.
    Poll(String),
}

impl WatchMode {
    pub fn follows_changes(&self) -> bool {
        matches!(self, Self::Watch | Self::Poll(_))
    }
}

pub struct Vfs {
    watch_mode: WatchMode,
    watcher: Option<Watcher>,
    copies: HashMap<Arc<WatchTarget>, TargetCopy>,
    /// The paths that have had events, and whose new state is not in their copy yet.
    changes: BTreeMap<WatchedPath, Change>,
    pending_writes: BTreeSet<WatchedPath>,
    /// Grows whenever a copy changes that a caller has already been given.
    version: u64,
    /// Grows with each event in a folder of [`WatchScope::Activity`].
    pub activity: u64,
    on_demand: OnDemand,
    /// The targets that are read with the capability of [`privilege`].
    privileged: HashSet<WatchTarget>,
    /// Set during a review. Symlinks in a [`WatchScope::Tree`] must not lead out of these folders.
    pub sandbox: Option<SandboxRoots>,
}

/// The copies that compiles have asked for by path. The map is persistent, so each snapshot can have a cheap clone.
#[derive(Clone, Debug, Default)]
pub struct OnDemand {
    pub trees: imbl::HashMap<Arc<WatchTarget>, Arc<Tree>>,
    /// Grows whenever one of them changes or is dropped, but not when one is added.
    pub version: u64,
}

#[derive(Default)]
struct TargetCopy {
    tree: Arc<Tree>,
    /// False during the first scan, whose result is not a change to any caller.
    is_handed_out: bool,
    poller: Option<Poller>,
}

/// The events that arrived while the scans of one catch-up ran.
type LateEvents = BTreeMap<WatchedPath, Vec<Event>>;

impl Vfs {
    pub fn new(watch_mode: WatchMode) -> Self {
        let (watch_mode, watcher) = match watch_mode {
            WatchMode::Watch => match Watcher::new() {
                Ok(watcher) => (WatchMode::Watch, Some(watcher)),
                Err(error) => (WatchMode::Poll(format!("inotify is not available: {error}")), None),
            },
            other => (other, None),
        };
        Self {
            watch_mode,
            watcher,
            copies: HashMap::default(),
            changes: BTreeMap::new(),
            pending_writes: BTreeSet::new(),
            version: 0,
            activity: 0,
            on_demand: OnDemand::default(),
            privileged: HashSet::default(),
            sandbox: None,
        }
    }

    /// Frees the content of a large file that will not be parsed again until it changes. `parsed` is the
    /// fingerprint of the version that was parsed, and any other version keeps its content.
    pub fn drop_bytes_of(&mut self, target: &WatchTarget, parsed: Option<Fingerprint>) {
        if let Some(copy) = self.copies.get_mut(target)
            && let Some(Node::File(file)) = copy.tree.top()
            && Some(file.fingerprint) == parsed
            && !file.bytes.is_empty()
        {
            copy.tree =
                Arc::new(Tree::new(Nodes::unit(String::new(), Node::File(Arc::new(file.without_bytes())))));
        }
    }

    /// Returns the copy of `target`, which is kept up to date from now on.
    pub fn tree(&mut self, target: &WatchTarget) -> Arc<Tree> {
        if !self.copies.contains_key(target) {
            let target = Arc::new(target.clone());
            let poller = if let WatchMode::Poll(reason) = &self.watch_mode {
                Some(Poller::new(reason.clone()))
            } else {
                None
            };
            self.copies.insert(target.clone(), TargetCopy { poller, ..TargetCopy::default() });
            self.changes.insert(WatchedPath::top(target.clone()), Change::new(Event::NewlyWatched));
            self.catch_up();
            self.copies.entry(target.clone()).and_modify(|copy| copy.is_handed_out = true);
            if target.scope.is_on_demand() {
                self.on_demand.trees.insert(target.clone(), self.copies[&target].tree.clone());
            }
        }
        self.copies[target].tree.clone()
    }

    /// Like [`Self::tree`], for what pillard may read and a template may not.
    pub fn privileged_tree(&mut self, target: &WatchTarget) -> Arc<Tree> {
        if !self.privileged.contains(target) {
            self.privileged.insert(target.clone());
        }
        self.tree(target)
    }

    pub fn on_demand(&self) -> &OnDemand {
        &self.on_demand
    }

    /// Drops the copies and the watches of the targets that are no longer wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&WatchTarget) -> bool) {
        for (target, _) in self.copies.extract_if(|target, _| !is_wanted(target)) {
            if self.on_demand.trees.remove(&target).is_some() {
                self.on_demand.version += 1;
                self.version += 1;
            }
            if let Some(watcher) = &mut self.watcher {
                let ids = watcher.detach(&WatchedPath::top(target));
                watcher.release(ids);
            }
        }
        self.privileged.retain(|target| is_wanted(target));
        self.changes.retain(|watched, _| is_wanted(&watched.target));
        self.pending_writes.retain(|watched| is_wanted(&watched.target));
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The paths whose copies are known to be behind the disk as it was when `catch_up` began.
    pub fn pending_writes(&self) -> &BTreeSet<WatchedPath> {
        &self.pending_writes
    }

    /// The paths whose copies may be behind the disk, judging by the events taken so far. As long as no more events
    /// are queued, all other copies are up to date. Returns `None` if any target is polled, since the queue proves
    /// nothing then.
    pub fn possibly_outdated(&self) -> Option<impl Iterator<Item = &WatchedPath>> {
        if self.copies.values().any(|copy| copy.poller.is_some()) {
            return None;
        }
        Some(self.changes.iter().filter(|(_, change)| !change.awaits_event).map(|(watched, _)| watched))
    }

    pub fn event_queue(&self) -> Option<Arc<OwnedFd>> {
        self.watcher.as_ref().map(Watcher::descriptor)
    }

    pub fn why_polled(&self, target: &WatchTarget) -> Option<&str> {
        Some(&self.copies.get(target)?.poller.as_ref()?.reason)
    }

    /// Marks the paths that lead through a mount point as changed, after something was mounted or unmounted there.
    pub fn record_mount(&mut self, point: &Path) {
        let Some(watcher) = &mut self.watcher else { return };
        for watched in watcher.paths_behind(point) {
            self.record_event(watched, Event::NewlyWatched);
        }
    }

    /// Applies every change that was made before this call to the copies, or else lists it as a pending write.
    pub fn catch_up(&mut self) {
        for (watched, event) in self.drain().into_iter().chain(self.poll()) {
            self.record_event(watched, event);
        }
        let follows_changes = self.watch_mode.follows_changes();
        self.pending_writes = if follows_changes {
            let was_there =
                |watched: &WatchedPath| self.copies[&watched.target].tree.nodes.contains_key(&watched.path);
            checkout::in_progress(&self.changes, was_there).into_iter().collect()
        } else {
            BTreeSet::new()
        };

        // A scan covers everything below its path, so paths below another that needs a scan are left out.
        let outermost = self.changes.keys().filter(|watched| self.needs_scan(watched));
        let outermost: Vec<_> = outermost
            .filter(|watched| !watched.ancestors().any(|above| self.needs_scan(&above)))
            .cloned()
            .collect();
        let mut scanner = Scanner::new(self.watcher.as_mut(), follows_changes.then_some(&mut self.changes));
        scanner.sandbox = self.sandbox.as_ref();
        scanner.defers_files = matches!(self.watch_mode, WatchMode::ReadOnUse);
        let mut scans = Vec::new();
        for watched in outermost {
            let old_nodes = &self.copies[&watched.target].tree.nodes;
            scanner.is_privileged = self.privileged.contains(&*watched.target);
            let result = if scanner.is_privileged {
                privilege::raised(|| scanner.scan(&watched, old_nodes))
            } else {
                scanner.scan(&watched, old_nodes)
            };
            scans.push((watched, result));
        }
        if scans.is_empty() {
            return;
        }

        let mut late_events = LateEvents::new();
        for (watched, event) in self.drain() {
            late_events.entry(watched).or_default().push(event);
        }
        for (watched, result) in scans {
            self.apply_scan(&watched, result, &late_events);
        }
        for (watched, events) in late_events {
            // A checkout may have ended just before its lock was looked for, while these events were still queued.
            if events.iter().any(|event| event.is_structural()) {
                self.pending_writes.insert(watched.clone());
            }
            for event in events {
                self.record_event(watched.clone(), event);
            }
        }
    }

    /// Whether the path has changed, and reading it now could tell something new.
    fn needs_scan(&self, watched: &WatchedPath) -> bool {
        let Some(change) = self.changes.get(watched) else { return false };
        let is_polled = self.why_polled(&watched.target).is_some();
        (!change.awaits_event || is_polled) && !self.pending_writes.contains(watched)
    }

    /// Puts the result of a scan into the copy. Paths whose result cannot be trusted yet keep their old nodes, and
    /// become pending writes.
    fn apply_scan(&mut self, watched: &WatchedPath, mut result: ScanResult, late_events: &LateEvents) {
        let Some(copy) = self.copies.get_mut(&watched.target) else { return };
        if let Some(reason) = result.unwatchable.take() {
            copy.poller.get_or_insert_with(|| Poller::new(reason));
        }
        // If a folder above has had an event meanwhile, the scan may have read files that are no longer there.
        if watched.ancestors().any(|above| late_events.contains_key(&above)) {
            self.pending_writes.insert(watched.clone());
            return;
        }
        let old = copy.tree.clone();
        let may_be_torn = |inner: &WatchedPath| {
            let is_write = |event: &Event| *event == Event::Written && !result.unfinished.contains(inner);
            late_events[inner].iter().any(|event| event.is_structural() || is_write(event))
        };
        let mut postponed: BTreeSet<WatchedPath> =
            watched.self_and_descendants_in(late_events).into_iter().filter(may_be_torn).collect();
        postponed.extend(result.being_written);
        for inner in watched.self_and_descendants_in(&self.changes) {
            let is_something = |node: Option<&Node>| node.is_some_and(|node| *node != Node::Other);
            let has_vanished =
                is_something(old.nodes.get(&inner.path)) && !is_something(result.nodes.get(&inner.path));
            let may_come_back = has_vanished && self.changes[&inner].last_event.elapsed() < GRACE_PERIOD;
            if self.pending_writes.contains(&inner) || may_come_back {
                postponed.insert(inner);
            }
        }
        let is_postponed = |inner: &WatchedPath| {
            postponed.contains(inner) || inner.ancestors().any(|above| postponed.contains(&above))
        };
        for inner in watched.self_and_descendants_in(&self.changes) {
            if !is_postponed(&inner) && !result.unfinished.contains(&inner) {
                self.changes.remove(&inner);
            }
        }
        for inner in &postponed {
            let change =
                self.changes.entry(inner.clone()).or_insert_with(|| Change::new(Event::NewlyWatched));
            change.awaits_event = false;
            self.pending_writes.insert(inner.clone());
        }
        let keeps_old = |path: &str| !postponed.is_empty() && is_postponed(&watched.with_path(path));
        if let Some(nodes) = replace_below(&old.nodes, &watched.path, result.nodes, keeps_old) {
            copy.tree = Arc::new(old.next_version(nodes));
            self.version += u64::from(copy.is_handed_out);
            if let Some(on_demand_tree) = self.on_demand.trees.get_mut(&watched.target) {
                *on_demand_tree = copy.tree.clone();
                self.on_demand.version += 1;
            }
        }
    }

    fn record_event(&mut self, watched: WatchedPath, event: Event) {
        self.activity += u64::from(watched.target.scope == WatchScope::Activity);
        // If the path was replaced, what is known about the files below it may describe other files.
        if event.is_structural() || event == Event::RenamedIntoPlace {
            let event_below = if event == Event::QueueOverflowed { event } else { Event::AncestorReplaced };
            for below in
                watched.self_and_descendants_in(&self.changes).into_iter().filter(|below| *below != watched)
            {
                self.changes.entry(below).and_modify(|change| {
                    if change.state != Event::Removed {
                        change.record_event(event_below);
                    }
                });
            }
        }
        match self.changes.get_mut(&watched) {
            Some(change) => change.record_event(event),
            None if event.is_from_reading() => {}
            None => _ = self.changes.insert(watched, Change::new(event)),
        }
    }

    fn drain(&mut self) -> Vec<(WatchedPath, Event)> {
        let Some(watcher) = &mut self.watcher else { return Vec::new() };
        watcher.drain().unwrap_or_else(|EventsLost| {
            self.copies
                .keys()
                .map(|target| (WatchedPath::top(target.clone()), Event::QueueOverflowed))
                .collect()
        })
    }

    fn poll(&mut self) -> Vec<(WatchedPath, Event)> {
        let mut events = Vec::new();
        for (target, TargetCopy { tree, poller, .. }) in &mut self.copies {
            let Some(poller) = poller else { continue };
            let changes = if self.privileged.contains(&**target) {
                let polled = privilege::read_at(&target.path, |path| Ok(poller.poll(path, &tree.nodes)));
                // The scan that follows runs into the same error, and stores it in the tree.
                polled.unwrap_or_else(|_| vec![(String::new(), Event::Polled)])
            } else {
                poller.poll(&target.path, &tree.nodes)
            };
            for (path, event) in changes {
                events.push((WatchedPath { target: target.clone(), path }, event));
            }
        }
        events
    }
}

/// Returns `nodes` with everything at or below `top` replaced by `found`, or `None` if that changes nothing.
fn replace_below(
    nodes: &Nodes,
    top: &str,
    found: BTreeMap<String, Node>,
    keeps_old: impl Fn(&str) -> bool,
) -> Option<Nodes> {
    let mut replaced = nodes.clone();
    let mut is_changed = false;
    let candidates =
        nodes.range(top.to_owned()..).map(|(path, _)| path).take_while(|path| path.starts_with(top));
    for gone in
        candidates.filter(|path| is_within(path, top) && !found.contains_key(*path) && !keeps_old(path))
    {
        replaced.remove(gone);
        is_changed = true;
    }
    for (path, node) in
        found.into_iter().filter(|(path, node)| nodes.get(path) != Some(node) && !keeps_old(path))
    {
        replaced.insert(path, node);
        is_changed = true;
    }
    is_changed.then_some(replaced)
}
