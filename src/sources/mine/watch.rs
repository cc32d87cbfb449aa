//! Says which names have changed in a few folders.
//!
//! The master's cache does not go through the roots' virtual file system, for two reasons. Salt renames each file into
//! place, so none of the care for files that are being saved is needed. And a fleet rewrites these files all the time,
//! mostly unchanged, which must not make a new snapshot for every other minion to check.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::config::privilege;
use crate::sources::folder::file_systems;

pub(super) struct Watch {
    /// `None` once some change could go unnoticed.
    descriptor: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
}

pub(super) struct Change {
    pub path: PathBuf,
    /// Whether the name was added or removed, which changes its folder's listing.
    pub is_structural: bool,
}

impl Watch {
    pub fn new() -> Self {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self { descriptor, folders: HashMap::default() }
    }

    pub fn is_reliable(&self) -> bool {
        self.descriptor.is_some()
    }

    /// Watches a folder from now on. One that does not exist needs no watch, as long as its parent has one.
    pub fn add(&mut self, folder: &Path) {
        let Some(descriptor) = &self.descriptor else { return };
        let events = WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MOVE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB;
        let added = privilege::read_at(folder, |real| {
            Ok(inotify::add_watch(descriptor, real, events).map(|id| (id, file_systems::is_local(real))))
        });
        match added {
            Ok(Ok((id, true))) => _ = self.folders.insert(id, folder.to_owned()),
            Ok(Err(Errno::NOENT | Errno::NOTDIR)) => {}
            _ => self.descriptor = None,
        }
    }

    /// Every change that was made before this call and has not been taken yet. `None` if anything may have changed.
    pub fn take_changes(&mut self) -> Option<Vec<Change>> {
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut reader = inotify::Reader::new(self.descriptor.as_ref()?, &mut buffer);
        let mut changes = Vec::new();
        loop {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::AGAIN) => return Some(changes),
                Err(Errno::INTR) => continue,
                Err(_) => return None,
            };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return None;
            }
            let Some(folder) = self.folders.get(&event.wd()) else { continue };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            changes.push(Change {
                path: name.map_or_else(|| folder.clone(), |name| folder.join(name)),
                is_structural: !event.events().intersects(ReadFlags::MODIFY | ReadFlags::ATTRIB),
            });
            if event.events().contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
        }
    }
}
