//! The requests about one minion's grains: to report, preview, show and forget them.

use std::ops::Deref;
use std::sync::Arc;

use super::grains::{GrainsChange, Owner, Report, ReportError};
use super::request::{check_inventory, refusal_for_site_file};
use super::{Request, Service};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::Refusal;
use crate::compiler::inputs::ALL_GRAINS;
use crate::sources::Freshness;
use crate::value::{Map, MinionId};

/// The bytes of a request's body.
pub trait Body: Deref<Target = [u8]> + Send + 'static {}

impl<T: Deref<Target = [u8]> + Send + 'static> Body for T {}

impl Service {
    /// Stores a report. `sender` is what the request itself shows of the minion's key.
    pub async fn report(
        self: &Arc<Self>,
        id: MinionId,
        body: impl Body,
        sender: Owner,
    ) -> Result<(), ReportError> {
        // This comes before the minion's turn, so that its reports do not wait for a silent Valkey one after another.
        let synced = self.sync_with_valkey().await;
        self.change_grains(id, move |service, id| {
            let on_change = |change| service.react_to(id, change);
            service.grains.report(id, &body, sender, synced, on_change)
        })
        .await
    }

    /// Checks the grains of a preview as those of a report are checked, and stores nothing.
    pub async fn parse_report(
        self: &Arc<Self>,
        id: MinionId,
        body: impl Body,
    ) -> Result<Arc<Report>, ReportError> {
        self.change_grains(id, move |service, id| service.grains.parse(id, &body)).await
    }

    pub async fn forget(self: &Arc<Self>, id: MinionId) -> Result<(), ReportError> {
        self.sync_with_valkey().await?;
        self.change_grains(id, |service, id| {
            service.react_to(id, service.grains.forget(id, service.sightings.contains(id))?);
            Ok(())
        })
        .await
    }

    /// The grains in force, as far as they are known.
    pub async fn grains(self: &Arc<Self>, request: Request) -> Result<Map, Refusal> {
        // A report that is named by its digest cannot be outdated, so it does not need Valkey's word.
        if let Err(failure) = self.sync_with_valkey().await
            && request.digest.is_none()
        {
            return Err(failure.into());
        }
        let snapshot = self.sources.snapshots.after_config_writes().await?.snapshot.clone();
        check_inventory(&request.id, &snapshot, self.config())
            .map_err(|error| refusal_for_site_file(&error))?;
        // One minion's requests take turns, so that they cannot fill the queue.
        let permit = self.grains.changes.acquire(request.id.clone()).await;
        let service = self.clone();
        let look_up = move || {
            let _permit = permit;
            let (resolved, context) = service.resolve(&request, &snapshot, Freshness::LastKnown)?;
            if resolved.at.is_report_missing {
                return Err(Refusal::GrainsRequired(vec![ALL_GRAINS.into()]));
            }
            Ok(context.grains.known())
        };
        self.report_queue.run(look_up).await?
    }

    /// After this, the reports here are as new as any that a replica has acknowledged.
    pub(super) async fn sync_with_valkey(&self) -> Result<(), ValkeyUnavailable> {
        match &self.replication {
            Some(replication) => replication.rounds.sync().await,
            None => Ok(()),
        }
    }

    /// Passes a change of a minion's reports on to the cache, and to those who wait.
    pub(super) fn react_to(&self, id: &MinionId, change: GrainsChange) {
        match change {
            GrainsChange::None => {}
            GrainsChange::Reported => {
                self.notifier.wake(id);
                // Otherwise its pillars would be compiled, and found to have changed, only when they are read.
                if self.notifier.has_subscribers() {
                    self.refresh_minion(id);
                }
            }
            GrainsChange::Forgotten { had_reported } => {
                self.pillars.remove_minion(id);
                self.sightings.remove(id);
                if had_reported {
                    self.notifier.wake(id);
                    self.notifier.publish(id);
                }
            }
        }
    }

    /// Runs `work` on a thread, once no other change of this minion's reports is under way.
    async fn change_grains<T: Send + 'static>(
        self: &Arc<Self>,
        id: MinionId,
        work: impl FnOnce(&Self, &MinionId) -> Result<T, ReportError> + Send + 'static,
    ) -> Result<T, ReportError> {
        let permit = self.grains.changes.acquire(id.clone()).await;
        let service = self.clone();
        let work = move || {
            let _permit = permit;
            work(&service, &id)
        };
        self.report_queue.run(work).await?
    }
}
