//! Salt's folder of accepted public keys, with a file for each minion.
//!
//! A key's file is looked at on each use. That needs no watch for each of 100,000 keys, and a key that
//! is gone or half-written opens nothing.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use jsonwebtoken::{DecodingKey, get_current_timestamp};

use crate::fleet::MinionId;
use crate::value::{Diagnostic, FileName};

const MAX_KEY_BYTES: u64 = 16 << 10;

/// A file's times come from a coarse clock, so a second change in the same tick may not show in them.
const CLOCK_TICK_SECONDS: u64 = 2;

/// The state of a key's file when it was read.
pub(super) struct KeyFile {
    path: PathBuf,
    /// `None` if the file was too new to tell its next change by.
    stamp: Option<Stamp>,
}

type Stamp = (u64, u64, i64, i64);

fn stamp(found: &Metadata) -> Stamp {
    (found.dev(), found.ino(), found.ctime(), found.ctime_nsec())
}

impl KeyFile {
    pub fn read(folder: &Path, id: &MinionId) -> Option<(Self, DecodingKey)> {
        let path = folder.join(id.as_text().as_str());
        let found =
            fs::metadata(&path).ok().filter(|found| found.is_file() && found.len() <= MAX_KEY_BYTES)?;
        let has_aged = get_current_timestamp().saturating_sub_signed(found.ctime()) >= CLOCK_TICK_SECONDS;
        let pem = fs::read(&path).inspect_err(|error| warn_if_closed(&path, error)).ok()?;
        Some((Self { path, stamp: has_aged.then(|| stamp(&found)) }, DecodingKey::from_rsa_pem(&pem).ok()?))
    }

    pub fn is_unchanged(&self) -> bool {
        self.stamp.is_some_and(|then| fs::metadata(&self.path).is_ok_and(|now| stamp(&now) == then))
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
