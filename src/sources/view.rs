//! The sources as one read sees them: the compiler's [`View`].

use std::any::Any;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Freshness, Snapshot, Sources, Synced};
use crate::compiler::functions::Function;
use crate::compiler::{ExtPillarFunction, LookedUp, LookupKey, SdbDriver, SiteFiles, View};
use crate::value::{Diagnostic, ErrorKind, Fingerprint};

/// A server makes one for each attempt at a compile, because it remembers what that compile has seen.
pub struct SourceView {
    pub sources: Arc<Sources>,
    pub snapshot: Arc<Snapshot>,
    freshness: Freshness,
    /// Valkey could not be asked for this read, so what replicas share may be out of date here.
    pub is_without_valkey: bool,
    /// The answers so far, so that checking a pillar and then compiling it asks for each key once.
    looked_up: Mutex<HashMap<Fingerprint, Result<LookedUp, Diagnostic>>>,
    /// The disk as the compile's last command left it, with the number of that command.
    pub(super) after_effects: Mutex<Option<(u32, Arc<Synced>)>>,
}

impl SourceView {
    pub fn new(sources: Arc<Sources>, snapshot: Arc<Snapshot>, freshness: Freshness) -> Self {
        Self {
            sources,
            snapshot,
            freshness,
            is_without_valkey: false,
            looked_up: Mutex::default(),
            after_effects: Mutex::default(),
        }
    }
}

impl View for SourceView {
    fn files(&self) -> SiteFiles<'_> {
        self.snapshot.files()
    }

    fn revision(&self) -> Fingerprint {
        self.snapshot.revision()
    }

    fn answer(&self, key: &dyn Any) -> Result<Box<dyn Any>, Diagnostic> {
        self.sources.registry.find(key)?.answer(key, self)
    }

    fn look_up(&self, key: &LookupKey) -> Result<LookedUp, Diagnostic> {
        if let Some(known) = self.looked_up.lock().get(&key.id) {
            return known.clone();
        }
        let source = self.sources.registry.find(&*key.key)?;
        let ask = |key: &LookupKey| {
            if !key.is_watched {
                tracing::debug!(source = source.name, "asking a source");
            }
            let answer = source.answer(&*key.key, self)?.downcast();
            let not_a_value = |_| Diagnostic::new("a look-up gave no value").with_kind(ErrorKind::Internal);
            answer.map(|value| *value).map_err(not_a_value)
        };
        let answer = self.sources.lookups.answer(key, self.freshness, || source.move_to_queue(), &ask);
        self.looked_up.lock().entry(key.id).or_insert(answer).clone()
    }

    fn ext_pillars(&self) -> &[(&str, ExtPillarFunction)] {
        &self.sources.registry.ext_pillars
    }

    fn functions(&self) -> Box<dyn Iterator<Item = (&str, Function)> + '_> {
        let is_set = |option: &str| self.snapshot.config.written.field(option).is_some();
        let all = self.sources.registry.functions.iter();
        Box::new(all.filter(move |(option, _)| option.is_none_or(is_set)).map(|(_, function)| *function))
    }

    fn sdb_drivers(&self) -> &[(&str, SdbDriver)] {
        &self.sources.registry.sdb_drivers
    }
}
