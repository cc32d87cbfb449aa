//! The minions that the service knows, their grains, and their pillars as of this instant.

mod background;
mod id;
mod pillars;
mod remotes;
mod reports;
mod survey;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::id::{InvalidId, MinionId};
pub use self::pillars::Pillar;
use self::pillars::{Moment, Pillars, Variant};
pub use self::remotes::{Patience, await_remotes};
pub use self::reports::{Digest, ReportError};
use self::reports::{Report, Reports};
pub use self::survey::{KnownMinion, Survey};
use parking_lot::Mutex;

use crate::inputs::{Environments, Grains, World};
use crate::pillar::{Refusal, check_environments, check_folders, check_has_data};
use crate::source::git::{Pinned, Push, WAIT_LIMIT};
use crate::source::{Extent, Place, RETRY, SETTLE_LIMIT, Snapshot, Source, still_being_saved};
use crate::value::Map;

pub struct Fleet {
    source: Source,
    reports: Reports,
    pillars: Pillars,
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

pub struct Reading {
    pub snapshot: Arc<Snapshot>,
    pub pillar: Result<Arc<Pillar>, Refusal>,
    /// How long ago a remote that cannot be reached was last fetched.
    pub unverified_for: Option<Duration>,
}

impl Request {
    pub fn latest(id: MinionId) -> Self {
        Self { id, environments: Environments::default(), digest: None, verifies: false }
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
        Self { source, reports, pillars, unmatched_hook: Mutex::default() }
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
        let is_at_rest = |pinned: &Pinned| !self.verifies(request) && pinned.is_at_rest();
        let snapshot =
            self.source.if_unchanged().filter(|snapshot| snapshot.remotes.iter().all(is_at_rest))?;
        let Resolved { variant, moment, .. } = self.resolve(request, &snapshot).ok()?;
        Some(Reading {
            pillar: Ok(self.pillars.if_checked(&variant, moment)?),
            snapshot,
            unverified_for: None,
        })
    }

    /// The pillar with every change made or announced before this call.
    pub fn read(&self, request: &Request) -> Reading {
        let patience =
            Patience { verifies: self.verifies(request), deadline: Some(Instant::now() + WAIT_LIMIT) };
        let mut is_retry = false;
        loop {
            let before = self.source.current(|_| None).snapshot;
            let unverified =
                match await_remotes(&before, &request.environments, self.source.service(), &patience) {
                    Ok(unverified) => unverified.iter().map(|remote| remote.age).max(),
                    Err(cause) => {
                        return Reading {
                            snapshot: before,
                            pillar: Err(Refusal::SourceUnavailable(cause)),
                            unverified_for: None,
                        };
                    }
                };
            let (snapshot, pillar) = self.read_settled(request);
            // Meanwhile an edit may have added a remote, or the read may have found a mirror damaged.
            let may_heal = pillar.is_err() && !snapshot.remotes.iter().all(Pinned::is_at_rest);
            let has_other_remotes =
                !snapshot.remotes.is_empty() && !Arc::ptr_eq(&snapshot.config, &before.config);
            if std::mem::replace(&mut is_retry, true) || !(may_heal || has_other_remotes) {
                return Reading { snapshot, pillar, unverified_for: unverified };
            }
        }
    }

    /// Marks the remotes at any of `urls` as behind, and gives their own URLs.
    pub fn announce(&self, urls: &[String], pushes: &[Push]) -> Vec<String> {
        let snapshot = self.source.current(|_| None).snapshot;
        let matching: Vec<_> =
            snapshot.remotes.iter().filter(|pinned| urls.iter().any(|url| pinned.is_at(url))).collect();
        matching
            .iter()
            .for_each(|pinned| pushes.iter().for_each(|push| pinned.remote.announce(push.clone())));
        if let Some(url) = urls.first().filter(|_| matching.is_empty()) {
            tracing::warn!(url, "a webhook matches no git remote");
            *self.unmatched_hook.lock() = Some(url.clone());
        }
        matching.iter().map(|pinned| pinned.remote.endpoint.url.clone()).collect()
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

    /// Whether the roots are there, and each remote has been fetched at some time.
    pub fn is_ready(&self) -> bool {
        let snapshot = self.settled(|place| place.path.is_empty());
        let grains =
            Grains { id: "".into(), declared: None, reported: None, policy: self.source.service().clone() };
        snapshot.remotes.iter().all(|pinned| pinned.fetched.is_some())
            && check_has_data(&snapshot).is_ok()
            && check_folders(&World::new(snapshot, grains, Environments::default())).is_ok()
    }

    fn verifies(&self, request: &Request) -> bool {
        request.verifies || self.source.service().git_verify
    }

    /// Waits for any save on disk that the pillar depends on.
    fn read_settled(&self, request: &Request) -> (Arc<Snapshot>, Result<Arc<Pillar>, Refusal>) {
        let deadline = Instant::now() + SETTLE_LIMIT;
        let current =
            || self.source.current(|settings| Some(request.environments.dynamic(settings).to_owned()));
        let mut view = current();
        loop {
            let (pillar, world) = match self.resolve(request, &view.snapshot) {
                Ok(resolved) => self.pillar_at(&resolved, &view.snapshot),
                Err(refusal) => return (view.snapshot, Err(refusal)),
            };
            let matters = |place: &&Place| {
                pillar.as_ref().ok().is_none_or(|pillar| pillar.record.depends_on(place, &world))
            };
            let Some(awaited) = view.unsettled.iter().find(matters).cloned() else {
                return (view.snapshot, pillar);
            };
            // Compiling again before this save ends would only run the commands again.
            while view.unsettled.contains(&awaited) {
                if Instant::now() > deadline {
                    return (view.snapshot, Err(Refusal::SourceUnavailable(still_being_saved(&awaited))));
                }
                std::thread::sleep(RETRY);
                view = current();
            }
        }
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
        World::new(snapshot.clone(), grains, resolved.variant.environments.clone())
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
