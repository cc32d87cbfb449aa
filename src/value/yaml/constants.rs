//! Lets the renders of one template share the YAML that its literal text holds.
//!
//! A file that reads the minion's id is rendered for each minion, although most of its lines are the same for all. So
//! the reader keeps the entries that it has read from within one piece of literal text, and skips over them the next
//! time. What a block entry means depends only on its own lines, on its column, and on the line that ends it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::value::{Entry, Map, Value};

/// A template can print any indentation before its literal text, and each gives other runs.
const MAX_RUNS: usize = 64;

/// Reading a shorter run again costs about as much as copying it.
pub(super) const MIN_RUN_BYTES: usize = 128;

/// A part of a document that is a piece of a template's literal text.
pub struct Constant {
    pub range: Range<usize>,
    pub runs: Arc<Runs>,
}

/// What has been read from one piece of literal text.
#[derive(Default)]
pub struct Runs(RwLock<HashMap<RunStart, Arc<Run>>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RunStart {
    /// Where the first key begins, from the start of the literal text.
    pub offset: usize,
    pub column: usize,
    pub is_ordered: bool,
}

/// Consecutive entries of a block mapping. They and the line after them lie within the literal text.
pub(super) struct Run {
    entries: Map,
    /// How far it is from the first key to the start of the line after the entries.
    pub bytes: usize,
    pub lines: u32,
    /// The first mapping that began with this run. The line that ends a run is often the mapping's last entry.
    first_mapping: OnceLock<Arc<Map>>,
}

impl Runs {
    pub(super) fn get(&self, start: RunStart) -> Option<Arc<Run>> {
        self.0.read().get(&start).cloned()
    }

    /// Keeps a run unless another thread has just read the same, and gives the one that is kept.
    pub(super) fn insert(&self, start: RunStart, run: Run) -> Arc<Run> {
        let mut runs = self.0.write();
        // The runs of the mappings inside this one will be skipped along with it.
        runs.retain(|other, _| !(start.offset + 1..start.offset + run.bytes).contains(&other.offset));
        if runs.len() == MAX_RUNS {
            return Arc::new(run);
        }
        runs.entry(start).or_insert_with(|| Arc::new(run)).clone()
    }
}

impl Run {
    pub fn new(entries: Map, bytes: usize, lines: u32) -> Self {
        Self { entries, bytes, lines, first_mapping: OnceLock::new() }
    }

    pub fn entries(&self) -> impl Iterator<Item = (Value, Entry)> {
        self.entries.entries().map(|(key, entry)| (key.clone(), entry.clone()))
    }

    /// The mapping of this run's entries and then `more`, or `None` if a key is in it twice.
    pub fn followed_by(&self, more: Vec<(Value, Entry)>) -> Option<Arc<Map>> {
        let len = self.entries.len() + more.len();
        if let Some(first) = self.first_mapping.get().filter(|first| first.len() == len) {
            let known = first.entries.as_slice()[self.entries.len()..].iter();
            if known.zip(&more).all(|(a, b)| a.0.is_identical(&b.0) && is_same_entry(a.1, &b.1)) {
                return Some(first.clone());
            }
        }
        // A clone has the hashes of the run's keys already.
        let mut map = self.entries.clone();
        map.entries.reserve_exact(more.len());
        map.entries.extend(more);
        let map = Some(Arc::new(map)).filter(|map| map.len() == len)?;
        self.first_mapping.get_or_init(|| map.clone());
        Some(map)
    }
}

/// Whether two entries have identical values, and the same origins at every depth.
fn is_same_entry(a: &Entry, b: &Entry) -> bool {
    a.origin == b.origin && is_same_value(&a.value, &b.value)
}

fn is_same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::List(a), Value::List(b)) => {
            a.items.len() == b.items.len() && a.items.iter().zip(&b.items).all(|(a, b)| is_same_value(a, b))
        }
        (Value::Map(a), Value::Map(b)) => {
            let is_same = |(a, b): ((&Value, &Entry), (&Value, &Entry))| {
                a.0.is_identical(b.0) && is_same_entry(a.1, b.1)
            };
            Arc::ptr_eq(a, b) || a.len() == b.len() && a.entries().zip(b.entries()).all(is_same)
        }
        _ => a.is_identical(b),
    }
}
