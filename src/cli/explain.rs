//! `pillard explain` compiles one minion's pillar with a trace, without a server, and prints where a key comes from.
//! The explanation is printed even if the compile fails or the key is missing, and the command fails after that.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use serde::Serialize;

use super::escape::printable;
use super::local::{MinionSelectionArgs, Minions, use_grains_file};
use super::revisions::pillar_of;
use super::terminal::{BOLD, DIM, GREEN, Output, place, place_and_cause, print_json, print_lines, styled};
use super::unknown_grains::how_to_supply;
use super::{CommandFailed, say};
use crate::compiler::pillar::check_environments;
use crate::inspect::explain::{Explained, Explanation, Missing, explain};
use crate::inspect::unknown_grains;
use crate::value::json::Style;
use crate::value::{Value, json};

/// Show where a value comes from, and which targets, files and grains made a minion's pillar
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard explain --config /etc/salt/master web1 nginx:port\n  \
    pillard explain --root /srv/pillar --grains web1.json --output json web1")]
pub struct Args {
    #[command(flatten)]
    fleet: MinionSelectionArgs,

    /// The minion's id
    id: String,

    /// The key to explain, such as users:deploy:groups:0
    key: Option<String>,

    /// A YAML or JSON file with all of the minion's grains. It replaces the grains from the inventory and from the
    /// minion's last report
    #[arg(long, value_name = "FILE")]
    grains: Option<PathBuf>,

    /// Use the pillar files of this git revision, with the current grains. Commands and Python in those files are not
    /// run
    #[arg(long, value_name = "REV")]
    at: Option<String>,

    /// The separator between the parts of a nested key
    #[arg(long, default_value = ":", value_parser = NonEmptyStringValueParser::new())]
    delimiter: String,

    /// Show the value, and the values that it overrode, in the text output
    #[arg(long, requires = "key")]
    show_values: bool,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

/// What `--output json` prints.
#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    explanation: &'a Explanation,
    #[serde(flatten)]
    missing: &'a Option<Missing>,
}

pub fn run(args: &Args) -> Result<(), CommandFailed> {
    let mut local = args.fleet.open(|service| {
        service.is_reviewing = args.at.is_some();
        if args.grains.is_some() {
            use_grains_file(service);
        }
    })?;
    if let Some(revision) = &args.at {
        local.go_back_to(revision)?;
    }
    let Minions { contexts, reports } = local.minion(&args.id, args.grains.as_deref())?;
    let context = &contexts[0];
    check_environments(context)?;
    let Explained { explanation, missing, compiled } =
        explain(context, &local.view.snapshot, args.key.as_deref(), &args.delimiter);
    let unknown = &compiled.dependencies.unknown_grains;
    if !unknown.is_empty() {
        return Err(format!("{}; {}", unknown_grains(unknown), how_to_supply(&reports, true)).into());
    }
    match args.output {
        Output::Json => print_json(&Document { explanation: &explanation, missing: &missing })?,
        Output::Text => print_lines(&describe(&explanation, missing.as_ref(), args.show_values))?,
    }
    for warning in compiled.warnings.iter() {
        say("warning", place_and_cause(warning, args.show_values));
    }
    pillar_of(&compiled, context).map_err(|error| place_and_cause(&error, args.show_values))?;
    let Some(missing) = missing else { return Ok(()) };
    let hint = missing.nearest.map(|key| format!("; the nearest is {key:?}")).unwrap_or_default();
    Err(format!("the pillar has no key {:?}{hint}", explanation.key.unwrap_or_default()).into())
}

/// The lines of the text output, in titled sections. A section with nothing in it is left out.
fn describe(explanation: &Explanation, missing: Option<&Missing>, shows_values: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut section = |title: &str, items: Vec<String>| {
        if items.is_empty() {
            return;
        }
        if !lines.is_empty() {
            lines.push(String::new());
        }
        lines.push(styled(BOLD, title));
        lines.extend(items.iter().map(|item| format!("  {item}")));
    };
    let value_suffix = |value: &Value| {
        if !shows_values {
            return String::new();
        }
        let text = json::dump(value, Style::PYTHON).unwrap_or_else(|_| value.to_string());
        format!(" = {}", printable(text))
    };
    let key = explanation.key.as_deref().unwrap_or_default();
    let set_by = explanation
        .set_by
        .as_ref()
        .map_or("no file, but Salt's options".into(), |at| styled(GREEN, place(at)));
    section(
        &format!("{key} is set by"),
        Vec::from_iter(explanation.value.as_ref().map(|value| set_by + &value_suffix(value))),
    );
    let overrode = |is_merged| {
        let those = explanation.overrode.iter().filter(|earlier| earlier.merged == is_merged);
        those.map(|earlier| printable(place(&earlier.place)) + &value_suffix(&earlier.value)).collect()
    };
    section("It overrode", overrode(false));
    section("It was merged with", overrode(true));
    if let Some(missing) = missing {
        section(
            &format!("{key} is missing. The nearest key is"),
            Vec::from_iter(missing.nearest.as_ref().map(printable)),
        );
        section("Environments that have it", missing.environments.iter().map(printable).collect());
        section("Files that have it", missing.files.iter().map(|at| printable(place(at))).collect());
    }
    let targets = explanation.matched.iter().map(|target| {
        let given =
            printable(format!("{}: '{}' gives {}", target.environment, target.target, target.sls.join(", ")));
        format!("{given}  {}", styled(DIM, target.place.as_ref().map(place).unwrap_or_default()))
    });
    section("Targets that match", targets.collect());
    let files = explanation.files_read.iter().map(|file| {
        let time = file.milliseconds.map(|time| format!("{time:.2} ms")).unwrap_or_default();
        format!("{}  {}", styled(DIM, format!("{time:>10}")), printable(place(&file.place)))
    });
    section("Files read", files.collect());
    section("Looked up", explanation.lookups.iter().map(printable).collect());
    if !explanation.grains_read.is_empty() {
        section("Grains read", vec![printable(explanation.grains_read.join(", "))]);
    }
    let hidden = explanation
        .shadowed
        .iter()
        .map(|file| printable(format!("{}, by {}", place(&file.place), place(&file.hidden_by))));
    section("Files hidden", hidden.collect());
    lines
}
