//! `rollout`: which minions hold their current pillar, as the server sends it and the command reads it. The service
//! works out the states.

use std::time::SystemTime;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::service::{MinionState, RolloutState};

/// `current` if the minion has sent the ETag of its current pillar, and `behind` if it has not. `failing` if that pillar
/// is refused. `unseen` if it has not asked since the server started.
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

#[derive(Default, Serialize, Deserialize, ToSchema)]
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
        use RolloutState::{Behind, Current, Failing, Unseen};
        let with_state = |state| minions.iter().filter(move |minion| minion.state == state);
        let [current, behind, failing, unseen] = RolloutState::ALL.map(|state| with_state(state).count());
        let listed =
            [Failing, Behind, Unseen, Current].into_iter().flat_map(|state| with_state(state).take(limit));
        Self {
            complete: minions.iter().all(|minion| minion.state == Current || minion.last_seen.is_none()),
            counts: Counts { current, behind, failing, unseen },
            minions: listed.map_into().collect(),
        }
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
