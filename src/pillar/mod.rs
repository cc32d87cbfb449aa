//! Salt's algorithm, as a function of a [`World`]: top files, SLS files, then external pillars.

mod availability;
mod external;
mod git;
mod includes;
mod sls;
mod top;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;

pub use self::availability::{check_environments, check_folders, check_has_data, site_warnings};
use crate::config::Settings;
use crate::inputs::{Data, Inputs, Record, World};
use crate::render::Renderer;
use crate::value::merge::merge;
use crate::value::python::Repr;
use crate::value::{Diagnostic, Map, Text, Value};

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

pub fn compile(world: &World, renderer: &Renderer) -> Compiled {
    let inputs = Rc::new(Inputs::new(world.clone()));
    let mut compilation =
        Compilation { inputs: &inputs, settings: inputs.settings(), renderer, warnings: IndexSet::new() };
    // A bug that one minion's files meet must not take the others' service down.
    let pillar = catch_unwind(AssertUnwindSafe(|| compilation.run())).unwrap_or_else(|_| {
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
    renderer: &'a Renderer,
    warnings: IndexSet<Diagnostic>,
}

impl Compilation<'_> {
    fn run(&mut self) -> Result<Arc<Map>, Diagnostic> {
        if let Some(unsupported) = external::unsupported(self.settings).next() {
            return Err(unsupported);
        }
        let top = self.read_top()?;
        if self.settings.ext_pillar_first {
            let external = self.merge_external(Arc::default())?;
            self.publish(external);
        }
        let tree = self.compile_tree(&top)?;
        let pillar = if self.settings.ext_pillar_first {
            let mut pillar = self.inputs.pillar();
            self.merge(&mut pillar, &tree);
            pillar
        } else {
            let pillar = self.publish(tree);
            self.merge_external(pillar)?
        };
        Ok(self.publish(pillar))
    }

    fn compile_tree(&mut self, top: &top::Top) -> Result<Arc<Map>, Diagnostic> {
        let assigned = self.match_top(top)?;
        self.merge_sls_files(&assigned, top)
    }

    /// Puts `data` over the `pillar` that templates see, and may have written to, and gives the result.
    fn publish(&self, data: Arc<Map>) -> Arc<Map> {
        self.inputs.write(Data::Pillar, data, self.inputs.pillar().is_empty());
        self.inputs.pillar()
    }

    fn merge(&mut self, earlier: &mut Arc<Map>, later: &Map) {
        for change in merge(earlier, later, self.settings.strategy) {
            let cause = format!(
                "overriding {} also changes the other places of its YAML anchor, as in Salt; give each its own copy with `<<`",
                Repr(&change.key)
            );
            self.warnings.insert(Diagnostic::at(change.set_at.as_ref(), cause));
        }
    }
}
