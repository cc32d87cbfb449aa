//! The inotify descriptor, and which places each of its watches stands for.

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

/// Why a place cares about a watched file or folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is the place's file. Only this watch sees a write through another hard link.
    File,
    /// It is the place's file, and is being written. Who else opens it tells whose close is the writer's.
    Opens,
    /// It is the place's folder.
    Folder,
    /// This name in it is the last step of the way to the place.
    LastStep(OsString),
    /// This name in it is an earlier step: a parent folder, or a link to one.
    Step(OsString),
}

type Interest = (i32, Role);

pub struct Watcher {
    descriptor: Arc<OwnedFd>,
    places: BTreeMap<Interest, HashSet<WatchedPath>>,
    interests: BTreeMap<WatchedPath, Vec<Interest>>,
    /// The watches that report opens. That stays on, because narrowing a watch can lose events.
    reporting_opens: HashSet<i32>,
}

/// The kernel's queue overflowed.
pub struct EventsLost;

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let descriptor = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        Ok(Self {
            descriptor,
            places: BTreeMap::new(),
            interests: BTreeMap::new(),
            reporting_opens: HashSet::default(),
        })
    }

    pub fn descriptor(&self) -> Arc<OwnedFd> {
        self.descriptor.clone()
    }

    /// Fails, with the reason, if changes at `path` could go unnoticed.
    pub fn watch(&mut self, path: &Path, role: Role, place: &WatchedPath) -> Result<(), String> {
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::EXCL_UNLINK;
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        let events = match role {
            Role::File => writes,
            Role::Opens => WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE,
            Role::Folder | Role::LastStep(_) => names | writes,
            Role::Step(_) => names,
        };
        match inotify::add_watch(&self.descriptor, path, events | WatchFlags::ATTRIB | WatchFlags::MASK_ADD) {
            Ok(id) => {
                if role == Role::Opens {
                    self.reporting_opens.insert(id);
                }
                self.places.entry((id, role.clone())).or_default().insert(place.clone());
                self.interests.entry(place.clone()).or_default().push((id, role));
            }
            // The watch on the folder above reports when these change.
            Err(Errno::NOENT | Errno::NOTDIR) => {}
            Err(Errno::ACCESS) if matches!(role, Role::File | Role::Opens | Role::Folder) => {}
            Err(Errno::NOSPC) => return Err("the limit fs.inotify.max_user_watches is reached".into()),
            Err(error) => return Err(format!("{} cannot be watched: {error}", path.display())),
        }
        if !file_systems::is_local(path) {
            return Err(format!("{} is on a network, FUSE or unknown file system", path.display()));
        }
        Ok(())
    }

    /// Forgets why `place` and those below it watch what they do, before they are scanned again.
    /// The watches stay, so that no event is lost, until the result is given to [`Self::release`].
    pub fn detach(&mut self, place: &WatchedPath) -> Vec<i32> {
        let mut ids = Vec::new();
        for below in place.and_below(&self.interests) {
            for interest in self.interests.remove(&below).unwrap_or_default() {
                ids.push(interest.0);
                if self
                    .places
                    .get_mut(&interest)
                    .is_some_and(|places| places.remove(&below) && places.is_empty())
                {
                    self.places.remove(&interest);
                }
            }
        }
        ids
    }

    /// Ends those of these watches that no place needs.
    pub fn release(&mut self, ids: Vec<i32>) {
        for id in ids {
            if self.interests_in(id).next().is_none() {
                // The kernel has already ended the watch of a deleted file.
                _ = inotify::remove_watch(&self.descriptor, id);
                self.reporting_opens.remove(&id);
            }
        }
    }

    /// The places whose way leads through a mount point that came or went.
    pub fn places_behind(&mut self, mount_point: &Path) -> Vec<WatchedPath> {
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
        events.into_iter().map(|(place, _)| place).collect()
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

    fn interpret(
        &self,
        id: i32,
        flags: ReadFlags,
        name: Option<&OsStr>,
        events: &mut Vec<(WatchedPath, Event)>,
    ) {
        let event = classify(flags);
        let places = |role| self.places.get(&(id, role)).into_iter().flatten();
        match name {
            Some(name) => {
                let children = places(Role::Folder).filter_map(|folder| folder.child(name));
                events.extend(
                    children.chain(places(Role::LastStep(name.into())).cloned()).map(|place| (place, event)),
                );
                if !flags.intersects(ReadFlags::MODIFY | ReadFlags::CLOSE_WRITE) {
                    let event = if event == Event::Touched { event } else { Event::Rerouted };
                    events.extend(places(Role::Step(name.into())).map(|place| (place.clone(), event)));
                }
            }
            None if flags.contains(ReadFlags::UNMOUNT) => {
                events.extend(self.interests_in(id).flatten().map(|place| (place.clone(), Event::Unwatched)));
            }
            None => {
                let event = if event == Event::Closed { Event::ClosedByWriter } else { event };
                events.extend(places(Role::File).map(|place| (place.clone(), event)));
            }
        }
    }

    fn interests_in(&self, id: i32) -> impl Iterator<Item = &HashSet<WatchedPath>> {
        let from_first = self.places.range((id, Role::File)..);
        from_first.take_while(move |((watch, _), _)| *watch == id).map(|(_, places)| places)
    }
}

fn classify(flags: ReadFlags) -> Event {
    match flags {
        _ if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_FROM) => Event::Removed,
        _ if flags.contains(ReadFlags::ISDIR | ReadFlags::CREATE) => Event::NewFolder,
        _ if flags.contains(ReadFlags::ISDIR | ReadFlags::MOVED_TO) => Event::Unwatched,
        _ if flags.contains(ReadFlags::ISDIR) => Event::Touched,
        _ if flags.contains(ReadFlags::CREATE) => Event::Created,
        _ if flags.contains(ReadFlags::MODIFY) => Event::Written,
        _ if flags.contains(ReadFlags::CLOSE_WRITE) => Event::Closed,
        _ if flags.contains(ReadFlags::MOVED_TO) => Event::RenamedIntoPlace,
        _ if flags.contains(ReadFlags::OPEN) => Event::Opened,
        _ if flags.contains(ReadFlags::CLOSE_NOWRITE) => Event::ClosedByReader,
        _ => Event::Touched,
    }
}
