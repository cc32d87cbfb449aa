//! `pillard query` prints which minions have a key, grouped by its value. It asks a server, or compiles every known
//! minion itself.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use indexmap::IndexSet;
use itertools::Itertools;

use super::local::{MinionSelectionArgs, Minions};
use super::remote::{SERVER_VARIABLE, ServerArgs};
use super::terminal::{
    BOLD, GREEN, Output, Progress, count, first_of, paragraphs, place, print_json, print_lines, styled,
};
use super::unknown_grains::how_to_supply;
use super::{CommandFailed, duration, say};
use crate::compiler::Refusal;
use crate::compiler::matchers::Target;
use crate::compiler::pillar::check_environments;
use crate::inspect::query::{Group, QueryAnswer, Search};
use crate::inspect::unknown_grains;

const MAX_GROUPS: usize = 50;
const MAX_MINIONS: usize = 50;
const MAX_PLACES: usize = 5;

/// Show which minions have a key, grouped by value, and which lines set it. Commands and Python in the pillar files are
/// not run
#[derive(clap::Args)]
#[command(
    after_help = "Without --server, --config, --root or --inventory, the command asks the server in PILLARD_SERVER if that is set.\n\n\
    Examples:\n  pillard query --config /etc/salt/master postgres:password\n  \
    pillard query --server https://salt:8476 --target 'web*' --show-values nginx:port\n  \
    pillard query 'users:*:shell'"
)]
#[command(mut_arg("servers", |arg| arg.required(false).env(None).conflicts_with_all(["config", "root", "inventory"])))]
pub struct Args {
    /// The key, such as users:deploy:shell. A part may be *, which matches every key of a mapping or item of a list
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    key: String,

    /// Include only the minions that match this compound target
    #[arg(long, short, value_name = "EXPR")]
    target: Option<String>,

    #[command(flatten)]
    fleet: MinionSelectionArgs,

    #[command(flatten)]
    server: ServerArgs,

    /// How long to wait for each server's response
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    timeout: Duration,

    /// The separator between the parts of a nested key
    #[arg(long, default_value = ":", value_parser = NonEmptyStringValueParser::new())]
    delimiter: String,

    /// Show each group's value, which may be a secret
    #[arg(long)]
    show_values: bool,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

pub fn run(mut args: Args) -> Result<(), CommandFailed> {
    if args.server.servers.is_empty() && !args.fleet.names_a_site() {
        let addresses = std::env::var(SERVER_VARIABLE).unwrap_or_default();
        let addresses = addresses.split_terminator(',').map(str::parse).try_collect();
        args.server.servers = addresses.map_err(|cause| format!("{SERVER_VARIABLE} is wrong: {cause}"))?;
    }
    let answer = if args.server.servers.is_empty() { compile_all(&args)? } else { ask_server(&args)? };
    match args.output {
        Output::Json => print_json(&answer)?,
        Output::Text => print_lines(&describe(&answer))?,
    }
    if answer.failing.len() > answer.not_checked.len() {
        say("warning", "some pillars are refused, so the answer is not complete; `pillard check` says why");
    }
    if answer.groups.is_empty() && answer.without.is_empty() && answer.failing.is_empty() {
        say(
            "warning",
            if args.target.is_some() { "the target matches no known minion" } else { "no minion is known" },
        );
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn ask_server(args: &Args) -> Result<QueryAnswer, CommandFailed> {
    let environments = &args.fleet.environments;
    let query = [
        ("key", Some(&*args.key)),
        ("target", args.target.as_deref()),
        ("delimiter", Some(&args.delimiter)),
        ("pillarenv", environments.pillarenv.as_deref()),
        ("saltenv", environments.saltenv.as_deref()),
        ("show_values", args.show_values.then_some("true")),
    ];
    let query = query.into_iter().filter_map(|(name, value)| Some((name, value?))).collect_vec();
    Ok(args.server.open()?.get("query", &query, args.timeout).await?)
}

fn compile_all(args: &Args) -> Result<QueryAnswer, CommandFailed> {
    let mut search = Search::new(&args.key, &args.delimiter)?;
    let local = args.fleet.open(|_| {})?;
    let Minions { mut contexts, reports } = local.known_minions()?;
    contexts.sort_by(|a, b| a.id().cmp(b.id()));
    check_environments(&contexts[0])?;
    let target =
        args.target.as_ref().map(|text| Target::parse_strictly(text, &contexts[0].settings().nodegroups));
    let target = target.transpose().map_err(|cause| format!("--target is wrong: {cause}"))?;
    let progress = Progress::new(contexts.len());
    let mut unknown = IndexSet::new();
    let note_unknown_grains = |refusal: &Refusal| {
        if let Refusal::GrainsRequired(names) = refusal {
            unknown.extend(names.iter().cloned());
        }
    };
    search.add_compiled(&contexts, target.as_ref(), || progress.advance(1), note_unknown_grains)?;
    drop(progress);
    if !unknown.is_empty() {
        say("warning", format!("{}; {}", unknown_grains(&unknown), how_to_supply(&reports, false)));
    }
    Ok(search.finish(&contexts[0], args.show_values))
}

fn describe(answer: &QueryAnswer) -> Vec<String> {
    let mut blocks = answer.groups.iter().take(MAX_GROUPS).map(describe_group).collect_vec();
    if answer.groups.len() > MAX_GROUPS {
        blocks.push(vec![format!(
            "And {}; --output json has all",
            count(answer.groups.len() - MAX_GROUPS, "more value")
        )]);
    }
    let not_checked: IndexSet<_> = answer.not_checked.iter().collect();
    let broken = answer.failing.iter().filter(|id| !not_checked.contains(id)).cloned().collect();
    let lists = [
        ("Without the key", &answer.without),
        ("Not known, since the pillar is refused", &broken),
        ("Not known, since the pillar needs a command or Python", &answer.not_checked),
        ("Taken as last read, since the pillar is volatile", &answer.as_last_read),
    ];
    for (title, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
        blocks.push(listed(&format!("{title}: {}", count(ids.len(), "minion")), ids));
    }
    paragraphs(blocks)
}

fn describe_group(group: &Group) -> Vec<String> {
    let value = group.value.as_ref().map(|value| format!(": {value}")).unwrap_or_default();
    let mut lines =
        listed(&format!("One value for {}{value}", count(group.minions.len(), "minion")), &group.minions);
    if !group.keys.is_empty() {
        lines.push(format!("  at {}", first_of(group.keys.iter(), MAX_PLACES)));
    }
    lines.extend(
        group.set_by.iter().take(MAX_PLACES).map(|at| format!("  set by {}", styled(GREEN, place(at)))),
    );
    if group.set_by.len() > MAX_PLACES {
        lines.push(format!("  and {}", count(group.set_by.len() - MAX_PLACES, "more line")));
    }
    lines
}

fn listed(title: &str, ids: &[String]) -> Vec<String> {
    vec![styled(BOLD, title), format!("  {}", first_of(ids.iter(), MAX_MINIONS))]
}
