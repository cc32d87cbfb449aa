//! One remote: what is known of it, what it is known to owe, and who waits for that.
//!
//! Whoever needs a fetch takes a numbered ticket. A fetch covers the tickets taken before it started,
//! so any number of hooks and reads make one running fetch and at most one waiting.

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
    /// What the replicas call it.
    pub repository: String,
    /// The mark of the last hook that has come by way of Valkey.
    pub(super) last_shared_hook: Mutex<String>,
    pub(super) store: Store,
    pub(super) state: Mutex<State>,
    /// Wakes the fetching thread.
    pub(super) ticket_taken: Condvar,
    /// Wakes the reads that wait for a fetch.
    pub(super) fetch_ended: watch::Sender<()>,
    pub(super) fetch_signal: Option<Arc<OwnedFd>>,
}

#[derive(Default)]
pub(super) struct State {
    /// The last ticket taken, and the last covered by a finished fetch and by a successful one.
    pub requested: u64,
    pub attempted: u64,
    pub verified: u64,
    pub pending_pushes: PendingPushes,
    pub fetched: Option<Arc<Fetched>>,
    pub last_verified: Option<SystemTime>,
    pub last_error: Option<String>,
    pub fetches: u64,
    /// `None` fetches only on demand.
    pub poll_every: Option<Duration>,
    /// Until then, reads wait for the first fetch although the mirror could answer.
    pub starting_until: Option<Instant>,
    pub is_damaged: bool,
    pub is_retired: bool,
}

pub struct Health {
    pub last_verified: Option<SystemTime>,
    pub last_error: Option<String>,
    pub is_behind: bool,
    pub fetches: u64,
}

/// What one read has to wait for.
pub struct Wait<'a> {
    remote: &'a Remote,
    ticket: u64,
    branches: Vec<&'a str>,
    /// The ticket of the last announced push that it depends on. Later ones are not its to wait for.
    last_push: Option<u64>,
    /// Otherwise the mirror will do if the fetch fails.
    must_succeed: bool,
}

impl Remote {
    /// Marks the remote as behind. Reads of that ref wait from now on. Fails if a restart would forget that.
    pub fn announce(&self, push: Push) -> Result<(), String> {
        let push = if self.endpoint.refspecs.iter().all(|refspec| keeps_names(refspec)) {
            push
        } else {
            Push::default()
        };
        let mut state = self.state.lock();
        let ticket = self.take_ticket(&mut state);
        state.pending_pushes.add(push, ticket);
        self.store.note_awaited(state.pending_pushes.awaited())
    }

    pub fn has_new_shared_hooks(&self, hooks: &RwLock<Hooks>) -> bool {
        let last = self.last_shared_hook.lock();
        hooks.read().since(&self.repository, &last).is_some()
    }

    /// Announces the pushes of the hooks that have come through Valkey since the last call.
    pub fn apply_shared_hooks(&self, hooks: &RwLock<Hooks>) {
        let mut heard = self.last_shared_hook.lock();
        let news = hooks.read().since(&self.repository, &heard);
        if let Some((mark, pushes)) = news {
            let unstored = pushes.into_iter().filter_map(|push| self.announce(push).err()).count();
            // With the earlier mark on the disk, a restart hears of these pushes from Valkey again.
            if unstored == 0 {
                self.store.note_heard(&mark);
            }
            *heard = mark;
        }
    }

    /// Starts whatever a read of these branches needs. `verifies` asks for a fetch in any case.
    pub fn prepare<'a>(&'a self, branches: Vec<&'a str>, verifies: bool) -> Wait<'a> {
        let mut state = self.state.lock();
        let last_push = state.pending_pushes.holding(&branches).max();
        let must_succeed = verifies || last_push.is_some() || state.fetched.is_none();
        // After a failure, this read has it tried again, so that it sees a repair at once.
        let needs_its_own = verifies || must_succeed && state.last_error.is_some() || state.requested == 0;
        let ticket = if needs_its_own { self.take_ticket(&mut state) } else { last_push.unwrap_or(1) };
        Wait { remote: self, ticket, branches, last_push, must_succeed }
    }

    /// Whether a read could take `fetched` with no waiting and no caveat.
    pub fn is_at_rest_with(&self, fetched: Option<&Arc<Fetched>>) -> bool {
        let state = self.state.lock();
        state.verified > 0
            && state.pending_pushes.awaited().next().is_none()
            && state.last_error.is_none()
            && is_same(state.fetched.as_ref(), fetched)
    }

    pub fn fetched(&self) -> Option<Arc<Fetched>> {
        self.state.lock().fetched.clone()
    }

    pub fn health(&self) -> Health {
        let state = self.state.lock();
        let is_overdue =
            state.attempted == 0 && state.starting_until.is_some_and(|until| until < Instant::now());
        let last_error = state
            .last_error
            .clone()
            .or_else(|| is_overdue.then(|| "the first fetch has not ended yet".into()));
        Health {
            last_verified: state.last_verified,
            last_error,
            is_behind: !state.pending_pushes.is_empty(),
            fetches: state.fetches,
        }
    }

    /// While it cannot be fetched: the ticket of the last push that reads wait for, or 0, and its mirror's age.
    pub fn failure(&self) -> Option<(u64, Duration)> {
        let state = self.state.lock();
        let age = state.last_verified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        state.last_error.as_ref().map(|_| (state.pending_pushes.last_awaited().unwrap_or(0), age))
    }

    /// The files of a branch or tag, if `fetched` has it. A mirror that cannot be read is fetched anew.
    pub fn checkout(&self, fetched: &Fetched, spec: &TreeSpec) -> Result<Option<Arc<Checkout>>, String> {
        fetched.checkout(|| self.store.mirror(), &self.endpoint.url, spec).inspect_err(|_| {
            self.state.lock().is_damaged = true;
            _ = self.announce(Push { full_name: format!("refs/heads/{}", spec.branch), ..Push::default() });
        })
    }

    pub(super) fn take_ticket(&self, state: &mut State) -> u64 {
        state.requested += 1;
        self.ticket_taken.notify_all();
        state.requested
    }
}

/// Whether a hook's name for a ref says which branch of the mirror changes.
fn keeps_names(refspec: &str) -> bool {
    let (theirs, ours) = refspec.trim_start_matches('+').split_once(':').unwrap_or_default();
    theirs.replace("refs/heads/", "refs/remotes/origin/") == ours
}

pub(super) fn is_same(a: Option<&Arc<Fetched>>, b: Option<&Arc<Fetched>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

impl Wait<'_> {
    /// Fails, with the cause, if the read would be stale or empty. `None` waits as long as git takes.
    pub async fn finish(self, deadline: Option<Instant>) -> Result<(), String> {
        let is_owed = |state: &State| {
            state.pending_pushes.holding(&self.branches).any(|ticket| Some(ticket) <= self.last_push)
        };
        let has_succeeded = |state: &State| state.verified >= self.ticket && !is_owed(state);
        let has_failed = |state: &State| state.attempted >= self.ticket && state.last_error.is_some();
        let is_pending = || {
            let state = self.remote.state.lock();
            !has_succeeded(&state) && !has_failed(&state) && !state.is_retired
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
        if has_succeeded(&state) || !self.must_succeed || state.is_retired {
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
