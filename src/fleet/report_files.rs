//! Copies of the reported grains in `cache_dir`, so that those of a server without Valkey outlive a restart.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::MinionId;
use super::reports::Report;
use crate::source::cache;
use crate::value::Fingerprint;

const FORMAT_VERSION: u32 = 1;

pub struct ReportFiles {
    folder: PathBuf,
}

/// One minion's file.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    id: String,
    /// Newest first, and as they were sent, so that their digests stay the same.
    reports: Vec<String>,
}

impl ReportFiles {
    pub fn new(cache_dir: &Path) -> Self {
        Self { folder: cache_dir.join("grains") }
    }

    /// What a crash has left. Only the server that owns the folder may call this.
    pub fn remove_unfinished(&self) {
        let is_unfinished = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
        };
        self.paths().filter(is_unfinished).for_each(|path| _ = fs::remove_file(path));
    }

    pub fn load_all(&self) -> impl Iterator<Item = (MinionId, Vec<Arc<Report>>)> {
        self.paths().filter(|path| path.extension().is_some_and(|extension| extension == "json")).filter_map(|path| {
            load(&path).inspect_err(|error| tracing::warn!(?path, %error, "stored grains are skipped; the minion has to report again")).ok()
        })
    }

    pub fn has(&self, id: &MinionId) -> bool {
        self.path_of(id).is_file()
    }

    pub fn save(&self, id: &MinionId, reports: &[Arc<Report>]) {
        let reports = reports.iter().map(|report| report.text().to_owned()).collect();
        let stored = Stored { version: FORMAT_VERSION, id: id.as_text().to_string(), reports };
        let (folder, path) = (&self.folder, self.path_of(id));
        let saved = cache::make_folder(folder, 1)
            .and_then(|()| cache::make_way_for_file(&path))
            .and_then(|()| cache::replace_file(&path, &serde_json::to_vec(&stored)?));
        if let Err(error) = saved {
            // An older file would come back as the latest report after a restart.
            _ = fs::remove_file(path);
            tracing::warn!(?folder, %error, "reported grains cannot be stored, and will be lost at a restart");
        }
    }

    pub fn remove(&self, id: &MinionId) {
        if let Err(error) = fs::remove_file(self.path_of(id))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(minion = id.as_text().as_str(), %error, "stored grains cannot be deleted, and will be back after a restart");
        }
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// Named by a hash, since an id can be too long for a file name.
    fn path_of(&self, id: &MinionId) -> PathBuf {
        self.folder.join(format!("{}.json", Fingerprint::of_bytes(id.as_text().as_bytes())))
    }
}

fn load(path: &Path) -> io::Result<(MinionId, Vec<Arc<Report>>)> {
    let damaged = || io::Error::other("the file is damaged");
    let stored: Stored = serde_json::from_slice(&fs::read(path)?).map_err(|_| damaged())?;
    if stored.version != FORMAT_VERSION {
        return Err(io::Error::other(format!("format {} is from a later release", stored.version)));
    }
    let reports =
        stored.reports.iter().map(|text| Report::parse(text.as_bytes()).map(Arc::new).map_err(|_| damaged()));
    Ok((stored.id.parse().map_err(|_| damaged())?, reports.collect::<io::Result<_>>()?))
}
