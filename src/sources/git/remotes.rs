//! Starts and stops the remotes that the configuration names, and gives each snapshot their latest fetches.
//!
//! A remote starts from what an earlier run has left in `cache_dir`: its mirror, and the pushes that were pending.
//! So a restart can serve while the forge is down, and still does not serve a branch that is known to be stale.

use std::fmt;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Condvar;
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::watch;

use super::remote::{FETCH_WAIT_TIMEOUT, Remote, RemoteState, is_same_fetch};
use super::store::Store;
use super::{Fetched, Push, fetcher, is_same_repository, repository_name};
use crate::config::{Endpoint, Settings};
use crate::scheduler::background;

/// A remote, and the fetch of it that one snapshot has.
#[derive(Clone)]
pub struct RemoteSnapshot {
    pub remote: Arc<Remote>,
    pub fetched: Option<Arc<Fetched>>,
}

impl RemoteSnapshot {
    pub fn is_latest(&self) -> bool {
        is_same_fetch(self.remote.fetched().as_ref(), self.fetched.as_ref())
    }

    /// Whether a read can use this fetch without waiting and without a warning.
    pub fn is_up_to_date(&self) -> bool {
        self.remote.is_up_to_date_with(self.fetched.as_ref())
    }

    /// Whether `url` names this remote's repository, in any spelling.
    pub fn has_url(&self, url: &str) -> bool {
        is_same_repository(&self.remote.endpoint.url, url)
    }
}

impl PartialEq for RemoteSnapshot {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.remote, &other.remote)
            && is_same_fetch(self.fetched.as_ref(), other.fetched.as_ref())
    }
}

impl fmt::Debug for RemoteSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remote.endpoint.fmt(f)
    }
}

/// The remotes that the configuration names.
pub struct Remotes {
    cache_dir: PathBuf,
    /// A server polls its remotes and deletes unused mirrors. A command of the CLI fetches only what it reads.
    is_serving: bool,
    running: Option<Vec<Arc<Remote>>>,
    /// An eventfd that becomes readable when a fetch has succeeded.
    pub fetch_signal: Option<Arc<OwnedFd>>,
}

impl Remotes {
    pub fn new(cache_dir: PathBuf, is_serving: bool) -> Self {
        let fetch_signal = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).ok().map(Arc::new);
        Self { cache_dir, is_serving, running: None, fetch_signal }
    }

    /// Starts and stops remotes to match `settings`, and returns each with its latest fetch.
    pub fn update(&mut self, settings: &Settings, max_staleness: Option<Duration>) -> Vec<RemoteSnapshot> {
        // Only a fetch shows that a remote cannot be reached, so there has to be one within `git_max_staleness`.
        let longest = max_staleness.map_or(Duration::MAX, |limit| limit.max(Duration::from_secs(1)));
        let mut intervals: IndexMap<&Arc<Endpoint>, Duration> = IndexMap::new();
        for wanted in settings.git_remotes() {
            let interval = intervals.entry(&wanted.endpoint).or_insert(longest);
            *interval = wanted.update_interval.min(*interval);
        }
        let before = self.running.take().unwrap_or_default();
        let mut running = Vec::new();
        for (endpoint, interval) in intervals {
            let known = before.iter().find(|remote| remote.endpoint == *endpoint);
            let remote = known.cloned().unwrap_or_else(|| self.start(endpoint));
            remote.state.lock().poll_every = self.is_serving.then_some(interval);
            // The fetching thread has to wake up to use the new interval.
            remote.ticket_taken.notify_all();
            running.push(remote);
        }
        for old in &before {
            if !running.iter().any(|remote| Arc::ptr_eq(remote, old)) {
                stop(old);
            }
        }
        if self.is_serving {
            let stores: Vec<_> = running.iter().map(|remote| remote.store.clone()).collect();
            Store::remove_unused(&self.cache_dir, &stores);
        }
        let running = self.running.insert(running);
        running
            .iter()
            .map(|remote| RemoteSnapshot { remote: remote.clone(), fetched: remote.fetched() })
            .collect()
    }

    fn start(&self, endpoint: &Arc<Endpoint>) -> Arc<Remote> {
        let store = Store::new(&self.cache_dir, endpoint);
        let last_verified = store.last_fetched();
        let mut state = RemoteState {
            // A server takes the first ticket itself, so that it fetches before any read asks.
            requested: u64::from(self.is_serving),
            fetched: last_verified.and_then(|_| Fetched::read(&store.mirror(), &endpoint.url, None).ok()),
            last_verified,
            starting_until: self.is_serving.then(|| Instant::now() + FETCH_WAIT_TIMEOUT),
            ..RemoteState::default()
        };
        for full_name in store.load_awaited_refs() {
            state.pending_pushes.add(Push { full_name, ..Push::default() }, 1);
        }
        let remote = Arc::new(Remote {
            endpoint: endpoint.clone(),
            repository: repository_name(&endpoint.url),
            last_shared_hook: store.load_last_hook_id().into(),
            store,
            state: state.into(),
            ticket_taken: Condvar::new(),
            fetch_ended: watch::Sender::default(),
            fetch_signal: self.fetch_signal.clone(),
        });
        let fetched_remote = remote.clone();
        if let Err(error) = background::spawn("git fetch", move || fetcher::run(&fetched_remote)) {
            // This failure covers every ticket, so that no read waits for a thread that does not exist.
            let cause = format!("no thread can be started to fetch it: {error}");
            fetcher::report_failure(&remote, u64::MAX, cause);
        }
        remote
    }
}

impl Drop for Remotes {
    fn drop(&mut self) {
        for remote in self.running.iter().flatten() {
            stop(remote);
        }
    }
}

fn stop(remote: &Remote) {
    remote.state.lock().is_stopped = true;
    remote.ticket_taken.notify_all();
    remote.fetch_ended.send_replace(());
}
