//! Tells a source that is missing from one that is empty. Salt gives `{}` for both, so a volume that is not mounted
//! would empty every pillar. These checks run apart from the compile, and refuse the pillar instead.

use super::{Refusal, external, git};
use crate::compiler::inputs::{BranchSelection, CompileContext};
use crate::compiler::{SiteFiles, View};
use crate::config::ANY_ENV;
use crate::tree::Root;
use crate::value::{Diagnostic, ErrorKind, FileName};

/// Refuses if the minion asks for an environment that does not exist, or reads a source that is gone.
pub fn check_environments(context: &CompileContext) -> Result<(), Refusal> {
    context.files().modules.check_readable().map_err(Refusal::SourceUnavailable)?;
    let settings = context.settings();
    let mut is_in_git = false;
    for selection in BranchSelection::all(settings.git_remotes(), &context.environments, settings) {
        is_in_git |= selection.root(&*context.view).map_err(Refusal::SourceUnavailable)?.is_some();
    }
    let Some(env) = context.environments.pillarenv(settings).filter(|&env| env != "base") else {
        return check_folders(context);
    };
    // An environment that `__env__` serves from a folder named after it exists only if that folder does.
    let has_own_folder = !settings.roots.contains_key(env) && !context.files().roots.contains_key(ANY_ENV);
    if context.has_roots(env) && !(has_own_folder && are_all_missing(context.roots_of(env))) {
        return check_folders(context);
    }
    if is_in_git || settings.has_opaque_ext_pillar() {
        Ok(())
    } else {
        Err(Refusal::NoSuchEnvironment(env.to_owned()))
    }
}

/// Refuses if an environment that is read has an unreadable root, or has a missing root and no top file in the
/// others. Salt's default roots may be missing.
pub fn check_folders(context: &CompileContext) -> Result<(), Refusal> {
    let settings = context.settings();
    for env in context.top_file_envs() {
        let roots = context.roots_of(env);
        let has_no_top_file = || matches!(Root::find_file(roots, &settings.top_file), Ok(None));
        let missing = roots
            .iter()
            .find(|root| !root.exists())
            .filter(|_| !settings.has_default_roots && has_no_top_file());
        let unreadable = roots.iter().find_map(why_unreadable);
        if let Some(cause) = unreadable.or(missing.map(|root| missing_root(root, env))) {
            return Err(Refusal::SourceUnavailable(cause));
        }
    }
    Ok(())
}

fn are_all_missing(roots: &[Root]) -> bool {
    !roots.is_empty() && roots.iter().all(|root| !root.exists())
}

/// Refuses if nothing could give any minion anything, as with a volume that is not mounted yet.
pub fn check_has_data(files: SiteFiles) -> Result<(), Refusal> {
    let settings = &files.config.settings;
    let has_top_file = |roots: &Vec<Root>| !matches!(Root::find_file(roots, &settings.top_file), Ok(None));
    if files.roots.values().any(has_top_file) || !settings.ext_pillars.is_empty() {
        return Ok(());
    }
    let roots: Vec<_> = files.roots.values().flatten().map(|root| root.path.display().to_string()).collect();
    let cause = format!(
        "no root has a `{}`, so every pillar would be empty; add one, or correct the roots ({})",
        settings.top_file,
        roots.join(", ")
    );
    Err(Refusal::SourceUnavailable(Diagnostic::new(cause).with_kind(ErrorKind::MissingSource)))
}

/// The problems of the configuration and the roots that do not depend on any minion.
pub fn site_warnings(view: &dyn View, has_python: bool) -> Vec<Diagnostic> {
    let files = view.files();
    let settings = &files.config.settings;
    let mut warnings: Vec<_> =
        external::unsupported(view, has_python).chain(git::configuration_warnings(view)).collect();
    warnings.extend(files.modules.check_readable().err());
    for (env, roots) in files.roots.iter().filter(|(env, _)| settings.roots.contains_key(*env)) {
        // Few masters have the second of Salt's default folders, and those that use git need neither.
        let expected = if settings.has_default_roots {
            &roots[..usize::from(settings.ext_pillars.is_empty())]
        } else {
            roots
        };
        warnings.extend(expected.iter().filter(|root| !root.exists()).map(|root| missing_root(root, env)));
        let empty = roots
            .iter()
            .filter(|root| root.exists() && root.tree.is_empty() && settings.ext_pillars.is_empty());
        warnings.extend(empty.map(|root| {
            Diagnostic::in_file(
                &FileName::standalone(&root.path),
                "this root is empty; is its volume mounted?",
            )
        }));
    }
    warnings
}

fn missing_root(root: &Root, env: &str) -> Diagnostic {
    let cause = format!(
        "this root of the environment `{env}` is not a folder; restore it, or correct `pillar_roots`"
    );
    let missing =
        || Diagnostic::in_file(&FileName::standalone(&root.path), cause).with_kind(ErrorKind::MissingSource);
    why_unreadable(root).unwrap_or_else(missing)
}

fn why_unreadable(root: &Root) -> Option<Diagnostic> {
    root.tree.file("").err().map(|error| error.or_kind(ErrorKind::UnreadableFile))
}
