//! Remembers how the last request to each server of a source ended, which is that server's health.
//!
//! Nothing asks a server for the sake of its health. So one that no read has needed for a while is forgotten, and
//! an alert does not go on for a server that the site has stopped using.

use std::time::{Duration, Instant, SystemTime};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Health;
use crate::value::{Diagnostic, ErrorKind};

const FAILURE_KEPT_FOR: Duration = Duration::from_secs(15 * 60);
const SUCCESS_KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

/// Templates can name any number of servers.
const MAX_SERVERS: usize = 64;

#[derive(Default)]
pub(super) struct Outcomes(Mutex<IndexMap<String, Outcome>>);

struct Outcome {
    at: Instant,
    error: Option<String>,
    last_success: Option<SystemTime>,
}

impl Outcomes {
    /// Notes a request. An error other than `SourceUnavailable` is still an answer of the server.
    pub fn note<T>(&self, server: &str, result: &Result<T, Diagnostic>) {
        let error = result.as_ref().err().filter(|error| error.kind == ErrorKind::SourceUnavailable);
        let mut all = self.0.lock();
        let earlier_success = all.shift_remove(server).and_then(|earlier| earlier.last_success);
        if all.len() == MAX_SERVERS {
            all.shift_remove_index(0);
        }
        let outcome = Outcome {
            at: Instant::now(),
            error: error.map(Diagnostic::cause_without_values),
            last_success: if error.is_none() { Some(SystemTime::now()) } else { earlier_success },
        };
        all.insert(server.into(), outcome);
    }

    pub fn health(&self, kind: &'static str) -> Vec<Health> {
        let mut all = self.0.lock();
        all.retain(|_, it| {
            it.at.elapsed() < if it.error.is_some() { FAILURE_KEPT_FOR } else { SUCCESS_KEPT_FOR }
        });
        let health = |(name, outcome): (&String, &Outcome)| Health {
            kind,
            name: name.clone(),
            error: outcome.error.clone(),
            is_behind: false,
            last_verified: outcome.last_success,
        };
        let mut rows: Vec<_> = all.iter().map(health).collect();
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        rows
    }
}

/// The error of a source that cannot be used now, which makes a read a 503.
pub(super) fn unavailable(cause: impl Into<String>) -> Diagnostic {
    Diagnostic::new(cause).with_kind(ErrorKind::SourceUnavailable)
}

/// The innermost cause of an error. The outer ones say little, or quote a URL that may hold a credential.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
