//! The thread that fetches one remote.
//!
//! It fetches when a read or a webhook has taken a ticket (see `remote`), and at the remote's poll interval. It
//! fetches sooner after a failure, with a delay that doubles each time, and while an announced push is missing.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::fetched::Fetched;
use super::maintenance;
use super::pending_pushes::{FetchOutcome, PendingPushes};
use super::remote::Remote;

/// The least time between a failure and the next try, however many reads ask for one. A forge may ban
/// a client that repeats a wrong password quickly.
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// The state of the remote at the start of a fetch.
struct FetchJob {
    /// The last ticket that the fetch covers.
    ticket: u64,
    pending_pushes: PendingPushes,
    is_damaged: bool,
}

pub(super) fn run(remote: &Remote) {
    let mut retry = None;
    while let Some(FetchJob { ticket, pending_pushes, is_damaged }) = wait_for_job(remote, retry) {
        let previous = remote.fetched();
        let read = |mirror: &Path| Fetched::read(mirror, &remote.endpoint.url, previous.as_ref());
        match remote.store.update(&remote.endpoint, is_damaged, read) {
            Ok(fetched) => {
                let tip_of = |name: &str| fetched.tip_of(name).map(|tip| tip.to_string());
                let outcome =
                    pending_pushes.assess(tip_of, |earlier, later| remote.store.is_ancestor(earlier, later));
                retry = None;
                let is_serving = remote.state.lock().poll_every.is_some();
                // A command of the CLI exits soon after the fetch has been published, so it repacks first.
                if !is_serving {
                    maintenance::run_if_overdue(&remote.store);
                }
                publish(remote, ticket, fetched, &outcome, is_damaged);
                if is_serving {
                    maintenance::start_if_due(&remote.store);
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

/// Waits until there is a reason to fetch. Returns `None` once the remote has been stopped.
fn wait_for_job(remote: &Remote, retry: Option<Duration>) -> Option<FetchJob> {
    let idle_since = Instant::now();
    let mut state = remote.state.lock();
    let retry_delay = match retry {
        // `run` has already slept for the first part of the delay. Only a server retries by itself.
        Some(retry) => state.poll_every.and(Some(retry - FIRST_RETRY)),
        None => state.pending_pushes.retry_delay(),
    };
    while state.requested == state.attempted && !state.is_stopped {
        let shortest_wait = [retry_delay, state.poll_every].into_iter().flatten().min();
        match shortest_wait.and_then(|wait| idle_since.checked_add(wait)) {
            Some(due) if due <= Instant::now() => _ = remote.take_ticket(&mut state),
            Some(due) => _ = remote.ticket_taken.wait_until(&mut state, due),
            None => remote.ticket_taken.wait(&mut state),
        }
    }
    if state.is_stopped {
        return None;
    }
    Some(FetchJob {
        ticket: state.requested,
        pending_pushes: state.pending_pushes.clone(),
        is_damaged: state.is_damaged,
    })
}

/// Records a successful fetch and wakes those who wait for it.
fn publish(remote: &Remote, ticket: u64, fetched: Arc<Fetched>, outcome: &FetchOutcome, was_damaged: bool) {
    let url = remote.endpoint.url.as_str();
    let mut state = remote.state.lock();
    state.attempted = ticket;
    state.verified = ticket;
    state.fetches += 1;
    state.fetched = Some(fetched);
    state.last_verified = Some(SystemTime::now());
    // Damage that was found during this fetch is left for the next one to repair.
    state.is_damaged &= !was_damaged;
    if state.last_error.take().is_some() {
        tracing::info!(url, "a git remote can be fetched again");
    }
    let had_pending_pushes = !state.pending_pushes.is_empty();
    let has_given_up = state.pending_pushes.apply_outcome(outcome);
    if has_given_up {
        tracing::warn!(
            url,
            "a git remote still lacks an announced push; serving what it has, and asking again"
        );
    }
    if had_pending_pushes {
        _ = remote.store.save_awaited_refs(state.pending_pushes.awaited());
    }
    remote.fetch_ended.send_replace(());
    if let Some(signal) = &remote.fetch_signal {
        _ = rustix::io::write(signal, &1u64.to_ne_bytes());
    }
}

/// Records a failed fetch and wakes those who wait for it. Only the first of a series of failures is logged.
pub(super) fn report_failure(remote: &Remote, ticket: u64, cause: String) {
    let url = remote.endpoint.url.as_str();
    let mut state = remote.state.lock();
    state.attempted = ticket;
    state.fetches += 1;
    match (state.last_error.replace(cause.clone()), &state.fetched) {
        (None, Some(_)) => {
            tracing::warn!(url, cause, "a git remote cannot be fetched; serving from its mirror")
        }
        (None, None) => tracing::warn!(url, cause, "a git remote cannot be fetched, and has no mirror yet"),
        _ => {}
    }
    remote.fetch_ended.send_replace(());
}
