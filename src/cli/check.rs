//! `pillard check` compiles every known minion in every environment, without a server. `inspect::check` finds the
//! errors and warnings, and this prints them as JSON or in the style of rustc's messages.

use clap::ValueEnum;
use serde_json::json;

use super::CommandFailed;
use super::escape::printable;
use super::local::{MinionSelectionArgs, Minions};
use super::terminal::{
    BLUE, BOLD, GREEN, Output, Progress, RED, YELLOW, cause_of, count, print_json, print_lines, short_path,
    some_minions, styled,
};
use super::unknown_grains::how_to_supply;
use crate::inspect::check::{Finding, FindingKind, check};

const MAX_LINE_CHARACTERS: usize = 160;

/// Compile every known minion's pillar, and report errors and likely mistakes
#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 1 if a pillar does not compile, violates a schema, or reads grains that are not known.\n\nExamples:\n  pillard check --config /etc/salt/master\n  \
    pillard check --root . --inventory minions.json --review --strict --allow unused-file"
)]
pub struct Args {
    #[command(flatten)]
    fleet: MinionSelectionArgs,

    /// Treat the pillar files as untrusted, as `diff` does: run no commands or Python, and read nothing outside the
    /// pillar roots
    #[arg(long)]
    review: bool,

    /// Exit with status 1 on warnings as well as on errors
    #[arg(long)]
    strict: bool,

    /// Do not report findings of this kind
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    allow: Vec<FindingKind>,

    /// Show source lines, and the values in error messages. They may contain secrets
    #[arg(long)]
    show_values: bool,

    /// The format to print
    #[arg(long, short, value_enum, default_value = "text")]
    output: Output,
}

pub fn run(args: &Args) -> Result<(), CommandFailed> {
    let mut local = args.fleet.open(|service| service.is_reviewing = args.review)?;
    let passes = local.passes();
    for (_, environments) in passes.iter().skip(1) {
        local.fetch_for(environments)?;
    }
    let Minions { contexts, reports } = local.known_minions()?;
    let progress = Progress::new(contexts.len() * passes.len());
    let mut findings = check(&contexts, || progress.advance(1));
    drop(progress);
    findings.retain(|finding| !args.allow.contains(&finding.kind));
    // The findings are sorted with the errors first.
    let (errors, warnings) = findings.split_at(findings.partition_point(|it| it.kind.is_error()));
    match args.output {
        Output::Json => {
            let as_json = |finding| as_json(finding, args.show_values);
            let [errors, warnings] = [errors, warnings].map(|some| Vec::from_iter(some.iter().map(as_json)));
            print_json(&json!({"minions": contexts.len(), "errors": errors, "warnings": warnings}))?;
        }
        Output::Text => {
            let found = format!("{}, {}", count(errors.len(), "error"), count(warnings.len(), "warning"));
            let summary = format!("{} checked: {found}", count(contexts.len(), "minion"));
            let summary = styled(if findings.is_empty() { GREEN } else { BOLD }, summary);
            let lines = findings.iter().flat_map(|finding| describe(finding, args.show_values));
            print_lines(&Vec::from_iter(lines.chain([summary])))?;
        }
    }
    if errors.iter().any(|finding| finding.kind == FindingKind::UnknownGrains) {
        return Err(format!("some grains are not known; {}", how_to_supply(&reports, false)).into());
    }
    if errors.is_empty() && (warnings.is_empty() || !args.strict) { Ok(()) } else { Err(CommandFailed) }
}

fn as_json(finding: &Finding, shows_values: bool) -> serde_json::Value {
    json!({
        "kind": finding.kind,
        "cause": cause_of(&finding.message, shows_values),
        "file": finding.message.file.as_ref().map(ToString::to_string),
        "line": finding.message.line,
        "source_line": finding.source_line.as_ref().filter(|_| shows_values),
        "environment": finding.environment,
        "minions": Vec::from_iter(finding.minions.iter().map(|id| id.as_str())),
    })
}

fn describe(finding: &Finding, shows_values: bool) -> Vec<String> {
    let message = &finding.message;
    let level = match finding.kind.to_possible_value() {
        Some(kind) if finding.kind.is_error() => styled(RED, format!("error[{}]", kind.get_name())),
        Some(kind) => styled(YELLOW, format!("warning[{}]", kind.get_name())),
        None => styled(RED, "error"),
    };
    let number = message.line.map(|line| line.to_string()).unwrap_or_default();
    let margin = |sign: &str| styled(BLUE, format!("{:width$}{sign}", "", width = number.len().max(1)));
    let mut lines = vec![format!("{level}: {}", styled(BOLD, cause_of(message, shows_values)))];
    if let Some(place) = message.place() {
        lines.push(format!("{} {}", margin("-->"), printable(short_path(&place))));
    }
    if let Some(text) = finding.source_line.as_ref().filter(|_| shows_values) {
        let start: String = text.chars().take(MAX_LINE_CHARACTERS).collect();
        let cut = if start.len() < text.len() { "..." } else { "" };
        lines.push(format!("{} {}{cut}", styled(BLUE, format!("{number} |")), printable(start)));
    }
    if !finding.minions.is_empty() {
        lines.push(format!("{} {}", margin(" ="), some_minions(finding.minions.iter())));
    }
    if let Some(env) = &finding.environment {
        lines.push(format!("{} with --pillarenv {}", margin(" ="), printable(env)));
    }
    lines.push(String::new());
    lines
}
