//! Looks for a key that a pillar lacks: under other spellings, in other environments and in other files.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::environments::{in_environments, named_environments};
use super::places::{Place, Places};
use crate::compiler::inputs::{CompileContext, Environments, Inputs};
use crate::compiler::pillar;
use crate::compiler::pillar::check_environments;
use crate::compiler::render::{FileRole, RenderJob, Renderer};
use crate::limits;
use crate::sources::Snapshot;
use crate::value::{Value, lookup, suggest};

/// After this time the search stops, and reports what it has found so far.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_FILES: usize = 20;

#[derive(Serialize, ToSchema)]
pub struct Missing {
    /// A key that the pillar has: another spelling, the same name elsewhere, or the nearest parent.
    pub nearest: Option<String>,
    /// Those in which this minion has the key.
    pub environments: Vec<String>,
    /// At most 20 SLS files that would set it for this minion, had it been given them and nothing replaced it.
    pub files: Vec<Place>,
}

impl Missing {
    /// Searches the other environments and the SLS files for `key`. Nobody has asked for those pillars, so they are
    /// compiled as in the background, where no command or request is run.
    pub(super) fn search(
        context: &CompileContext,
        snapshot: &Snapshot,
        renderer: &Arc<Renderer>,
        pillar: &Value,
        key: &str,
        delimiter: &str,
    ) -> Self {
        let steps = key.split(delimiter).collect_vec();
        let mut context = context.clone();
        context.is_background = true;
        let started = Instant::now();
        let others = named_environments(&context)
            .into_iter()
            .chain(branches(&context, snapshot))
            .unique_by(|(env, _)| env.clone());
        let others =
            others.map(|(env, environments)| (env, in_environments(&context, &environments))).collect_vec();
        let has_key = |other: &CompileContext| {
            started.elapsed() < TIME_LIMIT / 2
                && check_environments(other).is_ok()
                && pillar::compile(other, renderer)
                    .pillar
                    .is_ok_and(|it| lookup::find(&it, key, delimiter).is_some())
        };
        let environments =
            others.iter().filter(|(_, other)| has_key(other)).map(|(env, _)| env.clone()).collect();
        let contexts = [&context].into_iter().chain(others.iter().map(|(_, other)| other));
        let files = (contexts.take_while(|_| started.elapsed() < TIME_LIMIT))
            .flat_map(|context| files_with(context, renderer, &steps, started))
            .unique_by(|place| (place.source.clone(), place.file.clone(), place.line));
        Self {
            nearest: nearest(pillar, key, delimiter),
            environments,
            files: files.take(MAX_FILES).collect(),
        }
    }
}

fn nearest(pillar: &Value, key: &str, delimiter: &str) -> Option<String> {
    let parent = || {
        let mut parents = key.rmatch_indices(delimiter).map(|(at, _)| &key[..at]);
        parents.find(|parent| lookup::find(pillar, parent, delimiter).is_some()).map(Into::into)
    };
    suggest::respelled_key(pillar, key, delimiter)
        .or_else(|| same_name_elsewhere(pillar, key, delimiter))
        .or_else(parent)
}

/// The shallowest key in the pillar whose last step equals that of `key`.
fn same_name_elsewhere(pillar: &Value, key: &str, delimiter: &str) -> Option<String> {
    let name = key.rsplit(delimiter).next()?;
    let mut pending = VecDeque::from([(String::new(), pillar.as_map()?)]);
    while let Some((path, map)) = pending.pop_front() {
        if map.field(name).is_some() {
            return Some(path + name);
        }
        pending.extend(
            map.iter()
                .filter_map(|(key, value)| value.as_map().map(|it| (format!("{path}{key}{delimiter}"), it))),
        );
    }
    None
}

/// The environments that `__env__` remotes offer, and that a minion may ask for.
fn branches(context: &CompileContext, snapshot: &Snapshot) -> Vec<(String, Environments)> {
    let remotes = context.settings().git_remotes().filter(|remote| remote.follows_the_environment());
    let fetches =
        remotes.filter_map(|remote| Some((remote, snapshot.remote(&remote.endpoint)?.fetched.as_ref()?)));
    let names = fetches.flat_map(|(remote, fetched)| {
        fetched
            .tips()
            .keys()
            .filter_map(|name| name.strip_prefix("refs/remotes/origin/"))
            .filter(|name| *name != remote.base)
    });
    let allowed = names.filter(|name| context.grains.policy.access.lets_minions_ask_for(name));
    allowed.filter_map(|name| Some((name.into(), Environments::new(Some(name), None).ok()?))).collect()
}

/// Finds the SLS files that set the key, by rendering each on its own. A file that fails to render is skipped.
fn files_with(
    context: &CompileContext,
    renderer: &Arc<Renderer>,
    steps: &[&str],
    started: Instant,
) -> Vec<Place> {
    let places = Places::of(context);
    let mut found = Vec::new();
    for context in context.with_git_contexts() {
        for env in context.top_file_envs() {
            let files = context.roots_of(env).iter().flat_map(|root| root.tree.files());
            for file in files.take_while(|_| started.elapsed() < TIME_LIMIT) {
                let Some(sls) = file.sls_name() else { continue };
                let inputs = Rc::new(Inputs::new(context.clone()));
                let job = RenderJob { sls: &sls, ..RenderJob::new(&file, env, FileRole::Pillar) };
                if let Ok(Value::Map(data)) = limits::job(|| renderer.render(&inputs, &job)).data
                    && let Some((_, origin)) = lookup::find_placed(&data, steps)
                {
                    found.push(origin.map_or_else(|| places.file(&file.name), |origin| places.line(origin)));
                }
            }
        }
    }
    found
}
