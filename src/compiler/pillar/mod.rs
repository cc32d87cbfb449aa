//! The steps of Salt's algorithm: the top files, then the SLS files that they give, then the external pillars.
//!
//! A [`Compilation`] holds one run of it. Much of this file follows which of Salt's objects are shared and which are
//! copies, since a template can change `pillar`, `grains` and `opts` in place, and the releases differ in who then
//! sees the change. `config/release.rs` names each of those differences.
//!
//! Any error ends the compile. Salt would leave the file out and go on, and so give a partial pillar.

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

use indexmap::IndexSet;

pub use self::availability::{check_environments, check_folders, check_has_data, site_warnings};
use super::inputs::{CompileContext, Data, Dependencies, Inputs, Trace};
use super::render::{Job, MAX_PILLAR_BYTES, Renderer, Role};
use crate::config::Settings;
use crate::limits;
use crate::value::merge::merge;
use crate::value::python::Repr;
use crate::value::{Confidential, Diagnostic, ErrorKind, Map, Text, Value};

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

pub struct Compiled {
    pub pillar: Result<Value, Diagnostic>,
    pub dependencies: Dependencies,
    /// Where pillard gave Salt's answer, and that answer is likely a surprise.
    pub warnings: Vec<Diagnostic>,
}

pub fn new_renderer() -> Arc<Renderer> {
    Renderer::new(|inputs, renderer| Compilation::new(inputs, renderer).run())
}

pub fn compile(context: &CompileContext, renderer: &Arc<Renderer>) -> Compiled {
    compile_from(Inputs::new(context.clone()), renderer)
}

/// A renderer that has been used without `looks_for_surprises` remembers renders that lack them.
pub fn compile_traced(context: &CompileContext, renderer: &Arc<Renderer>, trace: Trace) -> (Compiled, Trace) {
    let trace = Rc::new(RefCell::new(trace));
    (compile_from(Inputs::traced(context.clone(), Some(trace.clone())), renderer), trace.take())
}

fn compile_from(inputs: Inputs, renderer: &Arc<Renderer>) -> Compiled {
    let inputs = Rc::new(inputs);
    let mut compilation = Compilation::new(&inputs, renderer);
    // A bug that one minion's files meet must not take the others' service down.
    let pillar = catch_unwind(AssertUnwindSafe(|| limits::job(|| compilation.run()))).unwrap_or_else(|_| {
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
        if let Some(unsupported) = external::unsupported(self.inputs.view(), self.inputs.has_python()).next()
        {
            return Err(unsupported);
        }
        self.start_from_option();
        let top = self.read_top()?;
        let (pillar, option) = if self.settings.ext_pillar_first {
            self.external_then_tree(&top)?
        } else {
            (self.tree_then_external(&top)?, self.settings.base_pillar.clone())
        };
        if let Some(errors) = pillar.entry("_errors").filter(|errors| errors.value.is_truthy()) {
            let cause = format!(
                "this reports a failure in `_errors`, on which Salt runs no state: {}",
                Confidential(&errors.value)
            );
            return Err(Diagnostic::at(errors.origin.as_ref(), cause).with_kind(ErrorKind::Raised));
        }
        self.add_from_options(pillar, option).and_then(|pillar| self.decrypt_keys(pillar))
    }

    fn start_from_option(&self) {
        self.inputs.write(Data::Pillar, self.settings.base_pillar.clone(), true);
        if !self.settings.release.shares_pillar_and_grains() {
            self.inputs.separate_from_templates();
        }
    }

    fn tree_then_external(&mut self, top: &top::Top) -> Result<Arc<Map>, Diagnostic> {
        let tree = self.compile_tree(top, self.matched_pillar())?;
        let pillar = self.publish(tree);
        self.merge_external(pillar).map(|pillar| self.publish(pillar))
    }

    /// Also gives the option `pillar`, in which the older releases keep the external pillars.
    fn external_then_tree(&mut self, top: &top::Top) -> Result<(Arc<Map>, Arc<Map>), Diagnostic> {
        let (inputs, release) = (self.inputs, self.settings.release);
        let external = self.merge_external(Arc::default())?;
        inputs.forget_grains_from_git();
        if release.renews_opts_after_external_pillars() {
            inputs.forget_changes_to_options();
        }
        let matched = if release.shares_pillar_and_grains() {
            self.publish(external.clone());
            self.matched_pillar()
        } else {
            self.replace_option(&external);
            external.clone()
        };
        let tree = self.compile_tree(top, matched)?;
        let earlier = if release.gives_functions_the_external_pillar() {
            inputs.accumulated(Data::Pillar)
        } else {
            external
        };
        let mut pillar = earlier.clone();
        self.merge(&mut pillar, &tree);
        let option =
            if release.shares_pillar_and_grains() { self.settings.base_pillar.clone() } else { earlier };
        Ok((self.publish(pillar), option))
    }

    /// The older releases give templates the external pillars by putting them in place of the option `pillar`.
    fn replace_option(&self, external: &Arc<Map>) {
        let (inputs, release) = (self.inputs, self.settings.release);
        let option = Arc::new(Map::from_iter([("pillar", Value::Map(external.clone()))]));
        inputs.write(Data::Pillar, external.clone(), true);
        inputs.write(Data::MasterOptions, option.clone(), false);
        if release.renews_opts_after_external_pillars() {
            inputs.write(Data::Options, option, false);
        }
        if release.gives_functions_the_external_pillar() {
            inputs.share_pillar_with_functions();
        }
    }

    /// Salt's matchers look at the option `pillar` alone, if that has any key.
    fn matched_pillar(&self) -> Arc<Map> {
        if self.settings.release.shares_pillar_and_grains() && self.settings.matched_pillar.is_empty() {
            return self.inputs.accumulated(Data::Pillar);
        }
        self.settings.matched_pillar.clone()
    }

    /// `pillar_opts`, and `ssh_merge_pillar` with the `option` that it merges.
    fn add_from_options(&mut self, mut pillar: Arc<Map>, option: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        if self.settings.adds_options_to_pillar {
            let mut options = Arc::unwrap_or_clone(self.inputs.whole(Data::MasterOptions)?);
            if self.settings.release.adds_grains_to_pillar_opts() {
                options.remove("pillar");
                options.insert("grains", Value::Map(self.inputs.whole(Data::Grains)?));
            }
            options.insert("saltversion", self.settings.release.full_version().into());
            Arc::make_mut(&mut pillar).insert("master", options.into());
        }
        if self.settings.merges_base_pillar && !option.is_empty() {
            let later = std::mem::replace(&mut pillar, option);
            self.merge(&mut pillar, &later);
        }
        Ok(pillar)
    }

    fn render(&mut self, job: &Job) -> Result<Value, Diagnostic> {
        let (mark, file) = (self.inputs.mark(), &job.file.name);
        let render = || self.renderer.render(self.inputs, job);
        let rendered = match self.inputs.with_trace(|trace| trace.now()) {
            None => render(),
            Some(since) => {
                let (rendered, time) = limits::timed(render);
                self.inputs.with_trace(|trace| trace.note_render(file, time, since));
                rendered
            }
        };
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
        self.grow(rendered.weight)
            .map_err(|cause| Diagnostic::in_file(file, cause).with_kind(ErrorKind::LimitExceeded))?;
        Ok(data)
    }

    fn grow(&mut self, weight: usize) -> Result<(), String> {
        self.weight += weight;
        if self.weight > MAX_PILLAR_BYTES {
            return Err(
                "with this, the pillar takes more than 256 MiB; look for data that aliases or includes repeat".into(),
            );
        }
        limits::check_job().map_err(|limit| limit.to_string())
    }

    /// `matched` is the pillar that targets look at.
    fn compile_tree(&mut self, top: &top::Top, matched: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        let (inputs, settings) = (self.inputs, self.settings);
        let accumulated = inputs.accumulated(Data::Pillar);
        inputs.write(Data::Pillar, matched, true);
        let follows_external = settings.ext_pillar_first && inputs.git_env().is_none();
        let assigned = if follows_external && settings.release.renews_matched_grains_after_external_pillars()
        {
            inputs.matching_changed_grains(|| self.match_top(top))?
        } else {
            self.match_top(top)?
        };
        inputs.write(Data::Pillar, accumulated, true);
        self.merge_sls_files(&assigned, top)
    }

    /// Puts `data` over the `pillar` that templates see, and may have written to, and gives the result.
    /// In a release whose templates have a copy, theirs is no part of the result.
    fn publish(&self, data: Arc<Map>) -> Arc<Map> {
        if !self.settings.release.shares_pillar_and_grains() {
            return data;
        }
        self.inputs.write(Data::Pillar, data, self.inputs.accumulated(Data::Pillar).is_empty());
        self.inputs.accumulated(Data::Pillar)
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
