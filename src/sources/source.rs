//! The trait that each source implements.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::{Snapshot, SourceView, Synced};
use crate::compiler::functions::Function;
use crate::compiler::inputs::Environments;
use crate::compiler::{ExtPillarFunction, Key, SdbDriver};
use crate::value::{Diagnostic, Fingerprint};

/// Something outside the process that answers one type of key. Only [`answer`](Self::answer) is required.
pub trait Source: Send + Sync + 'static {
    type Key: Key;

    /// Completes the message "too many requests are waiting for ...".
    const NAME: &'static str;

    /// The functions that the source adds to `salt`, by names such as `vault.read_secret`.
    const FUNCTIONS: &'static [(&'static str, Function)] = &[];

    /// The master option that must be set for templates to have those functions.
    const REQUIRED_OPTION: Option<&'static str> = None;

    /// The sdb drivers that the source adds, by their names in a profile.
    const SDB_DRIVERS: &'static [(&'static str, SdbDriver)] = &[];

    /// The external pillars that the source adds, by their names in `ext_pillar`.
    const EXT_PILLARS: &'static [(&'static str, ExtPillarFunction)] = &[];

    /// Runs on a compile's thread, and may block. It needs a timeout of its own. An error of the kind
    /// `SourceUnavailable` refuses the read with a 503, and any other fails the compile with a 422.
    fn answer(&self, key: &Self::Key, view: &SourceView) -> Result<<Self::Key as Key>::Answer, Diagnostic>;

    /// How many compiles may wait in [`answer`](Self::answer) at once. More queue without a thread, so a slow
    /// source holds up nobody else. `None` is for a source that never waits, whose compiles stay in the pool.
    fn max_waiting_compiles(&self) -> Option<usize> {
        Some(32)
    }

    /// For a source that is copied into the snapshot: catches up with all that was acknowledged before this
    /// call, as far as the request needs it, and replaces `synced` with a snapshot that has it.
    fn sync(
        &self,
        _request: &SyncRequest<'_>,
        _synced: &mut Arc<Synced>,
    ) -> impl Future<Output = Result<Vec<Unverified>, Diagnostic>> + Send {
        std::future::ready(Ok(Vec::new()))
    }

    /// Whether [`sync`](Self::sync) would have nothing to do. Every 304 asks this, so it must be very cheap.
    fn is_synced(&self, _request: &SyncRequest, _snapshot: &Snapshot) -> bool {
        true
    }

    /// Identifies each reason that the source now has to refuse some read. Waiting reads are woken when a new one
    /// appears, since it makes no new snapshot. No answer depends on this.
    fn outages(&self, _request: &SyncRequest, _snapshot: &Snapshot) -> Vec<Fingerprint> {
        Vec::new()
    }

    /// For a source whose keys are [watched](Key::IS_WATCHED): catches up, and gives a number that grows whenever an
    /// answer may have changed. Waiting reads are then checked. No answer depends on this.
    fn version(&self) -> u64 {
        0
    }

    /// Keeps a login from expiring while nobody reads. A server calls this several times a second, and it may block.
    fn renew(&self) {}

    /// `/readyz` fails while this is false. That takes the server from all minions, so most sources leave it true.
    fn is_ready(&self, _snapshot: &Snapshot) -> bool {
        true
    }

    /// For the metrics, which anyone may read. It must not do I/O.
    fn health(&self, _snapshot: &Snapshot) -> Vec<Health> {
        Vec::new()
    }

    /// For `/status`, which only operators read.
    fn status(&self, view: &SourceView) -> Vec<SourceStatus> {
        self.health(&view.snapshot).into_iter().map(SourceStatus::from).collect()
    }
}

/// What one read needs of the sources.
#[derive(Clone, Copy)]
pub struct SyncRequest<'a> {
    pub environments: &'a Environments,
    /// Asks remote sources although they have announced no change, and fails if one does not answer.
    pub verifies: bool,
    /// When the read arrived. Its waits are limited from then. `None` waits for as long as it takes.
    pub arrived: Option<Instant>,
}

/// A source that cannot be reached, and whose last copy is used.
pub struct Unverified {
    pub age: Duration,
    pub cause: Diagnostic,
}

pub struct Health {
    /// Such as `folder` or `git`.
    pub kind: &'static str,
    /// A label of the metrics, so it must hold no credential and no minion's id.
    pub name: String,
    /// Why the source cannot be used now.
    pub error: Option<String>,
    /// Whether it has announced a change that has not been fetched yet.
    pub is_behind: bool,
    pub last_verified: Option<SystemTime>,
}

/// One row of `sources` in `/status`, which documents the fields.
#[derive(Default)]
pub struct SourceStatus {
    pub kind: &'static str,
    pub name: String,
    pub branch: Option<String>,
    pub environment: String,
    pub revision: Option<String>,
    pub last_verified: Option<SystemTime>,
    pub last_error: Option<String>,
    pub polled_because: Option<String>,
    pub is_behind: bool,
    pub fetches: u64,
}

impl From<Health> for SourceStatus {
    fn from(Health { kind, name, error, is_behind, last_verified }: Health) -> Self {
        Self { kind, name, last_error: error, is_behind, last_verified, ..Self::default() }
    }
}
