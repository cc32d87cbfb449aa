//! The thread that fetches one remote: on a ticket, on a timer, and again after a failure or a lag.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::fetched::Fetched;
use super::remote::{Debt, Push, Remote};

/// How long a fetch that lacks an announced commit is repeated. The remote may be a lagging copy,
/// but a later force push can also have made that commit unreachable for good.
const LAG_LIMIT: Duration = Duration::from_secs(5);
const LAG_PAUSE: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);

pub(super) fn run(remote: &Remote) {
    let (mut pause, mut retry) = (None, FIRST_RETRY);
    while let Some((ticket, debts)) = next_turn(remote, pause) {
        let is_damaged = remote.state.lock().is_damaged;
        let (url, previous) = (&remote.endpoint.url, remote.fetched());
        let outcome = remote
            .store
            .update(&remote.endpoint, is_damaged, |mirror| Fetched::read(mirror, url, previous.as_ref()));
        let is_paid = |debt: &&Debt| {
            outcome.as_ref().is_ok_and(|fetched| {
                debt.announced_at.elapsed() > LAG_LIMIT || has_arrived(&debt.push, fetched, remote)
            })
        };
        let paid: Vec<_> = debts.iter().filter(is_paid).collect();
        pause = match outcome {
            Ok(_) => (paid.len() < debts.len()).then_some(LAG_PAUSE),
            Err(_) => Some(retry),
        };
        retry = if outcome.is_ok() { FIRST_RETRY } else { retry.saturating_mul(2) };
        let has_succeeded = outcome.is_ok();
        publish(remote, ticket, outcome, &paid, is_damaged);
        if has_succeeded && pause.is_none() {
            remote.store.tidy();
        }
    }
}

/// Waits for a reason to fetch, and gives the ticket and the debts that the fetch will cover.
fn next_turn(remote: &Remote, pause: Option<Duration>) -> Option<(u64, Vec<Debt>)> {
    let (idle_since, mut state) = (Instant::now(), remote.state.lock());
    while state.requested == state.attempted && !state.is_retired {
        match state.poll_every.map(|interval| idle_since + interval.min(pause.unwrap_or(interval))) {
            Some(due) if due <= Instant::now() => _ = remote.take_ticket(&mut state),
            Some(due) => _ = remote.changed.wait_until(&mut state, due),
            None => remote.changed.wait(&mut state),
        }
    }
    (!state.is_retired).then(|| (state.requested, state.owed.values().cloned().collect()))
}

fn publish(
    remote: &Remote,
    ticket: u64,
    outcome: Result<Arc<Fetched>, String>,
    paid: &[&Debt],
    was_damaged: bool,
) {
    let (url, mut state) = (remote.endpoint.url.as_str(), remote.state.lock());
    (state.attempted, state.fetches) = (ticket, state.fetches + 1);
    match outcome {
        Ok(fetched) => {
            if state.last_error.take().is_some() {
                tracing::info!(url, "a git remote can be fetched again");
            }
            (state.verified, state.fetched, state.last_verified) =
                (ticket, Some(fetched), Some(SystemTime::now()));
            state.is_damaged &= !was_damaged;
        }
        Err(cause) => match (state.last_error.replace(cause.clone()), &state.fetched) {
            (Some(_), _) => {}
            (None, Some(_)) => {
                tracing::warn!(url, cause, "a git remote cannot be fetched; serving from its mirror")
            }
            (None, None) => {
                tracing::warn!(url, cause, "a git remote cannot be fetched, and has no mirror yet")
            }
        },
    }
    for debt in paid {
        match state.owed.get_mut(&debt.push.full_name) {
            Some(later) if later.ticket > debt.ticket => later.paid_up_to = debt.ticket,
            _ => _ = state.owed.remove(&debt.push.full_name),
        }
    }
    remote.changed.notify_all();
}

fn has_arrived(push: &Push, fetched: &Fetched, remote: &Remote) -> bool {
    let Some(after) = &push.after else { return true };
    let is_deleted = after.bytes().all(|digit| digit == b'0');
    match fetched.tip_of(&push.full_name).map(|tip| tip.to_string()) {
        None => is_deleted,
        Some(tip) if tip == *after => true,
        Some(tip) if Some(&tip) == push.before.as_ref() => false,
        Some(tip) => !is_deleted && remote.store.is_ancestor(after, &tip),
    }
}
