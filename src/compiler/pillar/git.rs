//! The `git` external pillar. Each remote is a pillar tree with its own top file, and gets a compile of its own.

use std::sync::Arc;

use super::Compilation;
use crate::compiler::View;
use crate::compiler::inputs::{BranchSelection, Environments};
use crate::value::{Diagnostic, Map};

impl Compilation<'_> {
    /// Compiles and merges the remotes of the entry at index `entry` of `ext_pillar`. Each starts from the option
    /// `pillar`, and sees none of the pillar so far.
    pub(super) fn compile_git_remotes(&mut self, entry: usize) -> Result<Arc<Map>, Diagnostic> {
        let mut merged = Arc::default();
        let mut previous = self.inputs.clone();
        for inputs in self.inputs.for_git_remotes(entry)? {
            inputs.inherit_grains(&previous);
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
        self.start_from_pillar_option();
        let top = self.read_top()?;
        let tree = self.compile_tree(&top, self.matched_pillar())?;
        Ok(self.merge_into_template_pillar(tree))
    }
}

/// Warnings for the mistakes in git remotes on which Salt gives `{}` without an error.
pub(super) fn configuration_warnings(view: &dyn View) -> Vec<Diagnostic> {
    let settings = &view.files().config.settings;
    let environments = Environments::default();
    let selections: Vec<_> =
        settings.git_remotes().map(|remote| BranchSelection::new(remote, &environments, settings)).collect();
    let has_base = selections.iter().any(|selection| selection.env == "base");
    let warning_for = |selection: &BranchSelection| {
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
        match selection.root(view) {
            Ok(Some(_)) => None,
            Ok(None) => Some(selection.problem(&lacks_base)),
            Err(error) => Some(error),
        }
    };
    selections.iter().filter_map(warning_for).collect()
}
