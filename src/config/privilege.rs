//! Reads the master's files with a right that templates do not get.
//!
//! Salt's master reads its configuration as root and then becomes `salt`, so its packages may leave that file
//! to root alone. The systemd unit runs pillard as `salt` with `CAP_DAC_READ_SEARCH`, which lets a thread read
//! any file. pillard switches the capability off at its start, and passes it to no program. A thread switches
//! it on only while it reads the configuration, pillard's own secrets, the minions' keys or the synced modules.
//!
//! The unit also hides the master's keys and cache, by mounting an empty folder of mode 0 over each. A mount
//! cannot leave out a part that is deleted and made again, such as the synced modules. So the unit shows both
//! folders a second time below [`HIDDEN_FOLDERS`], which only the capability opens.
//!
//! Without the capability, all here reads as the user does.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use caps::errors::CapsError;
use caps::{CapSet, Capability};

const READ_ANY_FILE: Capability = Capability::CAP_DAC_READ_SEARCH;
const HIDDEN_FOLDERS: &str = "/run/pillard-hidden";

static IS_GRANTED: AtomicBool = AtomicBool::new(false);

/// Switches the capability off, and notes whether it was granted. Each thread has capabilities of its own, so call
/// this before any other thread is started.
pub fn switch_off() -> Result<(), CapsError> {
    // A service manager grants an ambient capability, which is inheritable too. Root's own are not.
    let has = |set| caps::has_cap(None, set, READ_ANY_FILE).unwrap_or(false);
    if has(CapSet::Inheritable) && has(CapSet::Permitted) {
        // The kernel takes it out of the ambient set as well.
        caps::drop(None, CapSet::Inheritable, READ_ANY_FILE)?;
        caps::drop(None, CapSet::Effective, READ_ANY_FILE)?;
        IS_GRANTED.store(true, Relaxed);
    }
    Ok(())
}

pub fn is_granted() -> bool {
    IS_GRANTED.load(Relaxed)
}

/// Whether pillard's user is denied access to the folder, or to one above it.
pub fn is_closed(folder: &Path) -> bool {
    folder.read_dir().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Whether pillard can read the folder with the capability, while a program that it starts cannot.
pub fn is_needed_for(folder: &Path) -> bool {
    is_granted() && is_closed(folder)
}

/// Runs `read` with the capability. It must start no thread, and read no path that a template has chosen.
pub fn raised<T>(read: impl FnOnce() -> T) -> T {
    // If it cannot be raised, the read fails with its own error.
    let is_raised = is_granted() && caps::raise(None, CapSet::Effective, READ_ANY_FILE).is_ok();
    let _guard = if is_raised { Some(CapabilityGuard) } else { None };
    read()
}

/// Switches the capability off again when it is dropped, even in a panic.
struct CapabilityGuard;

impl Drop for CapabilityGuard {
    fn drop(&mut self) {
        // A thread that kept the capability would lend it to the next template.
        if caps::drop(None, CapSet::Effective, READ_ANY_FILE).is_err() {
            std::process::abort();
        }
    }
}

/// Runs `read` with the capability. It gets `path`, or the path's place below [`HIDDEN_FOLDERS`] if the unit hides
/// it.
pub fn read_at<T>(path: &Path, read: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    raised(|| {
        for (folder, below) in
            path.ancestors().filter_map(|folder| Some((folder, path.strip_prefix(folder).ok()?)))
        {
            if let Some(uncovered) = uncover(folder)? {
                return read(&uncovered.iter().chain(below).collect::<PathBuf>());
            }
        }
        read(path)
    })
}

/// Where the content of `folder` is, if the unit hides it. This is for use within [`raised`].
pub fn uncover(folder: &Path) -> io::Result<Option<PathBuf>> {
    let is_hidden = is_granted()
        && !folder.starts_with(HIDDEN_FOLDERS)
        && folder.metadata().is_ok_and(|found| found.is_dir() && found.mode() & 0o777 == 0);
    if !is_hidden {
        return Ok(None);
    }
    let uncovered = Path::new(HIDDEN_FOLDERS).join(folder.strip_prefix("/").unwrap_or(folder));
    // The capability opens the empty folder too, and all that it hides would then seem to be absent.
    if !uncovered.is_dir() {
        let cause = format!("{} is hidden, as by `InaccessiblePaths=`", folder.display());
        return Err(io::Error::new(ErrorKind::PermissionDenied, cause));
    }
    Ok(Some(uncovered))
}
