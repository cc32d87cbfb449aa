//! Decrypts messages by running `gpg`. A plaintext is kept in memory only, under the keys that gave it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use moka::sync::Cache;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::command::Program;
use super::paths::Hold;
use super::question::{Answer, Question};
use super::{Inputs, World};
use crate::meter;
use crate::source::{Extent, Place, is_unfinished};
use crate::value::{Diagnostic, Fingerprint};

const MAX_PLAINTEXT_BYTES: u64 = 256 << 20;

const SECRET_KEY_FOLDER: &str = "private-keys-v1.d";

/// What else in the key folder decides whether a message can be decrypted. gpg writes its locks, sockets,
/// random seed and trust database while it decrypts, so those are left out.
const KEY_FILES: [(&str, Extent); 6] = [
    ("pubring.kbx", Extent::Content),
    ("pubring.gpg", Extent::Content),
    ("secring.gpg", Extent::Content),
    ("gpg.conf", Extent::Content),
    ("common.conf", Extent::Content),
    // keyboxd keeps this database open for writing, so its content cannot be read.
    ("public-keys.d/pubring.db", Extent::Kind),
];

pub(super) struct Keyring {
    /// By the keys and the message.
    plaintexts: Cache<Fingerprint, Arc<[u8]>>,
    /// For a read-only key folder, a folder of links to its files, where gpg can make its sockets. gpg may copy
    /// keys into it, so it serves only the keys that it was made for.
    stand_in: Mutex<Option<(Fingerprint, Arc<TempDir>)>>,
}

impl Default for Keyring {
    fn default() -> Self {
        let weight = |_: &_, text: &Arc<[u8]>| 128 + text.len() as u32;
        let plaintexts = Cache::builder().max_capacity(MAX_PLAINTEXT_BYTES).weigher(weight).build();
        Self { plaintexts, stand_in: Mutex::default() }
    }
}

#[derive(Clone)]
enum Failure {
    Gpg(String),
    /// gpg reads the disk, and that no longer has the snapshot's keys.
    KeysChanged,
}

impl World {
    fn key_folder(&self) -> &PathBuf {
        &self.snapshot.config.settings.decryption.key_folder
    }

    /// A digest of the key folder's path and of the keys in it.
    pub(super) fn answer_gpg_keys(&self) -> (Result<Answer, Diagnostic>, Hold) {
        let mut files = Vec::from(KEY_FILES.map(|(name, extent)| (self.key_folder().join(name), extent)));
        files.push((self.key_folder().join(SECRET_KEY_FOLDER), Extent::Entries));
        let mut digests = Vec::new();
        while let Some((path, extent)) = files.pop() {
            let (answer, hold) = self.answer_path(&path.to_string_lossy(), extent, None);
            if hold == Hold::TooLate || answer.as_ref().is_err_and(is_unfinished) {
                return (answer, hold);
            }
            if let Ok(Answer::Listing(listing)) = &answer {
                let keys = listing.children.iter().filter(|child| child.name.ends_with(".key"));
                files.extend(keys.map(|key| (path.join(key.name.as_str()), Extent::Content)));
                continue;
            }
            // An unreadable file is part of the digest and no error, since gpg may not need it.
            digests.push(Fingerprint::of((path, answer)));
        }
        (Ok(Answer::Digest(Some(Fingerprint::of(digests)))), Hold::Watched)
    }

    /// Whether the disk still has the keys whose answer has this fingerprint.
    fn still_has_keys(&self, keys: Fingerprint) -> bool {
        let view = meter::unmetered(|| self.host.source.current(|_| None));
        let now = Self { snapshot: view.snapshot, ..self.clone() };
        !view.unsettled.iter().any(|place| self.is_in_key_folder(place))
            && Fingerprint::of(now.answer_gpg_keys().0) == keys
    }

    pub(super) fn is_in_key_folder(&self, place: &Place) -> bool {
        let folder = std::path::absolute(self.key_folder());
        place.subject.extent.is_on_demand()
            && folder.is_ok_and(|folder| place.subject.path.starts_with(folder))
    }
}

impl Inputs {
    /// A plaintext holds for as long as the keys stay the same. A failure is tried again on the next read.
    pub fn decrypt(&self, message: &[u8]) -> Result<Arc<[u8]>, String> {
        if self.world.is_under_review() {
            return Ok(message.into());
        }
        let (answer, keys) = self.ask(Question::GpgKeys);
        answer.map_err(|error| error.to_string())?;
        let keyring = &self.world.host.keyring;
        let decrypted = keyring.plaintexts.try_get_with(Fingerprint::of((keys, message)), || {
            let plaintext = keyring.run_gpg(self.world.key_folder(), keys, message).map_err(Failure::Gpg)?;
            if self.world.still_has_keys(keys) { Ok(plaintext) } else { Err(Failure::KeysChanged) }
        });
        decrypted.map_err(|failure| {
            self.note_failure();
            match Arc::unwrap_or_clone(failure) {
                Failure::Gpg(cause) => cause,
                Failure::KeysChanged => {
                    self.state.borrow_mut().fleeting.is_too_late = true;
                    "the keys changed meanwhile; try again".into()
                }
            }
        })
    }
}

impl Keyring {
    fn run_gpg(&self, folder: &Path, keys: Fingerprint, message: &[u8]) -> Result<Arc<[u8]>, String> {
        meter::give_way();
        let stand_in = self.stand_in_for(folder, keys).map_err(|error| {
            format!("the key folder {} cannot be read: {error}; correct `gpg_keydir`, or let pillard's user read it", folder.display())
        })?;
        let home = stand_in.as_deref().map_or(folder, TempDir::path);
        let words = [
            "gpg",
            "--homedir",
            &home.to_string_lossy(),
            "--status-fd",
            "2",
            "--batch",
            "--no-tty",
            "--decrypt",
        ];
        let finished = Program::new(&words.map(String::from))
            .and_then(|program| Program { input: message.to_vec(), ..program }.run())
            .map_err(|why| format!("gpg {why}; check that it is installed"))?;
        let report = String::from_utf8_lossy(&finished.errors);
        // The exit status also fails for a signature by an unknown key, which Salt accepts.
        if finished.output.is_empty() || report.contains("[GNUPG:] DECRYPTION_FAILED") {
            let complaint = report.lines().rev().find_map(|line| line.strip_prefix("gpg: "));
            return Err(format!(
                "gpg says: {}; check that the message is whole, and encrypted to a key in {}",
                complaint.unwrap_or("the message is empty"),
                folder.display()
            ));
        }
        Ok(finished.output.into())
    }

    /// `None` if gpg can use the folder itself.
    fn stand_in_for(&self, folder: &Path, keys: Fingerprint) -> io::Result<Option<Arc<TempDir>>> {
        let entries = folder.read_dir()?;
        if rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok() {
            return Ok(None);
        }
        let mut last = self.stand_in.lock();
        if let Some((made_for, stand_in)) = &*last
            && *made_for == keys
            && stand_in.path().exists()
        {
            return Ok(Some(stand_in.clone()));
        }
        let stand_in = Arc::new(super::private_folder()?);
        for entry in entries {
            let name = entry?.file_name();
            let is_socket = name.as_encoded_bytes().starts_with(b"S.");
            if !is_socket {
                std::os::unix::fs::symlink(folder.join(&name), stand_in.path().join(&name))?;
            }
        }
        *last = Some((keys, stand_in.clone()));
        Ok(Some(stand_in))
    }
}
