//! The figures that monitoring asks for. Nothing is compiled or fetched for them, and none names a minion.

use std::time::Duration;

use super::{Fleet, Sharing};
use crate::source::{ANY_ENV, Snapshot};

pub struct Vitals {
    pub is_ready: bool,
    pub sources: Vec<SourceVitals>,
    pub sharing: Option<Sharing>,
    pub known_minions: usize,
    pub failing_minions: usize,
    pub minions_awaiting_grains: usize,
    /// A broken configuration or inventory, and edits that count only after a restart.
    pub rejected_edits: usize,
    pub waiting: usize,
    pub compiles: u64,
    pub renders: u64,
    pub memo_hits: u64,
}

pub struct SourceVitals {
    /// `folder` or `git`
    pub kind: &'static str,
    /// The environment of some roots, or a repository.
    pub name: String,
    pub is_up: bool,
    pub is_behind: bool,
    /// Since it was last verified, if it ever was.
    pub age: Option<Duration>,
}

impl Fleet {
    pub fn vitals(&self) -> Vitals {
        let (is_ready, snapshot) = (self.is_ready(), self.source().latest());
        let (failing_minions, minions_awaiting_grains) = self.pillars.count_refused();
        Vitals {
            is_ready,
            sources: folders(&snapshot).chain(remotes(&snapshot)).collect(),
            sharing: self.sharing(),
            known_minions: self.known_ids(&snapshot).len(),
            failing_minions,
            minions_awaiting_grains,
            rejected_edits: snapshot.rejected.len(),
            waiting: self.waiters.count(),
            compiles: self.compiles(),
            renders: self.pillars.renderer.renders(),
            memo_hits: self.pillars.renderer.memo_hits(),
        }
    }
}

/// Minions choose the environments of `__env__`, so only those in the configuration are given.
fn folders(snapshot: &Snapshot) -> impl Iterator<Item = SourceVitals> {
    let settings = &snapshot.config.settings;
    let configured = snapshot.roots.iter().filter(|(env, _)| settings.roots.contains_key(*env));
    configured.filter_map(|(env, roots)| {
        let is_up = roots.iter().any(|root| root.exists());
        // A site that uses git needs neither of Salt's default folders.
        let is_expected = !roots.is_empty() && !settings.has_default_roots && env != ANY_ENV;
        (is_up || is_expected).then(|| SourceVitals {
            kind: "folder",
            name: env.to_string(),
            is_up,
            is_behind: false,
            age: is_up.then_some(Duration::ZERO),
        })
    })
}

fn remotes(snapshot: &Snapshot) -> impl Iterator<Item = SourceVitals> {
    snapshot.remotes.iter().map(|pinned| {
        let health = pinned.remote.health();
        SourceVitals {
            kind: "git",
            name: pinned.remote.repository.clone(),
            is_up: health.last_error.is_none(),
            is_behind: health.is_behind,
            age: health.last_verified.map(|time| time.elapsed().unwrap_or_default()),
        }
    })
}
