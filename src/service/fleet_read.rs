//! Reads the pillars of many minions for one question of an operator.
//!
//! Each result is as fresh as a read, but the sources are synced once for all of them. Nothing with effects is run, so
//! a volatile pillar is given as it was last read, or is compiled as far as its first command.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use itertools::Itertools;

use super::read::unavailable;
use super::{ListError, ReadResult, Request, Service};
use crate::compiler::inputs::Environments;
use crate::compiler::{CompileContext, Refusal};
use crate::value::MinionId;

/// More would leave the reads of minions waiting behind these, and fewer would be slow with a source such as Vault.
const COMPILES_AT_ONCE: usize = 8;

impl Service {
    /// Reads the pillars of the minions that match `target`, and has `look` make an answer of them on a thread. It
    /// also gets a context with the sources that they were read from.
    pub async fn inspect_fleet<T: Send + 'static>(
        self: &Arc<Self>,
        target: Option<String>,
        environments: Environments,
        look: impl FnOnce(&CompileContext, Vec<(MinionId, ReadResult)>) -> T + Send + 'static,
    ) -> Result<T, ListError> {
        let request =
            |id: &MinionId| Request { environments: environments.clone(), ..Request::latest(id.clone()) };
        let ids = self.match_without_running(target, request).await?;
        let results = self.read_many(ids.iter().map(request).collect()).await?;
        if let Some(Err(refusal @ Refusal::NoSuchEnvironment(_))) = results.first().map(|first| &first.pillar)
        {
            return Err(ListError::NoSuchEnvironment(refusal.clone()));
        }
        let snapshot =
            results.first().map_or_else(|| self.sources.snapshots.latest(), |first| first.snapshot.clone());
        let context = self.context_of_nobody(snapshot, environments);
        Ok(self.operator_queue.run(move || look(&context, ids.into_iter().zip(results).collect())).await?)
    }

    /// The results are in the order of the requests. The caller has synced with Valkey.
    pub(super) async fn read_many(
        self: &Arc<Self>,
        mut requests: Vec<Request>,
    ) -> Result<Vec<ReadResult>, ListError> {
        let arrived = Instant::now();
        for request in &mut requests {
            request.runs_nothing = true;
        }
        // All environments are synced at once, so that they share a fetch of each git remote.
        let syncs = requests.iter().unique_by(|request| &request.environments).map(|request| async move {
            let outcome = self.sources.sync(&self.sync_request(request, Some(arrived))).await;
            (request.environments.clone(), outcome.map(|(synced, _)| synced).map_err(unavailable))
        });
        let synced = HashMap::<_, _>::from_iter(join_all(syncs).await);
        let service = self.clone();
        let look_in_cache = move |request: Request| match &synced[&request.environments] {
            Ok(synced) => service
                .unchanged_pillar_in(&request, synced)
                .ok_or_else(|| Box::new((request, synced.clone()))),
            Err(refusal) => {
                Ok(service.result_of(&request, service.sources.snapshots.latest(), Err(refusal.clone())))
            }
        };
        let cached: Vec<_> =
            self.operator_queue.run(move || requests.into_iter().map(look_in_cache).collect()).await?;

        let complete = |cached: Result<_, Box<_>>| async move {
            let (request, synced) = match cached {
                Ok(result) => return result,
                Err(miss) => *miss,
            };
            let (snapshot, pillar) =
                Box::pin(self.read_after_pending_writes(&request, synced, arrived)).await;
            self.result_of(&request, snapshot, pillar)
        };
        let mut reads = stream::iter(cached).map(complete).buffered(COMPILES_AT_ONCE);
        let mut results = Vec::new();
        while let Some(result) = reads.next().await {
            if let Err(Refusal::NotAttempted(cause)) = result.pillar {
                return Err(ListError::NotAttempted(cause));
            }
            results.push(result);
        }
        Ok(results)
    }
}
