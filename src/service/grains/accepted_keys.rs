//! Salt's folder of accepted public keys, with a file for each minion.
//!
//! The folder has one watch. While that reports nothing, a key stays as it was read. Otherwise its file is
//! read on each use, so a key that is gone or half-written opens nothing and owns nothing.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use quick_cache::sync::Cache;
use sha2::{Digest as _, Sha256};

use super::reports::MAX_MINIONS;
use super::{KeyDigest, Owner};
use crate::config::privilege;
use crate::value::MinionId;

const MAX_KEY_BYTES: u64 = 16 << 10;

pub struct AcceptedKey {
    pub pem: Vec<u8>,
    /// It can be changed by another path, which the folder's watch does not see.
    pub is_linked: bool,
}

impl AcceptedKey {
    pub fn read(folder: &Path, id: &MinionId) -> io::Result<Self> {
        privilege::read_at(folder, |folder| Self::read_in(folder, id))
    }

    fn read_in(folder: &Path, id: &MinionId) -> io::Result<Self> {
        let path = folder.join(id.as_text().as_str());
        let found = fs::metadata(&path)?;
        if !found.is_file() || found.len() > MAX_KEY_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        let pem = fs::read(&path).inspect_err(|error| warn_if_closed(&path, error))?;
        Ok(Self { pem, is_linked: found.nlink() > 1 || path.is_symlink() })
    }

    pub fn digest(&self) -> KeyDigest {
        digest_of(&self.pem)
    }
}

/// A copy of a key may have gained a final newline or other line ends, and is still the same key.
fn digest_of(pem: &[u8]) -> KeyDigest {
    Sha256::digest(Vec::from_iter(pem.iter().copied().filter(|byte| !byte.is_ascii_whitespace()))).into()
}

/// Salt gives each key the mode 0600, so the folder may be open and the keys not.
fn warn_if_closed(path: &Path, error: &io::Error) {
    static SAID: Once = Once::new();
    if error.kind() == ErrorKind::PermissionDenied {
        SAID.call_once(|| {
            tracing::warn!(?path, "a minion's key may not be read; run pillard as the master's user")
        });
    }
}

/// Says which key each minion has now.
pub(super) struct AcceptedKeys {
    folder: Option<PathBuf>,
    /// Each digest, with the count of the folder's events when it was read.
    last_read: Cache<MinionId, (u64, Option<KeyDigest>)>,
}

impl AcceptedKeys {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, last_read: Cache::new(MAX_MINIONS) }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// What the folder says of the minion's key. `events` is the count of its events, if that is up to date.
    pub fn owner(&self, id: &MinionId, events: Option<u64>) -> Owner {
        Owner { in_folder: self.digest(id, events), at_master: None }
    }

    /// What it says of each minion that has a key.
    pub fn all(&self, events: Option<u64>) -> HashMap<MinionId, KeyDigest> {
        let listing = self.folder.iter().flat_map(|folder| privilege::read_at(folder, Path::read_dir));
        let entries = listing.flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter_map(|id| self.digest(&id, events).map(|digest| (id, digest))).collect()
    }

    fn digest(&self, id: &MinionId, events: Option<u64>) -> Option<KeyDigest> {
        let folder = self.folder.as_ref()?;
        if let Some((_, digest)) = self.last_read.get(id).filter(|(read_at, _)| Some(*read_at) == events) {
            return digest;
        }
        let found = privilege::read_at(folder, |folder| Ok(read_digest(folder, id)));
        let (digest, is_watched) = found.unwrap_or((None, false));
        if let Some(events) = events.filter(|_| is_watched) {
            self.last_read.insert(id.clone(), (events, digest));
        }
        digest
    }
}

/// Also says whether the folder's watch reports each change of the key.
fn read_digest(folder: &Path, id: &MinionId) -> (Option<KeyDigest>, bool) {
    let path = folder.join(id.as_text().as_str());
    match AcceptedKey::read_in(folder, id) {
        Ok(key) => (Some(key.digest()), !key.is_linked),
        // A folder that is not there, as on a host without a master, says nothing about any key.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            (folder.is_dir().then(|| digest_of(b"")), !path.is_symlink())
        }
        // Salt writes a key once, so its time tells an unreadable one from the next.
        Err(_) => {
            let written = fs::metadata(&path).map(|found| (found.mtime(), found.mtime_nsec())).ok();
            (Some(digest_of(format!("{written:?}").as_bytes())), false)
        }
    }
}
