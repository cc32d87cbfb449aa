//! Compiled pillars, each kept for as long as what it read stays the same.

use std::collections::{HashSet, VecDeque};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use moka::sync::Cache;
use parking_lot::Mutex;

use super::MinionId;
use super::events::Followers;
use super::readers::Readers;
use super::reports::Digest;
use crate::inputs::{Environments, GrainChoice, Read, Record, World};
use crate::meter::Turns;
use crate::pillar::{self, Refusal};
use crate::render::Renderer;
use crate::value::{Diagnostic, Fingerprint, Sharing, Value};

const MAX_PILLARS: u64 = 250_000;

/// Besides the default one. A minion that asks for ever new environments drops only its own pillars.
const MAX_OTHER_VARIANTS: usize = 16;

/// So that one minion cannot take all the Python workers, or start commands without end.
const COMPILES_PER_MINION: usize = 4;

/// A minion has a pillar for each way of asking.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    pub id: MinionId,
    pub environments: Environments,
    /// `None` for the grains that a read without `Grains-Digest` gets, whichever those are.
    pub named_report: Option<Digest>,
    /// For a preview, or a read that was cut off from Valkey. The background does not keep it up to date, and
    /// `/status` does not count it.
    pub is_transient: bool,
}

impl Variant {
    pub fn default_of(id: MinionId) -> Self {
        Self { id, environments: Environments::default(), named_report: None, is_transient: false }
    }

    fn is_default(&self) -> bool {
        self.environments == Environments::default() && self.named_report.is_none() && !self.is_transient
    }
}

/// The result of one compile.
pub struct Pillar {
    pub data: Result<Value, Refusal>,
    pub warnings: Vec<Diagnostic>,
    /// Hashes of the whole document in each format, worked out when first asked for.
    pub etags: [OnceLock<Fingerprint>; 2],
    pub record: Record,
    started: Instant,
    /// Another read of this minion has had its volatile values computed anew.
    is_superseded: AtomicBool,
}

impl Pillar {
    /// A volatile one may differ at each read, so it counts as changed when what is watched of it has.
    fn differs_from(&self, last: &Self, world: &World) -> bool {
        match (&last.data, &self.data) {
            _ if std::ptr::eq(self, last) => false,
            _ if self.record.fleeting.is_volatile() || last.record.fleeting.is_volatile() => {
                !last.record.holds_in(world)
            }
            (Ok(old), Ok(new)) => !old.is_identical(new),
            (old, new) => old.is_ok() != new.is_ok(),
        }
    }
}

/// The snapshot and the report that a pillar was last found to hold for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub generation: u64,
    pub report: Option<Digest>,
    /// The minion has, or may have, a report that Valkey has lost or cannot be asked for.
    pub is_report_missing: bool,
}

#[derive(Default)]
struct Slot {
    checked: Mutex<Option<(Moment, Arc<Pillar>)>>,
    /// Makes those who want the same compile wait for one.
    compiling: Mutex<()>,
    lacks_a_source: AtomicBool,
}

pub struct Pillars {
    slots: quick_cache::sync::Cache<Variant, Arc<Slot>>,
    /// Oldest first.
    other_variants: Cache<MinionId, Arc<Mutex<VecDeque<Variant>>>>,
    compiling: Turns<MinionId>,
    /// Most minions have the same, and so share one list.
    choices: Cache<Arc<[GrainChoice]>, Arc<[GrainChoice]>>,
    /// Likewise for what they have read, and for the mappings that merging has made.
    reads: quick_cache::sync::Cache<Arc<Read>, Arc<Read>>,
    sharing: Sharing,
    pub(super) readers: Mutex<Readers>,
    volatile_ttl: Duration,
    pub renderer: Arc<Renderer>,
    pub(super) followers: Followers,
    compiles: AtomicU64,
    /// Keeps a mistake that 10,000 minions share to one line of the log.
    recently_logged: Cache<Fingerprint, ()>,
}

impl Pillars {
    pub fn new(volatile_ttl: Duration) -> Self {
        Self {
            slots: quick_cache::sync::Cache::new(MAX_PILLARS as usize),
            other_variants: Cache::builder()
                .max_capacity(MAX_PILLARS)
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .build(),
            compiling: Turns::new(COMPILES_PER_MINION),
            choices: Cache::new(1024),
            reads: quick_cache::sync::Cache::new(8192),
            sharing: Sharing::default(),
            readers: Mutex::default(),
            volatile_ttl,
            renderer: pillar::new_renderer(),
            followers: Followers::default(),
            compiles: AtomicU64::new(0),
            recently_logged: Cache::builder()
                .max_capacity(10_000)
                .time_to_live(Duration::from_secs(600))
                .build(),
        }
    }

    /// The pillar, if it is known to hold at `moment` without looking at anything.
    pub fn if_checked(&self, variant: &Variant, moment: Moment) -> Option<Arc<Pillar>> {
        let (checked_at, pillar) = self.last(variant)?;
        (checked_at == moment && !self.has_expired(&pillar)).then_some(pillar)
    }

    /// The pillar last compiled, whether or not it still holds.
    pub fn last(&self, variant: &Variant) -> Option<(Moment, Arc<Pillar>)> {
        self.slots.get(variant)?.checked.lock().clone()
    }

    /// The pillar in `world`: the last one if it still holds, or else a new one.
    pub fn get(&self, variant: &Variant, world: &World, moment: Moment) -> Arc<Pillar> {
        let asked_at = Instant::now();
        let is_too_old = |pillar: &Pillar| {
            let is_volatile = pillar.record.fleeting.is_volatile();
            self.has_expired(pillar) || world.recomputes_volatile && is_volatile && pillar.started <= asked_at
        };
        let slot = self.slot(variant);
        // A volatile result that cannot be reused is not worth waiting for.
        let can_be_shared = !self.volatile_ttl.is_zero()
            || !slot.checked.lock().as_ref().is_some_and(|last| last.1.record.fleeting.is_volatile());
        let _turn = can_be_shared.then(|| slot.compiling.lock());
        let last = slot.checked.lock().clone();
        let pillar = match &last {
            // A read has overtaken the background while that waited for its turn.
            Some((checked_at, pillar))
                if world.is_unattended && checked_at.generation > moment.generation =>
            {
                pillar.clone()
            }
            Some((checked_at, pillar))
                if !is_too_old(pillar) && (*checked_at == moment || pillar.record.holds_in(world)) =>
            {
                pillar.clone()
            }
            _ => {
                let _turn = self.compiling.take_blocking(variant.id.clone());
                Arc::new(self.compile(world))
            }
        };
        if world.recomputes_volatile && !variant.is_transient {
            let others = self.variants_of(&variant.id).into_iter().filter_map(|other| self.last(&other));
            for (_, other) in others.filter(|(_, other)| other.started < pillar.started) {
                other.is_superseded.store(true, Relaxed);
            }
        }
        // Even from an older snapshot, a recomputed pillar has the newest volatile values, which later reads must get.
        if world.recomputes_volatile
            || last.as_ref().is_none_or(|last| last.0.generation <= moment.generation)
        {
            *slot.checked.lock() = Some((moment, pillar.clone()));
            if last.as_ref().is_none_or(|last| !Arc::ptr_eq(&last.1, &pillar)) {
                self.readers.lock().note(&variant.id, &pillar.record, moment.generation);
            }
            let is_news = || match &last {
                Some((_, last)) => pillar.differs_from(last, world),
                // A minion that has become known, and not just another way of asking.
                None => variant.is_default() && (world.grains.declared.is_some() || moment.report.is_some()),
            };
            if self.followers.exist() && is_news() {
                self.followers.tell(&variant.id);
            }
        }
        pillar
    }

    /// Nothing is compiled while a source is gone, so this is how followers hear of it.
    pub fn note_sources(&self, variant: &Variant, are_there: bool) {
        if self
            .slots
            .get(variant)
            .is_some_and(|slot| slot.lacks_a_source.swap(!are_there, Relaxed) == are_there)
        {
            self.followers.tell(&variant.id);
        }
    }

    pub fn variants(&self) -> impl Iterator<Item = Variant> {
        self.slots.iter().map(|(variant, _)| variant).filter(|variant| !variant.is_transient)
    }

    /// How many minions' last pillars did not compile, and how many lacked grains.
    pub fn count_refused(&self) -> (usize, usize) {
        let (mut failing, mut awaiting_grains) = (HashSet::new(), HashSet::new());
        for (variant, slot) in self.slots.iter().filter(|(variant, _)| !variant.is_transient) {
            let Some(last) = slot.checked.lock().clone() else { continue };
            match &last.1.data {
                Err(Refusal::CompileFailed(_)) if last.1.record.fleeting.is_interrupted() => {}
                Err(Refusal::CompileFailed(_) | Refusal::SourceUnavailable(_)) => {
                    _ = failing.insert(variant.id.clone())
                }
                Err(_) => _ = awaiting_grains.insert(variant.id.clone()),
                Ok(_) => {}
            }
        }
        (failing.len(), awaiting_grains.len())
    }

    pub fn variants_of(&self, id: &MinionId) -> Vec<Variant> {
        let others = self.other_variants.get(id).map(|others| others.lock().clone()).unwrap_or_default();
        [Variant::default_of(id.clone())].into_iter().chain(others).collect()
    }

    pub fn forget(&self, id: &MinionId) {
        self.variants_of(id).iter().for_each(|variant| drop(self.slots.remove(variant)));
        self.other_variants.invalidate(id);
    }

    pub fn compiles(&self) -> u64 {
        self.compiles.load(Relaxed)
    }

    fn slot(&self, variant: &Variant) -> Arc<Slot> {
        let mut is_new = false;
        let Ok(slot) = self.slots.get_or_insert_with(variant, || {
            is_new = true;
            Ok::<_, Infallible>(Arc::default())
        });
        if is_new && !variant.is_default() {
            let others = self.other_variants.get_with_by_ref(&variant.id, Arc::default);
            let mut others = others.lock();
            others.retain(|other| other != variant);
            others.push_back(variant.clone());
            if others.len() > MAX_OTHER_VARIANTS {
                others.pop_front().inspect(|oldest| drop(self.slots.remove(oldest)));
            }
        }
        slot
    }

    fn has_expired(&self, pillar: &Pillar) -> bool {
        // A command that failed is tried again at once, so that its fix shows on the next read.
        let fleeting = &pillar.record.fleeting;
        let is_too_old =
            || pillar.is_superseded.load(Relaxed) || pillar.started.elapsed() >= self.volatile_ttl;
        fleeting.is_volatile() && (fleeting.is_spent() || pillar.data.is_err() || is_too_old())
    }

    fn compile(&self, world: &World) -> Pillar {
        self.compiles.fetch_add(1, Relaxed);
        let started = Instant::now();
        let mut compiled = pillar::compile(world, &self.renderer);
        let choices = &mut compiled.record.choices;
        *choices = self.choices.get_with_by_ref(choices, || choices.clone());
        compiled.record.share_reads(&|read| match self.reads.get(read) {
            Some(known) => *read = known,
            None => self.reads.insert(read.clone(), read.clone()),
        });
        compiled.pillar.iter_mut().for_each(|data| self.sharing.share_all(data));
        let data = match compiled.pillar {
            _ if let Some(cause) = &compiled.record.fleeting.unfinished_file => {
                let cause = Diagnostic::clone(cause);
                self.log("a file is not finished", &cause, world);
                Err(Refusal::SourceUnavailable(cause))
            }
            _ if !compiled.record.unknown_grains.is_empty() => {
                Err(Refusal::GrainsRequired(compiled.record.unknown_grains.clone()))
            }
            result if compiled.record.fleeting.is_interrupted() => result.map_err(Refusal::CompileFailed),
            result => result
                .inspect_err(|error| self.log("a pillar does not compile", error, world))
                .map_err(Refusal::CompileFailed),
        };
        compiled
            .warnings
            .iter()
            .for_each(|warning| self.log("a pillar compiles with a warning", warning, world));
        Pillar {
            data,
            warnings: compiled.warnings,
            etags: Default::default(),
            record: compiled.record,
            started,
            is_superseded: AtomicBool::new(false),
        }
    }

    /// The cause can hold names that were made from values, so only the place is logged.
    fn log(&self, event: &str, diagnostic: &Diagnostic, world: &World) {
        let place = diagnostic.place();
        if self.recently_logged.entry(Fingerprint::of((event, &place))).or_insert(()).is_fresh() {
            tracing::warn!(minion = world.grains.id.as_str(), place, "{event}; /status has the cause");
        }
    }
}
