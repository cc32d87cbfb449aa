//! Tells a source that is missing from one that is empty. Salt takes both as `{}`.

use super::{Refusal, external};
use crate::inputs::World;
use crate::source::{ANY_ENV, Root, Snapshot};
use crate::value::{Diagnostic, FileName};

/// Refuses if the minion asks for an environment that does not exist, or reads one whose roots are gone.
pub fn check_environments(world: &World) -> Result<(), Refusal> {
    let settings = &world.snapshot.config.settings;
    let is_lost =
        |env: &str| !world.roots_of(env).is_empty() && world.roots_of(env).iter().all(|root| !root.exists());
    if let Some(env) =
        world.environments.pillarenv(settings).filter(|&env| env != "base" && settings.ext_pillars.is_empty())
    {
        let has_own_folder = !settings.roots.contains_key(env) && !world.snapshot.roots.contains_key(ANY_ENV);
        if !world.environments.has_roots(env, settings) || has_own_folder && is_lost(env) {
            return Err(Refusal::NoSuchEnvironment(env.to_owned()));
        }
    }
    for env in world.environments.with_top_files(settings) {
        let roots = world.roots_of(env);
        let unreadable = roots.iter().find_map(|root| root.tree.file("").err());
        let lost = (is_lost(env) && !settings.has_default_roots).then(|| missing_root(&roots[0], env));
        unreadable.or(lost).map_or(Ok(()), |cause| Err(Refusal::SourceUnavailable(cause)))?;
    }
    Ok(())
}

/// Refuses if nothing could give any minion anything, as with a volume that is not mounted yet.
pub fn check_has_data(snapshot: &Snapshot) -> Result<(), Refusal> {
    let settings = &snapshot.config.settings;
    let has_top_file = |env: &String| !matches!(snapshot.file(env, &settings.top_file), Ok(None));
    if snapshot.roots.keys().any(has_top_file) || !settings.ext_pillars.is_empty() {
        return Ok(());
    }
    let roots: Vec<_> =
        snapshot.roots.values().flatten().map(|root| root.path.display().to_string()).collect();
    let cause = format!(
        "no root has a `{}`, so every pillar would be empty; add one, or correct the roots ({})",
        settings.top_file,
        roots.join(", ")
    );
    Err(Refusal::SourceUnavailable(Diagnostic::new(cause)))
}

/// What is amiss with the configuration and the roots, whoever asks.
pub fn site_warnings(snapshot: &Snapshot) -> Vec<Diagnostic> {
    let settings = &snapshot.config.settings;
    let mut warnings: Vec<_> = external::unsupported(settings).collect();
    for (env, roots) in snapshot.roots.iter().filter(|(env, _)| settings.roots.contains_key(*env)) {
        // Salt's defaults name a second folder that few masters have.
        let expected = if settings.has_default_roots { &roots[..1] } else { roots };
        warnings.extend(expected.iter().filter(|root| !root.exists()).map(|root| missing_root(root, env)));
    }
    warnings
}

fn missing_root(root: &Root, env: &str) -> Diagnostic {
    let cause = format!(
        "this root of the environment `{env}` is not a folder; restore it, or correct `pillar_roots`"
    );
    root.tree.file("").err().unwrap_or_else(|| Diagnostic::in_file(&FileName::standalone(&root.path), cause))
}
