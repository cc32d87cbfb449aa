//! Helpers for the output of commands. Colours and the progress bar appear only on a terminal. [`say`] and [`styled`]
//! escape control characters, because ids and causes can contain untrusted text.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use super::CommandFailed;
use super::escape::{printable, printable_json};
use crate::inspect::Place;
use crate::inspect::changes::{Change, one_line};
use crate::value::Diagnostic;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const BLUE: Style = AnsiColor::Blue.on_default().bold();

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Text,
    Json,
}

/// Prints `LEVEL: MESSAGE` as one line on standard error.
pub fn say(level: &str, message: impl Display) {
    let level = styled(if level == "error" { RED } else { YELLOW }, level);
    // With standard error closed, there is nowhere to say so.
    _ = writeln!(anstream::stderr(), "{level}: {}", printable(message));
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// Writes to standard output. Returns `false` if that is a pipe whose reader has gone, as with `| head`, which is not
/// an error.
pub fn print_data(bytes: impl AsRef<[u8]>) -> Result<bool, CommandFailed> {
    check_write(io::stdout().write_all(bytes.as_ref()))
}

pub fn print_json(data: &impl serde::Serialize) -> Result<(), CommandFailed> {
    let json = serde_json::to_string_pretty(data)? + "\n";
    print_data(printable_json(json)).map(drop)
}

/// Prints lines, and strips their styles unless standard output is a terminal.
pub fn print_lines(lines: &[String]) -> Result<(), CommandFailed> {
    let text = lines.iter().flat_map(|line| [line, "\n"]).join("");
    check_write(anstream::stdout().write_all(text.as_bytes())).map(drop)
}

fn check_write(outcome: io::Result<()>) -> Result<bool, CommandFailed> {
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
    }
}

/// A progress bar on standard error. It appears once the work has taken a while, and is cleared when it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(minions: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:40} {human_pos}/{human_len} minions, {eta} left");
        let bar = ProgressBar::with_draw_target(Some(minions as u64), ProgressDrawTarget::hidden());
        Self(bar.with_style(style.expect("the template is fixed")).with_finish(ProgressFinish::AndClear))
    }

    pub fn advance(&self, minions: usize) {
        if self.0.is_hidden() && self.0.elapsed() > Duration::from_millis(300) {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.inc(minions as u64);
    }

    /// Hides the bar while `write` runs, so that their output does not mix.
    pub fn suspend<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}

/// Formats a count, as in `1 minion` and `10,000 minions`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

/// Counts the minions and names the first five, as in `7 minions: a, b, c, d, e and 2 more`.
pub fn some_minions(ids: impl ExactSizeIterator<Item = impl Display>) -> String {
    format!("{}: {}", count(ids.len(), "minion"), first_of(ids, 5))
}

/// Names the first few of a list, as in `a, b and 2 more`.
pub fn first_of(names: impl ExactSizeIterator<Item = impl Display>, at_most: usize) -> String {
    let more = names.len().saturating_sub(at_most);
    let named = names.take(at_most).map(printable).join(", ");
    if more == 0 { named } else { format!("{named} and {} more", indicatif::HumanCount(more as u64)) }
}

/// Formats a place as `PATH:LINE at COMMIT`, leaving out the parts that it does not have.
pub fn place(at: &Place) -> String {
    let line = at.line.map(|line| format!(":{line}")).unwrap_or_default();
    let commit = at.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
    let origins = at.looked_up.iter().map(|name| format!(", from {}", printable(name))).join("");
    format!("{}{line}{commit}{origins}", short_path(&Path::new(&at.source).join(&at.file).to_string_lossy()))
}

/// A line for each of the first changes, as in `~ nginx:port`, and one that counts the others.
pub fn change_lines(changes: &[Change], shows_values: bool) -> Vec<String> {
    const MAX_KEYS: usize = 30;
    let describe = |change: &Change| {
        let sign = match (&change.before, &change.after) {
            (None, _) => styled(GREEN, "+"),
            (_, None) => styled(RED, "-"),
            _ => styled(YELLOW, "~"),
        };
        if !shows_values {
            return format!("{sign} {}", printable(&change.key));
        }
        let values = [&change.before, &change.after].into_iter().flatten().map(one_line).join(" -> ");
        format!("{sign} {}", printable(format!("{}: {values}", change.key)))
    };
    let more = changes.len().checked_sub(MAX_KEYS).filter(|more| *more > 0);
    let more = more.map(|more| format!("  and {}", count(more, "more key")));
    changes.iter().take(MAX_KEYS).map(describe).chain(more).collect()
}

/// Joins blocks of lines, with an empty line between each two.
pub fn paragraphs(blocks: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let blocks = blocks.into_iter().filter(|block| !block.is_empty());
    Itertools::intersperse(blocks, vec![String::new()]).flatten().collect()
}

/// Makes a path relative to the working directory if it lies below that, as editors and CI logs expect.
pub fn short_path(path: &str) -> String {
    let Ok(working_dir) = std::env::current_dir() else { return path.into() };
    match Path::new(path).strip_prefix(working_dir) {
        Ok(relative) => relative.display().to_string(),
        Err(_) => path.into(),
    }
}

/// The cause of `message`. The values that it quotes are hidden unless `--show-values` was given.
pub fn cause_of(message: &Diagnostic, shows_values: bool) -> String {
    if shows_values { Diagnostic::new(&message.cause).with_values() } else { message.cause_without_values() }
}

/// Like [`cause_of`], with the place before it.
pub fn place_and_cause(message: &Diagnostic, shows_values: bool) -> String {
    if shows_values { message.with_values() } else { message.to_string() }
}

/// Like [`place_and_cause`], with a [`short_path`].
pub fn short_message(message: &Diagnostic, shows_values: bool) -> String {
    let place = message.place().map(|place| short_path(&place) + ": ");
    printable(place.unwrap_or_default() + &cause_of(message, shows_values))
}
