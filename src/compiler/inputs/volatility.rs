//! Inputs that cannot be recorded as dependencies: the time, random values, commands, network calls and Python.
//!
//! A pillar that reads one is volatile. It is compiled again for each read, unless `volatile_ttl` is set. The file
//! that reads it is rendered each time, and the pillar's other files still come from the memo.
//!
//! Commands, network calls and Python may also have effects, so they run only for a read. A compile in the
//! background stops when it meets one, and is then called deferred.

use std::time::Duration;

use super::Inputs;
use crate::compiler::Key;
use crate::compiler::keys::system::{Environment, ProcessEnvironment};
use crate::limits;
use crate::value::{Diagnostic, ErrorKind};

/// The reasons why a result may not be reused, although its dependencies are unchanged.
#[derive(Clone, Default)]
pub struct Volatility {
    /// Each volatile input with its name as the cause, and the time that it took, unless it was deferred.
    pub volatile: Vec<(Diagnostic, Option<Duration>)>,
    /// Something failed that may work the next time, so not even `volatile_ttl` keeps the result.
    pub has_failed: bool,
    /// The compile stopped at a source that is asked only for a read.
    pub is_deferred: bool,
    /// The compile stopped because it needs a later snapshot.
    pub is_snapshot_outdated: bool,
    /// Why a file or a source that the compile needed was not available. The pillar is refused with this error,
    /// even if the compile went on without the input.
    pub unavailable: Option<Box<Diagnostic>>,
    /// The name of that source, such as `Vault`, which even a minion may be told.
    pub unavailable_source: Option<&'static str>,
}

impl Volatility {
    pub fn is_volatile(&self) -> bool {
        !self.volatile.is_empty() || self.must_recompile()
    }

    /// Whether the next read must compile again, whatever `volatile_ttl` says.
    pub fn must_recompile(&self) -> bool {
        self.has_failed || self.is_interrupted()
    }

    /// Whether the compile was stopped early, so that its error is no mistake in the pillar.
    pub fn is_interrupted(&self) -> bool {
        self.is_deferred || self.is_snapshot_outdated
    }

    /// Adds the reasons of a compile that ran inside this one.
    pub(super) fn absorb(&mut self, inner: &Self) {
        for (input, cost) in &inner.volatile {
            self.note(input.clone(), *cost);
        }
        self.has_failed |= inner.has_failed;
        self.is_deferred |= inner.is_deferred;
        self.is_snapshot_outdated |= inner.is_snapshot_outdated;
        self.unavailable = self.unavailable.take().or_else(|| inner.unavailable.clone());
        self.unavailable_source = self.unavailable_source.or(inner.unavailable_source);
    }

    fn note(&mut self, input: Diagnostic, cost: Option<Duration>) {
        match self.volatile.iter_mut().find(|(known, _)| *known == input) {
            Some((_, total)) => *total = total.zip(cost).map(|(total, more)| total + more),
            None => self.volatile.push((input, cost)),
        }
    }
}

impl Inputs {
    /// Asks for something that has no effects and may differ each time, such as the time.
    /// `name` is shown in `/status`, and so must hold no value.
    pub fn read_volatile<K: Key>(&self, name: &str, key: K) -> Result<K::Answer, Diagnostic> {
        let (answer, cost) = limits::timed(|| self.ask_source(&key));
        self.note_volatile(name, Some(cost));
        answer
    }

    /// Like [`Inputs::read_volatile`], for something that others can notice, such as a command.
    /// `explain` rewrites the source's error into a message for the operator.
    pub fn run<K: Key>(
        &self,
        name: &str,
        key: K,
        explain: impl FnOnce(&str) -> String,
    ) -> Result<K::Answer, Diagnostic> {
        self.with_effects(name, || self.ask_source(&key).map_err(|error| error.map_cause(explain)))
    }

    /// The environment variables and folders that pillard was started with.
    pub fn process_environment(&self) -> Result<&'static ProcessEnvironment, Diagnostic> {
        self.ask_source(&Environment)
    }

    /// Does `work`, which may have effects, if this compile may have any.
    pub(super) fn with_effects<T>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        self.refuse_under_review(name)?;
        if self.context.is_background {
            self.note_volatile(name, None);
            self.state.borrow_mut().volatility.is_deferred = true;
            let cause = format!("`{name}` runs only when the pillar is read");
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Deferred));
        }
        let (result, cost) = limits::timed(work);
        self.note_volatile(name, Some(cost));
        self.note_effects();
        result
    }

    /// Records no dependency, so the caller has to say how long the answer stays valid.
    pub(super) fn ask_source<K: Key>(&self, key: &K) -> Result<K::Answer, Diagnostic> {
        self.view().ask(key).inspect_err(|error| self.note_source_error(error))
    }

    /// Some errors decide the fate of the whole pillar, so they are noted here, where no caller can swallow them.
    pub(super) fn note_source_error(&self, error: &Diagnostic) {
        let state = &mut *self.state.borrow_mut();
        let placed = Diagnostic { kind: error.kind, ..state.recording.diagnostic_here(&error.cause) };
        match error.kind {
            ErrorKind::UnfinishedWrite => state.volatility.unavailable = Some(Box::new(error.clone())),
            ErrorKind::SourceUnavailable => state.volatility.unavailable = Some(Box::new(placed)),
            ErrorKind::Overloaded => {
                state.volatility.unavailable = Some(Box::new(error.clone()));
                state.volatility.has_failed = true;
            }
            ErrorKind::Deferred => state.volatility.is_deferred = true,
            ErrorKind::SnapshotOutdated => state.volatility.is_snapshot_outdated = true,
            // Listing it with the volatile inputs means that a template cannot hide that it has asked.
            ErrorKind::DeniedInReview | ErrorKind::ValueUnknown => state.volatility.note(placed, None),
            _ => return,
        }
        state.recording.reads = None;
    }

    pub(super) fn note_failure(&self) {
        let mut state = self.state.borrow_mut();
        state.volatility.has_failed = true;
        state.recording.reads = None;
    }

    pub(super) fn note_volatile(&self, name: &str, cost: Option<Duration>) {
        let mut state = self.state.borrow_mut();
        let input = state.recording.diagnostic_here(name);
        state.volatility.note(input, cost);
        state.recording.reads = None;
    }
}
