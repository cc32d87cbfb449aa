//! The grains that minions have reported, as this server knows them.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use sha2::{Digest as _, Sha256};

use super::MinionId;
use crate::cluster::CutOff;
pub use crate::cluster::Digest;
use crate::value::{Map, ParseError, Value, json};

/// A minion's daemon and its `salt-call` report different grains, so one report is not enough.
const KEPT_PER_MINION: usize = 4;
const MAX_MINIONS: usize = 250_000;
/// By [`Value::weight`]. Most minions' grains take about 20 kB.
const MAX_WEIGHT: usize = 16 << 20;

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
    #[error("the other replicas cannot be told: {0}")]
    Unshared(#[from] CutOff),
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

    /// As it was sent.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn parse(body: &[u8]) -> Result<Self, ReportError> {
        let text = str::from_utf8(body).map_err(|_| ReportError::NotText)?;
        match json::load(text.trim_start_matches('\u{feff}'), &|_| None).map_err(ReportError::NotJson)? {
            Value::Map(grains) => Ok(Self { digest: Sha256::digest(body).into(), grains, text: text.into() }),
            other => Err(ReportError::NotAnObject(other.kind())),
        }
    }
}

/// The caller makes the changes for one minion one at a time.
pub struct Reports {
    /// Newest first. A minion with none has reported, and Valkey has lost what.
    by_minion: RwLock<HashMap<MinionId, Vec<Entry>>>,
}

#[derive(Clone)]
pub struct Entry {
    pub digest: Digest,
    /// `None` until it is loaded from Valkey.
    pub report: Option<Arc<Report>>,
}

pub enum Found {
    Latest(Entry),
    Older(Entry),
    Lost,
    Nothing,
}

impl From<Arc<Report>> for Entry {
    fn from(report: Arc<Report>) -> Self {
        Self { digest: report.digest, report: Some(report) }
    }
}

impl Reports {
    pub fn new(stored: impl Iterator<Item = (MinionId, Vec<Arc<Report>>)>) -> Self {
        let entries = stored.map(|(id, reports)| (id, reports.into_iter().map(Entry::from).collect()));
        Self { by_minion: RwLock::new(entries.collect()) }
    }

    /// The report with that digest, or else the latest.
    pub fn find(&self, id: &MinionId, digest: Option<&Digest>) -> Found {
        let by_minion = self.by_minion.read();
        let Some(entries) = by_minion.get(id) else { return Found::Nothing };
        match entries.iter().position(|entry| digest.is_none_or(|digest| *digest == entry.digest)) {
            Some(0) => Found::Latest(entries[0].clone()),
            Some(age) => Found::Older(entries[age].clone()),
            None if entries.is_empty() => Found::Lost,
            None => Found::Nothing,
        }
    }

    pub fn has_reported(&self, id: &MinionId) -> bool {
        self.by_minion.read().contains_key(id)
    }

    pub fn check_room_for(&self, id: &MinionId) -> Result<(), ReportError> {
        let has_room = self.by_minion.read().len() < MAX_MINIONS || self.has_reported(id);
        has_room.then_some(()).ok_or(ReportError::TooManyMinions)
    }

    pub fn ids(&self) -> Vec<MinionId> {
        self.by_minion.read().keys().cloned().collect()
    }

    /// Each minion, with those of its reports that are loaded.
    pub fn all(&self) -> Vec<(MinionId, Vec<Arc<Report>>)> {
        self.by_minion.read().iter().map(|(id, entries)| (id.clone(), loaded(entries))).collect()
    }

    /// Gives all that the minion now has.
    pub fn add(&self, id: &MinionId, report: Arc<Report>) -> Vec<Arc<Report>> {
        let mut by_minion = self.by_minion.write();
        let entries = by_minion.entry(id.clone()).or_default();
        entries.retain(|earlier| earlier.digest != report.digest);
        entries.insert(0, report.into());
        entries.truncate(KEPT_PER_MINION);
        loaded(entries)
    }

    /// Says whether it had reported.
    pub fn remove(&self, id: &MinionId) -> bool {
        self.by_minion.write().remove(id).is_some()
    }

    /// Takes Valkey's word for which reports the minion has. Those that were loaded stay so.
    pub fn set_digests(&self, id: &MinionId, digests: &[Digest]) {
        let mut by_minion = self.by_minion.write();
        let entries = by_minion.entry(id.clone()).or_default();
        let entry_for = |&digest| {
            let known = entries.iter().find(|entry| entry.digest == digest);
            known.cloned().unwrap_or(Entry { digest, report: None })
        };
        *entries = digests.iter().map(entry_for).collect();
    }

    pub fn unloaded(&self, id: &MinionId) -> Vec<Digest> {
        let by_minion = self.by_minion.read();
        let entries = by_minion.get(id).into_iter().flatten();
        entries.filter(|entry| entry.report.is_none()).map(|entry| entry.digest).collect()
    }

    /// Keeps a report that has been loaded, if the minion still has it.
    pub fn fill_in(&self, id: &MinionId, report: &Arc<Report>) {
        let mut by_minion = self.by_minion.write();
        for entry in by_minion.get_mut(id).into_iter().flatten().filter(|entry| entry.digest == report.digest)
        {
            entry.report.get_or_insert_with(|| report.clone());
        }
    }
}

fn loaded(entries: &[Entry]) -> Vec<Arc<Report>> {
    entries.iter().filter_map(|entry| entry.report.clone()).collect()
}
