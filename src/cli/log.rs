//! `pillard log` prints the commits that changed a minion's pillar, without a server. `inspect::log` finds them.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde::Serialize;

use super::escape::printable;
use super::local::{MinionSelectionArgs, Minions, use_grains_file};
use super::revisions::HOW_OLD_COMMITS_COMPILE;
use super::terminal::{
    DIM, Output, YELLOW, change_lines, count, first_of, paragraphs, print_json, print_lines, short_message,
    styled,
};
use super::unknown_grains::how_to_supply;
use super::{CommandFailed, say};
use crate::compiler::pillar::check_environments;
use crate::inspect::changes::ChangeJson;
use crate::inspect::log::{Entry, Log, LogQuery};
use crate::inspect::{Failure, unknown_grains};
use crate::sources::git::Commit;
use crate::sources::snapshot::Revisions;

const MAX_FAILURES: usize = 10;

/// List the commits that changed a minion's pillar, newest first. Each is compiled with the current grains, and without
/// running commands or Python
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard log --config /etc/salt/master web1\n  \
    pillard log --since '2 weeks ago' --show-values web1 nginx:port")]
pub struct Args {
    #[command(flatten)]
    fleet: MinionSelectionArgs,

    /// The minion's id
    id: String,

    /// List only the commits that changed this key, such as users:deploy:groups
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    key: Option<String>,

    /// Leave out the commits before this time, such as 2026-03-01, 2026-03-01T09:00Z, 12h or '2 weeks ago'
    #[arg(long, value_name = "WHEN", value_parser = point_in_time)]
    since: Option<Timestamp>,

    /// A YAML or JSON file with all of the minion's grains. It replaces the grains from the inventory and from the
    /// minion's last report
    #[arg(long, value_name = "FILE")]
    grains: Option<PathBuf>,

    /// The separator between the parts of a nested key
    #[arg(long, default_value = ":", value_parser = NonEmptyStringValueParser::new())]
    delimiter: String,

    /// Show the old and new values, and the values in error messages. They may contain secrets
    #[arg(long)]
    show_values: bool,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

#[derive(Serialize)]
struct EntryJson<'a> {
    commit: String,
    time: String,
    author: &'a str,
    subject: &'a str,
    changes: Vec<ChangeJson<'a>>,
}

pub fn run(args: &Args) -> Result<(), CommandFailed> {
    let local = args.fleet.open(|service| {
        service.is_reviewing = true;
        if args.grains.is_some() {
            use_grains_file(service);
        }
    })?;
    let Minions { contexts, reports } = local.minion(&args.id, args.grains.as_deref())?;
    let context = &contexts[0];
    check_environments(context)?;
    let query = LogQuery {
        context,
        key: args.key.as_deref(),
        delimiter: &args.delimiter,
        since: args.since,
        view_of: &|snapshot| local.view_of(snapshot.into()),
    };
    let log = query.run(&mut Revisions::of_site(local.view.snapshot.clone(), &local.environments)?)?;
    if log.has_any_pillar {
        match args.output {
            Output::Json => {
                print_json(&Vec::from_iter(log.entries.iter().map(|it| as_json(it, args.show_values))))?
            }
            Output::Text => {
                print_lines(&paragraphs(log.entries.iter().map(|it| describe(it, args.show_values))))?
            }
        }
    }
    warn_of_gaps(&log, args.show_values);
    if !log.unknown_grains.is_empty() {
        return Err(
            format!("{}; {}", unknown_grains(&log.unknown_grains), how_to_supply(&reports, true)).into()
        );
    }
    if !log.has_any_pillar {
        return Err("no commit gives this minion a pillar, so there is nothing to compare".into());
    }
    if let Some(key) = args.key.as_ref().filter(|_| !log.has_any_value) {
        say(
            "warning",
            format!(
                "the pillar has the key {key:?} in none of these commits; `pillard explain` finds the nearest"
            ),
        );
    }
    let (commits, compiles) = (count(log.commits, "commit"), indicatif::HumanCount(log.compiles as u64));
    say("note", format!("read {commits} and compiled {compiles}, {HOW_OLD_COMMITS_COMPILE}"));
    Ok(())
}

fn warn_of_gaps(log: &Log, shows_values: bool) {
    let short_id = |commit: &Commit| commit.id.to_hex_with_len(12).to_string();
    for (failure, commits) in log.failures.iter().take(MAX_FAILURES) {
        let ids = first_of(commits.iter().map(short_id), 3);
        let (effect, cause) = match failure {
            Failure::Broken(cause) => (
                format!("there is no pillar at {ids}, so any change there counts for the next commit"),
                cause,
            ),
            Failure::Skipped(cause) => (
                format!(
                    "the pillar at {ids} is not known, so changes there and in the next commit may be missing"
                ),
                cause,
            ),
        };
        say("warning", format!("{effect}: {}", short_message(cause, shows_values)));
    }
    let others: usize = log.failures.values().skip(MAX_FAILURES).map(Vec::len).sum();
    if others > 0 {
        say("warning", format!("there is no pillar at {} either", count(others, "older commit")));
    }
    for commit in &log.shallow {
        let id = short_id(commit);
        say(
            "warning",
            format!(
                "the clone is shallow, so {id} and older commits are left out; run `git fetch --unshallow`"
            ),
        );
    }
}

fn describe(Entry { commit, changes }: &Entry, shows_values: bool) -> Vec<String> {
    let id = styled(YELLOW, commit.id.to_hex_with_len(12));
    let heading = format!(
        "{id} {}  {}",
        printable(&commit.subject),
        styled(DIM, format!("{}, {}", commit.author, commit.time))
    );
    [vec![heading], change_lines(changes, shows_values)].concat()
}

fn as_json(Entry { commit, changes }: &Entry, shows_values: bool) -> EntryJson<'_> {
    EntryJson {
        commit: commit.id.to_string(),
        time: commit.time.to_string(),
        author: &commit.author,
        subject: &commit.subject,
        changes: changes.iter().map(|change| change.to_json(shows_values)).collect(),
    }
}

/// Parses the argument of `--since`. A time without an offset is local. git would take a text that it cannot read for
/// the present, and so would list nothing.
fn point_in_time(text: &str) -> Result<Timestamp, &'static str> {
    let local = || text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let span = if text == "yesterday" { "1 day".into() } else { text.to_owned() };
    let ago = || ZonedDateTime::now().checked_sub(span.parse::<Span>().ok()?.abs()).ok();
    let time = text.parse().ok().or_else(|| local().or_else(ago).map(|time| time.timestamp()));
    time.ok_or("give a date or a time, as in `2026-03-01` or `2026-03-01T09:00Z`, or an age, as in `12h` or `2 weeks ago`")
}
