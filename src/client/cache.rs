//! What a client keeps on the disk between runs: the last answer to each request, and whether an agent's command
//! still has to run. The folder can be deleted at any time.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ServedPillar;
use crate::private_files::{make_folder, replace_file};
use crate::value::Fingerprint;

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("client/v1") }
    }

    /// The last answer to a request. Returns `None` if the file is damaged, since the server would confirm its ETag
    /// and the wrong body would be used.
    pub fn load(&self, cache_key: Fingerprint) -> Option<ServedPillar> {
        let stored = fs::read(self.path(cache_key, "json")).ok()?;
        let (copy, check): (ServedPillar, String) = serde_json::from_slice(&stored).ok()?;
        (check == checksum(&copy)).then_some(copy)
    }

    pub fn store(&self, cache_key: Fingerprint, copy: &ServedPillar) -> Result<(), String> {
        self.write(&self.path(cache_key, "json"), &serde_json::json!([copy, checksum(copy)]).to_string())
    }

    /// Whether the agent's file was changed, and its command has not succeeded since.
    pub(super) fn is_command_pending(&self, file: &Path) -> bool {
        self.pending_marker(file).exists()
    }

    pub(super) fn mark_command_pending(&self, file: &Path) -> Result<(), String> {
        self.write(&self.pending_marker(file), "")
    }

    pub(super) fn clear_pending_command(&self, file: &Path) {
        _ = fs::remove_file(self.pending_marker(file));
    }

    fn pending_marker(&self, file: &Path) -> PathBuf {
        self.path(Fingerprint::of_bytes(file.as_os_str().as_encoded_bytes()), "owed")
    }

    fn path(&self, name: Fingerprint, extension: &str) -> PathBuf {
        self.folder.join(format!("{name}.{extension}"))
    }

    fn write(&self, path: &Path, text: &str) -> Result<(), String> {
        let cannot_write = |error: io::Error| {
            format!("{}: cannot be written: {error}; give --cache-dir another folder", self.folder.display())
        };
        make_folder(&self.folder, 2).map_err(cannot_write)?;
        replace_file(path, text.as_bytes()).map_err(cannot_write)
    }
}

fn checksum(copy: &ServedPillar) -> String {
    Fingerprint::of_bytes([copy.etag.as_str(), &copy.body].join("\n").as_bytes()).to_string()
}
