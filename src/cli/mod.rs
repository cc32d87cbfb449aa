//! The command line. Data goes to standard output and messages to standard error.
//!
//! Each command has a file with its `Args` and a function that runs it. The doc comments on those `Args` are the text
//! of `--help`. `site` and `environments` have the options that several commands share, and `local` opens a site for
//! the commands that compile without a server.

mod agent;
mod check;
mod compile;
mod diff;
mod environments;
mod escape;
mod explain;
mod get;
mod local;
mod log;
mod logging;
mod manual;
mod query;
mod remote;
mod revisions;
mod rollout;
mod serve;
mod site;
mod terminal;
mod token;
mod unknown_grains;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

pub use self::compile::{Args as CompileArgs, compile_minion};
use self::escape::{printable, steers_terminal};
use self::terminal::say;
use crate::sources::git;

/// Compiles SaltStack pillar and serves it over HTTP, never stale.
///
/// The exit status is 0 on success, 1 on an error, and 2 for wrong usage.
#[derive(Parser)]
#[command(
    name = "pillard",
    version,
    after_help = "Examples:\n  pillard serve --config /etc/salt/master\n  \
    pillard compile --root /srv/pillar web1\n  pillard explain web1 nginx:port\n  pillard diff --against HEAD\n\n\
    The packages put the tutorial and the rest of the manual in /usr/share/doc/pillard."
)]
enum Command {
    Serve(serve::Args),
    Compile(compile::Args),
    Explain(explain::Args),
    Check(check::Args),
    Diff(diff::Args),
    Log(log::Args),
    Query(query::Args),
    Rollout(rollout::Args),
    Token(token::Args),
    Get(get::Args),
    Agent(agent::Args),
    Completions(manual::CompletionsArgs),
    Man(manual::ManArgs),
}

/// The command has failed, and has already printed why. Converting an error into this type prints it, so `?` both
/// reports the error and ends the command.
struct CommandFailed;

pub fn run() -> ExitCode {
    // When pillard fetches over ssh, ssh runs this same binary to ask for the key's passphrase.
    if let Ok(passphrase) = std::env::var(git::PASSPHRASE_VARIABLE) {
        return writeln!(std::io::stdout(), "{passphrase}").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if let Err(error) = crate::config::privilege::switch_off() {
        say(
            "error",
            format!(
                "CAP_DAC_READ_SEARCH cannot be kept from templates: {error}; allow the system call `capset`"
            ),
        );
        return ExitCode::FAILURE;
    }
    let outcome = match parse_arguments() {
        Command::Serve(args) => serve::run(args),
        Command::Compile(args) => compile::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Log(args) => log::run(&args),
        Command::Query(args) => query::run(args),
        Command::Rollout(args) => rollout::run(args),
        Command::Completions(args) => manual::print_completions(&args),
        Command::Man(args) => manual::write_pages(&args),
        Command::Token(args) => token::run(args),
        Command::Get(args) => get::run(args),
        Command::Agent(args) => agent::run(args),
    };
    crate::process::terminate_all();
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Exits on wrong usage, and after printing help.
fn parse_arguments() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        // clap quotes a wrong argument as it is. A script may have taken that from a minion, so control characters in
        // it are escaped before they reach the terminal.
        let has_control_characters =
            std::env::args_os().any(|argument| argument.to_string_lossy().contains(steers_terminal));
        if !has_control_characters || !error.use_stderr() {
            error.exit();
        }
        for line in error.to_string().lines() {
            _ = writeln!(std::io::stderr(), "{}", printable(line));
        }
        std::process::exit(error.exit_code())
    })
}

impl<E: Display> From<E> for CommandFailed {
    fn from(error: E) -> Self {
        if logging::is_json() {
            tracing::error!("{error}")
        } else {
            say("error", error)
        }
        Self
    }
}

/// Parses an argument such as `12h`, for clap.
fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
    let parsed = humantime::parse_duration(text).ok();
    parsed
        .filter(|time| (Duration::from_secs(1)..=LONGEST).contains(time))
        .ok_or("give 1s to 100y, with its unit, as in `12h` or `90d`")
}
