//! The result of one compile, as the cache keeps it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::VerifiedAt;
use crate::compiler::inputs::InputKey;
use crate::compiler::{CompileContext, Compiled, Dependencies, Refusal};
use crate::service::rollout::SightingLink;
use crate::sources::Synced;
use crate::value::{Diagnostic, ErrorKind, ExactHash, Fingerprint, Format, Value};

pub struct Pillar {
    pub data: Result<Value, Refusal>,
    pub warnings: Vec<Diagnostic>,
    pub dependencies: Dependencies,
    /// Hashes of the whole document in each format, worked out when they are first asked for.
    pub etags: [OnceLock<Fingerprint>; 2],
    revision: OnceLock<Fingerprint>,
    pub(in crate::service) sighting: SightingLink,
    /// Whether it depends on a source that each read has to ask again.
    pub has_lookups: bool,
    /// When the compile began, which is as old as its volatile values can be.
    pub started: Instant,
    /// Another read of this minion has had its volatile values computed anew.
    pub(super) is_superseded: AtomicBool,
    /// The last [`Synced::version`] whose pending writes were found not to concern this pillar.
    clear_of_writes_in: AtomicU64,
}

/// How old the volatile values of a cached pillar may be for one read.
#[derive(Clone, Copy)]
pub struct Reuse {
    pub volatile_max_age: Duration,
    /// The read wants values that were computed after this instant, whatever their age.
    pub recomputes_since: Option<Instant>,
}

impl Pillar {
    pub fn new(Compiled { pillar, dependencies, warnings }: Compiled, started: Instant) -> Self {
        let data = match &dependencies.volatility.unavailable {
            // The compile's own error has the line and the function too, unless a template has swallowed it.
            Some(cause) => Err(Refusal::SourceUnavailable(
                pillar
                    .err()
                    .filter(|error| error.kind == ErrorKind::SourceUnavailable)
                    .unwrap_or(Diagnostic::clone(cause)),
            )),
            None if !dependencies.unknown_grains.is_empty() => {
                Err(Refusal::GrainsRequired(dependencies.unknown_grains.clone()))
            }
            None => pillar.map_err(Refusal::CompileFailed),
        };
        let has_lookups = dependencies.keys().any(|key| matches!(key, InputKey::Lookup(_)));
        Self {
            data,
            warnings,
            dependencies,
            etags: Default::default(),
            revision: OnceLock::new(),
            sighting: SightingLink::default(),
            has_lookups,
            started,
            is_superseded: AtomicBool::new(false),
            clear_of_writes_in: AtomicU64::new(u64::MAX),
        }
    }

    /// Whether it depends on a source that follows its own changes, which make no new snapshot.
    pub fn has_watched_lookups(&self) -> bool {
        self.has_lookups
            && self.dependencies.keys().any(|key| matches!(key, InputKey::Lookup(it) if it.is_watched))
    }

    pub fn is_volatile(&self) -> bool {
        self.dependencies.volatility.is_volatile()
    }

    /// Why it does not compile. A compile that was stopped early, or lacks grains, has found no mistake.
    pub fn failure(&self) -> Option<&Diagnostic> {
        match &self.data {
            Err(Refusal::CompileFailed(_)) if self.dependencies.volatility.is_interrupted() => None,
            Err(Refusal::CompileFailed(cause) | Refusal::SourceUnavailable(cause)) => Some(cause),
            _ => None,
        }
    }

    /// Where a compile in the background stopped, so that what comes after has not been checked.
    pub fn deferred_at(&self) -> Option<&Diagnostic> {
        match &self.data {
            Err(Refusal::CompileFailed(cause)) if self.dependencies.volatility.is_deferred => Some(cause),
            _ => None,
        }
    }

    /// The hash of the whole document in a format, if there is one and the format can hold it.
    pub fn hash(&self, format: Format) -> Option<Fingerprint> {
        let cached = &self.etags[format as usize];
        cached.get().copied().or_else(|| {
            let encoded = format.encode(self.data.as_ref().ok()?).ok()?;
            Some(*cached.get_or_init(|| Fingerprint::of_bytes(&encoded)))
        })
    }

    /// Changes when anything that the compile read does.
    pub fn revision(&self) -> Fingerprint {
        *self.revision.get_or_init(|| match &self.data {
            // Volatile inputs have no version, so what was made of them stands in for one.
            Ok(data) if self.is_volatile() => {
                Fingerprint::of((self.dependencies.revision(), ExactHash(data)))
            }
            _ => self.dependencies.revision(),
        })
    }

    /// Whether no file that is being saved could change this pillar.
    pub fn is_clear_of_pending_writes(&self, synced: &Synced) -> bool {
        if synced.pending_writes.is_empty() || Some(self.clear_of_writes_in.load(Relaxed)) == synced.version {
            return true;
        }
        let is_clear =
            !synced.pending_writes.iter().any(|it| it.may_affect(&self.dependencies, &synced.snapshot));
        if is_clear && let Some(version) = synced.version {
            self.clear_of_writes_in.store(version, Relaxed);
        }
        is_clear
    }

    /// Whether the background has nothing to do for this pillar, which was verified at `last_at`: that is the state
    /// which it is to check, or a read has overtaken it.
    pub fn needs_no_refresh(&self, last_at: VerifiedAt, wanted: VerifiedAt) -> bool {
        let is_complete = !self.has_lookups && !self.dependencies.volatility.is_snapshot_outdated;
        (last_at == wanted && is_complete) || last_at.generation > wanted.generation
    }

    /// Whether its volatile values, if it has any, are too old for this read.
    pub(super) fn has_expired(&self, reuse: Reuse) -> bool {
        // A command that failed is tried again at once, so that its fix shows on the next read.
        self.is_volatile()
            && (self.dependencies.volatility.must_recompile()
                || self.data.is_err()
                || self.is_superseded.load(Relaxed)
                || self.started.elapsed() >= reuse.volatile_max_age
                || reuse.recomputes_since.is_some_and(|since| self.started <= since))
    }

    /// Whether to tell subscribers that this has replaced `last`. A volatile pillar may differ at each read, so
    /// it counts as changed only when one of its dependencies has.
    pub(super) fn differs_from(&self, last: &Self, context: &CompileContext) -> bool {
        match (&last.data, &self.data) {
            _ if self.is_volatile() || last.is_volatile() => !last.dependencies.is_valid_in(context),
            (Ok(old), Ok(new)) => !old.is_identical(new),
            (old, new) => old.is_ok() != new.is_ok(),
        }
    }
}
