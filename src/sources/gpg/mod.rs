//! Decrypts PGP messages by running `gpg`.
//!
//! A plaintext is kept in memory only, under the fingerprint of the keys that gave it. gpg reads its keys from the
//! disk and not from the snapshot, so afterwards the disk is checked to still have the snapshot's keys.

use std::io;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::{Freshness, Source, SourceView, command};
use crate::cache::SizedCache;
use crate::compiler::inputs::gpg_keys_fingerprint;
use crate::compiler::keys::{Decrypt, Program};
use crate::scheduler::Queue;
use crate::value::{Diagnostic, ErrorKind, Fingerprint};
use crate::{cache, limits, private_files, scheduler};

const MAX_PLAINTEXT_BYTES: u64 = 256 << 20;
const MAX_WAITING_COMPILES: usize = 16;

pub struct Gpg {
    /// By the keys and the message.
    plaintexts: SizedCache<Fingerprint, Arc<[u8]>>,
    queue: Arc<Queue>,
    /// For a read-only key folder, a folder of links to its files, where gpg can make its sockets. gpg may copy
    /// keys into it, so it serves only the keys that it was made for.
    stand_in: Mutex<Option<(Fingerprint, Arc<TempDir>)>>,
}

impl Default for Gpg {
    fn default() -> Self {
        Self {
            plaintexts: cache::sized(MAX_PLAINTEXT_BYTES, |_, text| 128 + text.len()),
            queue: Queue::new(Self::NAME, MAX_WAITING_COMPILES),
            stand_in: Mutex::default(),
        }
    }
}

impl Source for Gpg {
    type Key = Decrypt;
    const NAME: &'static str = "gpg";

    /// Most plaintexts are in the cache, so a compile moves to this source's own queue only when gpg has to run.
    fn max_waiting_compiles(&self) -> Option<usize> {
        None
    }

    fn answer(
        &self,
        Decrypt { message, keys }: &Decrypt,
        view: &SourceView,
    ) -> Result<Arc<[u8]>, Diagnostic> {
        let cache_key = Fingerprint::of((keys, message));
        if let Some(plaintext) = self.plaintexts.get(&cache_key) {
            return Ok(plaintext);
        }
        scheduler::move_to(&self.queue)?;
        self.plaintexts.get_or_insert_with(&cache_key, || {
            let folder = &view.snapshot.config.settings.decryption.key_folder;
            let plaintext = self.run_gpg(folder, *keys, message).map_err(Diagnostic::new)?;
            if !still_has_keys(*keys, view) {
                let error = Diagnostic::new("the keys changed meanwhile; try again");
                return Err(error.with_kind(ErrorKind::SnapshotOutdated));
            }
            Ok(plaintext)
        })
    }
}

/// Whether the disk has the keys with this fingerprint now.
fn still_has_keys(keys: Fingerprint, view: &SourceView) -> bool {
    let now = limits::without_limits(|| view.sources.snapshots.sync_blocking(None));
    !now.pending_writes.iter().any(|pending| pending.is_in_gpg_key_folder(&now.snapshot))
        && gpg_keys_fingerprint(&*view.sources.view(now.snapshot.clone(), Freshness::LastKnown)) == keys
}

impl Gpg {
    fn run_gpg(&self, folder: &Path, keys: Fingerprint, message: &[u8]) -> Result<Arc<[u8]>, String> {
        let stand_in = self.stand_in_for(folder, keys).map_err(|error| {
            format!("the key folder {} cannot be read: {error}; correct `gpg_keydir`, or let pillard's user read it", folder.display())
        })?;
        let home = stand_in.as_deref().map_or(folder, TempDir::path).to_string_lossy();
        let words = ["gpg", "--homedir", &home, "--status-fd", "2", "--batch", "--no-tty", "--decrypt"];
        let program = Program { stdin: message.to_vec(), ..Program::from_words(&words.map(String::from))? };
        let finished =
            command::run(&program).map_err(|why| format!("gpg {why}; check that it is installed"))?;
        let report = String::from_utf8_lossy(&finished.stderr);
        // The exit status also fails for a signature by an unknown key, which Salt accepts.
        if finished.stdout.is_empty() || report.contains("[GNUPG:] DECRYPTION_FAILED") {
            let last_message = report.lines().rev().find_map(|line| line.strip_prefix("gpg: "));
            return Err(format!(
                "gpg says: {}; check that the message is whole, and encrypted to a key in {}",
                last_message.unwrap_or("the message is empty"),
                folder.display()
            ));
        }
        Ok(finished.stdout.into())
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
        let stand_in = Arc::new(private_files::temporary_folder()?);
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
