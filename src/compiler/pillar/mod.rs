//! Compiles one minion's pillar by Salt's algorithm.
//!
//! A [`Compilation`] holds one run of it, and each file of this module adds methods for one part:
//! - `steps` puts the parts in order, and decides which pillar each of them sees.
//! - `top` reads the top files and matches their targets, which `rules` and `assignment` parse.
//! - `sls`, `includes` and `defaults` render and merge the SLS files that the targets name.
//! - `external` runs the external pillars, of which `git`, `stack`, `file_tree`, `http` and `command` are the larger ones.
//! - `decrypt` applies `decrypt_pillar` to the result.
//!
//! Any error ends the compile. Salt would leave the file out and go on, and so give a partial pillar. For the same
//! reason, `availability` has the checks that refuse a pillar whose roots or remotes are missing.

mod assignment;
mod availability;
mod command;
mod decrypt;
mod defaults;
mod external;
mod file_tree;
mod git;
mod http;
mod includes;
mod rules;
mod sls;
mod stack;
mod steps;
#[cfg(test)]
mod support_list;
mod top;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;

pub use self::availability::{check_environments, check_folders, check_has_data, site_warnings};
pub use self::external::{arguments, failed, unknown_data};
use super::inputs::{CompileContext, Dependencies, Inputs, Trace};
use super::render::{FileRole, MAX_PILLAR_BYTES, RenderJob, Renderer};
use super::schemas;
use crate::config::Settings;
use crate::jinja::python::placeholder;
use crate::limits;
use crate::value::merge::merge;
use crate::value::python::Repr;
use crate::value::{Diagnostic, ErrorKind, Map, Text, Value};

/// Why a minion gets no pillar. It never gets part of one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "no root or remote serves the environment {0:?}; add it to `pillar_roots`, push that branch, or ask for another"
    )]
    NoSuchEnvironment(String),
    #[error(transparent)]
    SourceUnavailable(Diagnostic),
    #[error(transparent)]
    CompileFailed(Diagnostic),
    #[error("the pillar reads grains that this minion has not reported: {}", .0.join(", "))]
    GrainsRequired(Vec<Text>),
    #[error("no report of this minion's grains has that digest")]
    UnknownDigest,
    /// The server is too busy, or has met a bug. This says nothing about the pillar.
    #[error(transparent)]
    NotAttempted(Diagnostic),
}

impl Refusal {
    /// The refusal as an error, with its place if it has one.
    pub fn to_diagnostic(&self) -> Diagnostic {
        match self {
            Self::SourceUnavailable(cause) | Self::CompileFailed(cause) | Self::NotAttempted(cause) => {
                cause.clone()
            }
            other => Diagnostic::new(other.to_string()),
        }
    }
}

pub struct Compiled {
    pub pillar: Result<Value, Diagnostic>,
    pub dependencies: Dependencies,
    /// The places where pillard did as Salt does, and the author probably meant otherwise.
    pub warnings: Vec<Diagnostic>,
}

/// A renderer with an empty memo. The compiles that use one renderer share their renders.
pub fn new_renderer() -> Arc<Renderer> {
    Renderer::new(|inputs, renderer| Compilation::new(inputs, renderer).run())
}

pub fn compile(context: &CompileContext, renderer: &Arc<Renderer>) -> Compiled {
    compile_from(Inputs::new(context.clone()), renderer)
}

/// Like [`compile`], and fills in `trace`.
///
/// The memo does not know whether a render looked for lints. So for [`Trace::reports_lints`], use a renderer that has
/// not been used without it.
pub fn compile_traced(context: &CompileContext, renderer: &Arc<Renderer>, trace: Trace) -> (Compiled, Trace) {
    let trace = Rc::new(RefCell::new(trace));
    let compiled = compile_from(Inputs::traced(context.clone(), Some(trace.clone())), renderer);
    (compiled, trace.take())
}

fn compile_from(inputs: Inputs, renderer: &Arc<Renderer>) -> Compiled {
    let inputs = Rc::new(inputs);
    let own_renderer = renderer.clone();
    inputs.compile_without_secrets_by(move |inputs| Compilation::new(inputs, &own_renderer).run());
    let mut compilation = Compilation::new(&inputs, renderer);
    let run = || {
        let pillar = compilation.run()?;
        inputs.check_pillar_without_secrets(&pillar)?;
        let check_schemas = || schemas::check(&inputs, &pillar, &mut compilation.warnings);
        placeholder::in_use_while(inputs.is_under_review(), check_schemas)?;
        Ok(pillar)
    };
    // A panic in one minion's compile must not take the service down for the others.
    let pillar = catch_unwind(AssertUnwindSafe(|| limits::job(run))).unwrap_or_else(|_| {
        Err(Diagnostic::new("pillard met a bug of its own; please report it, with its log")
            .with_kind(ErrorKind::Internal))
    });
    Compiled {
        pillar: pillar.map(Value::Map),
        dependencies: inputs.dependencies(),
        warnings: compilation.warnings.into_iter().collect(),
    }
}

struct Compilation<'a> {
    inputs: &'a Rc<Inputs>,
    settings: &'a Settings,
    renderer: &'a Arc<Renderer>,
    warnings: IndexSet<Diagnostic>,
    /// The size of all data that has gone into the pillar so far, by [`Value::weight`].
    weight: usize,
}

impl<'a> Compilation<'a> {
    fn new(inputs: &'a Rc<Inputs>, renderer: &'a Arc<Renderer>) -> Self {
        Self { inputs, settings: inputs.settings(), renderer, warnings: IndexSet::new(), weight: 0 }
    }

    /// Renders one file, and accounts for it in the trace, the warnings, the grain audit and the size of the pillar.
    fn render(&mut self, job: &RenderJob) -> Result<Value, Diagnostic> {
        let mark = self.inputs.audit_mark();
        let file = &job.file.name;
        let render = || self.renderer.render(self.inputs, job);
        let rendered = match self.inputs.with_trace(|trace| trace.mark()) {
            None => render(),
            Some(since) => {
                let (rendered, time) = limits::timed(render);
                self.inputs.with_trace(|trace| trace.note_render(file, time, since));
                rendered
            }
        };
        self.warnings.extend(rendered.warnings);
        let data = rendered.data?;
        // Any grain that a top file, a stack config or a file with an `include` has read may have selected the files
        // that it lists. In other files, a grain can only have selected an import.
        match (job.role, data.as_map().and_then(|keys| keys.entry("include"))) {
            (FileRole::Pillar | FileRole::StackConfig, _) if job.sls.is_empty() => {
                self.inputs.note_grain_dependent_include(mark, file, None)
            }
            (FileRole::Pillar, Some(include)) => self.inputs.note_grain_dependent_include(
                mark,
                file,
                include.origin.as_ref().filter(|at| at.file == *file).map(|at| at.line),
            ),
            _ => self.inputs.note_grain_dependent_imports(mark, file),
        }
        self.add_weight(rendered.weight)
            .map_err(|cause| Diagnostic::in_file(file, cause).with_kind(ErrorKind::LimitExceeded))?;
        Ok(data)
    }

    /// Adds to the size of the pillar, and fails if that or the compile's limits are exceeded.
    fn add_weight(&mut self, weight: usize) -> Result<(), String> {
        self.weight += weight;
        if self.weight > MAX_PILLAR_BYTES {
            return Err(format!(
                "with this, the pillar takes more than {} MiB; look for data that aliases or includes repeat",
                MAX_PILLAR_BYTES >> 20
            ));
        }
        limits::check_job().map_err(|limit| limit.to_string())
    }

    /// Merges `later` into `earlier` by the configured strategy.
    fn merge(&mut self, earlier: &mut Arc<Map>, later: &Map) {
        let strategy = self.settings.strategy;
        let anchor_changes =
            self.inputs.trace_merge(earlier, later, |earlier| merge(earlier, later, strategy));
        for change in anchor_changes {
            let cause = format!(
                "overriding {} also changes the other places of its YAML anchor, as in Salt; give each its own copy with `<<`",
                Repr(&change.key)
            );
            self.warnings.insert(Diagnostic::at(change.set_at.as_ref(), cause));
        }
    }
}
