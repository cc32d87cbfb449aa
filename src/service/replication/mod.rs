//! What replicas share through Valkey: reported grains, the webhooks that they have taken, the mine that masters send,
//! and the ETags that minions have sent. No pillar and no secret goes there.
//!
//! Each poll of Valkey returns the digests of new grains reports, and what else has changed. Valkey keeps a
//! random epoch, which changes whenever it may have lost data. A replica that sees a new one takes its reports as lost,
//! and fetches each git remote, so that losing Valkey causes refusals and never an old answer.

mod store;

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};

use self::store::Change;
pub use self::store::{Cursor, ReportState, SharedStore};
use super::rollout::Sightings;
use crate::cluster::{Rounds, ValkeyUnavailable};
use crate::config::{SaltRelease, ValkeyAccess};
use crate::scheduler::Queue;
use crate::sources::Sources;
use crate::sources::git::Push;
use crate::sources::git::hooks::{Hook, Hooks};
use crate::sources::mine::ReceivedCaches;
use crate::value::Diagnostic;

const MAX_WAITING_COMPILES: usize = 16;

pub struct Replication {
    pub store: SharedStore,
    pub rounds: Rounds,
    /// Where compiles wait while their report is loaded.
    pub queue: Arc<Queue>,
    salt_release: SaltRelease,
    /// The `salt_version` of the replica that started last, if it is not this one's.
    other_salt_major: Mutex<Option<u32>>,
    /// The hooks that are in Valkey, which the git source reads.
    hooks: Arc<RwLock<Hooks>>,
    received_caches: Arc<ReceivedCaches>,
    sightings: Arc<Sightings>,
    /// The hooks that this replica has taken and that are not in Valkey yet, by repository.
    unshared: Mutex<IndexMap<String, Hook>>,
}

pub struct ClusterStatus {
    pub address: String,
    pub failure: Option<ValkeyUnavailable>,
    /// How many repositories have pushes that the other replicas cannot know of.
    pub unshared_hooks: usize,
}

/// Takes what a round says of the grains reports.
pub trait Listener {
    /// Valkey holds nothing from before. If this fails, the next round calls it again.
    fn begin_epoch(&self, store: &SharedStore, is_first: bool) -> Result<(), ValkeyUnavailable>;
    fn set_report_state(&self, id: &str, state: ReportState);
}

impl Replication {
    pub fn new(
        access: &ValkeyAccess,
        sources: &Sources,
        sightings: Arc<Sightings>,
    ) -> Result<Self, Diagnostic> {
        Ok(Self {
            store: SharedStore::new(access)?,
            rounds: Rounds::default(),
            queue: Queue::new("Valkey", MAX_WAITING_COMPILES),
            salt_release: sources.config().salt_release,
            other_salt_major: Mutex::default(),
            hooks: sources.git.shared_hooks.clone(),
            received_caches: sources.received_caches.clone(),
            sightings,
            unshared: Mutex::default(),
        })
    }

    pub fn status(&self) -> ClusterStatus {
        ClusterStatus {
            address: self.store.valkey.address(),
            failure: self.rounds.failure(),
            unshared_hooks: self.unshared.lock().len(),
        }
    }

    /// A warning if the replica that started last gives the answers of another release of Salt.
    pub fn disagreement(&self) -> Option<Diagnostic> {
        let other = (*self.other_salt_major.lock())?;
        Some(Diagnostic::new(format!(
            "the replica that started last has `salt_version: {other}`, and this one has {}, so their pillars \
             can differ; restart each that is wrong with the master's release",
            self.salt_release
        )))
    }

    /// Has each round from now on try to pass these on, until one succeeds.
    pub fn share_pushes(&self, repository: String, pushes: &[Push]) {
        let mut unshared = self.unshared.lock();
        let hook =
            unshared.get(&repository).map_or_else(|| Hook::new(pushes), |last| last.with_more_pushes(pushes));
        unshared.insert(repository, hook);
    }

    /// Shares this replica's hooks and sightings, and reads what has changed. One thread calls this in a loop.
    pub fn run_round(&self, cursor: &mut Cursor, listener: &impl Listener) {
        let was_up = self.rounds.failure().is_none();
        self.rounds.run_next(|| {
            let outcome = self
                .pass_hooks_on()
                .and_then(|()| self.sightings.share(|new| self.store.set_sightings(new)))
                .and_then(|()| self.read_changes(cursor, listener));
            let address = || self.store.valkey.address();
            match &outcome {
                Err(cause) if was_up => {
                    tracing::warn!(address = address(), cause = cause.to_string(), "this replica is cut off")
                }
                Ok(()) if !was_up => tracing::info!(address = address(), "this replica can use Valkey again"),
                _ => {}
            }
            outcome
        });
    }

    fn pass_hooks_on(&self) -> Result<(), ValkeyUnavailable> {
        let unshared = self.unshared.lock().clone();
        for (repository, hook) in unshared {
            self.store.add_hook(&repository, &hook)?;
            self.unshared.lock().retain(|_, waiting| *waiting != hook);
        }
        Ok(())
    }

    fn compare_releases(&self, last_started: Option<u32>) {
        let other = last_started.filter(|major| *major != self.salt_release.major());
        let known = std::mem::replace(&mut *self.other_salt_major.lock(), other);
        if known != other
            && let Some(warning) = self.disagreement()
        {
            tracing::warn!("{warning}");
        }
    }

    fn read_changes(&self, cursor: &mut Cursor, listener: &impl Listener) -> Result<(), ValkeyUnavailable> {
        loop {
            let page = self.store.changes(cursor, Some(self.salt_release))?;
            self.compare_releases(page.salt_major);
            let is_new_epoch = page.end.epoch != cursor.epoch;
            if is_new_epoch {
                listener.begin_epoch(&self.store, cursor.epoch.is_empty())?;
                self.received_caches.clear();
                self.sightings.share_all_again();
            }
            let mut hooks = Vec::new();
            for change in page.changes {
                match change {
                    Change::Minion(id, state) => listener.set_report_state(&id, state),
                    Change::Hooks(repository, latest) => hooks.push((repository, latest)),
                    Change::Cache(entry) => self.received_caches.apply([entry]),
                    Change::Seen(id, sighting) => self.sightings.merge(&id, *sighting),
                }
            }
            let mut known = self.hooks.write();
            if is_new_epoch {
                *known = Hooks::default();
            }
            known.by_repository.extend(hooks);
            *cursor = page.end;
            // What the listener has reseeded is not on the first page.
            if !page.has_more && !is_new_epoch {
                known.epoch.clone_from(&cursor.epoch);
                self.received_caches.set_epoch(&cursor.epoch);
                return Ok(());
            }
        }
    }
}
