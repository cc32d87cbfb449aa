//! Keeps track of the open connections, and closes those whose client is too slow.
//!
//! Each connection is a task that records its [`Phase`], and when that began. The task finds its [`Connection`] in a
//! task-local variable, so a handler can change the phase too. Once a second, the server closes the connections that
//! have been in their phase for too long. No timeout applies while pillard itself is working or waiting, so a long
//! poll is not cut off.
//!
//! Each connection also holds a permit of a semaphore, which keeps their number below the limit of file descriptors.
//! When the permits run out, the connections that have been in their phase for longest are closed, so that idle
//! clients cannot keep new ones out.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::peer::Peer;
use crate::scheduler;

/// How long a client has for the TLS handshake and the head of its first request.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a client has to send the rest of a request that it has begun, and to read a response.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// How long a client has to read a response while other responses are waiting for memory.
const CLIENT_TIMEOUT_UNDER_PRESSURE: Duration = Duration::from_secs(3);

/// How long a connection stays open between requests. A load balancer answers 502 if the connection closes just as it
/// sends a request, so it has to be the side that closes. Google's keeps connections longest, for a fixed 600 s.
const KEEP_ALIVE: Duration = Duration::from_secs(620);

/// The soft limit of file descriptors, usually 1,024, is raised to this. A far higher one would slow down the
/// programs that pillard starts.
const WANTED_DESCRIPTORS: u64 = 65_536;

/// What a connection is waiting for, which decides its timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// No request has come yet.
    New,
    /// A request is under way, and pillard is waiting for the client to send or read more.
    AwaitingClient,
    /// The answer is ready, and the client has yet to take all of it.
    Answering,
    /// The last answer is sent, and no byte of the next request has come.
    KeptAlive,
    /// The client is waiting for pillard: the request is being worked on, is queued, or waits for a change.
    Handling,
}

pub struct Connection {
    pub peer: Peer,
    /// The current phase, and when it began.
    phase: Mutex<(Phase, Instant)>,
    /// Whether a thread is working for this connection. It is not closed meanwhile, since that would waste the work.
    has_running_job: Arc<AtomicBool>,
}

tokio::task_local! {
    static CURRENT: Arc<Connection>;
}

impl Connection {
    /// Calls `read` with the connection of the current task. Returns `None` outside a connection's task.
    pub fn with_current<T>(read: impl FnOnce(&Self) -> T) -> Option<T> {
        CURRENT.try_with(|connection| read(connection)).ok()
    }

    /// Puts the current task's connection into `phase`, and restarts its timeout.
    pub fn enter(phase: Phase) {
        Self::with_current(|connection| *connection.phase.lock() = (phase, Instant::now()));
    }

    pub fn is_in(phase: Phase) -> bool {
        Self::with_current(|connection| connection.phase.lock().0 == phase) == Some(true)
    }

    /// Like [`Connection::enter`], but does nothing unless the connection is in the phase `current`.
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
    permits: Arc<Semaphore>,
    max: usize,
}

impl Connections {
    /// Raises the limit of file descriptors, and allows as many connections as fit within it. A quarter of the
    /// descriptors, up to 8,192, is left for files, git and commands.
    pub fn within_descriptor_limit() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = current.map(|soft| soft.max(WANTED_DESCRIPTORS).min(maximum.unwrap_or(u64::MAX)));
        let limit = match setrlimit(Resource::Nofile, Rlimit { current: raised, maximum }) {
            Ok(()) => raised,
            Err(_) => current,
        };
        let limit = limit.unwrap_or(WANTED_DESCRIPTORS).min(1 << 24) as usize;
        let max = limit - (limit / 4).min(8192);
        Self { open: Vec::new(), permits: Arc::new(Semaphore::new(max)), max }
    }

    /// Waits for the permit for one more connection. If none is free, this closes the quietest connections.
    pub async fn acquire_permit(&mut self) -> OwnedSemaphorePermit {
        loop {
            if self.permits.available_permits() == 0 {
                self.close_quietest();
            }
            let freed =
                tokio::time::timeout(Duration::from_millis(100), self.permits.clone().acquire_owned());
            if let Ok(Ok(permit)) = freed.await {
                return permit;
            }
        }
    }

    pub fn spawn(
        &mut self,
        worker: &Handle,
        permit: OwnedSemaphorePermit,
        peer: Peer,
        serve: impl Future<Output = ()> + Send + 'static,
    ) {
        let phase = Mutex::new((Phase::New, Instant::now()));
        let connection = Arc::new(Connection { peer, phase, has_running_job: Arc::default() });
        let serve = scheduler::report_running_jobs_to(connection.has_running_job.clone(), serve);
        // An `async` block around `serve` would hold it twice, and every open connection would pay for that.
        let serve = serve.map(|()| drop(permit));
        let task = worker.spawn(CURRENT.scope(connection.clone(), serve));
        self.open.push((connection, task));
    }

    /// Closes the connections that have been in their phase for longer than its timeout.
    pub fn close_overdue(&mut self, is_memory_short: bool) {
        self.close(|phase, since| match phase {
            Phase::New => since.elapsed() > FIRST_REQUEST_TIMEOUT,
            Phase::Answering if is_memory_short => since.elapsed() > CLIENT_TIMEOUT_UNDER_PRESSURE,
            Phase::AwaitingClient | Phase::Answering => since.elapsed() > CLIENT_TIMEOUT,
            Phase::KeptAlive => since.elapsed() > KEEP_ALIVE,
            Phase::Handling => false,
        });
    }

    /// Closes each connection for which `should_close` is true, given its phase and when that began, unless a thread
    /// is working for it. This also forgets the connections that have ended.
    pub fn close(&mut self, should_close: impl Fn(Phase, Instant) -> bool) {
        self.open.retain(|(connection, task)| {
            let (phase, since) = *connection.phase.lock();
            let is_over = task.is_finished()
                || (!connection.has_running_job.load(Relaxed) && should_close(phase, since));
            if is_over {
                task.abort();
            }
            !is_over
        });
    }

    /// Waits until every connection has ended, and so has given its permit back.
    pub async fn all_closed(&self) {
        _ = self.permits.acquire_many(self.max as u32).await;
    }

    /// Closes the sixteenth of the connections that have been in their phase for longest, whatever that phase is.
    /// Finding them takes a sort, which would cost too much for each single new connection.
    fn close_quietest(&mut self) {
        // This only forgets the connections that have ended, so that they do not count below.
        self.close(|_, _| false);
        let idle = self.open.iter().filter(|(connection, _)| !connection.has_running_job.load(Relaxed));
        let mut phase_starts: Vec<_> = idle.map(|(connection, _)| connection.phase.lock().1).collect();
        phase_starts.sort_unstable();
        if let Some(&cutoff) = phase_starts.get(phase_starts.len() / 16) {
            self.close(|_, since| since <= cutoff);
        }
    }
}
