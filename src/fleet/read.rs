//! A read: wait for the announced pushes and the saves that it depends on, and for nothing else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{
    Fleet, MinionId, Patience, Pillar, Request, Resolved, await_remotes, check_sources, refusal_for,
};
use crate::inputs::Environments;
use crate::pillar::Refusal;
use crate::source::git::{Pinned, WAIT_LIMIT};
use crate::source::{Place, RETRY, SETTLE_LIMIT, Snapshot, View, still_being_saved};
use crate::value::Diagnostic;

pub struct Reading {
    pub snapshot: Arc<Snapshot>,
    pub pillar: Result<Arc<Pillar>, Refusal>,
    /// How long ago a remote that cannot be reached was last fetched.
    pub unverified_for: Option<Duration>,
}

impl Reading {
    pub fn refusal(&self) -> Option<&Refusal> {
        self.pillar.as_ref().map_or_else(Some, |pillar| pillar.data.as_ref().err())
    }

    pub fn is_volatile(&self) -> bool {
        self.pillar.as_ref().is_ok_and(|pillar| pillar.record.fleeting.is_volatile())
    }
}

impl Fleet {
    /// What [`Fleet::read`] would give, if that takes no waiting and no compiling.
    /// The barrier has found `snapshot` to be current since the request came.
    pub fn read_if_ready(&self, request: &Request, snapshot: Arc<Snapshot>) -> Option<Reading> {
        self.hear_pushes(&snapshot);
        if !snapshot.remotes.iter().all(|pinned| !self.verifies(request) && pinned.is_at_rest()) {
            return None;
        }
        if request.recomputes || snapshot.config_error.is_some() {
            return None;
        }
        let key_events = Some(self.source().key_events());
        let Resolved { variant, moment, .. } = self.locate(request, &snapshot, key_events).ok()?;
        let pillar = Ok(self.pillars.if_checked(&variant, moment)?);
        Some(self.blame_the_inventory(&request.id, Reading { snapshot, pillar, unverified_for: None }))
    }

    /// Without the inventory no grain is known, and asking the minion to report would not help.
    fn blame_the_inventory(&self, id: &MinionId, mut reading: Reading) -> Reading {
        if let Some(Refusal::GrainsRequired(_)) = reading.refusal()
            && let Err(error) = self.check_inventory(id, &reading.snapshot)
        {
            reading.pillar = Err(refusal_for(&error));
        }
        reading
    }

    /// The pillar with every change made or announced before this call.
    pub fn read(&self, request: &Request) -> Reading {
        self.read_since(request, Instant::now())
    }

    /// For a request that has had to queue. That time counts against its wait for git.
    pub fn read_since(&self, request: &Request, asked_at: Instant) -> Reading {
        let patience = Patience { verifies: self.verifies(request), deadline: Some(asked_at + WAIT_LIMIT) };
        let mut is_retry = false;
        loop {
            let view = self.view_for(&request.environments);
            let before = view.snapshot.clone();
            self.hear_pushes(&before);
            let unverified =
                match await_remotes(&before, &request.environments, self.source().service(), &patience) {
                    Ok(unverified) => unverified.iter().map(|remote| remote.age).max(),
                    Err(cause) => {
                        return Reading {
                            snapshot: before,
                            pillar: Err(Refusal::SourceUnavailable(cause)),
                            unverified_for: None,
                        };
                    }
                };
            // Only a wait for a remote can have outdated the view.
            let view = if before.remotes.is_empty() { view } else { self.view_for(&request.environments) };
            let (snapshot, pillar) = self.read_settled(request, view);
            // Meanwhile an edit may have added a remote, or the read may have found a mirror damaged.
            let may_heal = pillar.is_err() && !snapshot.remotes.iter().all(Pinned::is_at_rest);
            let has_other_remotes =
                !snapshot.remotes.is_empty() && !Arc::ptr_eq(&snapshot.config, &before.config);
            if std::mem::replace(&mut is_retry, true) || !(may_heal || has_other_remotes) {
                let reading = Reading { snapshot, pillar, unverified_for: unverified };
                return self.blame_the_inventory(&request.id, reading);
            }
        }
    }

    fn verifies(&self, request: &Request) -> bool {
        request.verifies || request.is_cut_off || self.source().service().git_verify
    }

    /// The barrier, with the roots that `__env__` gives these environments.
    fn view_for(&self, environments: &Environments) -> View {
        self.source().current(|settings| Some(environments.dynamic(settings).to_owned()))
    }

    /// Waits for any save on disk that the pillar depends on.
    fn read_settled(
        &self,
        request: &Request,
        mut view: View,
    ) -> (Arc<Snapshot>, Result<Arc<Pillar>, Refusal>) {
        let deadline = Instant::now() + SETTLE_LIMIT;
        loop {
            let resolved = match self.resolve(request, &view.snapshot) {
                Ok(resolved) => resolved,
                Err(refusal) => return (view.snapshot, Err(refusal)),
            };
            let mut world = self.world(&resolved, &view.snapshot);
            world.recomputes_volatile = request.recomputes;
            let pillar =
                check_sources(&world).map(|()| self.pillars.get(&resolved.variant, &world, resolved.moment));
            let is_too_late = pillar.as_ref().is_ok_and(|pillar| pillar.record.fleeting.is_too_late);
            if is_too_late {
                view = self.view_for(&request.environments);
            }
            let matters = |place: &&Place| match &pillar {
                Ok(pillar) => pillar.record.depends_on(place, &world),
                Err(_) => !place.subject.extent.is_on_demand(),
            };
            let awaited = view.unsettled.iter().find(matters).cloned();
            if awaited.is_none() && !is_too_late {
                return (view.snapshot, pillar);
            }
            // Compiling again before this save ends would only run the commands again.
            while awaited.as_ref().is_some_and(|awaited| view.unsettled.contains(awaited))
                && Instant::now() < deadline
            {
                std::thread::sleep(RETRY);
                view = self.view_for(&request.environments);
            }
            if Instant::now() >= deadline
                && awaited.as_ref().is_none_or(|awaited| view.unsettled.contains(awaited))
            {
                let cause = awaited.map_or_else(
                    || Diagnostic::new("the files keep changing; try again"),
                    |place| still_being_saved(&place),
                );
                return (view.snapshot, Err(Refusal::SourceUnavailable(cause)));
            }
        }
    }

    /// The current snapshot, once no place that `matters` is being saved, or that has taken too long.
    pub(super) fn settled(&self, matters: impl Fn(&Place) -> bool) -> Arc<Snapshot> {
        let started = Instant::now();
        loop {
            let view = self.view_for(&Environments::default());
            if !view.unsettled.iter().any(&matters) || started.elapsed() > SETTLE_LIMIT {
                return view.snapshot;
            }
            std::thread::sleep(RETRY);
        }
    }
}
