//! Sets up the log of the commands that keep running, `serve` and `agent`. It goes to standard error, as text or
//! JSON, with control characters escaped.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::escape::{printable, printable_json};

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct LogArgs {
    /// The format of the log, which goes to standard error
    #[arg(
        long,
        value_name = "FORMAT",
        env = "PILLARD_LOG_FORMAT",
        hide_env_values = true,
        default_value = "text"
    )]
    log_format: Format,

    /// How much is logged
    #[arg(
        long,
        value_name = "LEVEL",
        env = "PILLARD_LOG_LEVEL",
        hide_env_values = true,
        default_value = "info"
    )]
    log_level: Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    /// Problems, changes of state, and the audit trail
    Info,
    /// Also each step of each read. Pillar values are not logged at this level either
    Debug,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A message, and then name=value for each field
    Text,
    /// One JSON object per line
    Json,
}

impl LogArgs {
    pub fn start(&self) {
        let format = self.log_format;
        let own_level = match self.log_level {
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
        };
        // The debug lines of libraries stay off, because they could quote a request and its secrets.
        let filter = Targets::new().with_default(LevelFilter::INFO).with_target("pillard", own_level);
        let log = tracing_subscriber::fmt()
            .with_max_level(own_level)
            .with_writer(move || EscapingStderr(format))
            .with_target(false)
            .log_internal_errors(false);
        IS_JSON.store(self.log_format == Format::Json, Relaxed);
        match self.log_format {
            Format::Text => log.finish().with(filter).init(),
            Format::Json => log.json().flatten_event(true).finish().with(filter).init(),
        }
    }
}

/// Every line of the log passes through here, so no caller has to remember to escape users' text.
struct EscapingStderr(Format);

impl Write for EscapingStderr {
    /// The subscriber writes each event in one call, so any line break before the last is from users' text.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        let line = match self.0 {
            Format::Text => printable(text),
            Format::Json => printable_json(text.into()),
        };
        io::stderr().write_all((line + "\n").as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Whether the log is JSON, in which case any other message on standard error has to be JSON too.
pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}
