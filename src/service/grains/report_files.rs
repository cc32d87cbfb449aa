//! Stores the reported grains in `cache_dir`, so that a server without Valkey still has them after a restart.
//!
//! Each minion has one JSON file with its last reports, which is replaced atomically on each change. The server reads
//! the files only when it starts. Commands such as `check` read them too, possibly while it runs.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reports::{History, Report};
use crate::private_files;
use crate::value::{Diagnostic, FileName, Fingerprint, MinionId};

/// Version 1 is the same without `owner`, and with every body as text.
const FORMAT_VERSION: u32 = 2;

pub struct ReportFiles {
    folder: PathBuf,
}

/// One minion's file.
#[derive(Serialize, Deserialize)]
struct ReportFile {
    version: u32,
    id: String,
    #[serde(default)]
    owner: String,
    /// The bodies, newest first. They are kept byte for byte as they were sent, so that their digests stay the same.
    reports: Vec<Body>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Body {
    Text(String),
    /// For a body that is not UTF-8.
    Bytes(Vec<u8>),
}

impl ReportFiles {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("grains") }
    }

    /// Deletes the temporary files that a crash has left. Only the server that owns the folder may call this, since
    /// it would also delete a file that is being written.
    pub fn remove_unfinished(&self) {
        let is_unfinished = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
        };
        for path in self.paths().filter(is_unfinished) {
            _ = fs::remove_file(path);
        }
    }

    /// Yields the reports of each minion for which `is_wanted` is true, and an error for the folder or for each file
    /// that cannot be read.
    pub fn load(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = Result<(MinionId, History), Diagnostic>> {
        let unreadable = |path: &Path, error: io::Error| {
            let hint = match error.kind() {
                ErrorKind::PermissionDenied => "run this as the server's user",
                _ => "delete it, and let its minions report again",
            };
            Diagnostic::in_file(&FileName::standalone(path), format!("cannot be read: {error}; {hint}"))
        };
        let folder_error =
            fs::read_dir(&self.folder).err().filter(|error| error.kind() != ErrorKind::NotFound);
        let is_json = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "json");
        let histories = self.paths().filter(is_json).filter_map(move |path| {
            load(&path, &is_wanted).map_err(|error| unreadable(&path, error)).transpose()
        });
        folder_error.map(|error| Err(unreadable(&self.folder, error))).into_iter().chain(histories)
    }

    pub fn has(&self, id: &MinionId) -> bool {
        self.path_of(id).is_file()
    }

    /// Replaces the minion's file. If that fails, its earlier file is still in place.
    pub fn save(&self, id: &MinionId, history: &History) -> io::Result<()> {
        let body = |report: &Arc<Report>| match String::from_utf8(report.body().into()) {
            Ok(text) => Body::Text(text),
            Err(error) => Body::Bytes(error.into_bytes()),
        };
        let stored = ReportFile {
            version: FORMAT_VERSION,
            id: id.as_text().to_string(),
            owner: history.owner.to_string(),
            reports: history.loaded().map(body).collect(),
        };
        let path = self.path_of(id);
        private_files::make_folder(&self.folder, 1)?;
        private_files::make_way_for_file(&path)?;
        private_files::replace_file(&path, &serde_json::to_vec(&stored)?)
    }

    pub fn remove(&self, id: &MinionId) -> io::Result<()> {
        private_files::remove_file(&self.path_of(id))
    }

    /// Fails if the folder has files and is not writable. A replica has to delete them once it has moved them into
    /// Valkey.
    pub fn check_removable(&self) -> io::Result<()> {
        if self.paths().next().is_none() {
            return Ok(());
        }
        rustix::fs::access(&self.folder, rustix::fs::Access::WRITE_OK).map_err(|error| {
            io::Error::other(format!(
                "the reports in {} cannot be moved into Valkey: {error}; make the folder writable, or delete it",
                self.folder.display()
            ))
        })
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// The file is named by a hash of the id, which itself can be too long for a file name.
    fn path_of(&self, id: &MinionId) -> PathBuf {
        self.folder.join(format!("{}.json", Fingerprint::of_bytes(id.as_text().as_bytes())))
    }
}

fn load(path: &Path, is_wanted: impl Fn(&str) -> bool) -> io::Result<Option<(MinionId, History)>> {
    let damaged = || io::Error::other("the file is damaged");
    let bytes = match fs::read(path) {
        // A running server has just deleted the minion.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    let stored: ReportFile = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
    if !(1..=FORMAT_VERSION).contains(&stored.version) {
        return Err(io::Error::other(format!("format {} is from a later release", stored.version)));
    }
    if !is_wanted(&stored.id) {
        return Ok(None);
    }
    let id = stored.id.parse().map_err(|_| damaged())?;
    let mut history = History { owner: stored.owner.parse().map_err(|_| damaged())?, entries: Vec::new() };
    for body in &stored.reports {
        let bytes = match body {
            Body::Text(text) => text.as_bytes(),
            Body::Bytes(bytes) => bytes,
        };
        match Report::parse(&id, bytes) {
            Ok(report) => history.entries.push(Arc::new(report).into()),
            // If the latest report is damaged, the whole file is refused, so that an older report cannot take its
            // place.
            Err(_) if history.entries.is_empty() => return Err(damaged()),
            // Format 1 may hold bodies that are not grains, such as "Minion did not return".
            Err(_) => {}
        }
    }
    Ok(Some((id, history)))
}
