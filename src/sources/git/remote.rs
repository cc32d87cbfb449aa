//! One git remote: its latest fetch, its pending pushes, and the reads that wait for a fetch.
//!
//! Whoever needs a fetch takes a numbered ticket. A fetch covers all tickets that were taken before it started,
//! so any number of hooks and reads cause one running fetch and at most one more after it.
//!
//! A read calls [`Remote::prepare`], which starts a fetch if one is needed, and then awaits [`FetchWait::finish`]. If
//! the fetch fails, the read may use the mirror as it is, unless it depends on an announced push, has to verify the
//! remote, or there is no mirror yet.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::watch;
use tokio::time::timeout_at;

use super::Push;
use super::commit::Checkout;
use super::fetched::Fetched;
use super::hooks::Hooks;
use super::pending_pushes::PendingPushes;
use super::store::Store;
use crate::compiler::keys::TreeSpec;
use crate::config::Endpoint;

/// The longest that a read waits for a fetch.
pub const FETCH_WAIT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Remote {
    pub endpoint: Arc<Endpoint>,
    /// The name under which replicas share its hooks, from `repository_name`.
    pub repository: String,
    /// The id of the last hook from Valkey that has been applied.
    pub(super) last_shared_hook: Mutex<String>,
    pub(super) store: Store,
    pub(super) state: Mutex<RemoteState>,
    /// Wakes the fetching thread.
    pub(super) ticket_taken: Condvar,
    /// Wakes the reads that wait for a fetch.
    pub(super) fetch_ended: watch::Sender<()>,
    /// An eventfd that a successful fetch writes to, which wakes the thread that makes snapshots.
    pub(super) fetch_signal: Option<Arc<OwnedFd>>,
}

#[derive(Default)]
pub(super) struct RemoteState {
    /// The last ticket that was taken.
    pub requested: u64,
    /// The last ticket that a finished fetch has covered, whether or not it succeeded.
    pub attempted: u64,
    /// The last ticket that a successful fetch has covered.
    pub verified: u64,
    pub pending_pushes: PendingPushes,
    pub fetched: Option<Arc<Fetched>>,
    pub last_verified: Option<SystemTime>,
    pub last_error: Option<String>,
    pub fetches: u64,
    /// `None` for a command of the CLI, which fetches only on demand.
    pub poll_every: Option<Duration>,
    /// Until this time, reads wait for the first fetch even if the mirror from an earlier run could answer.
    pub starting_until: Option<Instant>,
    /// Set when the mirror could not be read. The next fetch then replaces it.
    pub is_damaged: bool,
    /// Set when the remote is no longer needed, which ends its thread.
    pub is_stopped: bool,
}

pub struct RemoteHealth {
    pub last_verified: Option<SystemTime>,
    pub last_error: Option<String>,
    pub is_behind: bool,
    pub fetches: u64,
}

/// What one read has to wait for.
pub struct FetchWait<'a> {
    remote: &'a Remote,
    ticket: u64,
    branches: Vec<&'a str>,
    /// The ticket of the last announced push that the read depends on. It does not wait for later ones.
    last_push: Option<u64>,
    /// Whether the read is refused if the fetch fails. Otherwise it uses the mirror as it is.
    must_succeed: bool,
}

impl Remote {
    /// Records a push and starts a fetch. Reads of that ref wait from now on, even if this fails. An error means
    /// that the push could not be saved to the disk, so that a restart would forget it.
    pub fn announce(&self, push: Push) -> Result<(), String> {
        // If a refspec renames refs, the hook does not tell which of the mirror's refs changes.
        let push = if self.endpoint.refspecs.iter().all(|refspec| keeps_ref_names(refspec)) {
            push
        } else {
            Push::default()
        };
        let mut state = self.state.lock();
        let ticket = self.take_ticket(&mut state);
        state.pending_pushes.add(push, ticket);
        self.store.save_awaited_refs(state.pending_pushes.awaited())
    }

    pub fn has_new_shared_hooks(&self, hooks: &RwLock<Hooks>) -> bool {
        let last = self.last_shared_hook.lock();
        hooks.read().since(&self.repository, &last).is_some()
    }

    /// Announces the pushes of the hooks that have come through Valkey since the last call.
    pub fn apply_shared_hooks(&self, hooks: &RwLock<Hooks>) {
        let mut last_applied = self.last_shared_hook.lock();
        let Some((latest_id, pushes)) = hooks.read().since(&self.repository, &last_applied) else { return };
        let mut are_all_saved = true;
        for push in pushes {
            are_all_saved &= self.announce(push).is_ok();
        }
        // Otherwise the earlier id stays on the disk, so that a restart gets these pushes from Valkey again.
        if are_all_saved {
            self.store.save_last_hook_id(&latest_id);
        }
        *last_applied = latest_id;
    }

    /// Starts a fetch if a read of these branches needs one. With `verifies`, it starts one in any case.
    pub fn prepare<'a>(&'a self, branches: Vec<&'a str>, verifies: bool) -> FetchWait<'a> {
        let mut state = self.state.lock();
        let last_push = state.pending_pushes.tickets_blocking(&branches).max();
        let must_succeed = verifies || last_push.is_some() || state.fetched.is_none();
        // After a failure, a read that would be refused asks for a new fetch, so that it sees a repair at once.
        let needs_new_fetch = verifies || must_succeed && state.last_error.is_some() || state.requested == 0;
        // Ticket 1 is the first fetch since the start, which every read waits for.
        let ticket = if needs_new_fetch { self.take_ticket(&mut state) } else { last_push.unwrap_or(1) };
        FetchWait { remote: self, ticket, branches, last_push, must_succeed }
    }

    /// Whether `fetched` is the latest fetch, and a read can use it without waiting and without a warning.
    pub fn is_up_to_date_with(&self, fetched: Option<&Arc<Fetched>>) -> bool {
        let state = self.state.lock();
        state.verified > 0
            && state.pending_pushes.awaited().next().is_none()
            && state.last_error.is_none()
            && is_same_fetch(state.fetched.as_ref(), fetched)
    }

    pub fn fetched(&self) -> Option<Arc<Fetched>> {
        self.state.lock().fetched.clone()
    }

    pub fn health(&self) -> RemoteHealth {
        let state = self.state.lock();
        let is_overdue =
            state.attempted == 0 && state.starting_until.is_some_and(|until| until < Instant::now());
        let last_error = state
            .last_error
            .clone()
            .or_else(|| is_overdue.then(|| "the first fetch has not ended yet".into()));
        RemoteHealth {
            last_verified: state.last_verified,
            last_error,
            is_behind: !state.pending_pushes.is_empty(),
            fetches: state.fetches,
        }
    }

    /// If the last fetch has failed, returns the ticket of the last push that reads wait for (0 if there is none),
    /// and the time since the last successful fetch.
    pub fn failure(&self) -> Option<(u64, Duration)> {
        let state = self.state.lock();
        let age = state.last_verified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        state.last_error.as_ref().map(|_| (state.pending_pushes.last_awaited().unwrap_or(0), age))
    }

    /// The files of a branch or tag, if `fetched` has it. If the mirror cannot be read, this starts a fetch that
    /// replaces it, and later reads of the branch wait for that.
    pub fn checkout(&self, fetched: &Fetched, spec: &TreeSpec) -> Result<Option<Arc<Checkout>>, String> {
        let checkout = fetched.checkout(|| self.store.mirror(), &self.endpoint.url, spec);
        if checkout.is_err() {
            self.state.lock().is_damaged = true;
            _ = self.announce(Push { full_name: format!("refs/heads/{}", spec.branch), ..Push::default() });
        }
        checkout
    }

    pub(super) fn take_ticket(&self, state: &mut RemoteState) -> u64 {
        state.requested += 1;
        self.ticket_taken.notify_all();
        state.requested
    }
}

/// Whether the refspec maps each of the remote's branches and tags to the one of the same name in the mirror.
fn keeps_ref_names(refspec: &str) -> bool {
    let (theirs, ours) = refspec.trim_start_matches('+').split_once(':').unwrap_or_default();
    theirs.replace("refs/heads/", "refs/remotes/origin/") == ours
}

pub(super) fn is_same_fetch(a: Option<&Arc<Fetched>>, b: Option<&Arc<Fetched>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

impl FetchWait<'_> {
    /// Waits for the fetch, and fails with the cause if the read must be refused. Without a deadline, it waits as
    /// long as git takes.
    pub async fn finish(self, deadline: Option<Instant>) -> Result<(), String> {
        let has_pending_push = |state: &RemoteState| {
            state.pending_pushes.tickets_blocking(&self.branches).any(|ticket| Some(ticket) <= self.last_push)
        };
        let has_succeeded = |state: &RemoteState| state.verified >= self.ticket && !has_pending_push(state);
        let has_failed = |state: &RemoteState| state.attempted >= self.ticket && state.last_error.is_some();
        let is_pending = || {
            let state = self.remote.state.lock();
            !has_succeeded(&state) && !has_failed(&state) && !state.is_stopped
        };
        let mut fetch_ended = self.remote.fetch_ended.subscribe();
        let fetched = async {
            while is_pending() {
                _ = fetch_ended.changed().await;
            }
        };
        let starting_until = self.remote.state.lock().starting_until.filter(|_| !self.must_succeed);
        match deadline {
            Some(deadline) => _ = timeout_at(starting_until.unwrap_or(deadline).into(), fetched).await,
            None => fetched.await,
        }
        let state = self.remote.state.lock();
        if has_succeeded(&state) || !self.must_succeed || state.is_stopped {
            return Ok(());
        }
        let cause = state
            .last_error
            .clone()
            .unwrap_or_else(|| "it has not answered in time; check the network".into());
        Err(match state.fetched {
            None => format!("it has never been fetched: {cause}"),
            Some(_) if self.last_push.is_none() => format!("it cannot be verified: {cause}"),
            Some(_) => format!("a push was announced, and cannot be fetched: {cause}"),
        })
    }
}
