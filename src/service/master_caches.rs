//! Takes the writes that masters send of their caches, for the mine. A write is in force on every replica before it
//! is acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Service;
use crate::cluster::ValkeyUnavailable;
use crate::scheduler::JobError;
use crate::sources::mine::ReceivedEntry;

/// What pillard holds of one master's cache.
pub struct CacheState {
    pub epoch: String,
    pub is_complete: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ReceiveError {
    #[error(
        "`mine_masters` does not name this master; add it there, or correct `name` in its `pillard_client`"
    )]
    UnknownMaster,
    #[error("the mine cannot be shared: {0}")]
    Unshared(#[from] ValkeyUnavailable),
    #[error(transparent)]
    NotAttempted(#[from] JobError),
}

impl Service {
    /// Stores the entries, which may be none, and says what pillard then holds.
    pub async fn receive_cache_entries(
        self: &Arc<Self>,
        master: &str,
        entries: Vec<ReceivedEntry>,
    ) -> Result<CacheState, ReceiveError> {
        let caches = &self.sources.received_caches;
        if !caches.expects(master) {
            return Err(ReceiveError::UnknownMaster);
        }
        if !entries.is_empty() {
            let service = self.clone();
            self.report_queue.run(move || service.store_cache_entries(entries)).await??;
        }
        self.sync_with_valkey().await?;
        let (epoch, is_complete) = caches.state_of(master);
        Ok(CacheState { epoch, is_complete })
    }

    /// The state, and the digest of each entry, by which a master finds out what it has to send.
    pub async fn cache_digests(
        self: &Arc<Self>,
        master: &str,
    ) -> Result<(CacheState, BTreeMap<String, String>), ReceiveError> {
        let state = self.receive_cache_entries(master, Vec::new()).await?;
        let (caches, master) = (self.sources.received_caches.clone(), master.to_owned());
        Ok((state, self.report_queue.run(move || caches.digests_of(&master)).await?))
    }

    fn store_cache_entries(&self, entries: Vec<ReceivedEntry>) -> Result<(), ValkeyUnavailable> {
        match &self.replication {
            Some(replication) => replication.store.set_cache_entries(&entries)?,
            None => self.sources.received_caches.apply(entries),
        }
        Ok(())
    }
}
