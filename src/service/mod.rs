//! The running service, without HTTP: it gives each minion its pillar as of the instant of the request.
//!
//! [`Service`] only connects its parts. Each is a type that owns its state and its locks:
//!
//! | Part | What it keeps |
//! |---|---|
//! | [`Sources`] | Snapshots of the files, and all else that a compile reads |
//! | `grains` | The reports of each minion, on the disk or in Valkey |
//! | `cache` | The compiled pillars, each with its dependencies |
//! | `notifier` | The reads that wait for a change, and the subscribers of `/events` |
//! | `rollout` | The ETag that each minion has last sent |
//! | `replication` | What this replica shares with the others through Valkey |
//!
//! `read` is the path of one read through them, and the place to start. `background` does early what reads would
//! otherwise do themselves, and no answer depends on it. The other files serve one request each.

mod background;
mod cache;
mod fleet_read;
pub mod grains;
mod master_caches;
mod metrics;
mod minions;
mod notifier;
mod read;
mod refresh;
mod replication;
mod reporting;
mod request;
mod rollout;
mod status;
mod waiting;
mod webhooks;

use std::sync::Arc;

pub use self::cache::Pillar;
use self::cache::PillarCache;
use self::grains::GrainsStore;
pub use self::master_caches::{CacheState, ReceiveError};
pub use self::metrics::FleetMetrics;
pub use self::minions::{KnownMinion, ListError};
use self::notifier::Notifier;
pub use self::notifier::{Subscriber, Wait};
use self::read::ReadLimits;
pub use self::read::{CacheMiss, ReadResult};
pub use self::replication::ClusterStatus;
use self::replication::Replication;
pub use self::request::Request;
use self::rollout::Sightings;
pub use self::rollout::{EtagOf, Evidence, MinionState, RolloutState};
pub use self::status::{Failure, FleetStatus, VolatileInput};
pub use self::webhooks::Webhooks;
use crate::config::ServiceConfig;
use crate::scheduler::{CompilePool, Queue};
use crate::sources::Sources;
use crate::value::Diagnostic;

/// Writing a report waits for the disk or for Valkey, so it is worth more threads than there are cores.
const REPORT_THREADS: usize = 16;
const OPERATOR_THREADS: usize = 8;

pub struct Service {
    pub sources: Arc<Sources>,
    pub webhooks: Arc<Webhooks>,
    grains: GrainsStore,
    pillars: PillarCache,
    notifier: Notifier,
    sightings: Arc<Sightings>,
    /// `None` for a server that runs alone.
    replication: Option<Arc<Replication>>,
    read_limits: ReadLimits,
    compile_pool: CompilePool,
    report_queue: Arc<Queue>,
    /// For requests that look at the whole fleet, such as `/status`.
    operator_queue: Arc<Queue>,
    /// Anyone may ask for the metrics, so a flood of that gets a queue of its own.
    metrics_queue: Arc<Queue>,
}

impl Service {
    /// With Valkey, no read succeeds before [`Service::start_background_tasks`].
    pub fn new(sources: Sources) -> Result<Arc<Self>, Diagnostic> {
        let sources = Arc::new(sources);
        let config = sources.config();
        let sightings = Arc::new(Sightings::new(config.valkey.is_some()));
        let replication = config
            .valkey
            .as_ref()
            .map(|valkey| Replication::new(valkey, &sources, sightings.clone()).map(Arc::new));
        let replication = replication.transpose()?;
        Ok(Arc::new(Self {
            webhooks: Arc::new(Webhooks::new(sources.snapshots.clone(), replication.clone())),
            grains: GrainsStore::open(sources.snapshots.clone(), replication.clone()),
            pillars: PillarCache::default(),
            notifier: Notifier::default(),
            sightings,
            replication,
            read_limits: ReadLimits::default(),
            compile_pool: CompilePool::default(),
            report_queue: Queue::new("grains to be stored", REPORT_THREADS),
            operator_queue: Queue::new("other operators' requests", OPERATOR_THREADS),
            metrics_queue: Queue::new("the metrics", 1),
            sources,
        }))
    }

    pub fn config(&self) -> &Arc<ServiceConfig> {
        self.sources.config()
    }

    /// How many pillars have been compiled since the start.
    pub fn compiles(&self) -> u64 {
        self.pillars.compiles()
    }
}
