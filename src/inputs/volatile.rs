//! Inputs that nothing can watch: commands, the clock, chance, the network and Python.

use std::time::{Duration, Instant};

use super::Inputs;
use crate::meter;
use crate::value::Diagnostic;

/// Why a result may not outlast the compile that made it.
#[derive(Clone, Default)]
pub struct Fleeting {
    /// Each volatile input, named by the cause, and the time it took unless it was put off.
    pub volatile: Vec<(Diagnostic, Option<Duration>)>,
    /// Something failed that may work the next time, so not even `volatile_ttl` keeps the result.
    pub has_failed: bool,
    /// The compile stopped because nobody was waiting for it.
    pub is_put_off: bool,
    /// The compile stopped because it needs a later snapshot.
    pub is_too_late: bool,
    /// The error of a file that the compile read while its writer had not finished.
    pub unfinished_file: Option<Box<Diagnostic>>,
}

impl Fleeting {
    pub fn is_volatile(&self) -> bool {
        !self.volatile.is_empty() || self.is_spent()
    }

    /// Whether the next read must compile again.
    pub fn is_spent(&self) -> bool {
        self.has_failed || self.is_interrupted()
    }

    /// Whether the compile's error is no fault of the pillar's.
    pub fn is_interrupted(&self) -> bool {
        self.is_put_off || self.is_too_late
    }

    pub(super) fn absorb(&mut self, inner: &Self) {
        inner.volatile.iter().for_each(|(input, cost)| self.note(input.clone(), *cost));
        self.has_failed |= inner.has_failed;
        self.is_put_off |= inner.is_put_off;
        self.is_too_late |= inner.is_too_late;
        self.unfinished_file = self.unfinished_file.take().or_else(|| inner.unfinished_file.clone());
    }

    fn note(&mut self, input: Diagnostic, cost: Option<Duration>) {
        match self.volatile.iter_mut().find(|(known, _)| *known == input) {
            Some((_, so_far)) => *so_far = so_far.zip(cost).map(|(so_far, more)| so_far + more),
            None => self.volatile.push((input, cost)),
        }
    }
}

impl Inputs {
    /// Reads the clock, chance or anything else that is harmless and cannot be asked again.
    /// `input` names it in `/status`, and so holds no value.
    pub fn volatile<T>(&self, input: &str, read: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let value = read();
        self.note_volatile(input, Some(started.elapsed()));
        value
    }

    /// Like [`Inputs::volatile`] for what others can notice, which happens only when somebody asks.
    pub fn with_effects<T, E: From<Diagnostic>>(
        &self,
        input: &str,
        act: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.refuse_under_review(input)?;
        if self.world.is_unattended {
            self.note_volatile(input, None);
            self.state.borrow_mut().fleeting.is_put_off = true;
            return Err(Diagnostic::new(format!("`{input}` runs only when the pillar is read")).into());
        }
        meter::give_way();
        let result = self.volatile(input, act);
        self.note_effects();
        result
    }

    pub(super) fn note_failure(&self) {
        let mut state = self.state.borrow_mut();
        (state.fleeting.has_failed, state.render.reads) = (true, None);
    }

    pub(super) fn note_volatile(&self, input: &str, cost: Option<Duration>) {
        let mut state = self.state.borrow_mut();
        let input = state.render.place(input);
        state.fleeting.note(input, cost);
        state.render.reads = None;
    }
}
