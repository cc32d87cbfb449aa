//! Owns the inotify descriptor, and translates its events into events of watched paths.
//!
//! The kernel keeps one watch for each inode, and several paths may need the same one. For example, one folder can
//! be both a pillar root and the parent of another. So the watcher records which paths need each watch and why, and
//! removes a watch once no path needs it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::WatchedPath;
use super::change::Event;
use crate::sources::folder::file_systems;

/// Why a [`WatchedPath`] needs the watch on a file or folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchReason {
    /// It is the file at that path. Only this watch sees a write through another hard link.
    ///
    /// This variant has to stay first, because `paths_using` starts its range at it.
    File,
    /// It is the file at that path, and is being written. Counting who else opens it tells which close is the
    /// writer's.
    Opens,
    /// It is the folder at that path.
    Folder,
    /// It is a folder, and the entry of this name is the last component of the path.
    LastStep(OsString),
    /// It is a folder, and the entry of this name is an earlier component: a parent folder, or a symlink to one.
    Step(OsString),
}

/// An inotify watch descriptor, and one reason for having it.
type Interest = (i32, WatchReason);

pub struct Watcher {
    descriptor: Arc<OwnedFd>,
    paths_by_interest: BTreeMap<Interest, HashSet<WatchedPath>>,
    interests_by_path: BTreeMap<WatchedPath, Vec<Interest>>,
    /// The watches that also report opens. They keep doing so, because narrowing a watch can lose events.
    reporting_opens: HashSet<i32>,
}

/// The kernel's queue overflowed.
pub struct EventsLost;

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let descriptor = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        Ok(Self {
            descriptor,
            paths_by_interest: BTreeMap::new(),
            interests_by_path: BTreeMap::new(),
            reporting_opens: HashSet::default(),
        })
    }

    pub fn descriptor(&self) -> Arc<OwnedFd> {
        self.descriptor.clone()
    }

    /// Watches the real `path` on behalf of `watched`. Fails, with the reason, if changes there could go unnoticed.
    pub fn watch(
        &mut self,
        path: &Path,
        watch_reason: WatchReason,
        watched: &WatchedPath,
    ) -> Result<(), String> {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::EXCL_UNLINK;
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        let events = match watch_reason {
            WatchReason::File => writes,
            WatchReason::Opens => WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE,
            WatchReason::Folder | WatchReason::LastStep(_) => names | writes,
            WatchReason::Step(_) => names,
        };
        match inotify::add_watch(&self.descriptor, path, events | WatchFlags::ATTRIB | WatchFlags::MASK_ADD) {
            Ok(id) => {
                if watch_reason == WatchReason::Opens {
                    self.reporting_opens.insert(id);
                }
                self.paths_by_interest.entry((id, watch_reason.clone())).or_default().insert(watched.clone());
                self.interests_by_path.entry(watched.clone()).or_default().push((id, watch_reason));
            }
            // The path is missing or closed to pillard. The watch on the folder above reports when that changes.
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(Errno::ACCESS)
                if matches!(watch_reason, WatchReason::File | WatchReason::Opens | WatchReason::Folder) => {}
            Err(Errno::NOSPC) => return Err("the limit fs.inotify.max_user_watches is reached".into()),
            Err(error) => return Err(format!("{} cannot be watched: {error}", path.display())),
        }
        if !file_systems::is_local(path) {
            return Err(format!("{} is on a network, FUSE or unknown file system", path.display()));
        }
        Ok(())
    }

    /// Forgets which watches `watched` and the paths below it need, and returns their ids. The watches themselves
    /// stay until the ids are given to [`Self::release`], so no event is lost during a scan in between.
    pub fn detach(&mut self, watched: &WatchedPath) -> Vec<i32> {
        let mut ids = Vec::new();
        for below in watched.self_and_descendants_in(&self.interests_by_path) {
            for interest in self.interests_by_path.remove(&below).unwrap_or_default() {
                ids.push(interest.0);
                let Some(paths) = self.paths_by_interest.get_mut(&interest) else { continue };
                if paths.remove(&below) && paths.is_empty() {
                    self.paths_by_interest.remove(&interest);
                }
            }
        }
        ids
    }

    /// Removes those of these watches that no path needs any more.
    pub fn release(&mut self, ids: Vec<i32>) {
        for id in ids {
            if self.paths_using(id).next().is_none() {
                // This fails for a deleted file, whose watch the kernel has already removed.
                _ = inotify::remove_watch(&self.descriptor, id);
                self.reporting_opens.remove(&id);
            }
        }
    }

    /// Returns the watched paths that lead through `mount_point`.
    pub fn paths_behind(&mut self, mount_point: &Path) -> Vec<WatchedPath> {
        let Some((parent, name)) = mount_point.parent().zip(mount_point.file_name()) else {
            return Vec::new();
        };
        // Adding a watch is the only way to learn the id of the one that a folder may already have.
        let Ok(id) = inotify::add_watch(&self.descriptor, parent, WatchFlags::ATTRIB | WatchFlags::MASK_ADD)
        else {
            return Vec::new();
        };
        let mut events = Vec::new();
        self.interpret(id, ReadFlags::MOVED_TO, Some(name), &mut events);
        self.release(vec![id]);
        events.into_iter().map(|(watched, _)| watched).collect()
    }

    /// Empties the kernel's queue. If events were lost, everything has to be scanned again.
    pub fn drain(&mut self) -> Result<Vec<(WatchedPath, Event)>, EventsLost> {
        // Past this, a writer is outrunning the reader, and scanning again is the cheaper way.
        const MAX_EVENTS: usize = 1 << 18;
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
        let mut events = Vec::new();
        for _ in 0..MAX_EVENTS {
            match reader.next() {
                Ok(raw) if raw.events().contains(ReadFlags::QUEUE_OVERFLOW) => break,
                Ok(raw) => {
                    let name = raw.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                    self.interpret(raw.wd(), raw.events(), name, &mut events);
                }
                Err(Errno::AGAIN) => return Ok(events),
                Err(Errno::INTR) => {}
                Err(_) => break,
            }
        }
        // The scan opens every file, which would fill the queue again if thousands of watches reported that.
        for id in self.reporting_opens.drain() {
            _ = inotify::remove_watch(&self.descriptor, id);
        }
        Err(EventsLost)
    }

    /// Adds an event to `events` for each watched path that one inotify event concerns.
    fn interpret(
        &self,
        id: i32,
        flags: ReadFlags,
        name: Option<&OsStr>,
        events: &mut Vec<(WatchedPath, Event)>,
    ) {
        let event = classify(flags);
        let paths = |watch_reason| self.paths_by_interest.get(&(id, watch_reason)).into_iter().flatten();
        match name {
            Some(name) => {
                let children = paths(WatchReason::Folder).filter_map(|folder| folder.child(name));
                let named = paths(WatchReason::LastStep(name.into())).cloned();
                events.extend(children.chain(named).map(|watched| (watched, event)));
                if !flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE) {
                    let event = if event == Event::MetadataChanged { event } else { Event::AncestorReplaced };
                    events.extend(
                        paths(WatchReason::Step(name.into())).map(|watched| (watched.clone(), event)),
                    );
                }
            }
            None if flags.contains(ReadFlags::UNMOUNT) => {
                events.extend(
                    self.paths_using(id).flatten().map(|watched| (watched.clone(), Event::NewlyWatched)),
                );
            }
            None => {
                let event = if event == Event::Closed { Event::ClosedByWriter } else { event };
                events.extend(paths(WatchReason::File).map(|watched| (watched.clone(), event)));
            }
        }
    }

    fn paths_using(&self, id: i32) -> impl Iterator<Item = &HashSet<WatchedPath>> {
        let from_first = self.paths_by_interest.range((id, WatchReason::File)..);
        from_first.take_while(move |((watch, _), _)| *watch == id).map(|(_, paths)| paths)
    }
}

fn classify(flags: ReadFlags) -> Event {
    match flags {
        _ if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) => Event::Removed,
        _ if flags.contains(ReadFlags::ISDIR | ReadFlags::CREATE) => Event::NewFolder,
        _ if flags.contains(ReadFlags::ISDIR | ReadFlags::MOVED_TO) => Event::NewlyWatched,
        _ if flags.contains(ReadFlags::ISDIR) => Event::MetadataChanged,
        _ if flags.contains(ReadFlags::CREATE) => Event::Created,
        _ if flags.contains(ReadFlags::MODIFY) => Event::Written,
        _ if flags.contains(ReadFlags::CLOSE_WRITE) => Event::Closed,
        _ if flags.contains(ReadFlags::MOVED_TO) => Event::RenamedIntoPlace,
        _ if flags.contains(ReadFlags::OPEN) => Event::Opened,
        _ if flags.contains(ReadFlags::CLOSE_NOWRITE) => Event::ClosedByReader,
        _ => Event::MetadataChanged,
    }
}
