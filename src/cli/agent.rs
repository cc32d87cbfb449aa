//! `pillard agent` keeps a file equal to a minion's pillar. The agent itself, in `client::agent`, retries for ever,
//! so this checks the options first and fails on a mistake that no retry would fix.

use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::logging::LogArgs;
use super::remote::RemoteArgs;
use super::{CommandFailed, duration};
use crate::client::agent::Agent;

/// Keep a minion's current pillar in a file, and run a command when it changes
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pillard agent --server http://localhost:8476 web1 --out pillar.json\n  \
    pillard agent --server https://salt:8476 --token-file token web1 --key app --out /etc/app.json --exec 'systemctl reload app'"
)]
pub struct Args {
    /// The JSON file to write. It is replaced atomically, and has mode 0600
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// A shell command to run after the file has changed. It is retried until it succeeds
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,

    /// How long the command may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration, requires = "exec")]
    exec_timeout: Duration,

    /// How long each request waits for a change. Keep it below the timeout of any proxy in front of the server
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = parse_wait)]
    wait: Duration,

    /// Write only the value of this key, such as users:deploy
    #[arg(long)]
    key: Option<String>,

    #[command(flatten)]
    remote: RemoteArgs,

    #[command(flatten)]
    log: LogArgs,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<(), CommandFailed> {
    args.log.start();
    let (client, cache) = args.remote.open(args.key)?;
    let file = std::path::absolute(args.out)?;
    // A rename would replace a link or a device, such as /dev/stdout, and not write through it.
    if file.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(format!("{}: it is not a plain file; correct --out", file.display()).into());
    }
    tempfile::tempfile_in(file.parent().unwrap_or(&file)).map_err(|error| {
        format!("{}: its folder cannot be written: {error}; correct --out", file.display())
    })?;
    client.check()?;
    let agent =
        Agent { file, command: args.exec, command_timeout: args.exec_timeout, wait: args.wait, cache };
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        never = agent.run(client) => match never {},
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// The server refuses a `wait` of more than 300 seconds.
fn parse_wait(text: &str) -> Result<Duration, &'static str> {
    let wait = duration(text).ok().filter(|wait| *wait <= Duration::from_secs(300));
    wait.ok_or("give 1s to 5m, with its unit, as in `25s`")
}
