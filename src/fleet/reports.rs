//! The grains that minions report, kept in memory and copied to `cache_dir` to outlive a restart.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::MinionId;
use crate::source::cache;
use crate::value::{Fingerprint, Map, ParseError, Value, json};

/// A minion's daemon and its `salt-call` report different grains, so one report is not enough.
const KEPT_PER_MINION: usize = 4;
const MAX_MINIONS: usize = 250_000;
/// By [`Value::weight`]. Most minions' grains take about 20 kB.
const MAX_WEIGHT: usize = 16 << 20;
const FORMAT_VERSION: u32 = 1;

/// SHA-256 of the bytes that were reported.
pub type Digest = [u8; 32];

pub struct Report {
    pub digest: Digest,
    pub grains: Arc<Map>,
    text: Box<str>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("the body is not UTF-8 text; send the grains as a JSON object")]
    NotText,
    #[error("the body is not JSON ({0}); send the grains as a JSON object")]
    NotJson(ParseError),
    #[error("the body holds {0}; send the grains as a JSON object")]
    NotAnObject(&'static str),
    #[error("the report lacks the required grains {}, so the last one stays; report them too", .0.join(", "))]
    Incomplete(Vec<String>),
    #[error("{MAX_MINIONS} minions have reported already; delete those that are gone")]
    TooManyMinions,
    #[error("the grains take more than 16 MiB of memory, which is about 150,000 keys; leave the largest out")]
    TooLarge,
}

impl Report {
    pub fn receive(body: &[u8]) -> Result<Self, ReportError> {
        let report = Self::parse(body)?;
        if Value::Map(report.grains.clone()).weight(MAX_WEIGHT) > MAX_WEIGHT {
            Err(ReportError::TooLarge)
        } else {
            Ok(report)
        }
    }

    fn parse(body: &[u8]) -> Result<Self, ReportError> {
        let text = str::from_utf8(body).map_err(|_| ReportError::NotText)?;
        match json::load(text.trim_start_matches('\u{feff}'), &|_| None).map_err(ReportError::NotJson)? {
            Value::Map(grains) => Ok(Self { digest: Sha256::digest(body).into(), grains, text: text.into() }),
            other => Err(ReportError::NotAnObject(other.kind())),
        }
    }
}

/// The caller makes the changes for one minion one at a time.
pub struct Reports {
    /// Newest first.
    by_minion: RwLock<HashMap<MinionId, Vec<Arc<Report>>>>,
    folder: PathBuf,
}

/// One minion's file.
#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    id: String,
    /// As they were sent, so that their digests stay the same.
    reports: Vec<String>,
}

impl Reports {
    pub fn open(cache_dir: &Path) -> Self {
        let folder = cache_dir.join("grains");
        let paths = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let (whole, unfinished): (Vec<_>, _) =
            paths.partition(|path| path.extension().is_some_and(|extension| extension == "json"));
        unfinished
            .iter()
            .filter(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp")))
            .for_each(|path| _ = fs::remove_file(path));
        let stored = whole.into_iter().filter_map(|path| {
            load(&path).inspect_err(|error| tracing::warn!(?path, %error, "stored grains are skipped; the minion has to report again")).ok()
        });
        Self { by_minion: RwLock::new(stored.collect()), folder }
    }

    /// The report with that digest, or else the latest; and whether it is the latest.
    pub fn find(&self, id: &MinionId, digest: Option<&Digest>) -> Option<(Arc<Report>, bool)> {
        let by_minion = self.by_minion.read();
        let mut reports = by_minion.get(id)?.iter().enumerate();
        reports
            .find(|(_, report)| digest.is_none_or(|digest| *digest == report.digest))
            .map(|(age, report)| (report.clone(), age == 0))
    }

    /// In memory and on the disk.
    pub fn has_as_latest(&self, id: &MinionId, digest: &Digest) -> bool {
        self.find(id, Some(digest)).is_some_and(|(_, is_latest)| is_latest)
            && file_of(&self.folder, id).is_file()
    }

    pub fn ids(&self) -> Vec<MinionId> {
        self.by_minion.read().keys().cloned().collect()
    }

    pub fn add(&self, id: &MinionId, report: Report) -> Result<(), ReportError> {
        let folder = &self.folder;
        let mut by_minion = self.by_minion.write();
        if by_minion.len() >= MAX_MINIONS && !by_minion.contains_key(id) {
            return Err(ReportError::TooManyMinions);
        }
        let reports = by_minion.entry(id.clone()).or_default();
        reports.retain(|earlier| earlier.digest != report.digest);
        reports.insert(0, Arc::new(report));
        reports.truncate(KEPT_PER_MINION);
        let reports = reports.iter().map(|report| report.text.to_string()).collect();
        drop(by_minion);
        let stored = Stored { version: FORMAT_VERSION, id: id.as_text().to_string(), reports };
        if let Err(error) = save(folder, id, &stored) {
            // An older file would come back as the latest report after a restart.
            _ = fs::remove_file(file_of(folder, id));
            tracing::warn!(?folder, %error, "reported grains cannot be stored, and will be lost at a restart");
        }
        Ok(())
    }

    pub fn remove(&self, id: &MinionId) {
        let folder = &self.folder;
        self.by_minion.write().remove(id);
        if let Err(error) = fs::remove_file(file_of(folder, id))
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(minion = id.as_text().as_str(), %error, "stored grains cannot be deleted, and will be back after a restart");
        }
    }
}

/// Named by a hash, since an id can be too long for a file name.
fn file_of(folder: &Path, id: &MinionId) -> PathBuf {
    folder.join(format!("{}.json", Fingerprint::of_bytes(id.as_text().as_bytes())))
}

fn save(folder: &Path, id: &MinionId, stored: &Stored) -> io::Result<()> {
    cache::make_folder(folder, 1)?;
    let path = file_of(folder, id);
    cache::make_way_for_file(&path)?;
    cache::replace_file(&path, &serde_json::to_vec(stored)?)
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
