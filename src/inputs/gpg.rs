//! Decrypts messages by running `gpg`. A plaintext is kept in memory only.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use moka::sync::Cache;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::Inputs;
use super::command::Program;
use crate::meter;
use crate::value::Fingerprint;

const MAX_PLAINTEXT_BYTES: u64 = 256 << 20;

pub(super) struct Keyring {
    plaintexts: Cache<Fingerprint, Arc<[u8]>>,
    /// For each read-only key folder, a folder of links to its files, where gpg can make its sockets.
    stand_ins: Mutex<HashMap<PathBuf, TempDir>>,
}

impl Default for Keyring {
    fn default() -> Self {
        let weight = |_: &_, text: &Arc<[u8]>| 128 + text.len() as u32;
        let plaintexts = Cache::builder().max_capacity(MAX_PLAINTEXT_BYTES).weigher(weight).build();
        Self { plaintexts, stand_ins: Mutex::default() }
    }
}

impl Inputs {
    /// A message has one plaintext, so a success is no input. A failure is tried again on the next read.
    pub fn decrypt(&self, message: &[u8]) -> Result<Arc<[u8]>, String> {
        if self.world.is_under_review() {
            return Ok(message.into());
        }
        let (keyring, folder) = (&self.world.host.keyring, &self.settings().decryption.key_folder);
        let decrypted = keyring
            .plaintexts
            .try_get_with(Fingerprint::of((folder, message)), || keyring.run_gpg(folder, message));
        decrypted.map_err(Arc::unwrap_or_clone).inspect_err(|_| self.note_failure())
    }
}

impl Keyring {
    fn run_gpg(&self, folder: &Path, message: &[u8]) -> Result<Arc<[u8]>, String> {
        meter::give_way();
        let home = self.home(folder).map_err(|error| {
            format!("the key folder {} cannot be read: {error}; correct `gpg_keydir`, or let pillard's user read it", folder.display())
        })?;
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

    fn home(&self, folder: &Path) -> io::Result<PathBuf> {
        let entries = folder.read_dir()?;
        if rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok() {
            return Ok(folder.to_owned());
        }
        let mut stand_ins = self.stand_ins.lock();
        if !stand_ins.get(folder).is_some_and(|stand_in| stand_in.path().exists()) {
            stand_ins.insert(folder.to_owned(), super::private_folder()?);
        }
        let home = stand_ins[folder].path();
        for entry in entries {
            let (name, is_socket) = entry
                .map(|entry| (entry.file_name(), entry.file_name().as_encoded_bytes().starts_with(b"S.")))?;
            if !is_socket && !home.join(&name).is_symlink() {
                // gpg may have made an empty file of this name before the real one came.
                _ = std::fs::remove_file(home.join(&name));
                std::os::unix::fs::symlink(folder.join(&name), home.join(&name))?;
            }
        }
        Ok(home.to_owned())
    }
}
