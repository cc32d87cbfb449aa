//! One remote: what is known of it, what it is known to owe, and who waits for that.
//!
//! Whoever needs a fetch takes a numbered ticket. A fetch covers the tickets taken before it started,
//! so any number of hooks and reads make one running fetch and at most one waiting.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::commit::{Checkout, Part};
use super::fetched::Fetched;
use super::store::Store;
use crate::config::Endpoint;

/// The longest that a read waits for a fetch.
pub const WAIT_LIMIT: Duration = Duration::from_secs(10);

pub struct Remote {
    pub endpoint: Arc<Endpoint>,
    pub(super) store: Store,
    pub(super) state: Mutex<State>,
    /// Signals a new ticket to the fetching thread, and a finished fetch to readers.
    pub(super) changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// The last ticket taken, and the last covered by a finished fetch and by a successful one.
    pub requested: u64,
    pub attempted: u64,
    pub verified: u64,
    /// Announced pushes that have not arrived, by the ref's full name. The empty name is any ref.
    pub owed: HashMap<String, Debt>,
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

#[derive(Clone)]
pub(super) struct Debt {
    pub ticket: u64,
    /// The last of the earlier pushes of this ref that has arrived.
    pub paid_up_to: u64,
    pub push: Push,
    pub announced_at: Instant,
}

/// What a webhook says has changed. It only says where to look.
#[derive(Clone, Default)]
pub struct Push {
    /// Such as `refs/heads/main`; empty if the hook does not say.
    pub full_name: String,
    pub before: Option<String>,
    /// All zeros if the ref was deleted.
    pub after: Option<String>,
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
    /// The announced pushes that it depends on.
    debts: Vec<(String, u64)>,
    /// Otherwise the mirror will do if the fetch fails.
    must_succeed: bool,
}

impl Remote {
    /// Marks the remote as behind. Reads of that ref wait from now on.
    pub fn announce(&self, push: Push) {
        // A flood of made-up names must not fill the memory.
        const MAX_DEBTS: usize = 1000;
        let mut state = self.state.lock();
        // With refspecs of the operator's own, the remote's names are not the mirror's.
        let is_traceable =
            self.endpoint.refspecs.iter().all(|refspec| STANDARD_REFSPECS.contains(&refspec.as_str()));
        let push = if is_traceable && state.owed.len() < MAX_DEBTS { push } else { Push::default() };
        let ticket = self.take_ticket(&mut state);
        // An event that names no commit must not make a lagging remote's last push forgotten.
        let earlier = state.owed.remove(&push.full_name);
        let paid_up_to = earlier.as_ref().map_or(0, |debt| debt.paid_up_to);
        let push = earlier.filter(|_| push.after.is_none()).map_or(push, |debt| debt.push);
        state
            .owed
            .insert(push.full_name.clone(), Debt { ticket, paid_up_to, push, announced_at: Instant::now() });
    }

    /// Starts whatever a read of these branches needs. `verifies` asks for a fetch in any case.
    pub fn prepare(&self, branches: &[&str], verifies: bool) -> Wait<'_> {
        let mut state = self.state.lock();
        let is_read = |full_name: &str| {
            let name = full_name.strip_prefix("refs/heads/").or(full_name.strip_prefix("refs/tags/"));
            full_name.is_empty() || name.is_some_and(|name| branches.contains(&name))
        };
        let debts: Vec<_> = state
            .owed
            .iter()
            .filter(|(name, _)| is_read(name))
            .map(|(name, debt)| (name.clone(), debt.ticket))
            .collect();
        let must_succeed = verifies || !debts.is_empty() || state.fetched.is_none();
        // After a failure, this read has it tried again, so that it sees a repair at once.
        let ticket = match debts.iter().map(|(_, ticket)| *ticket).max() {
            _ if verifies || must_succeed && state.last_error.is_some() || state.requested == 0 => {
                self.take_ticket(&mut state)
            }
            latest => latest.unwrap_or(1),
        };
        Wait { remote: self, ticket, debts, must_succeed }
    }

    /// Whether a read could take `fetched` with no waiting and no caveat.
    pub fn is_at_rest_with(&self, fetched: Option<&Arc<Fetched>>) -> bool {
        let state = self.state.lock();
        state.verified > 0
            && state.owed.is_empty()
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
            is_behind: !state.owed.is_empty(),
            fetches: state.fetches,
        }
    }

    /// The files of a branch or tag, if `fetched` has it. A mirror that cannot be read is fetched anew.
    pub fn checkout(&self, fetched: &Fetched, part: &Part) -> Result<Option<Arc<Checkout>>, String> {
        fetched.checkout(|| self.store.mirror(), &self.endpoint.url, part).inspect_err(|_| {
            self.state.lock().is_damaged = true;
            self.announce(Push { full_name: format!("refs/heads/{}", part.branch), ..Push::default() });
        })
    }

    pub(super) fn take_ticket(&self, state: &mut State) -> u64 {
        state.requested += 1;
        self.changed.notify_all();
        state.requested
    }
}

const STANDARD_REFSPECS: [&str; 2] = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];

pub(super) fn is_same(a: Option<&Arc<Fetched>>, b: Option<&Arc<Fetched>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

impl Wait<'_> {
    /// Fails, with the cause, if the read would be stale or empty. `None` waits as long as git takes.
    pub fn finish(self, deadline: Option<Instant>) -> Result<(), String> {
        let is_paid = |state: &State, (name, ticket): &(String, u64)| {
            // A later push of the same ref replaces the debt, and is not this read's to wait for.
            state.owed.get(name).is_none_or(|debt| debt.paid_up_to >= *ticket)
        };
        let has_succeeded = |state: &State| {
            state.verified >= self.ticket && self.debts.iter().all(|debt| is_paid(state, debt))
        };
        let has_failed = |state: &State| state.attempted >= self.ticket && state.last_error.is_some();
        let mut state = self.remote.state.lock();
        let is_pending = |state: &mut State| !has_succeeded(state) && !has_failed(state) && !state.is_retired;
        match deadline.map(|deadline| state.starting_until.filter(|_| !self.must_succeed).unwrap_or(deadline))
        {
            Some(deadline) => _ = self.remote.changed.wait_while_until(&mut state, is_pending, deadline),
            None => self.remote.changed.wait_while(&mut state, is_pending),
        }
        if has_succeeded(&state) || !self.must_succeed || state.is_retired {
            return Ok(());
        }
        let cause = state
            .last_error
            .clone()
            .unwrap_or_else(|| format!("no answer in {} s; check the network", WAIT_LIMIT.as_secs()));
        Err(match state.fetched {
            None => format!("it has never been fetched: {cause}"),
            Some(_) if self.debts.is_empty() => format!("it cannot be verified: {cause}"),
            Some(_) => format!("a push was announced, and cannot be fetched: {cause}"),
        })
    }
}
