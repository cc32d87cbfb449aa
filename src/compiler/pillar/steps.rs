//! The order of Salt's algorithm: the top files, then the SLS files that they name, then the external pillars.
//! `ext_pillar_first` swaps the last two. The SLS files together are called the tree.
//!
//! Much of this file follows which of Salt's objects are shared and which are copies, since a template can change
//! `pillar`, `grains` and `opts` in place, and the releases differ in who then sees the change. `config/release.rs`
//! names each of those differences.

use std::sync::Arc;

use super::top::Top;
use super::{Compilation, external};
use crate::compiler::inputs::Data;
use crate::jinja::python::placeholder;
use crate::value::{Confidential, Diagnostic, ErrorKind, Map, Value};

impl Compilation<'_> {
    /// Compiles the whole pillar, or only the tree of a git remote if the inputs are those of one.
    pub(super) fn run(&mut self) -> Result<Arc<Map>, Diagnostic> {
        placeholder::in_use_while(self.inputs.uses_placeholders(), || self.run_steps())
    }

    fn run_steps(&mut self) -> Result<Arc<Map>, Diagnostic> {
        if self.inputs.git_env().is_some() {
            return self.compile_remote();
        }
        if let Some(unsupported) = external::unsupported(self.inputs.view(), self.inputs.has_python()).next()
        {
            return Err(unsupported);
        }
        self.start_from_pillar_option();
        let top = self.read_top()?;
        let (pillar, pillar_option) = if self.settings.ext_pillar_first {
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
        let pillar = self.add_from_options(pillar, pillar_option)?;
        self.decrypt_keys(pillar)
    }

    /// Makes the option `pillar` the pillar that templates see at first.
    pub(super) fn start_from_pillar_option(&self) {
        self.inputs.write(Data::Pillar, self.settings.base_pillar.clone(), true);
        if !self.settings.release.shares_pillar_and_grains() {
            self.inputs.copy_data_for_functions_and_matchers();
        }
    }

    /// The usual order, in which the external pillars override the SLS files.
    fn tree_then_external(&mut self, top: &Top) -> Result<Arc<Map>, Diagnostic> {
        let tree = self.compile_tree(top, self.matched_pillar())?;
        let pillar = self.merge_into_template_pillar(tree);
        let pillar = self.merge_external(pillar)?;
        Ok(self.merge_into_template_pillar(pillar))
    }

    /// The order under `ext_pillar_first`. Besides the pillar it gives the value of the option `pillar`, in which the
    /// releases before 3008 keep the external pillars.
    fn external_then_tree(&mut self, top: &Top) -> Result<(Arc<Map>, Arc<Map>), Diagnostic> {
        let inputs = self.inputs;
        let release = self.settings.release;
        let external = self.merge_external(Arc::default())?;
        inputs.forget_grains_from_git();
        if release.renews_opts_after_external_pillars() {
            inputs.forget_changes_to_options();
        }
        let matched = if release.shares_pillar_and_grains() {
            self.merge_into_template_pillar(external.clone());
            self.matched_pillar()
        } else {
            self.replace_pillar_option(&external);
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
        let pillar_option =
            if release.shares_pillar_and_grains() { self.settings.base_pillar.clone() } else { earlier };
        Ok((self.merge_into_template_pillar(pillar), pillar_option))
    }

    /// Puts the external pillars in place of the option `pillar`, which is how the releases before 3008 show them to
    /// templates.
    fn replace_pillar_option(&self, external: &Arc<Map>) {
        let inputs = self.inputs;
        let release = self.settings.release;
        let pillar_option = Arc::new(Map::from_iter([("pillar", Value::Map(external.clone()))]));
        inputs.write(Data::Pillar, external.clone(), true);
        inputs.write(Data::FunctionOptions, pillar_option.clone(), false);
        if release.renews_opts_after_external_pillars() {
            inputs.write(Data::Options, pillar_option, false);
        }
        if release.gives_functions_the_external_pillar() {
            inputs.share_pillar_with_functions();
        }
    }

    /// The pillar that targets such as `I@role:web` look at. Salt's matchers look at the option `pillar` alone, if
    /// that has any key.
    pub(super) fn matched_pillar(&self) -> Arc<Map> {
        if self.settings.release.shares_pillar_and_grains() && self.settings.matched_pillar.is_empty() {
            return self.inputs.accumulated(Data::Pillar);
        }
        self.settings.matched_pillar.clone()
    }

    /// Adds the master's options under `master` if `pillar_opts` is set. If `ssh_merge_pillar` is set, it merges the
    /// pillar over `pillar_option`.
    fn add_from_options(
        &mut self,
        mut pillar: Arc<Map>,
        pillar_option: Arc<Map>,
    ) -> Result<Arc<Map>, Diagnostic> {
        if self.settings.adds_options_to_pillar {
            let mut options = Arc::unwrap_or_clone(self.inputs.whole(Data::FunctionOptions)?);
            if self.settings.release.adds_grains_to_pillar_opts() {
                options.remove("pillar");
                options.insert("grains", Value::Map(self.inputs.whole(Data::Grains)?));
            }
            options.insert("saltversion", self.settings.release.full_version().into());
            Arc::make_mut(&mut pillar).insert("master", options.into());
        }
        if self.settings.merges_base_pillar && !pillar_option.is_empty() {
            let later = std::mem::replace(&mut pillar, pillar_option);
            self.merge(&mut pillar, &later);
        }
        Ok(pillar)
    }

    /// Matches the targets, and merges the SLS files that they name. `matched` is the pillar that targets look at.
    pub(super) fn compile_tree(&mut self, top: &Top, matched: Arc<Map>) -> Result<Arc<Map>, Diagnostic> {
        let inputs = self.inputs;
        let settings = self.settings;
        let accumulated = inputs.accumulated(Data::Pillar);
        inputs.write(Data::Pillar, matched, true);
        let follows_external = settings.ext_pillar_first && inputs.git_env().is_none();
        let assigned = if follows_external && settings.release.renews_matched_grains_after_external_pillars()
        {
            inputs.with_template_grains_for_matchers(|| self.match_top(top))?
        } else {
            self.match_top(top)?
        };
        inputs.write(Data::Pillar, accumulated, true);
        self.merge_sls_files(&assigned, top)
    }

    /// Puts `data` over the `pillar` that templates see, and may have written to, and gives the result. In a release
    /// whose templates have a copy of the pillar, this gives `data` unchanged.
    pub(super) fn merge_into_template_pillar(&self, data: Arc<Map>) -> Arc<Map> {
        if !self.settings.release.shares_pillar_and_grains() {
            return data;
        }
        self.inputs.write(Data::Pillar, data, self.inputs.accumulated(Data::Pillar).is_empty());
        self.inputs.accumulated(Data::Pillar)
    }
}
