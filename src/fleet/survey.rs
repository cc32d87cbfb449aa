//! Questions about the whole fleet.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Fleet, MinionId, Pillar, Request};
use crate::inputs::{Data, Inputs};
use crate::pillar::{Refusal, check_has_data, site_warnings};
use crate::source::{Extent, Snapshot};
use crate::target::Target;
use crate::value::{Diagnostic, Value};

pub struct KnownMinion {
    pub id: MinionId,
    pub is_declared: bool,
    pub has_reported: bool,
}

pub struct Survey {
    pub snapshot: Arc<Snapshot>,
    pub known_minions: usize,
    /// With the number of minions that each concerns, or 0 for the site as a whole.
    pub warnings: BTreeMap<Diagnostic, usize>,
    pub failing: BTreeMap<MinionId, Diagnostic>,
    pub awaiting_grains: BTreeSet<MinionId>,
    pub compiles: u64,
    pub renders: u64,
}

impl Fleet {
    /// The minions that are declared or have reported, by id, and that match a compound `target`.
    pub fn known_minions(&self, target: Option<&str>) -> Result<Vec<KnownMinion>, String> {
        let snapshot = self.settled(|place| place.subject.extent != Extent::Tree);
        let target = target
            .map(|text| Target::parse(text, "compound", &snapshot.config.settings.nodegroups))
            .transpose()?;
        if let Some(mistake) = target.iter().flat_map(|target| &target.mistakes).next() {
            return Err(mistake.clone());
        }
        let mut known = Vec::new();
        for id in self.known_ids(&snapshot) {
            let request = Request::latest(id.clone());
            if target.as_ref().map_or(Ok(true), |target| self.is_targeted(&request, target, &snapshot))? {
                let (is_declared, has_reported) = (
                    snapshot.inventory.minions.contains_key(id.as_text()),
                    self.reports.find(&id, None).is_some(),
                );
                known.push(KnownMinion { id, is_declared, has_reported });
            }
        }
        Ok(known)
    }

    /// Brings every pillar up to date, and says what is wrong with any.
    pub fn survey(&self) -> Survey {
        let snapshot = self.settled(|place| {
            place.subject.extent != Extent::Tree || place.path.is_empty() || place.may_hold_sls("*")
        });
        let mut warnings: BTreeMap<_, _> =
            site_problems(&snapshot).into_iter().map(|warning| (warning, 0)).collect();
        let unmatched = self
            .unmatched_hook
            .lock()
            .clone()
            .filter(|url| !snapshot.remotes.iter().any(|pinned| pinned.is_at(url)));
        warnings.extend(unmatched.map(|url| {
            (Diagnostic::new(format!("a webhook for {url} matched no git remote; its host and path must be those of one in `ext_pillar`")), 0)
        }));
        let (mut failing, mut awaiting_grains, mut warned) =
            (BTreeMap::new(), BTreeSet::new(), BTreeSet::new());
        for request in self.all_requests(&snapshot) {
            let Some(pillar) = self.revisit(&request, &snapshot) else { continue };
            warned.extend(pillar.warnings.iter().map(|warning| (warning.clone(), request.id.clone())));
            match &pillar.data {
                Err(Refusal::CompileFailed(cause)) => {
                    _ = failing.entry(request.id).or_insert_with(|| cause.clone())
                }
                Err(_) => _ = awaiting_grains.insert(request.id),
                Ok(_) => {}
            }
        }
        warned.into_iter().for_each(|(warning, _)| *warnings.entry(warning).or_default() += 1);
        let (compiles, renders) = (self.compiles(), self.pillars.renderer.renders());
        Survey {
            known_minions: self.known_ids(&snapshot).len(),
            snapshot,
            warnings,
            failing,
            awaiting_grains,
            compiles,
            renders,
        }
    }

    /// A request for each known minion, and for each other pillar that has been asked for.
    pub(super) fn all_requests(&self, snapshot: &Snapshot) -> Vec<Request> {
        let known = self.known_ids(snapshot).into_iter().map(|id| (id, Default::default(), None));
        let asked =
            self.pillars.variants().map(|variant| (variant.id, variant.environments, variant.older_report));
        let unique: IndexSet<_> = known.chain(asked).collect();
        unique
            .into_iter()
            .map(|(id, environments, digest)| Request { id, environments, digest, verifies: false })
            .collect()
    }

    /// Brings one pillar up to date although nobody is asking. That is no reason to run a command,
    /// so a volatile pillar is only given as it last came out.
    pub(super) fn revisit(&self, request: &Request, snapshot: &Arc<Snapshot>) -> Option<Arc<Pillar>> {
        let settings = &snapshot.config.settings;
        let resolved = self
            .resolve(request, snapshot)
            .ok()
            .filter(|_| !snapshot.lacks(request.environments.dynamic(settings)))?;
        match self.pillars.last(&resolved.variant) {
            Some((checked_at, pillar))
                if checked_at == resolved.moment || checked_at.generation > snapshot.generation =>
            {
                Some(pillar)
            }
            last if settings.has_opaque_ext_pillar() => last
                .map(|(_, pillar)| pillar)
                .filter(|pillar| pillar.record.holds_in(&self.world(&resolved, snapshot))),
            _ => self.pillar_at(&resolved, snapshot).0.ok(),
        }
    }

    fn known_ids(&self, snapshot: &Snapshot) -> BTreeSet<MinionId> {
        let declared = snapshot.inventory.minions.keys().filter_map(|id| id.parse().ok());
        declared.chain(self.reports.ids()).collect()
    }

    /// A grain that is not known, and a pillar that does not compile, match nothing.
    fn is_targeted(
        &self,
        request: &Request,
        target: &Target,
        snapshot: &Arc<Snapshot>,
    ) -> Result<bool, String> {
        let Ok(resolved) = self.resolve(request, snapshot) else { return Ok(false) };
        let inputs = Inputs::new(self.world(&resolved, snapshot));
        if target.reads_pillar()
            && let Ok(pillar) = self.read(request).pillar
            && let Ok(Value::Map(data)) = &pillar.data
        {
            inputs.write(Data::Pillar, data.clone(), true);
        }
        target.matches(&inputs)
    }
}

/// What is wrong whoever asks.
pub(super) fn site_problems(snapshot: &Snapshot) -> Vec<Diagnostic> {
    let no_data = check_has_data(snapshot).err().map(|refusal| Diagnostic::new(refusal.to_string()));
    snapshot.rejected.iter().cloned().chain(site_warnings(snapshot)).chain(no_data).collect()
}
