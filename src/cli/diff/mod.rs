//! `pillard diff` compiles every known minion before and after a change, and prints the differences.
//!
//! With `--against`, the roots on disk are the new side, and the old side is the same folders at a git revision. With
//! `--ref`, the configured branches are the old side, and the new side has the given branch in their place.
//! `inspect::diff` does the comparing. The change may come from anyone, so both sides are compiled in review mode,
//! which runs nothing.
//!
//! With `--against`, the other environments are compared as well. A minion that breaks in one of them counts as
//! broken, but other changes there only cause a warning.

mod summary;

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, json};

use super::local::{MinionSelectionArgs, Minions};
use super::terminal::{Progress, place_and_cause, print_data, print_json, print_lines};
use super::unknown_grains::how_to_supply;
use super::{CommandFailed, say};
use crate::compiler::View;
use crate::compiler::inputs::{BranchSelection, CompileContext};
use crate::inspect;
use crate::inspect::diff::{Change, Diff, FailureGroup};
use crate::inspect::{in_environments, unknown_grains};
use crate::sources::Snapshot;
use crate::value::json::Style;
use crate::value::{Value, json};

/// Show which minions and keys a change alters or breaks. The files are not trusted, so nothing in them runs
#[derive(clap::Args)]
#[command(after_help = "It exits 1 if a minion breaks or is skipped.\n\nExamples:\n  \
    pillard diff --config /etc/salt/master --against HEAD\n  \
    pillard diff --ref feature/login --output markdown > comment.md")]
pub struct Args {
    #[command(flatten)]
    fleet: MinionSelectionArgs,

    /// Compare the roots on disk with the same folders at this revision of their git work tree
    #[arg(long, value_name = "REV", required_unless_present = "branch", conflicts_with = "branch")]
    against: Option<String>,

    /// Compare each git remote's configured branch with this one
    #[arg(long = "ref", value_name = "BRANCH")]
    branch: Option<String>,

    /// Show the old and new values and those in causes, which may be secrets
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
    let before: Arc<dyn View> = match &args.branch {
        None => local
            .view_of(Arc::new(local.view.snapshot.at_revision(args.against.as_deref().unwrap_or_default())?)),
        Some(branch) => {
            let settings = &local.view.snapshot.config.settings;
            let selections = BranchSelection::all(settings.git_remotes(), &local.environments, settings);
            // The reviewed branch was made from one branch of its repository, so it replaces only the first that is
            // configured for each.
            let selections = selections.unique_by(|selection| &selection.remote.endpoint);
            let replaced: Vec<_> =
                selections.map(|selection| (&*selection.remote.endpoint, selection.branch)).collect();
            let after = local.view_of(Arc::new(local.view.snapshot.on_branch(branch, &replaced)?));
            std::mem::replace(&mut local.view, after) as Arc<dyn View>
        }
    };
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
        Output::Json => print_json(&as_json(&diff, args.show_values))?,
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

fn as_json(diff: &Diff, shows_values: bool) -> serde_json::Value {
    let describe = |change: &Change| {
        let mut described = json!({"key": change.key, "change": change.kind()});
        for (name, value) in [("before", &change.before), ("after", &change.after)] {
            if let Some(value) = value.as_ref().filter(|_| shows_values) {
                let text = one_line(value);
                described[name] = serde_json::from_str(&text).unwrap_or_else(|_| text.into());
            }
        }
        described
    };
    let changed = diff.changed.iter().flat_map(|group| {
        let changes = serde_json::Value::from_iter(group.changes.iter().map(describe));
        group.minions.iter().map(move |id| (id.to_string(), changes.clone()))
    });
    let causes = |groups: &[FailureGroup]| {
        let minions = groups.iter().flatten();
        Map::from_iter(
            minions.map(|(id, cause)| (id.to_string(), place_and_cause(cause, shows_values).into())),
        )
    };
    json!({"changed": Map::from_iter(changed), "broken": causes(&diff.broken), "skipped": causes(&diff.skipped)})
}

/// Formats a value as JSON, or as its plain text if JSON cannot represent it.
fn one_line(value: &Value) -> String {
    json::dump(value, Style::SERVED).unwrap_or_else(|_| value.to_string())
}
