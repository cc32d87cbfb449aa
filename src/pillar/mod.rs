//! Salt's algorithm, as a function of a [`World`]: top files, SLS files, then external pillars.

mod availability;
mod command;
mod decrypt;
mod defaults;
mod external;
mod file_tree;
mod git;
mod includes;
mod sls;
mod stack;
#[cfg(test)]
mod support_list;
mod top;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexSet;

pub use self::availability::{check_environments, check_folders, check_has_data, site_warnings};
use crate::config::Settings;
use crate::inputs::{Data, Inputs, Record, Trace, World};
use crate::meter;
use crate::render::{Job, MAX_PILLAR_BYTES, Renderer, Role};
use crate::value::merge::merge;
use crate::value::python::Repr;
use crate::value::{Confidential, Diagnostic, Map, Text, Value};

/// The release whose answers pillard gives.
const SALT_VERSION: &str = "3008.7";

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
}

pub struct Compiled {
    pub pillar: Result<Value, Diagnostic>,
    pub record: Record,
    /// Where pillard gave Salt's answer, and that answer is likely a surprise.
    pub warnings: Vec<Diagnostic>,
}

pub fn new_renderer() -> Arc<Renderer> {
    Renderer::new(|inputs, renderer| Compilation::new(inputs, renderer).run())
}

pub fn compile(world: &World, renderer: &Arc<Renderer>) -> Compiled {
    compile_from(Inputs::new(world.clone()), renderer)
}

/// A renderer that has been used without `looks_for_surprises` remembers renders that lack them.
pub fn compile_traced(world: &World, renderer: &Arc<Renderer>, trace: Trace) -> (Compiled, Trace) {
    let trace = Rc::new(RefCell::new(trace));
    (compile_from(Inputs::traced(world.clone(), Some(trace.clone())), renderer), trace.take())
}

fn compile_from(inputs: Inputs, renderer: &Arc<Renderer>) -> Compiled {
    let inputs = Rc::new(inputs);
    let mut compilation = Compilation::new(&inputs, renderer);
    // A bug that one minion's files meet must not take the others' service down.
    let pillar = catch_unwind(AssertUnwindSafe(|| meter::job(|| compilation.run()))).unwrap_or_else(|_| {
        Err(Diagnostic::new("pillard met a bug of its own; please report it, with its log"))
    });
    Compiled {
        pillar: pillar.map(Value::Map),
        record: inputs.record(),
        warnings: compilation.warnings.into_iter().collect(),
    }
}

struct Compilation<'a> {
    inputs: &'a Rc<Inputs>,
    settings: &'a Settings,
    renderer: &'a Arc<Renderer>,
    warnings: IndexSet<Diagnostic>,
    /// Of all that has gone into the pillar so far.
    weight: usize,
}

impl<'a> Compilation<'a> {
    fn new(inputs: &'a Rc<Inputs>, renderer: &'a Arc<Renderer>) -> Self {
        Self { inputs, settings: inputs.settings(), renderer, warnings: IndexSet::new(), weight: 0 }
    }

    fn run(&mut self) -> Result<Arc<Map>, Diagnostic> {
        if self.inputs.git_env().is_some() {
            return self.compile_remote();
        }
        if let Some(unsupported) =
            external::unsupported(self.settings, self.inputs.plugins(), self.inputs.has_python()).next()
        {
            return Err(unsupported);
        }
        self.publish(self.settings.base_pillar.clone());
        let top = self.read_top()?;
        if self.settings.ext_pillar_first {
            let external = self.merge_external(Arc::default())?;
            self.inputs.forget_grains_from_git();
            self.publish(external);
        }
        let tree = self.compile_tree(&top)?;
        let pillar = if self.settings.ext_pillar_first {
            let mut pillar = self.inputs.so_far(Data::Pillar);
            self.merge(&mut pillar, &tree);
            pillar
        } else {
            let pillar = self.publish(tree);
            self.merge_external(pillar)?
        };
        let pillar = self.publish(pillar);
        if let Some(errors) = pillar.entry("_errors").filter(|errors| errors.value.is_truthy()) {
            let cause = format!(
                "this reports a failure in `_errors`, on which Salt runs no state: {}",
                Confidential(&errors.value)
            );
            return Err(Diagnostic::at(errors.origin.as_ref(), cause));
        }
        self.add_from_options(pillar).and_then(|pillar| self.decrypt_keys(pillar))
    }

    /// `pillar_opts` and `pillar`.
    fn add_from_options(&mut self, mut pillar: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        if self.settings.adds_options_to_pillar {
            let mut options = Arc::unwrap_or_clone(self.inputs.whole(Data::Options)?);
            options.remove("pillar");
            options.insert("grains", Value::Map(self.inputs.whole(Data::Grains)?));
            options.insert("saltversion", SALT_VERSION.into());
            Arc::make_mut(&mut pillar).insert("master", options.into());
        }
        if self.settings.merges_base_pillar && !self.settings.base_pillar.is_empty() {
            let later = std::mem::replace(&mut pillar, self.settings.base_pillar.clone());
            self.merge(&mut pillar, &later);
        }
        Ok(pillar)
    }

    fn render(&mut self, job: &Job) -> Result<Value, Diagnostic> {
        let (mark, file) = (self.inputs.mark(), &job.file.name);
        let started = self.inputs.with_trace(|trace| (Instant::now(), trace.now()));
        let rendered = self.renderer.render(self.inputs, job);
        if let Some((time, since)) = started {
            self.inputs.with_trace(|trace| trace.note_render(file, time.elapsed(), since));
        }
        self.warnings.extend(rendered.warnings);
        let data = rendered.data?;
        match (job.role, data.as_map().and_then(|keys| keys.entry("include"))) {
            (Role::Pillar | Role::StackConfig, _) if job.sls.is_empty() => {
                self.inputs.note_choice(mark, file, None)
            }
            (Role::Pillar, Some(include)) => self.inputs.note_choice(
                mark,
                file,
                include.origin.as_ref().filter(|at| at.file == *file).map(|at| at.line),
            ),
            _ => self.inputs.note_imports(mark, file),
        }
        self.grow(rendered.weight).map_err(|cause| Diagnostic::in_file(file, cause)).map(|()| data)
    }

    fn grow(&mut self, weight: usize) -> Result<(), String> {
        self.weight += weight;
        if self.weight > MAX_PILLAR_BYTES {
            return Err(
                "with this, the pillar takes more than 256 MiB; look for data that aliases or includes repeat".into(),
            );
        }
        meter::check_job().map_err(|limit| limit.to_string())
    }

    fn compile_tree(&mut self, top: &top::Top) -> Result<Arc<Map>, Diagnostic> {
        let (so_far, option) = (self.inputs.so_far(Data::Pillar), &self.settings.base_pillar);
        // Salt's matchers look at the option `pillar` alone, if that has any key.
        self.inputs.write(Data::Pillar, if option.is_empty() { &so_far } else { option }.clone(), true);
        let assigned = self.match_top(top)?;
        self.inputs.write(Data::Pillar, so_far, true);
        self.merge_sls_files(&assigned, top)
    }

    /// Puts `data` over the `pillar` that templates see, and may have written to, and gives the result.
    fn publish(&self, data: Arc<Map>) -> Arc<Map> {
        self.inputs.write(Data::Pillar, data, self.inputs.so_far(Data::Pillar).is_empty());
        self.inputs.so_far(Data::Pillar)
    }

    fn merge(&mut self, earlier: &mut Arc<Map>, later: &Map) {
        for change in
            self.inputs.merging(earlier, later, |earlier| merge(earlier, later, self.settings.strategy))
        {
            let cause = format!(
                "overriding {} also changes the other places of its YAML anchor, as in Salt; give each its own copy with `<<`",
                Repr(&change.key)
            );
            self.warnings.insert(Diagnostic::at(change.set_at.as_ref(), cause));
        }
    }
}
