//! What a client keeps between runs. It can be deleted at any time.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Copy;
use crate::private_files::{make_folder, replace_file};
use crate::value::Fingerprint;

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("client/v1") }
    }

    /// `None` for a damaged one too, whose ETag would vouch for the wrong body.
    pub fn copy(&self, subject: Fingerprint) -> Option<Copy> {
        let stored = fs::read(self.path(subject, "json")).ok()?;
        let (copy, check): (Copy, String) = serde_json::from_slice(&stored).ok()?;
        (check == checksum(&copy)).then_some(copy)
    }

    pub fn keep(&self, subject: Fingerprint, copy: &Copy) -> Result<(), String> {
        self.write(&self.path(subject, "json"), &serde_json::json!([copy, checksum(copy)]).to_string())
    }

    /// Whether the command for an agent's file has yet to succeed.
    pub(super) fn is_owed(&self, file: &Path) -> bool {
        self.pending(file).exists()
    }

    pub(super) fn owe(&self, file: &Path) -> Result<(), String> {
        self.write(&self.pending(file), "")
    }

    pub(super) fn settle(&self, file: &Path) {
        _ = fs::remove_file(self.pending(file));
    }

    fn pending(&self, file: &Path) -> PathBuf {
        self.path(Fingerprint::of_bytes(file.as_os_str().as_encoded_bytes()), "owed")
    }

    fn path(&self, name: Fingerprint, extension: &str) -> PathBuf {
        self.folder.join(format!("{name}.{extension}"))
    }

    fn write(&self, path: &Path, text: &str) -> Result<(), String> {
        make_folder(&self.folder, 2).and_then(|()| replace_file(path, text.as_bytes())).map_err(
            |error: io::Error| {
                format!(
                    "{}: cannot be written: {error}; give --cache-dir another folder",
                    self.folder.display()
                )
            },
        )
    }
}

fn checksum(copy: &Copy) -> String {
    Fingerprint::of_bytes([copy.etag.as_str(), &copy.body].join("\n").as_bytes()).to_string()
}
