//! The open connections. Those that keep pillard waiting are closed, sooner if others need their place.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::peer::Peer;
use crate::scheduler;

/// For the TLS handshake and the head of the first request.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// For the rest of a request that has begun, and for reading the answer.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// For reading the answer, while other answers wait for the memory that it holds.
const CLIENT_TIMEOUT_UNDER_PRESSURE: Duration = Duration::from_secs(3);

/// How long a connection stays open between requests. A load balancer answers 502 if its request meets a close,
/// so it has to be the one that closes. Google's waits longest, for 600 s, and that cannot be changed.
const KEEP_ALIVE: Duration = Duration::from_secs(620);

/// The usual soft limit of 1,024 is raised to this. Programs that pillard starts are slow with far more.
const WANTED_DESCRIPTORS: u64 = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// No request has come yet.
    New,
    /// A request is under way, and it is the client's move.
    AwaitingClient,
    /// The answer is ready, and the client has yet to take all of it.
    Answering,
    /// The last answer is sent, and no byte of the next request has come.
    KeptAlive,
    /// It is pillard's move: the request is being worked on, is queued, or waits for a change.
    Handling,
}

pub struct Connection {
    pub peer: Peer,
    phase: Mutex<(Phase, Instant)>,
    /// Closing the connection now would waste the work of a thread.
    has_running_job: Arc<AtomicBool>,
}

tokio::task_local! {
    static CURRENT: Arc<Connection>;
}

impl Connection {
    /// The one whose task this is.
    pub fn with_current<T>(look: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.try_with(|connection| look(connection)).ok()
    }

    pub fn enter(phase: Phase) {
        Self::with_current(|connection| *connection.phase.lock() = (phase, Instant::now()));
    }

    /// Enters `next` only from `current`.
    pub fn advance(current: Phase, next: Phase) {
        Self::with_current(|connection| {
            let mut phase = connection.phase.lock();
            if phase.0 == current {
                *phase = (next, Instant::now());
            }
        });
    }
}

pub struct Connections {
    open: Vec<(Arc<Connection>, JoinHandle<()>)>,
    places: Arc<Semaphore>,
    max: usize,
}

impl Connections {
    /// Leaves a share of the descriptors for files, git and commands.
    pub fn within_descriptor_limit() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = current.map(|soft| soft.max(WANTED_DESCRIPTORS).min(maximum.unwrap_or(u64::MAX)));
        let limit =
            setrlimit(Resource::Nofile, Rlimit { current: raised, maximum }).map_or(current, |()| raised);
        let limit = limit.unwrap_or(WANTED_DESCRIPTORS).min(1 << 24) as usize;
        let max = limit - (limit / 4).min(8192);
        Self { open: Vec::new(), places: Arc::new(Semaphore::new(max)), max }
    }

    /// A place for one more, if need be that of those which have been quiet for longest.
    pub async fn make_room(&mut self) -> OwnedSemaphorePermit {
        loop {
            if self.places.available_permits() == 0 {
                self.close_quietest();
            }
            let freed = tokio::time::timeout(Duration::from_millis(100), self.places.clone().acquire_owned());
            if let Ok(Ok(place)) = freed.await {
                return place;
            }
        }
    }

    pub fn spawn(
        &mut self,
        place: OwnedSemaphorePermit,
        peer: Peer,
        serve: impl Future<Output = ()> + Send + 'static,
    ) {
        let phase = Mutex::new((Phase::New, Instant::now()));
        let connection = Arc::new(Connection { peer, phase, has_running_job: Arc::default() });
        let serve = scheduler::report_running_jobs_to(connection.has_running_job.clone(), serve);
        let task = tokio::spawn(CURRENT.scope(connection.clone(), async move {
            serve.await;
            drop(place);
        }));
        self.open.push((connection, task));
    }

    pub fn close_overdue(&mut self, needs_memory: bool) {
        self.close(|phase, since| match phase {
            Phase::New => since.elapsed() > FIRST_REQUEST_TIMEOUT,
            Phase::Answering if needs_memory => since.elapsed() > CLIENT_TIMEOUT_UNDER_PRESSURE,
            Phase::AwaitingClient | Phase::Answering => since.elapsed() > CLIENT_TIMEOUT,
            Phase::KeptAlive => since.elapsed() > KEEP_ALIVE,
            Phase::Handling => false,
        });
    }

    /// Closes those that are picked by their phase and its start, unless a thread is working for them. It also
    /// forgets those that have ended.
    pub fn close(&mut self, is_picked: impl Fn(Phase, Instant) -> bool) {
        self.open.retain(|(connection, task)| {
            let (phase, since) = *connection.phase.lock();
            let is_over =
                task.is_finished() || !connection.has_running_job.load(Relaxed) && is_picked(phase, since);
            if is_over {
                task.abort();
            }
            !is_over
        });
    }

    pub async fn all_closed(&self) {
        _ = self.places.acquire_many(self.max as u32).await;
    }

    /// A sixteenth at a time, so that finding them costs little for each.
    fn close_quietest(&mut self) {
        self.close(|_, _| false);
        let idle = self.open.iter().filter(|(connection, _)| !connection.has_running_job.load(Relaxed));
        let mut quiet: Vec<_> = idle.map(|(connection, _)| connection.phase.lock().1).collect();
        quiet.sort_unstable();
        if let Some(&cutoff) = quiet.get(quiet.len() / 16) {
            self.close(|_, since| since <= cutoff);
        }
    }
}
