//! `pillard diff` compiles every known minion before and after a change, and prints the differences.
//!
//! With `--against`, the roots on disk are the new side, and the old side is the same folders at a git revision. With
//! `--ref`, the configured branches are the old side, and the new side has the given branch in their place. With
//! `--from` and `--to`, both sides are revisions. `inspect::diff` does the comparing. The change may come from anyone,
//! so both sides are compiled in review mode, which runs nothing.
//!
//! Except with `--ref`, the other environments are compared as well. A minion that breaks in one of them counts as
//! broken, but other changes there only cause a warning.

mod summary;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use super::local::{LocalSite, MinionSelectionArgs, Minions};
use super::revisions::Past;
use super::terminal::{Progress, place_and_cause, print_data, print_json, print_lines};
use super::unknown_grains::how_to_supply;
use super::{CommandFailed, say};
use crate::compiler::View;
use crate::compiler::inputs::{BranchSelection, CompileContext};
use crate::inspect;
use crate::inspect::changes::ChangeJson;
use crate::inspect::diff::{Diff, FailureGroup};
use crate::inspect::{in_environments, unknown_grains};
use crate::sources::Snapshot;
use crate::sources::snapshot::Revisions;

/// Show which minions and keys a change alters or breaks. Commands and Python in the pillar files are not run
#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if a minion's pillar breaks or is skipped.\n\nExamples:\n  \
    pillard diff --config /etc/salt/master --against HEAD\n  \
    pillard diff --ref feature/login --output markdown > comment.md\n  \
    pillard diff --from v1.4 --to v1.5")]
#[command(group = clap::ArgGroup::new("change").required(true))]
pub struct Args {
    #[command(flatten)]
    fleet: MinionSelectionArgs,

    /// Compare the pillar roots on disk with the same directories at this git revision
    #[arg(long, value_name = "REV", group = "change")]
    against: Option<String>,

    /// Compare each git remote's configured branch with this branch
    #[arg(long = "ref", value_name = "BRANCH", group = "change")]
    branch: Option<String>,

    /// Compare this revision of the work tree or the git remotes with --to. Both sides use the current grains
    #[arg(long, value_name = "REV", group = "change")]
    from: Option<String>,

    /// The revision that --from is compared with [default: the files as they are now]
    #[arg(long, value_name = "REV", conflicts_with_all = ["against", "branch"])]
    to: Option<String>,

    /// Show the old and new values, and the values in error messages. They may contain secrets
    #[arg(long)]
    show_values: bool,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Markdown,
}

pub fn run(args: &Args) -> Result<(), CommandFailed> {
    let mut local = args.fleet.open(|service| {
        service.is_reviewing = true;
        // An old copy of the branch would show the wrong change.
        service.git_verify |= args.branch.is_some();
    })?;
    let other_environments = if args.branch.is_some() { Vec::new() } else { local.passes().split_off(1) };
    for (_, environments) in &other_environments {
        local.fetch_for(environments)?;
    }
    let [before, after] = sides(args, &local)?.map(|snapshot| local.view_of(snapshot));
    let before: Arc<dyn View> = before;
    local.view = after;
    let Minions { contexts, reports } = local.known_minions()?;
    let progress = Progress::new(contexts.len() * (1 + other_environments.len()));
    let mut diff = inspect::diff::diff(&contexts, &before, args.show_values, || progress.advance(1));
    let mut notes = Vec::new();
    for (env, environments) in other_environments {
        let Some(env) = env else { continue };
        let contexts_in_env =
            contexts.iter().map(|context| in_environments(context, &environments)).collect_vec();
        let other = inspect::diff::diff(&contexts_in_env, &before, false, || progress.advance(1));
        if !other.changed.is_empty() || !other.skipped.is_empty() {
            notes.push(format!(
                "pillars of the environment `{env}` may change too; see them with --pillarenv {env}"
            ));
        }
        diff.add_broken_in(&env, other);
    }
    drop(progress);
    if let Some(error) = diff.fixed_errors.first() {
        let error = place_and_cause(error, args.show_values);
        notes.push(format!("all keys count as added where a pillar did not compile before: {error}"));
    }
    if let Some(branch) = &args.branch {
        label_errors_with_branch(branch, &contexts, &local.view.snapshot, &mut diff);
    }
    match args.output {
        Output::Text => print_lines(&summary::text(&diff, args.show_values))?,
        Output::Markdown => _ = print_data(summary::markdown(&diff, args.show_values))?,
        Output::Json => print_json(&Document::of(&diff, args.show_values))?,
    }
    for note in &notes {
        say("warning", note);
    }
    if !diff.unknown_grains.is_empty() {
        return Err(
            format!("{}; {}", unknown_grains(&diff.unknown_grains), how_to_supply(&reports, false)).into()
        );
    }
    if diff.broken.is_empty() && diff.skipped.is_empty() { Ok(()) } else { Err(CommandFailed) }
}

/// The site before the change, and after it.
fn sides(args: &Args, local: &LocalSite) -> Result<[Arc<Snapshot>; 2], CommandFailed> {
    let today = local.view.snapshot.clone();
    if let Some(branch) = &args.branch {
        let settings = &today.config.settings;
        let selections = BranchSelection::all(settings.git_remotes(), &local.environments, settings);
        // The reviewed branch was made from one branch of its repository, so it replaces only the first that is
        // configured for each.
        let selections = selections.unique_by(|selection| &selection.remote.endpoint);
        let replaced: Vec<_> =
            selections.map(|selection| (&*selection.remote.endpoint, selection.branch)).collect();
        return Ok([today.clone(), today.on_branch(branch, &replaced)?.into()]);
    }
    if let Some(from) = &args.from {
        let mut revisions = Revisions::of_site(today.clone(), &local.environments)?;
        let from = Past::named(from, &mut revisions, &[])?;
        let to = args.to.as_ref().map(|to| Past::named(to, &mut revisions, &from.revisions)).transpose()?;
        let after = to.as_ref().map_or("the files as they are now", |to| &to.description);
        say("note", format!("this compares {} with {after}, both with today's grains", from.description));
        return Ok([from.snapshot, to.map_or(today, |to| to.snapshot)]);
    }
    let name = args.against.as_deref().unwrap_or_default();
    let mut revisions = Revisions::of_work_trees(today.clone())?;
    // A work tree that was left as it is would seem to have no change.
    let in_each = revisions.repositories().map(|repository| {
        let missing = format!(
            "the repository {} has no revision {name:?}; correct --against, or fetch it if the clone is shallow",
            revisions.name(repository)
        );
        revisions.resolve_in(repository, name)?.ok_or_else(|| CommandFailed::from(missing))
    });
    let against: Vec<_> = in_each.try_collect()?;
    Ok([revisions.snapshot(&against)?.into(), today])
}

/// Makes errors name the reviewed branch. Its files were compiled under the configured branch's name, so that the
/// memo could reuse the renders of those that are unchanged.
fn label_errors_with_branch(branch: &str, contexts: &[CompileContext], snapshot: &Snapshot, diff: &mut Diff) {
    let Some(context) = contexts.first() else { return };
    let settings = context.settings();
    for selection in BranchSelection::all(settings.git_remotes(), &context.environments, settings) {
        let [configured_source, reviewed_source] =
            [selection.branch, branch].map(|name| format!("{}@{name}", selection.remote.endpoint.url));
        let has_branch = snapshot
            .remote(&selection.remote.endpoint)
            .and_then(|it| it.fetched.as_ref()?.tip(branch))
            .is_some();
        if !has_branch {
            continue;
        }
        let files =
            diff.broken.iter_mut().chain(&mut diff.skipped).flatten().flat_map(|(_, cause)| &mut cause.file);
        for file in files.filter(|file| Path::new(&file.source).starts_with(&configured_source)) {
            Arc::make_mut(file).source.replace_range(..configured_source.len(), &reviewed_source);
        }
    }
}

/// What `--output json` prints. Each part has the minions as its keys.
#[derive(Serialize)]
struct Document<'a> {
    broken: BTreeMap<&'a str, String>,
    changed: BTreeMap<&'a str, Vec<ChangeJson<'a>>>,
    skipped: BTreeMap<&'a str, String>,
}

impl<'a> Document<'a> {
    fn of(diff: &'a Diff, shows_values: bool) -> Self {
        let changed = diff.changed.iter().flat_map(|group| {
            let changes = group.changes.iter().map(|change| change.to_json(shows_values)).collect_vec();
            group.minions.iter().map(move |id| (id.as_str(), changes.clone()))
        });
        let causes = |groups: &'a [FailureGroup]| {
            groups
                .iter()
                .flatten()
                .map(|(id, cause)| (id.as_str(), place_and_cause(cause, shows_values)))
                .collect()
        };
        Self { broken: causes(&diff.broken), changed: changed.collect(), skipped: causes(&diff.skipped) }
    }
}
