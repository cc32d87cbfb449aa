//! Runs an operator's shell command, within limits.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::config::hide_own_variables;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 64 << 20;

/// Salt sets these to `C`, so that a command's output does not depend on the host's language.
const LOCALE_VARIABLES: &str = "LANGUAGE LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT \
    LC_MESSAGES LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME";

/// The command's standard output, or why there is none to trust.
pub fn run_shell(script: &str) -> Result<Vec<u8>, String> {
    run_within(script, TIME_LIMIT)
}

fn run_within(script: &str, time_limit: Duration) -> Result<Vec<u8>, String> {
    let mut command = Command::new(std::env::var_os("SHELL").unwrap_or("/bin/sh".into()));
    command.envs(LOCALE_VARIABLES.split(' ').map(|name| (name, "C")));
    // Standard error could hold secrets, and would end up in pillard's log.
    command
        .args(["-c", script])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0);
    hide_own_variables(&mut command);
    // Salt runs commands there too.
    if let Some(home) = std::env::home_dir().filter(|home| home.is_dir()) {
        command.current_dir(home);
    }
    let mut child = command.spawn().map_err(|error| format!("could not be started: {error}"))?;
    let group = Pid::from_child(&child);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut output = Vec::new();
        let read =
            child.stdout.take().map_or(Ok(0), |pipe| pipe.take(MAX_OUTPUT + 1).read_to_end(&mut output));
        if output.len() as u64 > MAX_OUTPUT {
            _ = kill_process_group(group, Signal::KILL);
        }
        _ = sender.send(child.wait().and_then(|status| read.map(|_| (status, output))));
    });
    let Ok(finished) = receiver.recv_timeout(time_limit) else {
        _ = kill_process_group(group, Signal::KILL);
        return Err(format!("was stopped after {} s", time_limit.as_secs()));
    };
    match finished.map_err(|error: io::Error| format!("could not be read: {error}"))? {
        (_, output) if output.len() as u64 > MAX_OUTPUT => Err("printed more than 64 MiB".into()),
        (status, output) if status.success() => Ok(output),
        (status, _) => Err(format!("failed ({status})")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_or_floods_is_stopped() {
        assert!(run_within("sleep 600 & wait", Duration::from_millis(50)).unwrap_err().contains("stopped"));
        assert!(run_shell("yes").unwrap_err().contains("64 MiB"));
    }
}
