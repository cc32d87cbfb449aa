//! The webhooks that replicas share through Valkey.
//!
//! A forge sends a webhook to one replica, and all of them have to wait for its push. So Valkey keeps the last
//! hooks of each repository, and each remote remembers the id of the last one that it has applied. If that id is
//! no longer among them, hooks may have been missed, and the remote assumes that any ref has moved.

use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// How many hooks Valkey keeps for each repository. This must equal `KEPT_HOOKS` in `store.lua`.
const KEPT_HOOKS: usize = 16;
/// A hook with more pushes than this is stored as a single push to any ref.
const MAX_PUSHES: usize = 100;
/// A remote that lags behind its forge has had time to receive the pushes of a hook that is older than this.
const RECENT: Duration = Duration::from_secs(60);

/// A change of one ref, as a webhook announces it. It only tells reads what to wait for. What is served always
/// comes from a fetch.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Push {
    /// The ref's name, such as `refs/heads/main`. An empty name stands for any ref.
    pub full_name: String,
    pub before: Option<String>,
    /// All zeros if the ref was deleted.
    pub after: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// The id is random, so that it is never taken for one from before Valkey lost its data.
    #[serde(rename = "mark")]
    id: String,
    /// In seconds since 1970.
    time: u64,
    pushes: Vec<Push>,
}

#[derive(Default)]
pub struct Hooks {
    /// Identifies the data in Valkey, and serves as each repository's last hook id until it has had a hook.
    pub epoch: String,
    /// Each repository's hooks, oldest first.
    pub by_repository: HashMap<String, Vec<Hook>>,
}

pub fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Hook {
    pub fn new(pushes: &[Push]) -> Self {
        let pushes = if pushes.len() > MAX_PUSHES { vec![Push::default()] } else { pushes.to_vec() };
        Self { id: random_id(), time: now(), pushes }
    }

    /// A new hook with the pushes of this one, and then `pushes`.
    pub fn with_more_pushes(&self, pushes: &[Push]) -> Self {
        Self::new(&[&self.pushes, pushes].concat())
    }

    pub fn to_line(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// A line that cannot be parsed counts as a push to any ref, so that no push is missed.
    pub fn from_line(line: &str) -> Self {
        serde_json::from_str(line).unwrap_or_else(|_| Self::new(&[Push::default()]))
    }
}

impl Hooks {
    /// Returns the id of the repository's latest hook and the pushes that came after the hook `last_applied`, or
    /// `None` if there is nothing new.
    pub fn since(&self, repository: &str, last_applied: &str) -> Option<(String, Vec<Push>)> {
        let hooks = self.by_repository.get(repository).map_or(&[][..], Vec::as_slice);
        let latest = hooks.last().map_or(&self.epoch, |hook| &hook.id);
        if latest == last_applied || self.epoch.is_empty() {
            return None;
        }
        let has_all = last_applied == self.epoch && hooks.len() < KEPT_HOOKS;
        let first_new = hooks.iter().position(|hook| hook.id == last_applied).map(|index| index + 1);
        let pushes = match first_new.or(has_all.then_some(0)) {
            Some(first) => hooks[first..].iter().flat_map(|hook| hook.pushes.clone()).collect(),
            // Hooks may have been missed, so any ref may have moved. Recent pushes are still listed, because the
            // remote may not have their commits yet.
            None => {
                let recent = hooks.iter().filter(|hook| now().saturating_sub(hook.time) <= RECENT.as_secs());
                recent.flat_map(|hook| hook.pushes.clone()).chain([Push::default()]).collect()
            }
        };
        Some((latest.clone(), pushes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The refs that were pushed after `last_applied`. Hook N has the id and the ref N, and only the last is recent.
    fn new_refs(count: usize, last_applied: &str) -> Option<Vec<String>> {
        let hook = |n: usize| Hook {
            id: n.to_string(),
            time: if n == count { now() } else { 0 },
            pushes: vec![Push { full_name: n.to_string(), ..Push::default() }],
        };
        let by_repository = HashMap::from_iter([("site".into(), (1..=count).map(hook).collect())]);
        let (_, pushes) = Hooks { epoch: "epoch".into(), by_repository }.since("site", last_applied)?;
        Some(pushes.into_iter().map(|push| push.full_name).collect())
    }

    #[test]
    fn a_mirror_gets_each_push_that_it_missed() {
        assert_eq!(new_refs(0, "epoch"), None);
        assert_eq!(new_refs(3, "3"), None);
        assert_eq!(new_refs(3, "1").unwrap(), ["2", "3"]);
        assert_eq!(new_refs(2, "epoch").unwrap(), ["1", "2"]);
    }

    #[test]
    fn any_ref_may_have_moved_when_hooks_may_be_missing() {
        assert_eq!(new_refs(0, "an earlier epoch").unwrap(), [""]);
        assert_eq!(new_refs(3, "an earlier epoch").unwrap(), ["3", ""]);
        assert_eq!(new_refs(KEPT_HOOKS, "epoch").unwrap(), ["16", ""]);
    }
}
