//! `pillard completions` and `pillard man` generate shell completions and manual pages from the same definitions as
//! `--help`. The test here checks that `docs/reference/commands.md` matches those too.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::terminal::print_data;
use super::{Command, CommandFailed};

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard completions bash > /etc/bash_completion.d/pillard\n  \
    pillard completions fish > ~/.config/fish/completions/pillard.fish")]
pub struct CompletionsArgs {
    /// Your shell
    shell: Shell,
}

/// Print the manual page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pillard man | man -l -\n  pillard man --out /usr/local/share/man/man1")]
pub struct ManArgs {
    /// Write pillard.1, pillard-serve.1 and the other pages to this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn print_completions(args: &CompletionsArgs) -> Result<(), CommandFailed> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "pillard", &mut script);
    print_data(script).map(drop)
}

pub fn write_pages(args: &ManArgs) -> Result<(), CommandFailed> {
    let Some(folder) = &args.out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Command::command().disable_help_subcommand(true)).render(&mut page)?;
        return print_data(page).map(drop);
    };
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Command::command(), folder));
    Ok(written.map_err(|error| format!("{} cannot be written: {error}; correct --out", folder.display()))?)
}

#[test]
fn the_docs_have_each_commands_help() {
    let mut pillard = Command::command().disable_help_subcommand(true).term_width(110);
    pillard.build();
    let section = |command: &mut clap::Command| {
        let help = command.render_help().to_string();
        let lines = help.lines().flat_map(|line| [line.trim_end(), "\n"]).collect::<String>();
        format!("\n## {}\n\n```\n{lines}```\n", command.get_name())
    };
    crate::generated_docs::check(
        "reference/commands.md",
        &pillard.get_subcommands_mut().map(section).collect::<String>(),
    );
}
