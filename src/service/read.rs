//! The path of one read: sync the sources, validate the cached pillar, compile if need be, store, answer.
//!
//! Most reads find that nothing has changed. [`Service::read_if_cached`] answers those on the calling thread, with
//! one system call. Any other read goes on in [`Service::read_after_miss`]. It waits for the disk, git and its turn
//! asynchronously, and has a thread only while it validates or compiles.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout_at;
use tracing::debug;

use super::cache::{PillarKey, Reuse};
use super::request::{Resolved, check_inventory, check_sources, refusal_for_site_file};
use super::{Pillar, Request, Service};
use crate::cluster::ValkeyUnavailable;
use crate::compiler::{CompileContext, Refusal};
use crate::scheduler::{JobError, KeyedSemaphore, QUEUE_TIMEOUT};
use crate::sources::folder::{PENDING_WRITE_TIMEOUT, WatchedPath};
use crate::sources::{Freshness, Snapshot, SyncRequest, Synced};
use crate::value::{Diagnostic, ErrorKind, Fingerprint, MinionId, Text};

/// One minion cannot take all the Python workers, or start commands without end.
const COMPILES_PER_MINION: usize = 4;

pub struct ReadResult {
    pub snapshot: Arc<Snapshot>,
    /// A refusal here came before any compile. One in the pillar's `data` came from the compile.
    pub pillar: Result<Arc<Pillar>, Refusal>,
    /// How long ago a remote that cannot be reached was last fetched.
    pub unverified_for: Option<Duration>,
}

impl ReadResult {
    pub fn refusal(&self) -> Option<&Refusal> {
        self.pillar.as_ref().map_or_else(Some, |pillar| pillar.data.as_ref().err())
    }

    pub fn is_volatile(&self) -> bool {
        self.pillar.as_ref().is_ok_and(|pillar| pillar.is_volatile())
    }

    /// The name of the source, such as `Vault`, for whose sake the read is refused.
    pub fn unavailable_source(&self) -> Option<&'static str> {
        self.pillar.as_ref().ok()?.dependencies.volatility.unavailable_source
    }

    /// Follows the versions of what the read depended on. Without a pillar, that is only the configuration.
    pub fn revision(&self) -> Fingerprint {
        self.pillar.as_ref().map_or(self.snapshot.config.settings.fingerprint, |pillar| pillar.revision())
    }
}

/// A read that has begun, and that cannot be answered at once.
pub struct CacheMiss {
    /// Why this replica has not learnt what the others have acknowledged.
    valkey_failure: Option<ValkeyUnavailable>,
    /// Valkey was known to be down already, and so was not waited for.
    has_skipped_valkey: bool,
}

pub(super) struct ReadLimits {
    of_minion: KeyedSemaphore<MinionId>,
    /// Reads of one pillar take turns, so that the later ones find it in the cache.
    of_pillar: KeyedSemaphore<PillarKey>,
}

impl Default for ReadLimits {
    fn default() -> Self {
        Self { of_minion: KeyedSemaphore::new(COMPILES_PER_MINION), of_pillar: KeyedSemaphore::new(1) }
    }
}

impl Service {
    /// The pillar with every change that was made or announced before this call.
    pub async fn read(self: &Arc<Self>, request: &Request) -> ReadResult {
        match self.read_if_cached(request, None).await {
            Ok(result) => result,
            // The future is boxed, so that a read from the cache does not pay for its size.
            Err(miss) => Box::pin(self.read_after_miss(request, miss)).await,
        }
    }

    /// The first half of a read. It gives the answer if no source has to catch up, and the cached pillar is known to
    /// be valid. It waits for nothing but a replica's poll of Valkey. `passed_barrier` is the result of the disk's
    /// barrier, if authenticating this request needed it.
    pub async fn read_if_cached(
        &self,
        request: &Request,
        passed_barrier: Option<Arc<Synced>>,
    ) -> Result<ReadResult, CacheMiss> {
        if let Some(replication) = &self.replication {
            if let Some(failure) = replication.rounds.failure() {
                return Err(CacheMiss { valkey_failure: Some(failure), has_skipped_valkey: true });
            }
            if let Err(failure) = Box::pin(replication.rounds.sync()).await {
                return Err(CacheMiss { valkey_failure: Some(failure), has_skipped_valkey: false });
            }
            debug!("synced with Valkey");
        }
        self.unchanged_pillar(request, passed_barrier)
            .ok_or(CacheMiss { valkey_failure: None, has_skipped_valkey: false })
    }

    /// The second half of a read. While Valkey is down, a replica still answers the reads that need no report from
    /// there. It then asks the git remotes itself, since it may have missed a webhook.
    pub async fn read_after_miss(self: &Arc<Self>, request: &Request, miss: CacheMiss) -> ReadResult {
        let Some(failure) = miss.valkey_failure else { return self.read_synced(request).await };
        debug!("Valkey cannot be used");
        let mut result = self.read_synced(&Request { is_without_valkey: true, ..request.clone() }).await;
        let lacks_latest_report = match result.refusal() {
            Some(Refusal::GrainsRequired(_)) => request.digest.is_none(),
            Some(Refusal::UnknownDigest | Refusal::SourceUnavailable(_)) => false,
            _ => return result,
        };
        if miss.has_skipped_valkey && self.sync_with_valkey().await.is_ok() {
            return self.read_synced(request).await;
        }
        if lacks_latest_report {
            result.pillar = Err(failure.into());
        }
        result
    }

    fn unchanged_pillar(&self, request: &Request, passed_barrier: Option<Arc<Synced>>) -> Option<ReadResult> {
        let synced = self.sources.if_synced(&self.sync_request(request, None), passed_barrier)?;
        let result = self.unchanged_pillar_in(request, &synced)?;
        debug!(
            generation = synced.snapshot.generation,
            "no source has changed, and the cached pillar is valid"
        );
        Some(result)
    }

    pub(super) fn unchanged_pillar_in(&self, request: &Request, synced: &Synced) -> Option<ReadResult> {
        let (_, pillar) = self.cached_pillar(request, synced).ok()?;
        let pillar = pillar.filter(|pillar| pillar.is_clear_of_pending_writes(synced))?;
        Some(self.result_of(request, synced.snapshot.clone(), Ok(pillar)))
    }

    pub(super) fn result_of(
        &self,
        request: &Request,
        snapshot: Arc<Snapshot>,
        pillar: Result<Arc<Pillar>, Refusal>,
    ) -> ReadResult {
        let mut result = ReadResult { snapshot, pillar, unverified_for: None };
        // Without the inventory no grain is known, and asking the minion to report would not help.
        if let Some(Refusal::GrainsRequired(_)) = result.refusal()
            && let Err(error) = check_inventory(&request.id, &result.snapshot, self.config())
        {
            result.pillar = Err(refusal_for_site_file(&error));
        }
        result
    }

    /// Syncs the sources, and gets the pillar of the snapshot that this gives.
    async fn read_synced(self: &Arc<Self>, request: &Request) -> ReadResult {
        let arrived = Instant::now();
        let sync_request = self.sync_request(request, Some(arrived));
        let mut is_second_try = false;
        loop {
            let (synced, unverified) = match self.sources.sync(&sync_request).await {
                Ok(synced) => synced,
                Err(cause) => {
                    debug!("a source cannot be synced");
                    let snapshot = self.sources.snapshots.latest();
                    return ReadResult { snapshot, pillar: Err(unavailable(cause)), unverified_for: None };
                }
            };
            debug!(generation = synced.snapshot.generation, "synced the sources");
            let config = synced.snapshot.config.clone();
            let (snapshot, pillar) = self.read_after_pending_writes(request, synced, arrived).await;
            // Meanwhile an edit may have added a remote, or the read may have found a mirror damaged, which
            // another sync repairs.
            let may_need_sync = pillar.is_err() || !Arc::ptr_eq(&snapshot.config, &config);
            let has_fallen_behind =
                || !self.sources.is_synced(&SyncRequest { verifies: false, ..sync_request }, &snapshot);
            let is_overloaded = matches!(pillar, Err(Refusal::NotAttempted(_)));
            let tries_again = !is_second_try && !is_overloaded && may_need_sync && has_fallen_behind();
            if !tries_again {
                let unverified_for = unverified.iter().map(|source| source.age).max();
                return ReadResult { unverified_for, ..self.result_of(request, snapshot, pillar) };
            }
            is_second_try = true;
        }
    }

    /// Gets the pillar of a snapshot. If it depends on a file that is being saved, this waits for the save to
    /// end, and gets the pillar of a later snapshot.
    pub(super) async fn read_after_pending_writes(
        self: &Arc<Self>,
        request: &Request,
        mut synced: Arc<Synced>,
        arrived: Instant,
    ) -> (Arc<Snapshot>, Result<Arc<Pillar>, Refusal>) {
        let mut deadline = None;
        loop {
            let pillar = self.valid_pillar(request, &synced, arrived).await;
            let is_outdated = pillar.as_ref().is_ok_and(|it| it.dependencies.volatility.is_snapshot_outdated);
            let snapshots = &self.sources.snapshots;
            if is_outdated {
                debug!("the disk changed during the compile");
                match snapshots.sync(Some(&request.environments)).await {
                    Ok(later) => synced = later,
                    Err(error) => return (synced.snapshot.clone(), Err(error.into())),
                }
            }
            let snapshot = synced.snapshot.clone();
            let matters = |pending: &&WatchedPath| match &pillar {
                Ok(pillar) => pending.may_affect(&pillar.dependencies, &snapshot),
                Err(Refusal::NotAttempted(_)) => false,
                Err(_) => !pending.target.scope.is_on_demand(),
            };
            let awaited = synced.pending_writes.iter().find(matters).cloned();
            if awaited.is_none() && !is_outdated {
                return (snapshot, pillar);
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + PENDING_WRITE_TIMEOUT);
            let Some(awaited) = awaited else {
                if Instant::now() < deadline {
                    continue;
                }
                return (snapshot, Err(unavailable(Diagnostic::new("the files keep changing; try again"))));
            };
            // Compiling again before this save has ended would only run the commands again.
            debug!("waiting for a file that is being saved");
            match snapshots.await_writes(Some(&request.environments), deadline, |it| *it == awaited).await {
                Ok(later) if !later.pending_writes.contains(&awaited) => synced = later,
                Ok(_) => return (snapshot, Err(unavailable(awaited.still_being_saved()))),
                Err(error) => return (snapshot, Err(error.into())),
            }
        }
    }

    /// The cached pillar if it is valid in this snapshot, and otherwise a new one, which is stored.
    async fn valid_pillar(
        self: &Arc<Self>,
        request: &Request,
        synced: &Arc<Synced>,
        arrived: Instant,
    ) -> Result<Arc<Pillar>, Refusal> {
        let key = match self.cached_pillar(request, synced)? {
            (_, Some(pillar)) => {
                debug!("the cached pillar is valid");
                return Ok(pillar);
            }
            (key, None) => key,
        };
        let deadline = tokio::time::Instant::now() + QUEUE_TIMEOUT;
        let of_minion = timeout_at(deadline, self.read_limits.of_minion.acquire(request.id.clone())).await;
        let of_minion = of_minion.map_err(|_| JobError::Overloaded("this minion's other reads"))?;
        let reuse = self.reuse(request, Some(arrived));
        let mut of_pillar = None;
        if self.pillars.may_share_next_compile(&key, reuse) {
            let permit = self.read_limits.of_pillar.acquire(key.clone()).await;
            if let (_, Some(pillar)) = self.cached_pillar(request, synced)? {
                debug!("another read has just brought the cached pillar up to date");
                return Ok(pillar);
            }
            // The read before this one may have found that the pillar is volatile.
            of_pillar = Some(permit).filter(|_| self.pillars.may_share_next_compile(&key, reuse));
        }
        let freshness = match request.accepts_polled_lookups && !request.recomputes {
            true => Freshness::Polled(self.sources.poll_period().start),
            false => Freshness::Since(arrived),
        };
        let (service, request, snapshot) = (self.clone(), request.clone(), synced.snapshot.clone());
        let validate_or_compile = move || {
            // The compile goes on if the client hangs up, so it is the compile that holds the permits.
            let _permits = (&of_minion, &of_pillar);
            let (resolved, context) = service.resolve(&request, &snapshot, freshness)?;
            check_sources(&context, &snapshot)?;
            if request.runs_nothing
                && let Some(pillar) = service.pillars.as_last_read(&resolved.key, &context)
            {
                return Ok(pillar);
            }
            let update = service.pillars.validate_or_compile(&resolved.key, &context, resolved.at, reuse)?;
            if update.has_changed {
                service.publish_change(&resolved);
            }
            Ok(update.pillar)
        };
        debug!("waiting for a thread to validate or compile the pillar");
        self.compile_pool.run(deadline, validate_or_compile).await?
    }

    /// The key of the request's pillar, and that pillar if it is known to be valid. This never waits.
    fn cached_pillar(
        &self,
        request: &Request,
        synced: &Synced,
    ) -> Result<(PillarKey, Option<Arc<Pillar>>), Refusal> {
        let snapshot = &synced.snapshot;
        let resolved =
            Resolved::new(request, snapshot, self.grains.select(request, snapshot, synced.key_events)?);
        let may_be_cached = !request.recomputes && snapshot.config_error.is_none();
        let cached =
            || self.pillars.get_if_valid(&resolved.key, resolved.at, snapshot, self.reuse(request, None));
        let pillar = may_be_cached.then(cached).flatten();
        Ok((resolved.key, pillar))
    }

    fn reuse(&self, request: &Request, arrived: Option<Instant>) -> Reuse {
        let config = self.config();
        let poll_interval =
            if request.accepts_last_poll { config.volatile_poll_interval } else { Duration::ZERO };
        Reuse {
            volatile_max_age: config.volatile_ttl.max(poll_interval),
            recomputes_since: arrived.filter(|_| request.recomputes),
        }
    }

    pub(super) fn sync_request<'a>(&self, request: &'a Request, arrived: Option<Instant>) -> SyncRequest<'a> {
        let verifies = request.verifies || request.is_without_valkey || self.config().git_verify;
        SyncRequest { environments: &request.environments, verifies, arrived }
    }

    /// The commit that the file of a read's error is served from, if it is a file of a git remote.
    pub fn commit_of(&self, error: &Diagnostic, request: &Request, snapshot: &Arc<Snapshot>) -> Option<Text> {
        self.context_of_nobody(snapshot.clone(), request.environments.clone()).commit_of(error.file.as_ref()?)
    }

    /// Runs an operator's question, such as `explain`, on the context that a read of `snapshot` compiles in.
    pub async fn inspect<T: Send + 'static>(
        self: &Arc<Self>,
        request: Request,
        snapshot: Arc<Snapshot>,
        look: impl FnOnce(&CompileContext, &Snapshot) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let service = self.clone();
        let work = move || {
            let (_, context) = service.resolve(&request, &snapshot, Freshness::Since(Instant::now()))?;
            Ok(look(&context, &snapshot))
        };
        self.operator_queue.run(work).await?
    }
}

pub(super) fn unavailable(cause: Diagnostic) -> Refusal {
    match cause.kind {
        ErrorKind::Overloaded | ErrorKind::Internal => Refusal::NotAttempted(cause),
        _ => Refusal::SourceUnavailable(cause),
    }
}

impl From<JobError> for Refusal {
    fn from(error: JobError) -> Self {
        Self::NotAttempted(error.into())
    }
}
