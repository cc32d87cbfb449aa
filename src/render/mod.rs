//! Turns one file's text into data, once for all the minions that give it the same inputs.

mod context;
mod filters;
mod functions;
mod globals;
mod jinja;
mod pipeline;
mod predicates;
mod python;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use std::time::Duration;

use moka::sync::Cache;

use crate::inputs::{Inputs, Question};
use crate::source::File;
use crate::value::{Diagnostic, Exactly, Fingerprint, Map, Value};

/// A file to render, and the variables that do not come through [`Inputs`].
pub struct Job<'a> {
    pub file: &'a File,
    pub env: &'a str,
    /// Empty for a top file.
    pub sls: &'a str,
    /// From an `include`.
    pub defaults: Option<&'a Arc<Map>>,
}

/// Renders files, and remembers each result under the answers that led to it.
///
/// A render is deterministic, so its first question depends on the job alone, and each later one on
/// the answers so far. The memo is that decision tree: a step's key hashes the job and those answers.
pub struct Renderer {
    memo: Cache<Fingerprint, Step>,
    renders: AtomicU64,
}

#[derive(Clone)]
enum Step {
    Ask(Question),
    Done(Result<Value, Diagnostic>),
}

/// The size of the memo, by [`Step::weight`].
const MEMO_BYTES: u64 = 128 << 20;

/// Renders of a file's old versions are never asked for again, and go after this long.
const MEMO_IDLE: Duration = Duration::from_secs(3600);

impl Default for Renderer {
    fn default() -> Self {
        let memo = Cache::builder()
            .max_capacity(MEMO_BYTES)
            .time_to_idle(MEMO_IDLE)
            .weigher(|_, step: &Step| step.weight());
        // Steps for old versions of a file must make way for new ones, however popular they were.
        Self {
            memo: memo.eviction_policy(moka::policy::EvictionPolicy::lru()).build(),
            renders: AtomicU64::new(0),
        }
    }
}

impl Renderer {
    pub fn render(&self, inputs: &Rc<Inputs>, job: &Job) -> Result<Value, Diagnostic> {
        let defaults = job.defaults.cloned().map_or(Value::Null, Value::Map);
        let first =
            Fingerprint::of((job.file, job.env, job.sls, Exactly(&defaults), inputs.settings().fingerprint));
        let mut key = first;
        while let Some(step) = self.memo.get(&key) {
            match step {
                Step::Ask(question) => key = Fingerprint::of((key, inputs.replay(&question))),
                Step::Done(result) => return result,
            }
        }
        self.renders.fetch_add(1, Relaxed);
        let (result, reads) = inputs.recording(|| pipeline::run(inputs, job));
        if let Some(reads) = reads.filter(|reads| !reads.keys().any(Question::is_personal)) {
            let last = reads.into_iter().fold(first, |key, (question, answer)| {
                self.memo.insert(key, Step::Ask(question));
                Fingerprint::of((key, answer))
            });
            self.memo.insert(last, Step::Done(result.clone()));
        }
        result
    }

    /// How many files were really rendered, rather than found in the memo.
    pub fn renders(&self) -> u64 {
        self.renders.load(Relaxed)
    }
}

impl Step {
    /// About the bytes of memory that it takes.
    fn weight(&self) -> u32 {
        fn of(value: &Value) -> usize {
            match value {
                Value::Str(text) => 24 + text.len(),
                Value::List(list) => list.items.iter().map(of).sum::<usize>() + 64,
                Value::Map(map) => {
                    map.iter().map(|(key, value)| 48 + of(key) + of(value)).sum::<usize>() + 128
                }
                _ => 24,
            }
        }
        let data = if let Self::Done(Ok(data)) = self { of(data) } else { 0 };
        u32::try_from(256 + data).unwrap_or(u32::MAX)
    }
}
