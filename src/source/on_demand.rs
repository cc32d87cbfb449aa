//! Files and folders that a compile names by path. Each is watched from the first time it is asked for.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::mirror::{Mirror, Subject, Vigilance};
use super::{Snapshot, Source, Tree};
use crate::meter;

/// Past this, all are forgotten, and those still in use come back as they are read.
const MAX_SUBJECTS: usize = 500_000;

pub enum Look {
    /// As it was when the snapshot was made.
    Watched(Arc<Tree>),
    /// The kernel makes it up at each read, as in `/proc`, so no event tells of a change.
    Unwatchable(Arc<Tree>),
    /// The disk has moved on since the snapshot, or a save is under way. The next snapshot will have it.
    TooLate,
}

impl Source {
    pub fn look(&self, snapshot: &Snapshot, subject: &Subject) -> Look {
        if let Some(tree) = snapshot.on_demand.read().trees.get(subject) {
            return Look::Watched(tree.clone());
        }
        if is_made_up(&subject.path) {
            return Look::Unwatchable(read_unwatched(subject));
        }
        let mut assembler = self.assembler.lock();
        self.is_at_rest.store(false, SeqCst);
        if assembler.mirror.on_demand().trees.len() >= MAX_SUBJECTS {
            assembler.mirror.retain(|subject| !subject.extent.is_on_demand());
        }
        let tree = assembler.mirror.tree(subject);
        let view = meter::unmetered(|| self.publish(&mut assembler, |_| None));
        if view.snapshot.generation != snapshot.generation
            || view.unsettled.iter().any(|place| *place.subject == *subject)
        {
            return Look::TooLate;
        }
        snapshot.on_demand.write().trees.insert(Arc::new(subject.clone()), tree.clone());
        Look::Watched(tree)
    }
}

/// The disk as it is at this instant.
pub fn read_unwatched(subject: &Subject) -> Arc<Tree> {
    Mirror::new(Vigilance::ReadOnce).tree(subject)
}

fn is_made_up(path: &Path) -> bool {
    const PROC: u32 = 0x9fa0;
    const SYSFS: u32 = 0x6265_6572;
    let file_system = path.ancestors().find_map(|path| rustix::fs::statfs(path).ok());
    file_system.is_some_and(|found| [PROC, SYSFS].contains(&(found.f_type as u32)))
}
