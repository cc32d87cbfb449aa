//! The minions that the service knows, their grains, and their pillars as of this instant.

mod background;
mod events;
mod id;
mod pillars;
mod read;
mod readers;
mod remotes;
mod report_files;
mod reporting;
mod reports;
mod sharing;
mod stored;
mod survey;
mod vitals;
mod waiters;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::events::Follower;
pub use self::id::{InvalidId, MinionId};
pub use self::pillars::Pillar;
use self::pillars::{Moment, Pillars, Variant};
pub use self::read::Reading;
pub use self::remotes::{Patience, await_remotes};
use self::report_files::ReportFiles;
pub use self::reports::{Digest, ReportError};
use self::reports::{Found, Report, Reports};
pub use self::stored::stored_reports;
pub use self::survey::{KnownMinion, ListError, Sharing, Survey, Volatility};
pub use self::vitals::{SourceVitals, Vitals};
pub use self::waiters::Wait;
use self::waiters::Waiters;
use crate::cluster::Cluster;
use crate::inputs::{Environments, Grains, Host, World};
use crate::meter::Turns;
use crate::pillar::{Refusal, check_environments, check_folders, check_has_data};
use crate::source::{Snapshot, Source};
use crate::value::Map;

pub struct Fleet {
    host: Arc<Host>,
    reports: Reports,
    files: ReportFiles,
    /// `None` for a server that runs alone.
    cluster: Option<Cluster>,
    /// Keeps the changes to a minion's reports, and so to its file, in one order.
    reporting: Turns<MinionId>,
    pillars: Pillars,
    waiters: Waiters,
    /// The repository of the last webhook that matched no remote.
    unmatched_hook: Mutex<Option<String>>,
}

/// Whose pillar is wanted, and from which grains.
#[derive(Clone)]
pub struct Request {
    pub id: MinionId,
    pub environments: Environments,
    /// `None` takes the latest report.
    pub digest: Option<Digest>,
    /// Asks the git remotes first.
    pub verifies: bool,
    /// Valkey could not be asked, so neither the latest report nor the last push is known.
    pub is_cut_off: bool,
}

impl Request {
    pub fn latest(id: MinionId) -> Self {
        Self { id, environments: Environments::default(), digest: None, verifies: false, is_cut_off: false }
    }
}

impl From<Variant> for Request {
    fn from(variant: Variant) -> Self {
        Self { environments: variant.environments, digest: variant.older_report, ..Self::latest(variant.id) }
    }
}

/// A request, tied to one snapshot and one report.
struct Resolved {
    variant: Variant,
    moment: Moment,
    report: Option<Arc<Report>>,
}

impl Fleet {
    pub fn new(source: Source) -> Self {
        let service = source.service().clone();
        let files = ReportFiles::new(&service.cache_dir);
        files.remove_unfinished();
        Self {
            host: Host::new(source),
            reports: Reports::new(files.load_all()),
            files,
            cluster: None,
            reporting: Turns::new(1),
            pillars: Pillars::new(service.volatile_ttl),
            waiters: Waiters::default(),
            unmatched_hook: Mutex::default(),
        }
    }

    /// Makes it one of several replicas. It then depends on [`Self::work_in_background`].
    pub fn in_cluster(self, cluster: Option<Cluster>) -> Self {
        Self { cluster, ..self }
    }

    pub fn source(&self) -> &Source {
        &self.host.source
    }

    /// How many pillars have been compiled since the start.
    pub fn compiles(&self) -> u64 {
        self.pillars.compiles()
    }

    /// The current snapshot, once no configuration file is being saved.
    pub fn configured(&self) -> Arc<Snapshot> {
        self.settled(|place| place.subject.extent.is_configuration())
    }

    /// The grains in force, as far as they are known.
    pub fn grains(&self, request: &Request) -> Result<Map, Refusal> {
        self.catch_up().or_else(|cause| request.digest.map(drop).ok_or(cause))?;
        let snapshot = self.configured();
        let resolved = self.resolve(request, &snapshot)?;
        if resolved.moment.may_have_reported {
            return Err(Refusal::GrainsRequired(vec!["*".into()]));
        }
        Ok(self.world(&resolved, &snapshot).grains.known())
    }

    /// What a read of `snapshot` compiles from.
    pub fn world_for(&self, request: &Request, snapshot: &Arc<Snapshot>) -> Result<World, Refusal> {
        Ok(self.world(&self.resolve(request, snapshot)?, snapshot))
    }

    /// Whether the roots are there, and each remote has been fetched at some time.
    pub fn is_ready(&self) -> bool {
        let snapshot = self.settled(|place| place.path.is_empty());
        let grains = Grains::declared_only("".into(), None, self.source().service().clone());
        snapshot.remotes.iter().all(|pinned| pinned.fetched.is_some())
            && check_has_data(&snapshot).is_ok()
            && check_folders(&self.host.world(snapshot, grains, Environments::default())).is_ok()
    }

    fn resolve(&self, request: &Request, snapshot: &Snapshot) -> Result<Resolved, Refusal> {
        let mut resolved = self.locate(request, snapshot)?;
        if let (Some(digest), None) = (&resolved.moment.report, &resolved.report) {
            let report = self.report_from_valkey(request, digest)?;
            (resolved.moment.report, resolved.report) = (Some(report.digest), Some(report));
        }
        Ok(resolved)
    }

    /// Like [`Self::resolve`], but never waits: a report that is not loaded yet is left out.
    fn locate(&self, request: &Request, snapshot: &Snapshot) -> Result<Resolved, Refusal> {
        let is_without_report = request.is_cut_off && request.digest.is_none();
        let (entry, older_report, may_have_reported) =
            match self.reports.find(&request.id, request.digest.as_ref()) {
                _ if is_without_report => (None, None, true),
                Found::Latest(entry) => (Some(entry), None, false),
                Found::Older(entry) => (Some(entry), request.digest, false),
                _ if request.digest.is_some() => return Err(Refusal::UnknownDigest),
                Found::Lost => (None, None, true),
                Found::Nothing => (None, None, false),
            };
        let (id, environments) = (request.id.clone(), request.environments.clone());
        let digest = entry.as_ref().map(|entry| entry.digest);
        Ok(Resolved {
            variant: Variant { id, environments, older_report, is_without_report },
            moment: Moment { generation: snapshot.generation, report: digest, may_have_reported },
            report: entry.and_then(|entry| entry.report),
        })
    }

    fn world(&self, resolved: &Resolved, snapshot: &Arc<Snapshot>) -> World {
        let grains = Grains {
            reported: resolved.report.as_ref().map(|report| report.grains.clone()),
            may_have_reported: resolved.moment.may_have_reported,
            ..self.declared_grains(&resolved.variant.id, snapshot)
        };
        let mut world = self.host.world(snapshot.clone(), grains, resolved.variant.environments.clone());
        world.notes_choices = true;
        world
    }

    fn declared_grains(&self, id: &MinionId, snapshot: &Snapshot) -> Grains {
        let declared = snapshot.inventory.minions.get(id.as_text()).cloned();
        Grains::declared_only(id.as_text().clone(), declared, self.source().service().clone())
    }
}

fn check_sources(world: &World) -> Result<(), Refusal> {
    check_environments(world).and_then(|()| check_has_data(&world.snapshot))
}
