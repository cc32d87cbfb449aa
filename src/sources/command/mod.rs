//! Runs the commands of templates and external pillars, set up as Salt would run them.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use itertools::Itertools;

use super::{Source, SourceView};
use crate::compiler::keys::{CommandLine, Finished, Program};
use crate::config::hide_own_variables;
use crate::process;
use crate::process::Options;
use crate::value::Diagnostic;

/// Salt sets these to `C`, so that a command's output does not depend on the host's language.
const LOCALE_VARIABLES: &str = "LANGUAGE LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION LC_MEASUREMENT \
    LC_MESSAGES LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME";

pub struct Commands;

impl Source for Commands {
    type Key = Program;
    const NAME: &'static str = "a command";

    fn answer(&self, program: &Program, _: &SourceView) -> Result<Finished, Diagnostic> {
        run(program).map_err(|error| Diagnostic::new(error.to_string()))
    }
}

pub(super) fn run(program: &Program) -> Result<Finished, process::RunError> {
    let options = Options {
        stdin: &program.stdin,
        merges_stderr: program.merges_stderr,
        ..Options::with_timeout(program.timeout)
    };
    let output = process::run(command_for(program), &options)?;
    Ok(Finished {
        pid: output.pid,
        code: output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap_or(1),
        status: output.status.to_string(),
        stdout: output.stdout,
        stderr: output.stderr,
    })
}

fn command_for(program: &Program) -> Command {
    let mut command = match &program.line {
        CommandLine::Words { program, arguments } => {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        }
        CommandLine::Script { shell, script } => {
            let shell = shell.clone().or_else(|| std::env::var("SHELL").ok());
            let mut command = Command::new(shell.as_deref().unwrap_or("/bin/sh"));
            command.args(["-c", script]);
            command
        }
    };
    let home = || std::env::home_dir().filter(|home| home.is_dir()).unwrap_or("/".into());
    command.current_dir(program.folder.clone().unwrap_or_else(home));
    hide_own_variables(&mut command);
    if program.clears_environment {
        command.env_clear();
    }
    command.envs(LOCALE_VARIABLES.split(' ').map(|name| (name, "C")));
    command.envs(program.variables.iter().cloned());
    if let Some(first) = &program.first_in_path {
        let given = program.variables.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
        let rest = given.or_else(|| std::env::var("PATH").ok().filter(|_| !program.clears_environment));
        command.env("PATH", [first].into_iter().chain(&rest).join(":"));
    }
    command
}
