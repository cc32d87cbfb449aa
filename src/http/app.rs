//! What the handlers share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::watch;

use super::body::LargeBodies;
use super::middleware::audit_log::Refusals;
use super::middleware::request_metrics::RequestMetrics;
use super::problem::Problem;
use super::upload::UploadBudget;
use crate::auth::{CredentialStore, Credentials};
use crate::config::Access;
use crate::scheduler::Queue;
use crate::service::Service;

const HOOK_THREADS: usize = 8;

pub struct App {
    pub(super) service: Arc<Service>,
    credential_store: CredentialStore,
    /// Set by the signal to stop, while requests are still taken.
    pub(super) is_stopping: AtomicBool,
    /// Set once the socket is closed.
    pub(super) is_draining: watch::Sender<bool>,
    pub(super) refusals: Refusals,
    pub(super) request_metrics: RequestMetrics,
    pub(super) large_bodies: LargeBodies,
    /// Anyone may send a webhook, so those have their own memory and threads, and cannot take the minions'.
    pub(super) report_uploads: UploadBudget,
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
            refusals: Refusals::default(),
            request_metrics: RequestMetrics::default(),
            large_bodies: LargeBodies::default(),
            report_uploads: UploadBudget::default(),
            hook_uploads: UploadBudget::default(),
            hook_queue: Queue::new("other webhooks", HOOK_THREADS),
        })
    }

    pub(super) fn access(&self) -> &Access {
        &self.service.config().access
    }

    /// The credentials with every change made before this call, and the count of events in the folder of minions'
    /// keys, if that is up to date.
    pub(super) async fn credentials(&self) -> Result<(Arc<Credentials>, Option<u64>), Problem> {
        let snapshots = &self.service.sources.snapshots;
        if self.access().files().next().is_some() {
            let synced = snapshots.once_configured().await?;
            return Ok((self.credential_store.at(&synced.snapshot), synced.key_events));
        }
        // Secrets that are in no file cannot change, so no barrier is needed for them.
        let key_events =
            self.access().minion_keys.as_ref().and_then(|_| snapshots.if_unchanged()?.key_events);
        Ok((self.credential_store.current(), key_events))
    }

    /// Returns once the server has closed its socket.
    pub(super) async fn draining(&self) {
        _ = self.is_draining.subscribe().wait_for(|is_draining| *is_draining).await;
    }
}
