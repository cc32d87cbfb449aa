//! The `git` ext_pillar: each remote is a pillar tree of its own.

use std::sync::Arc;

use super::Compilation;
use crate::compiler::View;
use crate::compiler::inputs::{BranchSelection, Environments};
use crate::value::{Diagnostic, Map};

impl Compilation<'_> {
    /// Each remote is compiled alone, from the option `pillar`. `entry` is its place in `ext_pillar`.
    pub(super) fn compile_git_remotes(&mut self, entry: usize) -> Result<Arc<Map>, Diagnostic> {
        let (mut merged, mut previous) = (Arc::default(), self.inputs.clone());
        for inputs in self.inputs.of_git_remotes(entry)? {
            inputs.take_over_grains(&previous);
            previous = inputs.clone();
            let mut remote = Compilation::new(&inputs, self.renderer);
            let data = remote.compile_remote();
            self.warnings.extend(remote.warnings);
            self.merge(&mut merged, &*data?);
        }
        self.inputs.keep_grains_from_git(&previous);
        Ok(merged)
    }

    pub(super) fn compile_remote(&mut self) -> Result<Arc<Map>, Diagnostic> {
        self.start_from_option();
        let top = self.read_top()?;
        self.compile_tree(&top, self.matched_pillar()).map(|tree| self.publish(tree))
    }
}

/// The mistakes that make Salt give `{}` in silence.
pub(super) fn traps(view: &dyn View) -> Vec<Diagnostic> {
    let (settings, environments) = (&view.files().config.settings, Environments::default());
    let selections: Vec<_> =
        settings.git_remotes().map(|remote| BranchSelection::new(remote, &environments, settings)).collect();
    let has_base = selections.iter().any(|selection| selection.env == "base");
    let trap = |selection: &BranchSelection| {
        if selection.env == "main" && selection.remote.env.is_none() && !has_base {
            return Some(selection.problem(
                "its branch `main` is the environment `main`, so a top file that says `base` gives nothing; set `git_pillar_base: main`",
            ));
        }
        if !selection.has_mirror(view) {
            return None;
        }
        let lacks_base = format!(
            "it has no branch `{}`, so `{}` gets nothing from it; set `git_pillar_base` to its main branch",
            selection.branch, selection.env
        );
        selection.root(view).map_or_else(Some, |root| root.is_none().then(|| selection.problem(&lacks_base)))
    };
    selections.iter().filter_map(trap).collect()
}
