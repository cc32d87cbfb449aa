//! `rollout`: which minions hold their current pillar, as the server sends it and the command reads it. The service
//! works out the states.

use std::collections::HashMap;
use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::service::{MinionState, RolloutState};

/// `current` if the minion has sent the ETag of its current pillar, and `behind` if it has not. `failing` if that
/// pillar is refused. `unseen` if it has not asked since the server started.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Current,
    Behind,
    Failing,
    Unseen,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Rollout {
    /// Whether each minion that has been seen is current.
    pub complete: bool,
    pub counts: Counts,
    /// The failing minions, and then those that are behind, unseen and current. Each of these is sorted by id.
    pub minions: Vec<RolloutMinion>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = RolloutCounts)]
pub struct Counts {
    pub current: usize,
    pub behind: usize,
    pub failing: usize,
    pub unseen: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RolloutMinion {
    pub id: String,
    pub state: State,
    /// RFC 3339. Since when it has held its current pillar, or has not. Null if it has not been seen.
    pub since: Option<String>,
    /// RFC 3339. When it last asked for its pillar. Null if it has not been seen.
    pub last_seen: Option<String>,
    /// Null unless it is failing.
    pub failure: Option<RolloutFailure>,
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct RolloutFailure {
    pub file: Option<String>,
    pub line: Option<u32>,
    /// What is wrong, and what to do. It holds no value.
    pub cause: String,
    /// The commit that the file is served from. Null unless it is in git.
    pub commit: Option<String>,
}

impl Rollout {
    /// Lists at most `limit` minions of each state, and counts them all.
    pub fn of(minions: &[MinionState], limit: usize) -> Self {
        let states = minions.iter().map(|minion| (minion.state.into(), minion.last_seen.is_some()));
        let with_state = |state| minions.iter().filter(move |minion| minion.state == state).take(limit);
        let order =
            [RolloutState::Failing, RolloutState::Behind, RolloutState::Unseen, RolloutState::Current];
        Self {
            minions: order.into_iter().flat_map(with_state).map_into().collect(),
            ..Self::counting(states)
        }
    }

    /// Takes each minion's state, and whether it has been seen.
    fn counting(states: impl Iterator<Item = (State, bool)>) -> Self {
        let (mut counts, mut complete) = (Counts::default(), true);
        for (state, is_seen) in states {
            complete &= state == State::Current || !is_seen;
            match state {
                State::Current => counts.current += 1,
                State::Behind => counts.behind += 1,
                State::Failing => counts.failing += 1,
                State::Unseen => counts.unseen += 1,
            }
        }
        Self { complete, counts, minions: Vec::new() }
    }

    /// A server forgets whom it has seen when it restarts. This puts back the minions that were not current in an
    /// `earlier` answer and are unseen in this one, and says whether there were any. Both must list all minions.
    pub fn keep_awaited_from(&mut self, earlier: &Self) -> bool {
        let is_awaited =
            |minion: &&RolloutMinion| minion.state != State::Current && minion.last_seen.is_some();
        let awaited: HashMap<_, _> =
            earlier.minions.iter().filter(is_awaited).map(|it| (&it.id, it)).collect();
        let mut has_lost_any = false;
        for minion in self.minions.iter_mut().filter(|minion| minion.last_seen.is_none()) {
            let Some(known) = awaited.get(&minion.id) else { continue };
            minion.state = if minion.failure.is_some() { State::Failing } else { State::Behind };
            (minion.since, minion.last_seen) = (known.since.clone(), known.last_seen.clone());
            has_lost_any = true;
        }
        let states = self.minions.iter().map(|minion| (minion.state, minion.last_seen.is_some()));
        Self { complete: self.complete, counts: self.counts, .. } = Self::counting(states);
        has_lost_any
    }

    pub fn with_state(&self, state: State) -> impl Iterator<Item = &RolloutMinion> {
        self.minions.iter().filter(move |minion| minion.state == state)
    }
}

impl From<RolloutState> for State {
    fn from(state: RolloutState) -> Self {
        match state {
            RolloutState::Current => Self::Current,
            RolloutState::Behind => Self::Behind,
            RolloutState::Failing => Self::Failing,
            RolloutState::Unseen => Self::Unseen,
        }
    }
}

impl From<&MinionState> for RolloutMinion {
    fn from(minion: &MinionState) -> Self {
        Self {
            id: minion.id.as_text().to_string(),
            state: minion.state.into(),
            since: minion.since.map(timestamp),
            last_seen: minion.last_seen.map(timestamp),
            failure: minion.failure.as_ref().map(|failure| RolloutFailure {
                file: failure.cause.file.as_ref().map(ToString::to_string),
                line: failure.cause.line,
                cause: failure.cause.cause_without_values(),
                commit: failure.commit.as_deref().map(Into::into),
            }),
        }
    }
}

/// Formats a time as RFC 3339, in whole seconds.
pub fn timestamp(time: SystemTime) -> String {
    // humantime panics for a time before 1970.
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string()
}
