//! Compares the pillar that a minion holds with the one that it would be given now.

use std::cmp::Reverse;

use super::holding::Holding;
use super::time::Time;
use super::{EtagOf, RolloutState};
use crate::compiler::Refusal;
use crate::service::Pillar;
use crate::sources::Snapshot;
use crate::value::Diagnostic;

/// The state of one holding.
pub(super) struct Verdict {
    pub state: RolloutState,
    pub since: Time,
    /// Why it is failing.
    pub cause: Option<Diagnostic>,
}

impl Verdict {
    /// `pillar` is the result of reading `snapshot` as the minion does.
    pub fn of(
        holding: &Holding,
        pillar: Result<&Pillar, &Refusal>,
        snapshot: &Snapshot,
        etag_of: &EtagOf,
    ) -> Self {
        let pillar = match pillar {
            Ok(pillar) => pillar,
            // The minion will report its grains again with its next read.
            Err(Refusal::UnknownDigest) => return Self::behind(holding),
            Err(refusal) => return Self::failing(holding, refusal),
        };
        let is_same_site = || holding.site_revision.is_some_and(|held| held == etag_of(snapshot.revision()));
        let has_etag = |held| pillar.hash(holding.format).is_some_and(|hash| etag_of(hash) == held);
        match &pillar.data {
            _ if lacks_latest_output(pillar, holding) && is_same_site() => Self::current(holding),
            _ if pillar.dependencies.volatility.is_interrupted() => Self::behind(holding),
            Ok(_) if holding.etag.is_some_and(has_etag) => Self::current(holding),
            Ok(_) => Self::behind(holding),
            Err(refusal) => Self::failing(holding, refusal),
        }
    }

    /// For a pillar that is not in the cache and may not be compiled, as when the metrics are collected.
    pub fn without_pillar(holding: &Holding) -> Self {
        let is_current = holding.etag.is_some() && holding.first_missed_change().is_none();
        if is_current { Self::current(holding) } else { Self::behind(holding) }
    }

    /// Orders verdicts so that the worst state comes last, and of equal states the one that has lasted longest.
    pub fn severity(&self) -> (RolloutState, Reverse<Time>) {
        (self.state, Reverse(self.since))
    }

    fn current(holding: &Holding) -> Self {
        Self { state: RolloutState::Current, since: holding.since, cause: None }
    }

    fn behind(holding: &Holding) -> Self {
        let since = match holding.etag {
            Some(_) => holding.first_missed_change().unwrap_or_else(Time::now),
            None => holding.since,
        };
        Self { state: RolloutState::Behind, since, cause: None }
    }

    fn failing(holding: &Holding, refusal: &Refusal) -> Self {
        Self { state: RolloutState::Failing, cause: Some(refusal.to_diagnostic()), ..Self::behind(holding) }
    }
}

/// Whether the pillar is volatile, and this replica has not run its commands since the minion confirmed it. Another
/// replica may have, so the ETag here says nothing.
fn lacks_latest_output(pillar: &Pillar, holding: &Holding) -> bool {
    let is_older = |confirmed_at| pillar.started.elapsed() > Time::now().since(confirmed_at);
    pillar.is_volatile()
        && (pillar.dependencies.volatility.is_interrupted() || holding.confirmed_at.is_some_and(is_older))
}
