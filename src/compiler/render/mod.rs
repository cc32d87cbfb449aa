//! Turns one file's text into data, once for all the minions that give it the same inputs.

pub(super) mod bridge;
pub mod context;
mod gpg;
pub(super) mod pipeline;
pub(super) mod timestamp;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

pub use self::gpg::decrypt_tree;
pub use self::pipeline::apply_renderer;
use super::inputs::{InputKey, Inputs};
use crate::jinja::python::budget;
use crate::limits;
use crate::limits::Exceeded;
use crate::tree::{CacheItem, File, FileScopedCache};
use crate::value::{Diagnostic, ErrorKind, Exactly, Fingerprint, Map, Value};

/// A file to render, and the variables that do not come through [`Inputs`].
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub file: &'a File,
    pub env: &'a str,
    /// Empty for a top file.
    pub sls: &'a str,
    /// From an `include`. A render that changes a list or dict in them puts the new ones here.
    pub defaults: Option<&'a RefCell<Arc<Map>>>,
    pub role: Role<'a>,
}

/// What a file is to Salt, which decides its renderers, its variables and where its imports come from.
#[derive(Clone, Copy, Hash)]
pub enum Role<'a> {
    /// A top file or an SLS file.
    Pillar,
    /// Given to `slsutil.renderer`. Like the next, it imports from `file_roots` and may give text.
    Called(Renderers<'a>),
    /// A template in a `file_tree`.
    TreeFile(Renderers<'a>),
    /// The list of a stack's files.
    StackConfig,
    StackFile {
        config: &'a str,
    },
}

/// The renderers of a file without a shebang, and those that a shebang may name.
#[derive(Clone, Copy, Hash)]
pub struct Renderers<'a> {
    pub default: &'a str,
    /// Empty allows all.
    pub allowed: &'a [String],
    pub forbidden: &'a [String],
}

impl<'a> Job<'a> {
    pub fn new(file: &'a File, env: &'a str, role: Role<'a>) -> Self {
        Self { file, env, sls: "", defaults: None, role }
    }
}

/// Compiles a whole pillar, for `pillar.items()`.
pub type Compile = fn(&Rc<Inputs>, &Arc<Renderer>) -> Result<Arc<Map>, Diagnostic>;

/// Renders files, and remembers each result under the answers that led to it.
///
/// A render is deterministic, so its first question depends on the job alone, and each later one on
/// the answers so far. The memo is that decision tree: a step's key hashes the job and those answers.
pub struct Renderer {
    memo: FileScopedCache<Arc<Memo>>,
    renders: AtomicU64,
    memo_hits: AtomicU64,
    pub(super) compile: Compile,
}

struct Memo {
    step: Step,
    files: Arc<[Weak<()>]>,
}

enum Step {
    Ask(InputKey),
    Done(Rendered),
}

#[derive(Clone)]
pub struct Rendered {
    pub data: Result<Value, Diagnostic>,
    /// Of the data, by [`Value::weight`].
    pub weight: usize,
    pub warnings: Vec<Diagnostic>,
}

/// The most that the files of one pillar may give, by [`Value::weight`].
pub const MAX_PILLAR_BYTES: usize = 256 << 20;

const MEMO_BYTES: u64 = 128 << 20;

impl Renderer {
    pub fn new(compile: Compile) -> Arc<Self> {
        let memo = FileScopedCache::new(MEMO_BYTES);
        Arc::new(Self { memo, renders: AtomicU64::new(0), memo_hits: AtomicU64::new(0), compile })
    }

    pub fn render(self: &Arc<Self>, inputs: &Rc<Inputs>, job: &Job) -> Rendered {
        let defaults_now =
            || job.defaults.map_or(Value::Null, |defaults| Value::Map(defaults.borrow().clone()));
        let defaults = defaults_now();
        let first = Fingerprint::of((
            job.file,
            job.env,
            job.sls,
            Exactly(&defaults),
            job.role,
            inputs.config_fingerprint(),
        ));
        let (mut key, start) = (first, inputs.mark());
        while let Some(memo) = self.memo.get(&key) {
            match &memo.step {
                Step::Ask(input) => key = Fingerprint::of((key, inputs.replay(input))),
                Step::Done(rendered) => {
                    self.memo_hits.fetch_add(1, Relaxed);
                    return rendered.clone();
                }
            }
        }
        inputs.rewind(start);
        self.renders.fetch_add(1, Relaxed);
        let refusal = |limit: Exceeded| {
            Diagnostic::in_file(&job.file.name, limit.to_string()).with_kind(ErrorKind::LimitExceeded)
        };
        let run = || limits::file(|| budget::with_fresh(|| pipeline::run(self, inputs, job, &[])), refusal);
        let (data, render) = inputs.recording(Some(&job.file.name), None, run);
        let weight = data.as_ref().map_or(0, |data| data.weight(MAX_PILLAR_BYTES));
        let rendered = Rendered { data, weight, warnings: render.warnings.into_iter().collect() };
        if let Some(reads) = render.reads
            && !reads.keys().any(InputKey::is_personal)
            && defaults_now().is_identical(&defaults)
            && !limits::is_abandoned()
        {
            let files: Arc<[_]> = render.files.into_iter().chain([job.file.liveness_token()]).collect();
            let remember = |key, step| self.memo.insert(key, Arc::new(Memo { step, files: files.clone() }));
            let last = reads.into_iter().fold(first, |key, (input, answer)| {
                remember(key, Step::Ask(input));
                Fingerprint::of((key, answer))
            });
            remember(last, Step::Done(rendered.clone()));
        }
        rendered
    }

    /// How many files were really rendered, rather than found in the memo.
    pub fn renders(&self) -> u64 {
        self.renders.load(Relaxed)
    }

    pub fn memo_hits(&self) -> u64 {
        self.memo_hits.load(Relaxed)
    }
}

impl CacheItem for Arc<Memo> {
    fn bytes(&self) -> u32 {
        let data = if let Step::Done(rendered) = &self.step { rendered.weight } else { 0 };
        u32::try_from(512 + data).unwrap_or(u32::MAX)
    }

    fn liveness_tokens(&self) -> &[Weak<()>] {
        &self.files
    }
}

/// Whether pillard has something of a kind that `tools/salt_names.py` lists.
#[cfg(test)]
pub fn is_native(kind: &str, name: &str) -> bool {
    use super::{filters, functions};
    use crate::jinja::{self, globals, predicates};
    match kind {
        "filters" => jinja::filters::find(name).is_some() || filters::find(name).is_some(),
        "tests" => predicates::find(name).is_some(),
        "globals" => globals::find(name).is_some() && !globals::REFUSED.contains(&name),
        "renderers" => pipeline::find(name).is_some(),
        _ => functions::find(name).is_some(),
    }
}
