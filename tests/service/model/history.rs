//! What was written and read, and when.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use super::site::MINIONS;

/// A part of the pillar with one writer, whose versions count up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    File,
    /// Two files behind a symlink.
    Release,
    Git,
    Inventory,
    /// An option in a file of `master.d`.
    Config,
    Grains(usize),
    /// A secret in Vault.
    Secret,
    /// A policy in Vault, whose even versions allow another secret.
    Policy,
    /// A row in PostgreSQL.
    Row,
    /// An entry in the master's mine.
    Mine,
}

impl Register {
    pub const REMOTE: [Self; 4] = [Self::Secret, Self::Policy, Self::Row, Self::Mine];

    pub fn all(has_remote: bool) -> impl Iterator<Item = Self> {
        [Self::File, Self::Release, Self::Git, Self::Inventory, Self::Config]
            .into_iter()
            .chain((0..MINIONS.len()).map(Self::Grains))
            .chain(Self::REMOTE.into_iter().filter(move |_| has_remote))
    }

    pub fn of(minion: usize, has_remote: bool) -> Vec<Self> {
        Self::all(has_remote).filter(|it| !matches!(it, Self::Grains(other) if *other != minion)).collect()
    }

    /// Whether this version gives no pillar: its file is broken or missing, or the minion has a new key and no report.
    pub fn is_broken(self, version: u64) -> bool {
        match self {
            Self::File => version % 11 == 5,
            Self::Inventory | Self::Config | Self::Grains(_) => version % 23 == 3,
            _ => false,
        }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Release => "release",
            Self::Git => "git",
            Self::Inventory => "inventory",
            Self::Config => "config",
            Self::Grains(_) => "grains",
            Self::Secret => "secret",
            Self::Policy => "policy",
            Self::Row => "row",
            Self::Mine => "mine",
        }
    }
}

pub struct Write {
    pub version: u64,
    pub started: Instant,
    pub ended: Instant,
    /// A hook or a report that got no answer may count or not.
    pub is_made: bool,
    /// The file was deleted first, so a server that has lost its events can find it missing.
    pub leaves_a_gap: bool,
}

#[derive(Debug)]
pub struct Read {
    pub minion: usize,
    /// Whose token it had.
    pub asker: usize,
    pub key: Option<Register>,
    pub started: Instant,
    pub ended: Instant,
    pub status: u16,
    pub etag: Option<String>,
    /// For a 304, the copy in hand.
    pub body: String,
}

#[derive(Default)]
pub struct History {
    /// In the order of their versions.
    pub writes: HashMap<Register, Vec<Write>>,
    pub reads: Vec<Read>,
    /// When a replica could not use Valkey, Vault was sealed or PostgreSQL was down. A read may then get a 503.
    pub outages: Vec<Range<Instant>>,
    /// When the stored reports were lost. A read may get a 409 until its minion has reported again.
    pub losses: Vec<Range<Instant>>,
}

impl History {
    pub fn has_remote(&self) -> bool {
        self.writes.contains_key(&Register::Secret)
    }

    /// The writes whose version a read may see: from the last one made before it, to the last one begun.
    pub fn visible(&self, register: Register, read: &Read) -> &[Write] {
        let writes = &self.writes[&register];
        let before = &writes[..writes.partition_point(|write| write.ended < read.started)];
        let oldest = before.iter().rposition(|write| write.is_made).unwrap_or(0);
        &writes[oldest..writes.partition_point(|write| write.started <= read.ended)]
    }

    pub fn summary(&self) -> String {
        let count = |status| self.reads.iter().filter(|read| read.status == status).count();
        let writes: usize = self.writes.values().map(Vec::len).sum();
        let by_status = [200, 304, 403, 409, 422, 503].map(|status| format!("{} of {status}", count(status)));
        format!("{writes} writes, {} reads ({})", self.reads.len(), by_status.join(", "))
    }
}
