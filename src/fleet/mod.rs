//! The minions that the service knows, their grains, and their pillars as of this instant.

mod background;
mod id;
mod pillars;
mod reports;
mod survey;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub use self::id::{InvalidId, MinionId};
pub use self::pillars::Pillar;
use self::pillars::{Moment, Pillars, Variant};
pub use self::reports::{Digest, ReportError};
use self::reports::{Report, Reports};
pub use self::survey::{KnownMinion, Survey};
use crate::inputs::{Environments, Grains, World};
use crate::pillar::{Refusal, check_environments, check_has_data};
use crate::source::{Extent, Place, RETRY, SETTLE_LIMIT, Snapshot, Source, still_being_saved};
use crate::value::Map;

pub struct Fleet {
    source: Source,
    reports: Reports,
    pillars: Pillars,
}

/// Whose pillar is wanted, and from which grains.
#[derive(Clone)]
pub struct Request {
    pub id: MinionId,
    pub environments: Environments,
    /// `None` takes the latest report.
    pub digest: Option<Digest>,
}

pub struct Reading {
    pub snapshot: Arc<Snapshot>,
    pub pillar: Result<Arc<Pillar>, Refusal>,
}

impl Request {
    pub fn latest(id: MinionId) -> Self {
        Self { id, environments: Environments::default(), digest: None }
    }
}

/// A request, tied to one snapshot and one report.
struct Resolved {
    variant: Variant,
    moment: Moment,
    report: Option<Arc<Report>>,
}

impl Fleet {
    /// Without a `cache_dir`, reported grains last until the process ends.
    pub fn new(source: Source, cache_dir: Option<&Path>) -> Self {
        Self {
            reports: Reports::open(cache_dir),
            pillars: Pillars::new(source.service().volatile_ttl),
            source,
        }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// How many pillars have been compiled since the start.
    pub fn compiles(&self) -> u64 {
        self.pillars.compiles()
    }

    /// What [`Fleet::read`] would give, if that takes no waiting and no compiling.
    pub fn read_if_ready(&self, request: &Request) -> Option<Reading> {
        let snapshot = self.source.if_unchanged()?;
        let Resolved { variant, moment, .. } = self.resolve(request, &snapshot).ok()?;
        Some(Reading { pillar: Ok(self.pillars.if_checked(&variant, moment)?), snapshot })
    }

    /// The pillar with every change made before this call. Waits for a save that it depends on.
    pub fn read(&self, request: &Request) -> Reading {
        let started = Instant::now();
        loop {
            let view =
                self.source.current(|settings| Some(request.environments.dynamic(settings).to_owned()));
            let (pillar, world) = match self.resolve(request, &view.snapshot) {
                Ok(resolved) => self.pillar_at(&resolved, &view.snapshot),
                Err(refusal) => return Reading { snapshot: view.snapshot, pillar: Err(refusal) },
            };
            let matters = |place: &&Place| {
                pillar.as_ref().ok().is_none_or(|pillar| pillar.record.depends_on(place, &world))
            };
            match view.unsettled.iter().find(matters) {
                None => return Reading { snapshot: view.snapshot, pillar },
                Some(place) if started.elapsed() > SETTLE_LIMIT => {
                    return Reading {
                        snapshot: view.snapshot,
                        pillar: Err(Refusal::SourceUnavailable(still_being_saved(place))),
                    };
                }
                Some(_) => std::thread::sleep(RETRY),
            }
        }
    }

    /// The grains in force, as far as they are known.
    pub fn grains(&self, request: &Request) -> Result<Map, Refusal> {
        let snapshot = self.settled(|place| place.subject.extent != Extent::Tree);
        Ok(self.world(&self.resolve(request, &snapshot)?, &snapshot).grains.known())
    }

    pub fn report(&self, id: &MinionId, body: &[u8]) -> Result<(), ReportError> {
        let report = Report::parse(body)?;
        let required = self.source.service().required_grains.iter();
        let lacking: Vec<_> = required.filter(|name| report.grains.field(name).is_none()).cloned().collect();
        if lacking.is_empty() { self.reports.add(id, report) } else { Err(ReportError::Incomplete(lacking)) }
    }

    pub fn forget(&self, id: &MinionId) {
        self.reports.remove(id);
        self.pillars
            .variants()
            .filter(|variant| variant.id == *id)
            .for_each(|variant| self.pillars.forget(&variant));
    }

    /// Whether a minion that asks for no environment could be served.
    pub fn is_ready(&self) -> bool {
        let snapshot = self.settled(|place| place.path.is_empty());
        let grains =
            Grains { id: "".into(), declared: None, reported: None, policy: self.source.service().clone() };
        check_sources(&World { snapshot, grains, environments: Environments::default() }).is_ok()
    }

    /// The current snapshot, once no place that `matters` is being saved, or that has taken too long.
    fn settled(&self, matters: impl Fn(&Place) -> bool) -> Arc<Snapshot> {
        let started = Instant::now();
        loop {
            let view =
                self.source.current(|settings| Some(Environments::default().dynamic(settings).to_owned()));
            if !view.unsettled.iter().any(&matters) || started.elapsed() > SETTLE_LIMIT {
                return view.snapshot;
            }
            std::thread::sleep(RETRY);
        }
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
        let id = resolved.variant.id.as_text();
        let grains = Grains {
            id: id.clone(),
            declared: snapshot.inventory.minions.get(id).cloned(),
            reported: resolved.report.as_ref().map(|report| report.grains.clone()),
            policy: self.source.service().clone(),
        };
        World { snapshot: snapshot.clone(), grains, environments: resolved.variant.environments.clone() }
    }

    fn pillar_at(
        &self,
        resolved: &Resolved,
        snapshot: &Arc<Snapshot>,
    ) -> (Result<Arc<Pillar>, Refusal>, World) {
        let world = self.world(resolved, snapshot);
        (check_sources(&world).map(|()| self.pillars.get(&resolved.variant, &world, resolved.moment)), world)
    }
}

fn check_sources(world: &World) -> Result<(), Refusal> {
    check_environments(world).and_then(|()| check_has_data(&world.snapshot))
}
