//! Starts and stops the remotes that the configuration names, and gives each snapshot their latest fetches.

use std::fmt;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::Condvar;
use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::watch;

use super::remote::{FETCH_WAIT_TIMEOUT, Remote, State, is_same};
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
        is_same(self.remote.fetched().as_ref(), self.fetched.as_ref())
    }

    /// Whether a read could use it with no waiting and no caveat.
    pub fn is_at_rest(&self) -> bool {
        self.remote.is_at_rest_with(self.fetched.as_ref())
    }

    pub fn is_at(&self, url: &str) -> bool {
        is_same_repository(&self.remote.endpoint.url, url)
    }
}

impl PartialEq for RemoteSnapshot {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.remote, &other.remote) && is_same(self.fetched.as_ref(), other.fetched.as_ref())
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
    /// A server polls, and owns the cache folder. A single compile fetches only what it reads.
    is_serving: bool,
    running: Option<Vec<Arc<Remote>>>,
    /// Becomes readable when a fetch has ended.
    pub fetch_signal: Option<Arc<OwnedFd>>,
}

impl Remotes {
    pub fn new(cache_dir: PathBuf, is_serving: bool) -> Self {
        let fetch_signal = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).ok().map(Arc::new);
        Self { cache_dir, is_serving, running: None, fetch_signal }
    }

    /// Starts and stops remotes to match `settings`, and gives each with its latest fetch.
    pub fn pin(&mut self, settings: &Settings, max_staleness: Option<Duration>) -> Vec<RemoteSnapshot> {
        // Only a fetch shows that a remote is gone, so one has to come within `git_max_staleness`.
        let longest = max_staleness.map_or(Duration::MAX, |limit| limit.max(Duration::from_secs(1)));
        let mut intervals: IndexMap<&Arc<Endpoint>, Duration> = IndexMap::new();
        for wanted in settings.git_remotes() {
            let interval = intervals.entry(&wanted.endpoint).or_insert(longest);
            *interval = wanted.update_interval.min(*interval);
        }
        let before = self.running.take();
        let running: Vec<_> = intervals
            .into_iter()
            .map(|(endpoint, interval)| {
                let known = before.iter().flatten().find(|remote| remote.endpoint == *endpoint);
                let remote = known.cloned().unwrap_or_else(|| self.start(endpoint));
                remote.state.lock().poll_every = self.is_serving.then_some(interval);
                remote.ticket_taken.notify_all();
                remote
            })
            .collect();
        let is_kept = |old: &&Arc<Remote>| running.iter().any(|remote| Arc::ptr_eq(remote, old));
        before.iter().flatten().filter(|old| !is_kept(old)).for_each(|old| retire(old));
        if self.is_serving {
            Store::remove_unused(
                &self.cache_dir,
                &running.iter().map(|remote| remote.store.clone()).collect::<Vec<_>>(),
            );
        }
        self.running
            .insert(running)
            .iter()
            .map(|remote| RemoteSnapshot { remote: remote.clone(), fetched: remote.fetched() })
            .collect()
    }

    fn start(&self, endpoint: &Arc<Endpoint>) -> Arc<Remote> {
        let store = Store::new(&self.cache_dir, endpoint);
        let last_verified = store.last_fetched();
        let mut state = State {
            requested: u64::from(self.is_serving),
            fetched: last_verified.and_then(|_| Fetched::read(&store.mirror(), &endpoint.url, None).ok()),
            last_verified,
            starting_until: self.is_serving.then(|| Instant::now() + FETCH_WAIT_TIMEOUT),
            ..State::default()
        };
        store
            .awaited()
            .into_iter()
            .for_each(|full_name| state.pending_pushes.add(Push { full_name, ..Push::default() }, 1));
        let remote = Arc::new(Remote {
            endpoint: endpoint.clone(),
            repository: repository_name(&endpoint.url),
            last_shared_hook: store.heard().into(),
            store,
            state: state.into(),
            ticket_taken: Condvar::new(),
            fetch_ended: watch::Sender::default(),
            fetch_signal: self.fetch_signal.clone(),
        });
        let fetched_remote = remote.clone();
        if let Err(error) = background::spawn("git fetch", move || fetcher::run(&fetched_remote)) {
            fetcher::report_failure(
                &remote,
                u64::MAX,
                format!("no thread can be started to fetch it: {error}"),
            );
        }
        remote
    }
}

impl Drop for Remotes {
    fn drop(&mut self) {
        self.running.iter().flatten().for_each(|remote| retire(remote));
    }
}

fn retire(remote: &Remote) {
    remote.state.lock().is_retired = true;
    remote.ticket_taken.notify_all();
    remote.fetch_ended.send_replace(());
}
