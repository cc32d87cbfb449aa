//! The list of sources. Each has its own type of key, so the list holds them behind a trait without that type.

use std::any::{Any, TypeId};
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Health, Snapshot, Source, SourceStatus, SourceView, SyncRequest, Synced, Unverified};
use crate::compiler::functions::Function;
use crate::compiler::{ExtPillarFunction, SdbDriver};
use crate::scheduler;
use crate::scheduler::Queue;
use crate::value::{Diagnostic, ErrorKind, Fingerprint};

#[derive(Default)]
pub(super) struct Registry {
    entries: Vec<Entry>,
    /// Each function with its name, paired with its source's [`Source::REQUIRED_OPTION`].
    pub functions: Vec<(Option<&'static str>, (&'static str, Function))>,
    pub sdb_drivers: Vec<(&'static str, SdbDriver)>,
    pub ext_pillars: Vec<(&'static str, ExtPillarFunction)>,
}

pub(super) struct Entry {
    pub name: &'static str,
    key_type: TypeId,
    source: Arc<dyn AnySource>,
    /// Where compiles wait for this source, if they ever do.
    queue: Option<Arc<Queue>>,
}

impl Registry {
    pub fn add(&mut self, source: impl Source) {
        self.add_shared(Arc::new(source));
    }

    pub fn add_shared<S: Source>(&mut self, source: Arc<S>) {
        let queue = source.max_waiting_compiles().map(|threads| Queue::new(S::NAME, threads));
        self.entries.push(Entry { name: S::NAME, key_type: TypeId::of::<S::Key>(), source, queue });
        self.functions.extend(S::FUNCTIONS.iter().map(|function| (S::REQUIRED_OPTION, *function)));
        self.sdb_drivers.extend(S::SDB_DRIVERS);
        self.ext_pillars.extend(S::EXT_PILLARS);
    }

    pub fn all(&self) -> impl Iterator<Item = &dyn AnySource> {
        self.entries.iter().map(|entry| &*entry.source)
    }

    /// The source that answers keys of this type.
    pub fn find(&self, key: &dyn Any) -> Result<&Entry, Diagnostic> {
        self.entries.iter().find(|entry| entry.key_type == key.type_id()).ok_or_else(no_source)
    }
}

impl Entry {
    /// Frees the compile's place in the pool, if this source may keep it waiting.
    pub fn move_to_queue(&self) -> Result<(), Diagnostic> {
        Ok(self.queue.as_ref().map_or(Ok(()), scheduler::move_to)?)
    }

    pub fn answer(&self, key: &dyn Any, view: &SourceView) -> Result<Box<dyn Any>, Diagnostic> {
        self.move_to_queue()?;
        self.source.answer(key, view)
    }
}

fn no_source() -> Diagnostic {
    Diagnostic::new("no source answers this key; add its source in `Sources::new`")
        .with_kind(ErrorKind::Internal)
}

/// [`Source`], as a trait object.
pub(super) trait AnySource: Send + Sync {
    fn answer(&self, key: &dyn Any, view: &SourceView) -> Result<Box<dyn Any>, Diagnostic>;
    fn sync<'a>(
        &'a self,
        request: &'a SyncRequest<'a>,
        synced: &'a mut Arc<Synced>,
    ) -> BoxFuture<'a, Result<Vec<Unverified>, Diagnostic>>;
    fn is_synced(&self, request: &SyncRequest, snapshot: &Snapshot) -> bool;
    fn outages(&self, request: &SyncRequest, snapshot: &Snapshot) -> Vec<Fingerprint>;
    fn version(&self) -> u64;
    fn renew(&self);
    fn is_ready(&self, snapshot: &Snapshot) -> bool;
    fn health(&self, snapshot: &Snapshot) -> Vec<Health>;
    fn status(&self, view: &SourceView) -> Vec<SourceStatus>;
}

impl<S: Source> AnySource for S {
    fn answer(&self, key: &dyn Any, view: &SourceView) -> Result<Box<dyn Any>, Diagnostic> {
        Ok(Box::new(Source::answer(self, key.downcast_ref().ok_or_else(no_source)?, view)?))
    }

    fn sync<'a>(
        &'a self,
        request: &'a SyncRequest<'a>,
        synced: &'a mut Arc<Synced>,
    ) -> BoxFuture<'a, Result<Vec<Unverified>, Diagnostic>> {
        Box::pin(Source::sync(self, request, synced))
    }

    fn is_synced(&self, request: &SyncRequest, snapshot: &Snapshot) -> bool {
        Source::is_synced(self, request, snapshot)
    }

    fn outages(&self, request: &SyncRequest, snapshot: &Snapshot) -> Vec<Fingerprint> {
        Source::outages(self, request, snapshot)
    }

    fn version(&self) -> u64 {
        Source::version(self)
    }

    fn renew(&self) {
        Source::renew(self);
    }

    fn is_ready(&self, snapshot: &Snapshot) -> bool {
        Source::is_ready(self, snapshot)
    }

    fn health(&self, snapshot: &Snapshot) -> Vec<Health> {
        Source::health(self, snapshot)
    }

    fn status(&self, view: &SourceView) -> Vec<SourceStatus> {
        Source::status(self, view)
    }
}
