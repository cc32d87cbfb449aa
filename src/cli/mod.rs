//! The command line. Data goes to standard output and messages to standard error.

mod agent;
mod compile;
mod environments;
mod get;
mod log;
mod remote;
mod serve;
mod site;
mod token;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use crate::source::git;

/// Compiles SaltStack pillar and serves it over HTTP, never stale.
///
/// Exit status: 0 done, 1 refused, 2 wrong usage.
#[derive(Parser)]
#[command(name = "pillard", version)]
enum Command {
    Serve(serve::Args),
    Compile(compile::Args),
    Token(token::Args),
    Get(get::Args),
    Agent(agent::Args),
}

/// The command did not do its job, and has said why.
struct Refused;

pub fn run() -> ExitCode {
    // ssh runs pillard to ask for a key's passphrase.
    if let Ok(passphrase) = std::env::var(git::PASSPHRASE_VARIABLE) {
        return writeln!(std::io::stdout(), "{passphrase}").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let outcome = match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Compile(args) => compile::run(&args),
        Command::Token(args) => token::run(args),
        Command::Get(args) => get::run(args),
        Command::Agent(args) => agent::run(args),
    };
    git::end_running_commands();
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl<E: Display> From<E> for Refused {
    fn from(error: E) -> Self {
        if log::is_json() {
            tracing::error!("{error}")
        } else {
            say("error", error)
        }
        Self
    }
}

/// One line. It may quote a file or a grain, which must not be able to steer the terminal.
fn say(level: &str, message: impl Display) {
    let mut line = String::new();
    for c in message.to_string().chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    // With standard error closed, there is nowhere to say so.
    _ = writeln!(std::io::stderr(), "{level}: {line}");
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
    let parsed = humantime::parse_duration(text).ok();
    parsed
        .filter(|time| (Duration::from_secs(1)..=LONGEST).contains(time))
        .ok_or("give 1s to 100y, with its unit, as in `12h` or `90d`")
}
