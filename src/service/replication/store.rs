//! Reads and writes what replicas share in Valkey: grains reports, webhooks, the masters' caches and sightings.
//!
//! Each operation is one call of the script `store.lua`, which makes it atomic. The script keeps the data in a hash,
//! and numbers each change in a sorted set. A replica holds a [`Cursor`] into those numbers, and asks for what has
//! changed since. The cursor also names an epoch, and the script begins a new one whenever Valkey may have lost data.

use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use redis::{FromRedisValue, Script, ScriptInvocation, ToRedisArgs};

use crate::cluster::{TIMEOUT, Valkey, ValkeyUnavailable};
use crate::config::{SaltRelease, ValkeyAccess};
use crate::service::grains::{Digest, Owner};
use crate::service::rollout::Sighting;
use crate::sources::git::hooks::{Hook, random_id};
use crate::sources::mine::ReceivedEntry;
use crate::value::{Diagnostic, MinionId};

const BATCH_SIZE: usize = 200;

const KEYS: [&str; 2] = ["pillard:v1:state", "pillard:v1:changes"];
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("store.lua")));

/// A report, as it was sent.
type Body = Vec<u8>;

pub struct SharedStore {
    pub valkey: Valkey,
}

/// How far a replica has read the changes.
#[derive(Clone, Default)]
pub struct Cursor {
    /// A random name, which changes whenever Valkey may have lost data. It is empty before the first call.
    pub epoch: String,
    /// The number of the last change that was read in this epoch.
    seen: u64,
}

pub(super) struct Page {
    pub end: Cursor,
    pub has_more: bool,
    pub changes: Vec<Change>,
    /// The `salt_version` of the replica that started last.
    pub salt_major: Option<u32>,
}

/// What Valkey says of one minion.
pub enum ReportState {
    /// The digests of its reports, newest first.
    Reported(Vec<Digest>, Owner),
    /// The minion has reported, but Valkey has lost its reports.
    Lost(Owner),
    Forgotten,
}

pub(super) enum Change {
    Minion(String, ReportState),
    Hooks(String, Vec<Hook>),
    Cache(ReceivedEntry),
    Seen(MinionId, Box<Sighting>),
}

impl SharedStore {
    pub fn new(access: &ValkeyAccess) -> Result<Self, Diagnostic> {
        Ok(Self { valkey: Valkey::new(access)? })
    }

    /// Stores a report as the minion's latest. Its other reports are dropped if they belong to another owner.
    pub fn report(
        &self,
        id: &str,
        owner: Owner,
        digest: &Digest,
        body: &[u8],
    ) -> Result<(), ValkeyUnavailable> {
        self.write_with_deadline("report", (id, owner.to_string(), hex::encode(digest), body))
    }

    /// Drops the minion's reports if they belong to another owner, and otherwise adds what `owner` knows to the
    /// stored owner. Does nothing unless the stored owner is still `stored`.
    pub fn set_owner(&self, id: &str, stored: Owner, owner: Owner) -> Result<(), ValkeyUnavailable> {
        self.run("set_owner", (id, stored.to_string(), owner.to_string()))
    }

    pub fn forget(&self, id: &str) -> Result<(), ValkeyUnavailable> {
        self.write_with_deadline("forget", id)
    }

    /// Loads the body of the report with `digest`, or of the latest one if newer reports have pushed it out.
    pub fn load(&self, id: &str, digest: &Digest) -> Result<Option<Body>, ValkeyUnavailable> {
        self.run("load", (id, hex::encode(digest)))
    }

    /// The id, the owner and the body of each wanted minion's latest report. A lost one has no body.
    pub fn latest_reports(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Owner, Option<Body>)>, ValkeyUnavailable> {
        let mut cursor = Cursor::default();
        let mut reports = Vec::new();
        loop {
            let page = self.changes(&cursor, None)?;
            for change in page.changes {
                match change {
                    Change::Minion(id, ReportState::Reported(digests, owner)) if is_wanted(&id) => {
                        let body = digests.first().map(|latest| self.load(&id, latest)).transpose()?;
                        reports.push((id, owner, body.flatten()));
                    }
                    Change::Minion(id, ReportState::Lost(owner)) if is_wanted(&id) => {
                        reports.push((id, owner, None))
                    }
                    _ => {}
                }
            }
            if !page.has_more {
                return Ok(reports);
            }
            cursor = page.end;
        }
    }

    /// Adds the minions that Valkey has no entry for, and leaves the others alone. Each comes with its reports,
    /// oldest first. A minion that comes without any is marked as having lost them.
    pub fn reseed<'a>(
        &self,
        minions: impl Iterator<Item = (&'a str, Owner, Vec<(Digest, Vec<u8>)>)>,
    ) -> Result<(), ValkeyUnavailable> {
        for batch in &minions.chunks(BATCH_SIZE) {
            let mut calls = redis::pipe();
            calls.load_script(&SCRIPT);
            for (id, owner, reports) in batch {
                let reports: Vec<_> =
                    reports.iter().map(|(digest, body)| (hex::encode(digest), &body[..])).collect();
                calls.invoke_script(&call("reseed", (id, owner.to_string(), reports)));
            }
            self.valkey.with_connection(|connection| calls.exec(connection))?;
        }
        Ok(())
    }

    pub fn set_cache_entries(&self, entries: &[ReceivedEntry]) -> Result<(), ValkeyUnavailable> {
        let pairs: Vec<_> = entries.iter().map(|entry| (&entry.field, &entry.text)).collect();
        self.write_with_deadline("cache", pairs)
    }

    /// Stores each sighting unless Valkey has a newer one.
    pub(super) fn set_sightings(&self, sightings: &[(MinionId, Sighting)]) -> Result<(), ValkeyUnavailable> {
        sightings.chunks(BATCH_SIZE).try_for_each(|batch| {
            let pairs = batch.iter().map(|(id, sighting)| {
                (
                    id.as_text().as_str(),
                    serde_json::to_string(sighting).expect("a sighting has only numbers and text"),
                )
            });
            self.run("seen", pairs.collect_vec())
        })
    }

    pub(super) fn add_hook(&self, repository: &str, hook: &Hook) -> Result<(), ValkeyUnavailable> {
        self.run("hook", (repository, hook.to_line()))
    }

    /// Returns one page of the changes since `cursor`, or since the start of the current epoch if the cursor is from
    /// another. A replica's first call also stores its `release`, for the others to compare with theirs.
    pub(super) fn changes(
        &self,
        cursor: &Cursor,
        release: Option<SaltRelease>,
    ) -> Result<Page, ValkeyUnavailable> {
        let release = release.map(|release| release.to_string()).unwrap_or_default();
        let (epoch, seen, has_more, fields, salt_major): (_, _, _, Vec<(String, String, String)>, String) =
            self.run("changes", (&cursor.epoch, cursor.seen, release))?;
        let changes =
            fields.iter().filter_map(|(field, value, owner)| Change::parse(field, value, owner)).collect();
        Ok(Page { end: Cursor { epoch, seen }, has_more, changes, salt_major: salt_major.parse().ok() })
    }

    fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        args: impl ToRedisArgs,
    ) -> Result<T, ValkeyUnavailable> {
        let call = call(operation, args);
        self.valkey.with_connection(|connection| call.invoke(connection))
    }

    /// Runs a write that the script refuses if it arrives after this call has timed out. Otherwise a delayed write
    /// could undo a later one. The deadline is by Valkey's own clock, so the hosts' clocks need not agree.
    fn write_with_deadline(&self, operation: &str, args: impl ToRedisArgs) -> Result<(), ValkeyUnavailable> {
        self.valkey.with_connection(|connection| {
            let (seconds, microseconds): (u64, u64) = redis::cmd("TIME").query(connection)?;
            let deadline = Duration::from_secs(seconds) + Duration::from_micros(microseconds) + TIMEOUT;
            call(operation, (deadline.as_millis() as u64, &args)).invoke(connection)
        })
    }
}

/// Builds a call of the script. Each call carries a random id, which names the new epoch if the script has to begin
/// one.
fn call(operation: &str, args: impl ToRedisArgs) -> ScriptInvocation<'static> {
    let mut call = SCRIPT.key(&KEYS);
    call.arg(operation).arg(random_id()).arg(args);
    call
}

impl Change {
    /// Parses a changed field of the hash. The value `lost` is not hex, and so gives [`ReportState::Lost`].
    fn parse(field: &str, value: &str, owner: &str) -> Option<Self> {
        Some(match field.split_once(':')? {
            ("hooks", repository) => {
                Self::Hooks(repository.into(), value.lines().map(Hook::from_line).collect())
            }
            ("cache", field) => Self::Cache(ReceivedEntry { field: field.into(), text: value.into() }),
            ("seen", id) => Self::Seen(id.parse().ok()?, serde_json::from_str(value).ok()?),
            ("minion", id) if value.is_empty() => Self::Minion(id.into(), ReportState::Forgotten),
            ("minion", id) => {
                let state = match (hex::decode(value), owner.parse()) {
                    (Ok(digests), Ok(owner)) => ReportState::Reported(digests.as_chunks().0.to_vec(), owner),
                    (_, owner) => ReportState::Lost(owner.unwrap_or_default()),
                };
                Self::Minion(id.into(), state)
            }
            _ => return None,
        })
    }
}
