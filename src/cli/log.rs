//! The log of the commands that keep running.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct LogArgs {
    /// How the log on standard error is written
    #[arg(
        long,
        value_name = "FORMAT",
        env = "PILLARD_LOG_FORMAT",
        hide_env_values = true,
        default_value = "text"
    )]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A message, and then name=value for each field
    Text,
    /// One object a line
    Json,
}

impl LogArgs {
    pub fn start(&self) {
        let log = tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        IS_JSON.store(self.log_format == Format::Json, Relaxed);
        match self.log_format {
            Format::Text => log.init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
    }
}

/// Whether whoever reads standard error expects every line to be JSON.
pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}
