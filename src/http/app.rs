//! [`App`] is the state that all handlers and connections share: the service, the credentials, the limits on memory,
//! and how far a shutdown has got.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{Semaphore, watch};

use super::body::LargeBodies;
use super::middleware::audit_log::RefusalLog;
use super::middleware::request_metrics::RequestMetrics;
use super::problem::Problem;
use super::upload::UploadBudget;
use crate::auth::{CredentialStore, Credentials};
use crate::config::Access;
use crate::scheduler::Queue;
use crate::service::Service;
use crate::sources::Synced;

const HOOK_THREADS: usize = 8;
/// A read that compiles in place makes tokio find another worker thread, so only a few may do that at once.
const MAX_IN_PLACE_READS: usize = 2;

pub struct App {
    pub(super) service: Arc<Service>,
    credential_store: CredentialStore,
    /// Set when the signal to stop arrives. Connections are still accepted for a while, but `/readyz` fails and each
    /// response closes its connection.
    pub(super) is_stopping: AtomicBool,
    /// Set once the listening socket is closed. Waiting reads and event streams then end.
    pub(super) is_draining: watch::Sender<bool>,
    pub(super) refusal_log: RefusalLog,
    pub(super) request_metrics: RequestMetrics,
    /// A permit lets a read that misses the cache compile on the thread that took its request, which answers sooner.
    pub(super) in_place_reads: Semaphore,
    pub(super) large_bodies: LargeBodies,
    pub(super) report_uploads: UploadBudget,
    /// A webhook is authenticated only after its body has been read, so anyone can send one. Webhooks therefore have
    /// their own memory and threads, and cannot use up those of the minions.
    pub(super) hook_uploads: UploadBudget,
    pub(super) hook_queue: Arc<Queue>,
}

impl App {
    pub fn new(service: Arc<Service>, credential_store: CredentialStore) -> Arc<Self> {
        Arc::new(Self {
            service,
            credential_store,
            is_stopping: false.into(),
            is_draining: watch::Sender::new(false),
            refusal_log: RefusalLog::default(),
            request_metrics: RequestMetrics::default(),
            in_place_reads: Semaphore::new(MAX_IN_PLACE_READS),
            large_bodies: LargeBodies::default(),
            report_uploads: UploadBudget::default(),
            hook_uploads: UploadBudget::default(),
            hook_queue: Queue::new("other webhooks", HOOK_THREADS),
        })
    }

    pub(super) fn access(&self) -> &Access {
        &self.service.config().access
    }

    /// Returns the credentials, with every change that was made to their files before this call. The second value is
    /// what the disk's barrier gave, if this needed it.
    pub(super) async fn credentials(&self) -> Result<(Arc<Credentials>, Option<Arc<Synced>>), Problem> {
        let snapshots = &self.service.sources.snapshots;
        if self.access().files().next().is_some() {
            let synced = snapshots.after_config_writes().await?;
            return Ok((self.credential_store.at(&synced.snapshot), Some(synced)));
        }
        // No credential comes from a file, so none can change, and there is no need to wait for the barrier.
        let synced = self.access().minion_keys.as_ref().and_then(|_| snapshots.if_unchanged());
        Ok((self.credential_store.current(), synced))
    }

    /// Returns once the server has closed its listening socket.
    pub(super) async fn draining(&self) {
        _ = self.is_draining.subscribe().wait_for(|is_draining| *is_draining).await;
    }
}
