//! Output for people. Colour and progress show on a terminal only, and users' text cannot steer it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use super::Refused;
use super::escape::{printable, printable_json};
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

/// One line on standard error.
pub fn say(level: &str, message: impl Display) {
    let level = styled(if level == "error" { RED } else { YELLOW }, level);
    // With standard error closed, there is nowhere to say so.
    _ = writeln!(anstream::stderr(), "{level}: {}", printable(message));
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// Says whether anybody still reads. A closed pipe is no error.
pub fn print_data(bytes: impl AsRef<[u8]>) -> Result<bool, Refused> {
    written(io::stdout().write_all(bytes.as_ref()))
}

pub fn print_json(data: &impl serde::Serialize) -> Result<(), Refused> {
    let json = serde_json::to_string_pretty(data)? + "\n";
    print_data(printable_json(json)).map(drop)
}

/// Their styles are dropped unless standard output is a terminal.
pub fn print_lines(lines: &[String]) -> Result<(), Refused> {
    written(anstream::stdout().write_all(lines.iter().flat_map(|line| [line, "\n"]).join("").as_bytes()))
        .map(drop)
}

fn written(outcome: io::Result<()>) -> Result<bool, Refused> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        other => {
            Ok(other.map(|()| true).map_err(|error| format!("cannot write to standard output: {error}"))?)
        }
    }
}

/// It shows on standard error once the work has taken a while, and goes when it is dropped.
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

    /// Takes the bar away while `write` runs.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.0.suspend(write)
    }
}

/// As in `1 minion` and `10,000 minions`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

/// As in `5 minions: a, b, c and 2 more`.
pub fn some_minions(ids: impl ExactSizeIterator<Item = impl Display>) -> String {
    const NAMED: usize = 5;
    let (total, named) = (ids.len(), ids.take(NAMED).map(printable).join(", "));
    let more = total
        .checked_sub(NAMED)
        .filter(|more| *more > 0)
        .map(|more| format!(" and {} more", indicatif::HumanCount(more as u64)));
    format!("{}: {named}{}", count(total, "minion"), more.unwrap_or_default())
}

/// From the working folder if it lies below that, as editors and CI logs expect.
pub fn short_path(path: &str) -> String {
    let below = std::env::current_dir()
        .ok()
        .and_then(|here| Some(Path::new(path).strip_prefix(here).ok()?.to_owned()));
    below.map_or_else(|| path.into(), |below| below.display().to_string())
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
