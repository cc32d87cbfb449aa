//! The minions that the service knows, their grains, and their pillars as of this instant.

mod background;
mod events;
mod id;
mod pillars;
mod read;
mod remotes;
mod reports;
mod survey;
mod waiters;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::events::Follower;
pub use self::id::{InvalidId, MinionId};
pub use self::pillars::Pillar;
use self::pillars::{Moment, Pillars, Variant};
pub use self::read::Reading;
pub use self::remotes::{Patience, await_remotes};
pub use self::reports::{Digest, ReportError};
use self::reports::{Report, Reports};
pub use self::survey::{KnownMinion, Survey, Volatility};
pub use self::waiters::Wait;
use self::waiters::Waiters;
use crate::inputs::{Environments, Grains, Host, World};
use crate::meter::{self, Turns};
use crate::pillar::{Refusal, check_environments, check_folders, check_has_data};
use crate::source::{Snapshot, Source};
use crate::value::Map;

pub struct Fleet {
    host: Arc<Host>,
    reports: Reports,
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
}

impl Request {
    pub fn latest(id: MinionId) -> Self {
        Self { id, environments: Environments::default(), digest: None, verifies: false }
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
        let (reports, pillars) =
            (Reports::open(&source.service().cache_dir), Pillars::new(source.service().volatile_ttl));
        Self {
            host: Host::new(source),
            reports,
            reporting: Turns::new(1),
            pillars,
            waiters: Waiters::default(),
            unmatched_hook: Mutex::default(),
        }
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
        let snapshot = self.configured();
        Ok(self.world(&self.resolve(request, &snapshot)?, &snapshot).grains.known())
    }

    pub fn report(&self, id: &MinionId, body: &[u8]) -> Result<(), ReportError> {
        let _turn = self.reporting.take_blocking(id.clone());
        let report = meter::job(|| Report::receive(body))?;
        let required = self.source().service().required_grains.iter();
        let lacking: Vec<_> = required.filter(|name| report.grains.field(name).is_none()).cloned().collect();
        if !lacking.is_empty() {
            return Err(ReportError::Incomplete(lacking));
        }
        // A master reports again with each read, to be sure that these grains are the latest.
        if !self.reports.has_as_latest(id, &report.digest) {
            self.reports.add(id, report)?;
            self.waiters.wake(id);
            self.revisit_for_followers(id);
        }
        Ok(())
    }

    pub fn forget(&self, id: &MinionId) {
        let _turn = self.reporting.take_blocking(id.clone());
        let had_reported = self.reports.find(id, None).is_some();
        self.reports.remove(id);
        self.pillars.forget(id);
        if had_reported {
            self.waiters.wake(id);
            self.pillars.followers.tell(id);
        }
    }

    /// Whether the roots are there, and each remote has been fetched at some time.
    pub fn is_ready(&self) -> bool {
        let snapshot = self.settled(|place| place.path.is_empty());
        let grains =
            Grains { id: "".into(), declared: None, reported: None, policy: self.source().service().clone() };
        snapshot.remotes.iter().all(|pinned| pinned.fetched.is_some())
            && check_has_data(&snapshot).is_ok()
            && check_folders(&self.host.world(snapshot, grains, Environments::default())).is_ok()
    }

    fn resolve(&self, request: &Request, snapshot: &Snapshot) -> Result<Resolved, Refusal> {
        let (report, is_latest) = match self.reports.find(&request.id, request.digest.as_ref()) {
            Some((report, is_latest)) => (Some(report), is_latest),
            None if request.digest.is_some() => return Err(Refusal::UnknownDigest),
            None => (None, true),
        };
        let older_report = request.digest.filter(|_| !is_latest);
        Ok(Resolved {
            variant: Variant {
                id: request.id.clone(),
                environments: request.environments.clone(),
                older_report,
            },
            moment: Moment {
                generation: snapshot.generation,
                report: report.as_ref().map(|report| report.digest),
            },
            report,
        })
    }

    fn world(&self, resolved: &Resolved, snapshot: &Arc<Snapshot>) -> World {
        let grains = self.grains_of(&resolved.variant.id, resolved.report.as_deref(), snapshot);
        let mut world = self.host.world(snapshot.clone(), grains, resolved.variant.environments.clone());
        world.notes_choices = true;
        world
    }

    fn grains_of(&self, id: &MinionId, report: Option<&Report>, snapshot: &Snapshot) -> Grains {
        Grains {
            id: id.as_text().clone(),
            declared: snapshot.inventory.minions.get(id.as_text()).cloned(),
            reported: report.map(|report| report.grains.clone()),
            policy: self.source().service().clone(),
        }
    }
}

fn check_sources(world: &World) -> Result<(), Refusal> {
    check_environments(world).and_then(|()| check_has_data(&world.snapshot))
}
