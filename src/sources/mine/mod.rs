//! The mine and the cached grains of a Salt master, for `saltutil.runner` with `mine.get` or `cache.grains`.
//!
//! pillard keeps a copy of the master's cache in memory, and answers from that. On the master's host, `files` follows
//! the cache with inotify. Elsewhere the masters send each write before Salt acknowledges it, and `received` holds those.
//! Either way the copy has a version, which grows only when something in it really differs. An answer is worked out
//! once for each version, and a pillar is compiled again only if its own answer has changed.
//!
//! `runners` reads a template's call, and `query` answers it as Salt's runners do.

mod files;
mod query;
mod received;
mod runners;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use self::files::{CacheFiles, Location};
pub use self::received::{ReceivedCaches, ReceivedEntry};
use super::outcomes::{Outcomes, unavailable};
use super::{Health, Snapshot, Source, SourceView};
use crate::cache;
use crate::cache::SizedCache;
use crate::compiler::Key;
use crate::compiler::functions::Function;
use crate::value::{Diagnostic, ErrorKind, Fingerprint, Text, Value};

const MAX_ANSWER_BYTES: usize = 128 << 20;

/// Entries with an ACL are read in three steps, so that all minions with the same rights share the last answer.
#[derive(Hash)]
pub enum Query {
    /// The ACLs of the entries that a `mine.get` would give, each once, as `[expression, type]`.
    Acls(Selection),
    /// Those of these ACLs that admit a minion.
    Admitting { acls: Vec<TargetText>, minion: Text },
    /// What `mine.get` gives to a minion that these ACLs admit.
    Entries { selection: Selection, admitting: Vec<TargetText> },
    /// What `cache.grains` gives.
    Grains(TargetText),
}

#[derive(Clone, Hash)]
pub struct Selection {
    target: TargetText,
    functions: Vec<Text>,
    /// Whether the answer has a mapping for each function, as it does if a call names several.
    is_by_function: bool,
}

/// A target and its type, such as `grain`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TargetText {
    expression: Text,
    kind: Text,
}

impl Key for Query {
    type Answer = Value;
    const IS_WATCHED: bool = true;
}

/// The kinds of data that a master keeps for each minion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Bank {
    Mine,
    Grains,
    Pillar,
}

type Ids = Arc<BTreeSet<Text>>;

/// A copy of the master's cache.
trait MasterCache {
    fn version(&self) -> u64;
    fn accepted(&mut self) -> Result<Ids, Diagnostic>;
    /// The minions that have cached grains.
    fn cached(&mut self) -> Result<Ids, Diagnostic>;
    /// A minion's data, or null. `id` must come from one of the two lists.
    fn entry(&mut self, bank: Bank, id: &str) -> Result<Value, Diagnostic>;
}

pub struct Mine {
    /// This is used if `mine_masters` names any.
    received: Arc<ReceivedCaches>,
    /// Nothing is read or watched until a pillar asks for the mine.
    files: Mutex<CacheFiles>,
    /// Each query's last answer, with the version that it was worked out for.
    answers: SizedCache<Fingerprint, (u64, Value)>,
    outcomes: Outcomes,
}

impl Mine {
    pub fn new(received: Arc<ReceivedCaches>, follows_changes: bool) -> Self {
        let size_of = |_: &_, (_, answer): &(_, Value)| 64 + answer.weight(MAX_ANSWER_BYTES);
        Self {
            received,
            files: Mutex::new(CacheFiles::new(follows_changes)),
            answers: cache::sized(MAX_ANSWER_BYTES as u64, size_of),
            outcomes: Outcomes::default(),
        }
    }

    fn answer_from(
        &self,
        cache: &mut dyn MasterCache,
        query: &Query,
        view: &SourceView,
    ) -> Result<Value, Diagnostic> {
        let settings = &view.snapshot.config.settings;
        let id = Fingerprint::of((query, settings.fingerprint));
        let last = self.answers.get(&id);
        if let Some((_, answer)) = last.as_ref().filter(|(version, _)| *version == cache.version()) {
            return Ok(answer.clone());
        }
        let answer = query::answer(query, cache, settings)?;
        // An equal answer keeps its allocation, which makes comparing it cheap for every minion that has read it.
        let answer = last.map(|(_, last)| last).filter(|last| last.is_identical(&answer)).unwrap_or(answer);
        self.answers.insert(id, (cache.version(), answer.clone()));
        Ok(answer)
    }

    fn answer_from_received(&self, query: &Query, view: &SourceView) -> Result<Value, Diagnostic> {
        if !view.sources.snapshots.follows_changes() {
            let cause = "under `mine_masters` only the server has the mine; ask it, as with `pillard get`";
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Unsupported));
        }
        if view.is_without_valkey {
            return Err(unavailable("this replica is cut off from Valkey, which has the mine; ask another"));
        }
        self.answer_from(&mut *self.received.complete()?, query, view)
    }
}

impl Source for Mine {
    type Key = Query;
    const NAME: &'static str = "the mine";
    const FUNCTIONS: &'static [(&'static str, Function)] = &[("saltutil.runner", runners::run)];

    fn answer(&self, query: &Query, view: &SourceView) -> Result<Value, Diagnostic> {
        if self.received.has_masters() {
            return self.answer_from_received(query, view);
        }
        let location = Location::of(&view.snapshot.config)?;
        let name = location.cache.display().to_string();
        let mut files = self.files.lock();
        let answer = files.open(location).and_then(|cache| self.answer_from(cache, query, view));
        self.outcomes.note(&name, &answer);
        answer
    }

    fn version(&self) -> u64 {
        self.received.version() + self.files.lock().version_now()
    }

    fn health(&self, _: &Snapshot) -> Vec<Health> {
        if self.received.has_masters() { self.received.health() } else { self.outcomes.health("mine") }
    }
}
