//! Keeps copies of files and folders in memory, in step with the disk.
//!
//! An event only marks a place as changed. Catching up reads the marked places again, and then looks
//! at the queue once more: what changed meanwhile may have been read in mid-save, so it is thrown
//! away. A place that cannot be brought up to date yet keeps its old nodes and is *unsettled*: reads
//! that depend on it wait. If its writer takes too long, its node becomes an error, and they are refused.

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

use self::change::{Change, Event, GRACE};
use self::poll::Poller;
use self::scan::{Findings, Scanner};
use self::watch::Watcher;
pub use self::watched_path::{WatchScope, WatchTarget, WatchedPath};
use super::sandbox::SandboxRoots;
use crate::config::privilege;
use crate::tree::{Node, Nodes, Tree, is_within};
use crate::value::Fingerprint;

/// How the mirror learns of changes.
pub enum WatchMode {
    /// It does not: each subject is read once, as it is.
    ReadOnce,
    /// Likewise, but a folder's files are only listed until they are used. For one compile, which needs few.
    ReadOnUse,
    Watch,
    /// By comparing metadata, for this reason.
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
    copies: HashMap<Arc<WatchTarget>, Copy>,
    changes: BTreeMap<WatchedPath, Change>,
    pending_writes: BTreeSet<WatchedPath>,
    /// Grows whenever a copy changes that has been handed out.
    version: u64,
    /// Grows with each event in a folder of [`WatchScope::Activity`].
    pub activity: u64,
    on_demand: OnDemand,
    /// The subjects that are read with [`privilege`].
    privileged: HashSet<WatchTarget>,
    /// Where folders that are read whole have to stay.
    pub sandbox: Option<SandboxRoots>,
}

/// The copies that compiles have asked for. Cloning it costs nothing.
#[derive(Clone, Debug, Default)]
pub struct OnDemand {
    pub trees: imbl::HashMap<Arc<WatchTarget>, Arc<Tree>>,
    /// Grows whenever one of them changes or is dropped, but not when one is added.
    pub version: u64,
}

#[derive(Default)]
struct Copy {
    tree: Arc<Tree>,
    is_handed_out: bool,
    poller: Option<Poller>,
}

/// The events that came while a scan ran.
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
        let (copies, changes, pending_writes, on_demand) = Default::default();
        Self {
            watch_mode,
            watcher,
            copies,
            changes,
            pending_writes,
            version: 0,
            activity: 0,
            on_demand,
            privileged: HashSet::default(),
            sandbox: None,
        }
    }

    /// Frees the content of a large file that will not be parsed again until it changes.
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

    /// The copy of `subject`, which is kept up to date from now on.
    pub fn tree(&mut self, target: &WatchTarget) -> Arc<Tree> {
        if !self.copies.contains_key(target) {
            let target = Arc::new(target.clone());
            let poller = if let WatchMode::Poll(reason) = &self.watch_mode {
                Some(Poller::new(reason.clone()))
            } else {
                None
            };
            self.copies.insert(target.clone(), Copy { poller, ..Copy::default() });
            self.changes.insert(WatchedPath::top(target.clone()), Change::new(Event::Unwatched));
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

    /// Stops mirroring the subjects that are no longer wanted.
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
        self.changes.retain(|place, _| is_wanted(&place.target));
        self.pending_writes.retain(|place| is_wanted(&place.target));
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The places whose copies are known to be behind the disk as it was when `catch_up` began.
    pub fn pending_writes(&self) -> &BTreeSet<WatchedPath> {
        &self.pending_writes
    }

    /// The places whose copies may be behind the disk, by the events taken so far. As long as no more events are
    /// queued, all other copies are up to date. That does not hold where polling is needed, which gives `None`.
    pub fn possibly_outdated(&self) -> Option<impl Iterator<Item = &WatchedPath>> {
        let has_no_poller = self.copies.values().all(|copy| copy.poller.is_none());
        let changed = self.changes.iter().filter(|(_, change)| !change.awaits_event).map(|(place, _)| place);
        has_no_poller.then_some(changed)
    }

    pub fn event_queue(&self) -> Option<Arc<OwnedFd>> {
        self.watcher.as_ref().map(Watcher::descriptor)
    }

    pub fn why_polled(&self, target: &WatchTarget) -> Option<&str> {
        Some(&self.copies.get(target)?.poller.as_ref()?.reason)
    }

    /// Marks what lies behind a mount point that came or went.
    pub fn note_mount(&mut self, point: &Path) {
        for place in self.watcher.as_mut().map(|watcher| watcher.places_behind(point)).unwrap_or_default() {
            self.note(place, Event::Unwatched);
        }
    }

    pub fn catch_up(&mut self) {
        for (place, event) in self.drain().into_iter().chain(self.poll()) {
            self.note(place, event);
        }
        let follows_changes = self.watch_mode.follows_changes();
        self.pending_writes = if follows_changes {
            checkout::in_progress(&self.changes, |place| {
                self.copies[&place.target].tree.nodes.contains_key(&place.path)
            })
            .into_iter()
            .collect()
        } else {
            BTreeSet::new()
        };
        let outermost = self.changes.keys().filter(|place| self.is_due(place));
        let outermost: Vec<_> =
            outermost.filter(|place| !place.ancestors().any(|above| self.is_due(&above))).cloned().collect();
        let mut scanner = Scanner::new(self.watcher.as_mut(), follows_changes.then_some(&mut self.changes));
        scanner.sandbox = self.sandbox.as_ref();
        scanner.defers_files = matches!(self.watch_mode, WatchMode::ReadOnUse);
        let mut scans = Vec::new();
        for place in outermost {
            let old_nodes = &self.copies[&place.target].tree.nodes;
            scanner.is_privileged = self.privileged.contains(&*place.target);
            let findings = if scanner.is_privileged {
                privilege::raised(|| scanner.scan(&place, old_nodes))
            } else {
                scanner.scan(&place, old_nodes)
            };
            scans.push((place, findings));
        }
        if scans.is_empty() {
            return;
        }
        let mut late = LateEvents::new();
        for (place, event) in self.drain() {
            late.entry(place).or_default().push(event);
        }
        for (place, findings) in scans {
            self.adopt(&place, findings, &late);
        }
        for (place, events) in late {
            // A checkout may have ended just before its lock was looked for, with these still queued.
            if events.iter().any(|event| event.is_structural()) {
                self.pending_writes.insert(place.clone());
            }
            events.into_iter().for_each(|event| self.note(place.clone(), event));
        }
    }

    /// Whether the place has changed, and reading it now could tell something new.
    fn is_due(&self, place: &WatchedPath) -> bool {
        let Some(change) = self.changes.get(place) else { return false };
        let is_polled = self.why_polled(&place.target).is_some();
        (!change.awaits_event || is_polled) && !self.pending_writes.contains(place)
    }

    /// Takes what a scan of `place` found, except where that cannot be trusted yet.
    fn adopt(&mut self, place: &WatchedPath, mut findings: Findings, late: &LateEvents) {
        let Some(copy) = self.copies.get_mut(&place.target) else { return };
        if let Some(reason) = findings.unwatchable.take() {
            copy.poller.get_or_insert_with(|| Poller::new(reason));
        }
        if place.ancestors().any(|above| late.contains_key(&above)) {
            self.pending_writes.insert(place.clone());
            return;
        }
        let old = copy.tree.clone();
        let may_be_torn = |at: &WatchedPath| {
            let is_write = |event: &Event| *event == Event::Written && !findings.unfinished.contains(at);
            late[at].iter().any(|event| event.is_structural() || is_write(event))
        };
        let mut postponed: BTreeSet<WatchedPath> =
            place.and_below(late).into_iter().filter(may_be_torn).collect();
        postponed.extend(findings.being_written);
        for at in place.and_below(&self.changes) {
            let is_something = |node: Option<&Node>| node.is_some_and(|node| *node != Node::Other);
            let has_vanished =
                is_something(old.nodes.get(&at.path)) && !is_something(findings.nodes.get(&at.path));
            let may_come_back = has_vanished && self.changes[&at].last_event.elapsed() < GRACE;
            if self.pending_writes.contains(&at) || may_come_back {
                postponed.insert(at);
            }
        }
        let is_postponed = |at: &WatchedPath| {
            postponed.contains(at) || at.ancestors().any(|above| postponed.contains(&above))
        };
        for at in place.and_below(&self.changes) {
            if !is_postponed(&at) && !findings.unfinished.contains(&at) {
                self.changes.remove(&at);
            }
        }
        for at in &postponed {
            let change = self.changes.entry(at.clone()).or_insert_with(|| Change::new(Event::Unwatched));
            change.awaits_event = false;
            self.pending_writes.insert(at.clone());
        }
        let keeps_old = |path: &str| !postponed.is_empty() && is_postponed(&place.with_path(path));
        if let Some(nodes) = replace_below(&old.nodes, &place.path, findings.nodes, keeps_old) {
            copy.tree = Arc::new(old.followed_by(nodes));
            self.version += u64::from(copy.is_handed_out);
            if let Some(pinned) = self.on_demand.trees.get_mut(&place.target) {
                *pinned = copy.tree.clone();
                self.on_demand.version += 1;
            }
        }
    }

    fn note(&mut self, place: WatchedPath, event: Event) {
        self.activity += u64::from(place.target.scope == WatchScope::Activity);
        // What is known about the files below a place that was replaced may be about other files now.
        if event.is_structural() || event == Event::RenamedIntoPlace {
            let event_below = if event == Event::Lost { event } else { Event::Rerouted };
            for below in place.and_below(&self.changes).into_iter().filter(|below| *below != place) {
                self.changes.entry(below).and_modify(|change| {
                    if change.state != Event::Removed {
                        change.note(event_below);
                    }
                });
            }
        }
        match self.changes.get_mut(&place) {
            Some(change) => change.note(event),
            None if event.is_from_reading() => {}
            None => _ = self.changes.insert(place, Change::new(event)),
        }
    }

    fn drain(&mut self) -> Vec<(WatchedPath, Event)> {
        let everything =
            |_| self.copies.keys().map(|target| (WatchedPath::top(target.clone()), Event::Lost)).collect();
        self.watcher.as_mut().map_or_else(Vec::new, |watcher| watcher.drain().unwrap_or_else(everything))
    }

    fn poll(&mut self) -> Vec<(WatchedPath, Event)> {
        let mut events = Vec::new();
        for (target, Copy { tree, poller, .. }) in &mut self.copies {
            let Some(poller) = poller else { continue };
            let changes = if self.privileged.contains(&**target) {
                let polled = privilege::read_at(&target.path, |path| Ok(poller.poll(path, &tree.nodes)));
                // The scan that follows finds the same error, and keeps it.
                polled.unwrap_or_else(|_| vec![(String::new(), Event::Polled)])
            } else {
                poller.poll(&target.path, &tree.nodes)
            };
            events.extend(
                changes
                    .into_iter()
                    .map(|(path, event)| (WatchedPath { target: target.clone(), path }, event)),
            );
        }
        events
    }
}

/// `nodes` with `found` in place of all that is at or below `top`; `None` if that changes nothing.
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
