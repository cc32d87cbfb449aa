//! Takes the news of a push, so that every later read waits for it, on this replica and on the others.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::replication::Replication;
use crate::cluster::ValkeyUnavailable;
use crate::sources::git::{Push, RemoteSnapshot, repository_name};
use crate::sources::{Snapshot, SnapshotStore};
use crate::value::Diagnostic;

/// Its methods wait for the disk and for Valkey, so they need a thread of their own.
pub struct Webhooks {
    snapshots: Arc<SnapshotStore>,
    replication: Option<Arc<Replication>>,
    /// The repository of the last webhook that matched no remote.
    last_unmatched: Mutex<Option<String>>,
}

/// Why a webhook must not be acknowledged.
#[derive(Debug, thiserror::Error)]
pub enum AnnounceError {
    #[error("this server has the push, but would forget it in a restart: {0}")]
    NotStored(String),
    #[error("this replica has the push, and the others hear of it once Valkey is back: {0}")]
    NotShared(#[from] ValkeyUnavailable),
}

impl Webhooks {
    pub(super) fn new(snapshots: Arc<SnapshotStore>, replication: Option<Arc<Replication>>) -> Self {
        Self { snapshots, replication, last_unmatched: Mutex::default() }
    }

    pub fn remote_urls(&self) -> Vec<String> {
        let synced = self.snapshots.sync_blocking(None);
        synced.snapshot.remotes.iter().map(|remote| remote.remote.endpoint.url.clone()).collect()
    }

    /// Marks the remotes at any of `urls` as behind, and gives their own URLs.
    pub fn announce(&self, urls: &[String], pushes: &[Push]) -> Result<Vec<String>, AnnounceError> {
        let synced = self.snapshots.sync_blocking(None);
        let remotes = synced.snapshot.remotes.iter();
        let matching: Vec<_> = remotes.filter(|remote| urls.iter().any(|url| remote.has_url(url))).collect();
        if let Some(url) = urls.first().filter(|_| matching.is_empty()) {
            tracing::warn!(url, "a webhook matches no git remote");
            *self.last_unmatched.lock() = Some(url.clone());
        }
        if !matching.is_empty() && !pushes.is_empty() {
            self.record_pushes(&matching, urls, pushes)?;
        }
        Ok(matching.iter().map(|remote| remote.remote.endpoint.url.clone()).collect())
    }

    /// A warning for `/status`, if the last webhook that matched no remote would still match none.
    pub(super) fn warning(&self, snapshot: &Snapshot) -> Option<Diagnostic> {
        let url = self.last_unmatched.lock().clone()?;
        let is_matched = snapshot.remotes.iter().any(|remote| remote.has_url(&url));
        (!is_matched).then(|| {
            Diagnostic::new(format!(
                "a webhook for {url} matched no git remote; its host and path must be those of one in `ext_pillar`"
            ))
        })
    }

    /// Whatever the outcome, this server's own reads wait for the pushes from now on.
    fn record_pushes(
        &self,
        remotes: &[&RemoteSnapshot],
        urls: &[String],
        pushes: &[Push],
    ) -> Result<(), AnnounceError> {
        let announce_here = || {
            let each = remotes.iter().cartesian_product(pushes);
            each.map(|(remote, push)| remote.remote.announce(push.clone())).fold(Ok(()), Result::and)
        };
        let Some(replication) = &self.replication else {
            return announce_here().map_err(AnnounceError::NotStored);
        };
        for name in urls.iter().map(|url| repository_name(url)).unique() {
            replication.share_pushes(name, pushes);
        }
        // After a round that succeeds, this replica gets the pushes from Valkey as the others do.
        if let Err(failure) = replication.rounds.sync_blocking() {
            _ = announce_here();
            return Err(failure.into());
        }
        Ok(())
    }
}
