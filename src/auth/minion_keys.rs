//! Salt's folder of accepted public keys, with a file for each minion.
//!
//! The folder has one watch. While that reports nothing, a key stays as it was read. Otherwise its file is
//! read on each use, and a key that is gone or half-written opens nothing.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Once;

use crate::fleet::MinionId;
use crate::value::{Diagnostic, FileName};

const MAX_KEY_BYTES: u64 = 16 << 10;

pub(super) struct Key {
    pub pem: Vec<u8>,
    /// It can be changed by another path, which the folder's watch does not see.
    pub is_linked: bool,
}

impl Key {
    pub fn read(folder: &Path, id: &MinionId) -> Option<Self> {
        let path = folder.join(id.as_text().as_str());
        let found =
            fs::metadata(&path).ok().filter(|found| found.is_file() && found.len() <= MAX_KEY_BYTES)?;
        let pem = fs::read(&path).inspect_err(|error| warn_if_closed(&path, error)).ok()?;
        Some(Self { pem, is_linked: found.nlink() > 1 || path.is_symlink() })
    }
}

pub(super) fn check_folder(folder: &Path) -> Result<(), Diagnostic> {
    folder.read_dir().map(drop).map_err(|error| {
        let cause =
            format!("cannot be read: {error}; correct `minion_keys`, or run pillard as the master's user");
        Diagnostic::in_file(&FileName::standalone(folder), cause)
    })
}

/// Salt gives each key the mode 0600, so the folder may be open and the keys not.
fn warn_if_closed(path: &Path, error: &std::io::Error) {
    static SAID: Once = Once::new();
    if error.kind() == ErrorKind::PermissionDenied {
        SAID.call_once(|| {
            tracing::warn!(?path, "a minion's key may not be read; run pillard as the master's user")
        });
    }
}
