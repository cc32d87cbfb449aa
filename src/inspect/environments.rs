//! The environments that a minion could ask for.

use crate::compiler::inputs::{BranchSelection, CompileContext, Environments};

/// The environments that the configuration names, each as a pillarenv.
pub(super) fn named_environments(context: &CompileContext) -> Vec<(String, Environments)> {
    let (settings, default) = (context.settings(), Environments::default());
    let of_git = settings.git_remotes().map(|remote| BranchSelection::new(remote, &default, settings).env);
    let of_roots = settings.roots.keys().map(String::as_str).filter(|env| default.has_roots(env, settings));
    let unique: indexmap::IndexSet<_> = of_roots.chain(of_git).collect();
    unique
        .into_iter()
        .filter_map(|env| Some((env.into(), Environments::new(Some(env), None).ok()?)))
        .collect()
}

pub fn in_environments(context: &CompileContext, environments: &Environments) -> CompileContext {
    let mut other = context.clone();
    other.environments = environments.clone();
    other
}

/// The ways of asking that it takes to read every environment: that of `world`, and those that it leaves out.
pub fn passes(context: &CompileContext) -> Vec<(Option<String>, Environments)> {
    let settings = context.settings();
    let reads_one = context.environments.pillarenv(settings).is_some() || settings.reads_one_top_file;
    let has_others = reads_one && context.environments == Environments::default();
    let is_left_out =
        |(env, _): &(String, _)| has_others && !context.with_top_files().contains(&env.as_str());
    let others =
        named_environments(context).into_iter().filter(is_left_out).map(|(env, asked)| (Some(env), asked));
    [(None, context.environments.clone())].into_iter().chain(others).collect()
}
