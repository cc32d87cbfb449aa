//! Runs a program, within limits.

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::config::hide_own_variables;

pub const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 64 << 20;

/// Salt sets these to `C`, so that a command's output does not depend on the host's language.
const LOCALE_VARIABLES: &str = "LANGUAGE LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT \
    LC_MESSAGES LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME";

pub struct Program {
    pub command: Command,
    pub input: Vec<u8>,
    /// Whether standard error goes where standard output does.
    pub merges_errors: bool,
    pub time_limit: Duration,
}

#[derive(Debug)]
pub struct Finished {
    pub pid: u32,
    pub status: ExitStatus,
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
}

impl Program {
    /// A program and its arguments, set up as Salt would run it.
    pub fn new(words: &[String]) -> Result<Self, String> {
        let (name, arguments) = words.split_first().ok_or("is empty")?;
        let mut command = Command::new(name);
        command.args(arguments).env_remove("NOTIFY_SOCKET");
        command.current_dir(std::env::home_dir().filter(|home| home.is_dir()).unwrap_or("/".into()));
        hide_own_variables(&mut command);
        let mut program = Self { command, input: Vec::new(), merges_errors: false, time_limit: TIME_LIMIT };
        program.reset_locale();
        Ok(program)
    }

    /// A line that is split into words as a shell would, with nothing expanded.
    pub fn from_line(line: &str) -> Result<Self, String> {
        Self::new(&split_words(line).ok_or("has a quote that is not closed")?)
    }

    pub fn in_shell(shell: Option<&str>, script: &str) -> Result<Self, String> {
        let shell = shell.map(str::to_owned).or_else(|| std::env::var("SHELL").ok());
        Self::new(&[shell.unwrap_or("/bin/sh".into()), "-c".into(), script.into()])
    }

    pub fn reset_locale(&mut self) {
        self.command.envs(LOCALE_VARIABLES.split(' ').map(|name| (name, "C")));
    }

    /// An error completes the sentence "the command ...".
    pub fn run(self) -> Result<Finished, String> {
        let Self { mut command, input, merges_errors, time_limit } = self;
        let start = || {
            let ((output, to_output), (errors, to_errors)) = (io::pipe()?, io::pipe()?);
            command.stderr(if merges_errors { to_output.try_clone()? } else { to_errors });
            let child = command.stdout(to_output).stdin(Stdio::piped()).process_group(0).spawn()?;
            // The command holds this end of the pipes, which would keep them open.
            drop(command);
            io::Result::Ok((child, output, errors))
        };
        let (mut child, output, errors) =
            start().map_err(|error| format!("could not be started: {error}"))?;
        let (group, (sender, receiver)) = (Pid::from_child(&child), mpsc::channel());
        thread::spawn(move || {
            let stdin = child.stdin.take();
            let (output, errors) = thread::scope(|scope| {
                // A program need not read its input.
                scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(&input)));
                let errors = scope.spawn(|| read_within_limit(errors, group));
                (read_within_limit(output, group), errors.join().unwrap_or_else(|_| Ok(Vec::new())))
            });
            let finished = child.wait().and_then(|status| {
                Ok(Finished { pid: child.id(), status, output: output?, errors: errors? })
            });
            _ = sender.send(finished);
        });
        let Ok(finished) = receiver.recv_timeout(time_limit) else {
            _ = kill_process_group(group, Signal::KILL);
            return Err(format!("was stopped after {} s", time_limit.as_secs_f32()));
        };
        finished.map_err(|error| format!("could not be read: {error}"))
    }
}

fn read_within_limit(pipe: PipeReader, group: Pid) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if pipe.take(MAX_OUTPUT as u64 + 1).read_to_end(&mut bytes)? > MAX_OUTPUT {
        _ = kill_process_group(group, Signal::KILL);
        return Err(io::Error::other("it printed more than 64 MiB"));
    }
    Ok(bytes)
}

/// Python's `shlex.split`. Unlike a shell it has no comments, and `\$` in double quotes keeps its backslash.
fn split_words(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = chars.next()?;
                let keeps_backslash = quote.is_some() && !matches!(escaped, '"' | '\\');
                word.get_or_insert_default()
                    .extend(keeps_backslash.then_some('\\').into_iter().chain([escaped]));
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_or_floods_is_stopped() {
        let shell = |script| Program::in_shell(None, script).unwrap();
        let hanging = Program { time_limit: Duration::from_millis(50), ..shell("sleep 600 & wait") };
        assert!(hanging.run().unwrap_err().contains("stopped"));
        assert!(shell("yes").run().unwrap_err().contains("64 MiB"));
        assert!(shell("yes >&2").run().unwrap_err().contains("64 MiB"));
    }
}
