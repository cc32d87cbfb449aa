//! The thread that fetches one remote: on a ticket, on a timer, and again after a failure or a lag.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::fetched::Fetched;
use super::pending_pushes::{FetchOutcome, PendingPushes};
use super::remote::Remote;

/// The least time between a failure and the next try, however many reads ask for one. A forge may ban
/// a client that repeats a wrong password quickly.
const FIRST_RETRY: Duration = Duration::from_secs(1);

pub(super) fn run(remote: &Remote) {
    let mut retry = None;
    while let Some((ticket, pending_pushes, is_damaged)) = next_turn(remote, retry) {
        let (url, previous) = (&remote.endpoint.url, remote.fetched());
        let outcome = remote
            .store
            .update(&remote.endpoint, is_damaged, |mirror| Fetched::read(mirror, url, previous.as_ref()));
        match outcome {
            Ok(fetched) => {
                let tip_of = |name: &str| fetched.tip_of(name).map(|tip| tip.to_string());
                let outcome =
                    pending_pushes.assess(tip_of, |earlier, later| remote.store.is_ancestor(earlier, later));
                retry = None;
                // A server tidies once its readers have been served. A single compile would have ended by then.
                if remote.state.lock().poll_every.is_none() {
                    remote.store.tidy();
                }
                if publish(remote, ticket, fetched, &outcome, is_damaged) {
                    remote.store.tidy();
                }
            }
            Err(cause) => {
                retry = Some(retry.map_or(FIRST_RETRY, |last: Duration| last.saturating_mul(2)));
                report_failure(remote, ticket, cause);
                std::thread::sleep(FIRST_RETRY);
            }
        }
    }
}

/// Waits for a reason to fetch. Gives the ticket and the debts that the fetch will cover, and whether
/// the mirror is known to be damaged.
fn next_turn(remote: &Remote, retry: Option<Duration>) -> Option<(u64, PendingPushes, bool)> {
    let (idle_since, mut state) = (Instant::now(), remote.state.lock());
    let pause = match retry {
        Some(retry) => state.poll_every.and(Some(retry - FIRST_RETRY)),
        None => state.pending_pushes.pause(),
    };
    while state.requested == state.attempted && !state.is_retired {
        match [pause, state.poll_every]
            .into_iter()
            .flatten()
            .min()
            .and_then(|wait| idle_since.checked_add(wait))
        {
            Some(due) if due <= Instant::now() => _ = remote.take_ticket(&mut state),
            Some(due) => _ = remote.ticket_taken.wait_until(&mut state, due),
            None => remote.ticket_taken.wait(&mut state),
        }
    }
    (!state.is_retired).then(|| (state.requested, state.pending_pushes.clone(), state.is_damaged))
}

/// Says whether nobody is left waiting.
fn publish(
    remote: &Remote,
    ticket: u64,
    fetched: Arc<Fetched>,
    outcome: &FetchOutcome,
    was_damaged: bool,
) -> bool {
    let (url, mut state) = (remote.endpoint.url.as_str(), remote.state.lock());
    (state.attempted, state.verified, state.fetches) = (ticket, ticket, state.fetches + 1);
    (state.fetched, state.last_verified) = (Some(fetched), Some(SystemTime::now()));
    state.is_damaged &= !was_damaged;
    if state.last_error.take().is_some() {
        tracing::info!(url, "a git remote can be fetched again");
    }
    let had_pending_pushes = !state.pending_pushes.is_empty();
    if state.pending_pushes.settle(outcome) {
        tracing::warn!(
            url,
            "a git remote still lacks an announced push; serving what it has, and asking again"
        );
    }
    if had_pending_pushes {
        _ = remote.store.note_awaited(state.pending_pushes.awaited());
    }
    remote.fetch_ended.send_replace(());
    remote.fetch_signal.iter().for_each(|signal| _ = rustix::io::write(signal, &1u64.to_ne_bytes()));
    state.requested == ticket && state.pending_pushes.is_empty()
}

pub(super) fn report_failure(remote: &Remote, ticket: u64, cause: String) {
    let (url, mut state) = (remote.endpoint.url.as_str(), remote.state.lock());
    (state.attempted, state.fetches) = (ticket, state.fetches + 1);
    match (state.last_error.replace(cause.clone()), &state.fetched) {
        (None, Some(_)) => {
            tracing::warn!(url, cause, "a git remote cannot be fetched; serving from its mirror")
        }
        (None, None) => tracing::warn!(url, cause, "a git remote cannot be fetched, and has no mirror yet"),
        _ => {}
    }
    remote.fetch_ended.send_replace(());
}
