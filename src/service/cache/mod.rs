//! Compiled pillars, each kept for as long as its dependencies get the same answers.
//!
//! An entry is never invalidated from outside. It notes the snapshot and the grains report for which it was last
//! verified, and whoever needs it for others checks its dependencies again. So a change that nobody has been told
//! of cannot leave a stale pillar behind.
//!
//! That check has three steps, from cheap to costly. The entry may be verified for this very snapshot. If not, the
//! snapshot's list of recent changes may show that none concerns it. Only then is each dependency asked again.

mod compiler;
mod pillar;
mod reverse_deps;

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tracing::debug;

use self::compiler::Compiler;
pub use self::pillar::{Pillar, Reuse};
use self::reverse_deps::ReverseDeps;
use super::grains::Digest;
use crate::compiler::inputs::{Environments, InputKey};
use crate::compiler::render::Renderer;
use crate::compiler::{CompileContext, Refusal};
use crate::scheduler;
use crate::sources::Snapshot;
use crate::value::MinionId;

const MAX_PILLARS: usize = 250_000;

/// Besides its default one. A minion that asks for ever new environments drops only its own pillars.
const MAX_OTHER_KEYS: usize = 16;

/// A compile of the same pillar that takes longer than this is a heavy one.
const SHORT_WAIT: Duration = Duration::from_millis(20);

/// A minion has a pillar for each way of asking.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PillarKey {
    pub id: MinionId,
    pub environments: Environments,
    /// `None` for the grains that a read without `Grains-Digest` gets, whichever those are.
    pub named_report: Option<Digest>,
    /// For a preview, or a read that could not ask Valkey. The background does not keep it up to date, and
    /// `/status` does not count it.
    pub is_transient: bool,
}

impl PillarKey {
    pub fn default_of(id: MinionId) -> Self {
        Self { id, environments: Environments::default(), named_report: None, is_transient: false }
    }

    pub fn is_default(&self) -> bool {
        self.environments == Environments::default() && self.named_report.is_none() && !self.is_transient
    }
}

/// The snapshot and the grains report for which a pillar was last found to be valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct VerifiedAt {
    pub generation: u64,
    pub report: Option<Digest>,
    /// The minion has, or may have, a report that Valkey has lost or cannot be asked for.
    pub is_report_missing: bool,
}

pub struct Update {
    pub pillar: Arc<Pillar>,
    pub was_compiled: bool,
    /// Whether it has replaced a different pillar, or is the first of a minion that has become known.
    pub has_changed: bool,
}

#[derive(Default)]
struct Slot {
    verified: Mutex<Option<(VerifiedAt, Arc<Pillar>)>>,
    /// Keeps a read and the background from compiling the same pillar at once. A read lets go of it when it starts
    /// to wait for a source, so that a hung command does not hold up the background or `/status`.
    compiling: Arc<Mutex<()>>,
    lacks_a_source: AtomicBool,
    /// How often the background has compiled it since it was last read.
    unread_compiles: AtomicU8,
}

pub struct PillarCache {
    slots: Cache<PillarKey, Arc<Slot>>,
    /// Each minion's keys besides the default one, oldest first.
    other_keys: Cache<MinionId, Arc<Mutex<VecDeque<PillarKey>>>>,
    pub reverse_deps: Mutex<ReverseDeps>,
    compiler: Compiler,
}

impl Default for PillarCache {
    fn default() -> Self {
        Self {
            slots: Cache::new(MAX_PILLARS),
            other_keys: Cache::new(MAX_PILLARS),
            reverse_deps: Mutex::default(),
            compiler: Compiler::default(),
        }
    }
}

impl PillarCache {
    /// The pillar for a read, if it is known to be valid without asking its dependencies.
    pub fn get_if_valid(
        &self,
        key: &PillarKey,
        at: VerifiedAt,
        snapshot: &Snapshot,
        reuse: Reuse,
    ) -> Option<Arc<Pillar>> {
        let slot = self.slots.get(key)?;
        let mut verified = slot.verified.lock();
        let (last_at, pillar) = verified.as_mut()?;
        if pillar.has_lookups || pillar.has_expired(reuse) {
            return None;
        }
        if *last_at != at {
            let has_same_grains = VerifiedAt { generation: at.generation, ..*last_at } == at;
            if !has_same_grains
                || !snapshot.is_unchanged_for(last_at.generation, &pillar.dependencies, &key.environments)
            {
                return None;
            }
            *last_at = at;
        }
        slot.unread_compiles.store(0, Relaxed);
        Some(pillar.clone())
    }

    /// The pillar last compiled, whether or not it is still valid.
    pub fn last(&self, key: &PillarKey) -> Option<(VerifiedAt, Arc<Pillar>)> {
        self.slots.get(key)?.verified.lock().clone()
    }

    /// A volatile pillar as it was last read, if nothing that can be watched has changed since.
    pub fn as_last_read(&self, key: &PillarKey, context: &CompileContext) -> Option<Arc<Pillar>> {
        let (_, pillar) = self.last(key)?;
        let is_volatile = pillar.is_volatile() && !pillar.dependencies.volatility.is_snapshot_outdated;
        (is_volatile && pillar.dependencies.is_valid_in(context)).then_some(pillar)
    }

    /// Whether another's compile of this pillar is worth waiting for. A volatile one is not, unless it may be reused.
    pub fn may_share_next_compile(&self, key: &PillarKey, reuse: Reuse) -> bool {
        !reuse.volatile_max_age.is_zero() || !self.last(key).is_some_and(|(_, pillar)| pillar.is_volatile())
    }

    /// The last pillar if it is valid in `context`, and otherwise a new one. Either is stored as verified `at`.
    pub fn validate_or_compile(
        &self,
        key: &PillarKey,
        context: &CompileContext,
        at: VerifiedAt,
        reuse: Reuse,
    ) -> Result<Update, Refusal> {
        let slot = self.slot(key);
        let _compiling = slot.lock_for_compile()?;
        let last = slot.verified.lock().clone();
        let is_valid = |(last_at, pillar): &&(VerifiedAt, Arc<Pillar>)| {
            if context.is_background && pillar.needs_no_refresh(*last_at, at) {
                return true;
            }
            let is_verified = *last_at == at && !pillar.has_lookups;
            !pillar.has_expired(reuse) && (is_verified || pillar.dependencies.is_valid_in(context))
        };
        let valid = last.as_ref().filter(is_valid).map(|(_, pillar)| pillar.clone());
        let last = last.map(|(_, pillar)| pillar);
        let was_compiled = valid.is_none();
        let pillar = match valid {
            Some(pillar) => pillar,
            None => Arc::new(self.compiler.compile(context, last.as_deref())?),
        };
        if was_compiled {
            debug!(
                minion = context.is_background.then(|| context.id()),
                because = why_compiled(last.as_deref(), context),
                is_refused = pillar.data.is_err(),
                "compiled the pillar{}",
                if context.is_background { " ahead of its next read" } else { "" }
            );
        } else if !context.is_background {
            debug!("each dependency has the same answer, so the cached pillar is valid");
        }
        if !context.is_background {
            slot.unread_compiles.store(0, Relaxed);
        }
        if reuse.recomputes_since.is_some() && !key.is_transient {
            self.supersede_older_than(&pillar, &key.id);
        }
        let is_stored = slot.store(at, &pillar, |stored_at, stored| {
            // A read that has ended meanwhile ran the commands at which the background has stopped.
            let is_from_a_read =
                || context.is_background && !last.as_ref().is_some_and(|last| Arc::ptr_eq(last, stored));
            // Even from an older snapshot, a recomputed pillar has the newest volatile values, which later reads must get.
            reuse.recomputes_since.is_none()
                && (stored_at.generation > at.generation || stored_at == at && is_from_a_read())
        });
        if is_stored && was_compiled {
            self.reverse_deps.lock().note(&key.id, &pillar.dependencies, at.generation);
        }
        let is_news = || match &last {
            Some(last) => pillar.differs_from(last, context),
            // The first pillar is news if a minion has become known, and not if this is just another way of asking.
            None => key.is_default() && (context.grains.declared.is_some() || at.report.is_some()),
        };
        Ok(Update { has_changed: is_stored && was_compiled && is_news(), was_compiled, pillar })
    }

    /// Counts a compile that no read has asked for, and gives how many there have been since the last read.
    pub fn count_unread_compile(&self, key: &PillarKey) -> u8 {
        self.slots.get(key).map_or(0, |slot| slot.unread_compiles.fetch_add(1, Relaxed).saturating_add(1))
    }

    /// Notes whether the pillar's sources are there, and says whether that has changed. Nothing is compiled
    /// while one is missing, so this is how subscribers hear of it.
    pub fn note_sources(&self, key: &PillarKey, are_there: bool) -> bool {
        self.slots.get(key).is_some_and(|slot| slot.lacks_a_source.swap(!are_there, Relaxed) == are_there)
    }

    /// All keys but the transient ones.
    pub fn keys(&self) -> impl Iterator<Item = PillarKey> {
        self.slots.iter().map(|(key, _)| key).filter(|key| !key.is_transient)
    }

    pub fn keys_of(&self, id: &MinionId) -> Vec<PillarKey> {
        let others = self.other_keys.get(id).map(|others| others.lock().clone()).unwrap_or_default();
        [PillarKey::default_of(id.clone())].into_iter().chain(others).collect()
    }

    pub fn remove(&self, key: &PillarKey) {
        self.slots.remove(key);
        if let Some(others) = self.other_keys.get(&key.id) {
            others.lock().retain(|other| other != key);
        }
    }

    pub fn remove_minion(&self, id: &MinionId) {
        for key in self.keys_of(id) {
            self.slots.remove(&key);
        }
        self.other_keys.remove(id);
    }

    /// Counts minions by how their last compiles ended. Nothing is compiled for this.
    pub fn count_refusals(&self) -> RefusalCounts {
        let [mut failing, mut awaiting_grains, mut not_checked] = <[HashSet<_>; 3]>::default();
        for (key, slot) in self.slots.iter().filter(|(key, _)| !key.is_transient) {
            let Some((_, pillar)) = slot.verified.lock().clone() else { continue };
            if pillar.failure().is_some() {
                failing.insert(key.id);
            } else if pillar.deferred_at().is_some() {
                not_checked.insert(key.id);
            } else if let Err(Refusal::GrainsRequired(_)) = pillar.data {
                awaiting_grains.insert(key.id);
            }
        }
        RefusalCounts {
            failing: failing.len(),
            awaiting_grains: awaiting_grains.len(),
            not_checked: not_checked.len(),
        }
    }

    pub fn compiles(&self) -> u64 {
        self.compiler.compiles()
    }

    pub fn renderer(&self) -> &Renderer {
        &self.compiler.renderer
    }

    /// After a read has had volatile values computed anew, the minion's other pillars must not give older ones.
    fn supersede_older_than(&self, pillar: &Pillar, id: &MinionId) {
        for (_, other) in self.keys_of(id).iter().filter_map(|key| self.last(key)) {
            if other.started < pillar.started {
                other.is_superseded.store(true, Relaxed);
            }
        }
    }

    fn slot(&self, key: &PillarKey) -> Arc<Slot> {
        let mut is_new = false;
        let Ok(slot) = self.slots.get_or_insert_with(key, || {
            is_new = true;
            Ok::<_, Infallible>(Arc::default())
        });
        if is_new && !key.is_default() {
            let Ok(others) =
                self.other_keys.get_or_insert_with(&key.id, || Ok::<_, Infallible>(Arc::default()));
            let mut others = others.lock();
            others.retain(|other| other != key);
            others.push_back(key.clone());
            if others.len() > MAX_OTHER_KEYS
                && let Some(oldest) = others.pop_front()
            {
                self.slots.remove(&oldest);
            }
        }
        slot
    }
}

pub struct RefusalCounts {
    pub failing: usize,
    pub awaiting_grains: usize,
    pub not_checked: usize,
}

impl Slot {
    /// A long wait must not keep a place in the compile pool.
    fn lock_for_compile(&self) -> Result<impl Drop + use<>, Refusal> {
        let guard = match self.compiling.try_lock_arc_for(SHORT_WAIT) {
            Some(guard) => guard,
            None => {
                scheduler::move_to_heavy_queue()
                    .map_err(|requeued| Refusal::NotAttempted(requeued.into()))?;
                self.compiling.lock_arc()
            }
        };
        Ok(scheduler::hold_until_wait(guard))
    }

    /// Stores the pillar unless the slot has a better one, and says whether it did.
    fn store(
        &self,
        at: VerifiedAt,
        pillar: &Arc<Pillar>,
        is_better: impl Fn(VerifiedAt, &Arc<Pillar>) -> bool,
    ) -> bool {
        let mut verified = self.verified.lock();
        if verified.as_ref().is_some_and(|(stored_at, stored)| is_better(*stored_at, stored)) {
            return false;
        }
        *verified = Some((at, pillar.clone()));
        true
    }
}

/// For the debug log. It names no file or key, because such a name may have been made from a value.
fn why_compiled(last: Option<&Pillar>, context: &CompileContext) -> &'static str {
    let Some(last) = last else { return "it was not in the cache" };
    match last.dependencies.first_changed(context) {
        Some(InputKey::Key(..) | InputKey::Whole(_)) => "a grain or an option has changed",
        Some(InputKey::Lookup(_)) => "a source has given another answer",
        Some(_) => "a file has changed",
        None if last.is_volatile() => "it is volatile",
        None => "the configuration, a git remote or a nested pillar has changed",
    }
}
