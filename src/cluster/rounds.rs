//! The read barrier for Valkey.
//!
//! One thread polls Valkey, and each poll is a round. A read takes a numbered ticket, and waits for a round that
//! started after that. A round covers all the tickets taken before it, so any number of reads cost one request.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::{TIMEOUT, ValkeyUnavailable};

/// How often to poll while no read asks for it, so that waiting reads hear of changes.
const IDLE_INTERVAL: Duration = Duration::from_millis(100);

/// The longest wait for a round. A name may take longer than [`TIMEOUT`] to resolve.
const SYNC_TIMEOUT: Duration = TIMEOUT.saturating_add(Duration::from_secs(1));

#[derive(Default)]
pub struct Rounds {
    last_ticket: Mutex<u64>,
    ticket_taken: Condvar,
    /// Wakes the threads that wait for a round, as `last_round` wakes the tasks.
    round_ended: Condvar,
    last_round: watch::Sender<Round>,
}

#[derive(Default)]
struct Round {
    /// The last ticket that it covers.
    ticket: u64,
    failure: Option<ValkeyUnavailable>,
}

impl Rounds {
    /// Returns once a round that started after this call has ended.
    pub async fn sync(&self) -> Result<(), ValkeyUnavailable> {
        let ticket = self.take_ticket(&mut self.last_ticket.lock());
        let mut rounds = self.last_round.subscribe();
        _ = tokio::time::timeout(SYNC_TIMEOUT, rounds.wait_for(|round| round.ticket >= ticket)).await;
        self.outcome_for(ticket)
    }

    /// [`Rounds::sync`], for a caller that has a thread of its own.
    pub fn sync_blocking(&self) -> Result<(), ValkeyUnavailable> {
        let mut last_ticket = self.last_ticket.lock();
        let ticket = self.take_ticket(&mut last_ticket);
        let is_pending = |_: &mut u64| self.last_round.borrow().ticket < ticket;
        self.round_ended.wait_while_for(&mut last_ticket, is_pending, SYNC_TIMEOUT);
        self.outcome_for(ticket)
    }

    /// Why the last round failed, if it did.
    pub fn failure(&self) -> Option<ValkeyUnavailable> {
        self.last_round.borrow().failure.clone()
    }

    /// Waits for a ticket or for a short while, and then runs `poll` as one round. One thread calls this in a loop.
    pub fn run_next(&self, poll: impl FnOnce() -> Result<(), ValkeyUnavailable>) {
        let covered = self.last_round.borrow().ticket;
        let mut last_ticket = self.last_ticket.lock();
        self.ticket_taken.wait_while_for(&mut last_ticket, |last| *last == covered, IDLE_INTERVAL);
        let ticket = *last_ticket;
        drop(last_ticket);
        self.last_round.send_replace(Round { ticket, failure: poll().err() });
        let _waiters_are_asleep = self.last_ticket.lock();
        self.round_ended.notify_all();
    }

    fn take_ticket(&self, last_ticket: &mut u64) -> u64 {
        *last_ticket += 1;
        self.ticket_taken.notify_one();
        *last_ticket
    }

    fn outcome_for(&self, ticket: u64) -> Result<(), ValkeyUnavailable> {
        let round = self.last_round.borrow();
        match &round.failure {
            Some(failure) => Err(failure.clone()),
            None if round.ticket < ticket => Err(ValkeyUnavailable("it does not answer".into())),
            None => Ok(()),
        }
    }
}
