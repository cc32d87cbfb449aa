//! Lets the renders of one template share the YAML that its literal text holds.
//!
//! A file that reads the minion's id is rendered for each minion, although most of its lines are the same for all. So
//! the reader keeps the entries that it has read from within one piece of literal text, and skips over them the next
//! time. What a block entry means depends only on its own lines, on its column, and on the line that ends it.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::value::{Entry, Value};

/// A template can print any indentation before its literal text, and each gives other runs.
const MAX_RUNS: usize = 64;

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
    pub entries: Vec<(Value, Entry)>,
    /// How far it is from the first key to the start of the line after the entries.
    pub bytes: usize,
    pub lines: u32,
}

impl Runs {
    pub(super) fn get(&self, start: RunStart) -> Option<Arc<Run>> {
        self.0.read().get(&start).cloned()
    }

    /// Keeps a run unless another thread has just read the same, and gives the one that is kept.
    pub(super) fn insert(&self, start: RunStart, run: impl FnOnce() -> Run) -> Option<Arc<Run>> {
        let mut runs = self.0.write();
        (runs.len() < MAX_RUNS).then(|| runs.entry(start).or_insert_with(|| Arc::new(run())).clone())
    }
}
