//! Turns one file's text into data, once for all the minions that give it the same inputs.
//!
//! [`Renderer::render`] first looks in the memo. On a miss, `pipeline` runs the file's renderers while [`Inputs`]
//! records what they read, and the result is stored under those reads. A file that reads only `os_family` is
//! therefore rendered once for each family.
//!
//! `context` makes the variables of a Jinja template, `bridge` passes its calls to Python, and `gpg` is the renderer
//! of that name.

pub(super) mod bridge;
pub mod context;
mod gpg;
pub(super) mod pipeline;
pub(super) mod timestamp;

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

pub use self::gpg::decrypt_tree;
pub use self::pipeline::apply_renderer;
use super::inputs::{InputKey, Inputs, Recording};
use crate::jinja::python::budget;
use crate::limits;
use crate::limits::Exceeded;
use crate::tree::{CacheItem, File, FileScopedCache};
use crate::value::{Diagnostic, ErrorKind, ExactHash, Fingerprint, Map, Value};

/// A file to render, and the variables that do not come through [`Inputs`].
#[derive(Clone, Copy)]
pub struct RenderJob<'a> {
    pub file: &'a File,
    pub env: &'a str,
    /// The dotted name of the SLS file. It is empty for a top file.
    pub sls: &'a str,
    /// The `defaults` of an `include`. A render that changes a list or dict in them puts the new ones here.
    pub defaults: Option<&'a RefCell<Arc<Map>>>,
    pub role: FileRole<'a>,
}

/// What a file is to Salt, which decides its renderers, its variables and where its imports come from.
#[derive(Clone, Copy, Hash)]
pub enum FileRole<'a> {
    /// A top file or an SLS file.
    Pillar,
    /// A file or string that is given to `slsutil.renderer`. It imports from `file_roots`, and may render to text.
    SlsutilRenderer(Renderers<'a>),
    /// A template in a `file_tree`. It too imports from `file_roots`, and may render to text.
    FileTreeTemplate(Renderers<'a>),
    /// A stack's config, which lists its files.
    StackConfig,
    /// One of the files that the stack config at the path `config` lists.
    StackFile { config: &'a str },
}

/// The renderers of a file without a shebang, and those that a shebang may name.
#[derive(Clone, Copy, Hash)]
pub struct Renderers<'a> {
    pub default: &'a str,
    /// An empty list allows all renderers.
    pub allowed: &'a [String],
    pub forbidden: &'a [String],
}

impl<'a> RenderJob<'a> {
    pub fn new(file: &'a File, env: &'a str, role: FileRole<'a>) -> Self {
        Self { file, env, sls: "", defaults: None, role }
    }

    fn current_defaults(&self) -> Value {
        self.defaults.map_or(Value::Null, |defaults| Value::Map(defaults.borrow().clone()))
    }
}

/// Compiles a nested pillar for `pillar.items()`. It is passed in, so that this module need not import `pillar`.
pub type CompileNestedPillar = fn(&Rc<Inputs>, &Arc<Renderer>) -> Result<Arc<Map>, Diagnostic>;

/// Renders files, and remembers each result under the answers that led to it.
///
/// A render is deterministic, so the first key that it reads depends on the job alone, and each later one on the
/// answers so far. The memo is that decision tree: the memo key of a step stands for the job and those answers.
pub struct Renderer {
    memo: FileScopedCache<Arc<MemoEntry>>,
    /// The random key from which the masks of [`MemoStep::Ask`] are made.
    mask_key: [u8; 32],
    renders: AtomicU64,
    memo_hits: AtomicU64,
    pub(super) compile_nested_pillar: CompileNestedPillar,
}

/// One node of the decision tree.
struct MemoEntry {
    step: MemoStep,
    /// The liveness tokens of the files that the render read. The entry is dropped after one of them is gone.
    files: Arc<[Weak<()>]>,
}

enum MemoStep {
    /// The render read this key next. The memo key of the next step is the XOR of the answer's fingerprint and this
    /// mask, which saves a hash at each step. A minion cannot aim at another step's key, since the masks are secret.
    Ask(InputKey, Fingerprint),
    Done(Rendered),
}

#[derive(Clone)]
pub struct Rendered {
    pub data: Result<Value, Diagnostic>,
    /// The size of the data, by [`Value::weight`].
    pub weight: usize,
    pub warnings: Vec<Diagnostic>,
}

impl Rendered {
    fn new(data: Result<Value, Diagnostic>, recording: &Recording, job: &RenderJob) -> Self {
        // A top file is no part of the pillar, so its size matters only to the memo.
        let is_top_file = matches!(job.role, FileRole::Pillar) && job.sls.is_empty();
        let weighed = data.as_ref().ok().filter(|_| !is_top_file || recording.reads_to_share().is_some());
        let weight = weighed.map_or(0, |data| data.weight(MAX_PILLAR_BYTES));
        Self { data, weight, warnings: recording.warnings.iter().cloned().collect() }
    }
}

/// The most that the files of one pillar may give, by [`Value::weight`].
pub const MAX_PILLAR_BYTES: usize = 256 << 20;

const MEMO_BYTES: u64 = 128 << 20;

impl Renderer {
    pub fn new(compile_nested_pillar: CompileNestedPillar) -> Arc<Self> {
        let memo = FileScopedCache::new(MEMO_BYTES);
        Arc::new(Self {
            memo,
            mask_key: random_key(),
            renders: AtomicU64::new(0),
            memo_hits: AtomicU64::new(0),
            compile_nested_pillar,
        })
    }

    /// Gives the file's data, from the memo if possible. Either way, `inputs` records all that the render depends on.
    pub fn render(self: &Arc<Self>, inputs: &Rc<Inputs>, job: &RenderJob) -> Rendered {
        let first_key = match self.recall(inputs, job) {
            Ok(rendered) => return rendered,
            Err(first_key) => first_key,
        };
        let defaults = job.current_defaults();
        let refusal = |limit: Exceeded| {
            Diagnostic::in_file(&job.file.name, limit.to_string()).with_kind(ErrorKind::LimitExceeded)
        };
        let run = || limits::file(|| budget::with_fresh(|| pipeline::run(self, inputs, job, &[])), refusal);
        let (data, recording) = inputs.recording(Some(&job.file.name), None, run);
        let rendered = Rendered::new(data, &recording, job);
        // A memo hit would not repeat a change to the `defaults`.
        if job.current_defaults().is_identical(&defaults) {
            self.remember(first_key, job, &recording, &rendered);
        }
        rendered
    }

    /// Like [`Self::render`], for a file that a template renders. The work counts against that template's limits, and
    /// what is read or warned of counts as that template's own.
    pub fn render_inside(
        self: &Arc<Self>,
        inputs: &Rc<Inputs>,
        job: &RenderJob,
    ) -> Result<Value, Diagnostic> {
        let rendered = self.recall(inputs, job).unwrap_or_else(|first_key| {
            let (data, recording) = inputs.recording_inside(|| pipeline::run(self, inputs, job, &[]));
            let rendered = Rendered::new(data, &recording, job);
            // A failure may depend on what the template has left of the limits, and a warning is placed at the template.
            if rendered.data.is_ok() && rendered.warnings.is_empty() && limits::check().is_ok() {
                self.remember(first_key, job, &recording, &rendered);
            }
            rendered
        });
        for warning in rendered.warnings {
            inputs.add_warning(warning);
        }
        rendered.data
    }

    /// The result that the memo has for the answers of `inputs`, or else the key at which the job's reads begin.
    fn recall(&self, inputs: &Inputs, job: &RenderJob) -> Result<Rendered, Fingerprint> {
        let first_key = Fingerprint::of((
            job.file,
            job.env,
            job.sls,
            ExactHash(&job.current_defaults()),
            job.role,
            inputs.config_fingerprint(),
        ));
        let mut key = first_key;
        let start = inputs.audit_mark();
        while let Some(memo) = self.memo.get(&key) {
            match &memo.step {
                MemoStep::Ask(input, mask) => key = mask.toggled(inputs.replay(input)),
                MemoStep::Done(rendered) => {
                    self.memo_hits.fetch_add(1, Relaxed);
                    return Ok(rendered.clone());
                }
            }
        }
        inputs.rewind_audit(start);
        self.renders.fetch_add(1, Relaxed);
        Err(first_key)
    }

    /// Stores a result, unless it is of no use to other minions or the scheduler has cut the render short.
    fn remember(&self, first_key: Fingerprint, job: &RenderJob, recording: &Recording, rendered: &Rendered) {
        let Some(reads) = recording.reads_to_share().filter(|_| !limits::is_abandoned()) else { return };
        let files: Arc<[_]> = recording.files.iter().cloned().chain([job.file.liveness_token()]).collect();
        let insert = |key, step| self.memo.insert(key, Arc::new(MemoEntry { step, files: files.clone() }));
        let mut key = first_key;
        for (input, answer) in reads {
            let mask = key.keyed(&self.mask_key);
            insert(key, MemoStep::Ask(input.clone(), mask));
            key = mask.toggled(*answer);
        }
        insert(key, MemoStep::Done(rendered.clone()));
    }

    /// How many files were really rendered, rather than found in the memo.
    pub fn renders(&self) -> u64 {
        self.renders.load(Relaxed)
    }

    pub fn memo_hits(&self) -> u64 {
        self.memo_hits.load(Relaxed)
    }
}

/// The standard library seeds its hashers from the system's random numbers.
fn random_key() -> [u8; 32] {
    let hasher = RandomState::new();
    std::array::from_fn(|index| hasher.hash_one(index) as u8)
}

impl CacheItem for Arc<MemoEntry> {
    fn bytes(&self) -> u32 {
        let data = if let MemoStep::Done(rendered) = &self.step { rendered.weight } else { 0 };
        u32::try_from(512 + data).unwrap_or(u32::MAX)
    }

    fn is_alive(&self) -> bool {
        self.files.iter().all(|file| file.strong_count() > 0)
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
