//! Lists the environments that a minion could ask for, so that `check`, `diff` and `explain` can look beyond the
//! default one.

use crate::compiler::inputs::{BranchSelection, CompileContext, Environments};

/// The environments that the configuration names, each with the request that asks for it as the pillarenv.
pub(super) fn named_environments(context: &CompileContext) -> Vec<(String, Environments)> {
    let settings = context.settings();
    let default = Environments::default();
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

/// The compiles of each minion that it takes to read every environment. The first is the request of `context`, and
/// has no name. If that is the default request and reads only one environment, each of the others follows.
pub fn passes(context: &CompileContext) -> Vec<(Option<String>, Environments)> {
    let settings = context.settings();
    let reads_one = context.environments.pillarenv(settings).is_some() || settings.reads_one_top_file;
    let has_others = reads_one && context.environments == Environments::default();
    let is_left_out = |(env, _): &(String, _)| has_others && !context.top_file_envs().contains(&env.as_str());
    let others =
        named_environments(context).into_iter().filter(is_left_out).map(|(env, asked)| (Some(env), asked));
    [(None, context.environments.clone())].into_iter().chain(others).collect()
}
