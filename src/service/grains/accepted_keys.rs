//! Reads Salt's folder of accepted public keys, which has a file for each minion.
//!
//! The folder has one inotify watch, whose events are counted. The digest of a key is cached with the count at which
//! it was read, and is used for as long as the count stays the same. Without an up-to-date count, the file is read on
//! each use. So a key that has been deleted or is half-written authenticates nobody and owns no report.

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
    /// Whether the file is a symbolic link or has other hard links. It can then be changed through another path,
    /// which the folder's watch does not see.
    pub is_linked: bool,
}

impl AcceptedKey {
    pub fn read(folder: &Path, id: &MinionId) -> io::Result<Self> {
        privilege::read_at(folder, |folder| Self::read_in(folder, id))
    }

    fn read_in(folder: &Path, id: &MinionId) -> io::Result<Self> {
        let path = folder.join(id.as_text().as_str());
        let metadata = fs::metadata(&path)?;
        if !metadata.is_file() || metadata.len() > MAX_KEY_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        let pem = match fs::read(&path) {
            Ok(pem) => pem,
            Err(error) => {
                warn_if_denied(&path, &error);
                return Err(error);
            }
        };
        Ok(Self { pem, is_linked: metadata.nlink() > 1 || path.is_symlink() })
    }

    pub fn digest(&self) -> KeyDigest {
        digest_of(&self.pem)
    }
}

/// Hashes a key without its white space. A copy may have gained a final newline or other line ends, and is still the
/// same key.
fn digest_of(pem: &[u8]) -> KeyDigest {
    Sha256::digest(Vec::from_iter(pem.iter().copied().filter(|byte| !byte.is_ascii_whitespace()))).into()
}

/// Warns once about a key that pillard may not read. Salt gives each key the mode 0600, so this can happen even if
/// the folder itself is readable.
fn warn_if_denied(path: &Path, error: &io::Error) {
    static WARNED: Once = Once::new();
    if error.kind() == ErrorKind::PermissionDenied {
        WARNED.call_once(|| {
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

    /// The minion's key according to the folder. `events` is the count of the folder's events, if that is up to date.
    pub fn owner(&self, id: &MinionId, events: Option<u64>) -> Owner {
        Owner { in_folder: self.digest(id, events), at_master: None }
    }

    /// The digest of each key in the folder.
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

/// Returns the digest of the minion's key, and whether it may be cached. It may if the folder's watch would report
/// any change of the key.
fn read_digest(folder: &Path, id: &MinionId) -> (Option<KeyDigest>, bool) {
    let path = folder.join(id.as_text().as_str());
    match AcceptedKey::read_in(folder, id) {
        Ok(key) => (Some(key.digest()), !key.is_linked),
        // A missing key has the digest of no bytes. But if the whole folder is missing, as on a host without a
        // master, nothing is known about any key.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            (folder.is_dir().then(|| digest_of(b"")), !path.is_symlink())
        }
        // An unreadable key is identified by its modification time. Salt writes each key only once, so a new time
        // means a new key.
        Err(_) => {
            let written = fs::metadata(&path).map(|found| (found.mtime(), found.mtime_nsec())).ok();
            (Some(digest_of(format!("{written:?}").as_bytes())), false)
        }
    }
}
