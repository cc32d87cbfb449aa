//! The last webhooks of each repository, and which of them are news to a mirror.

use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// As many as `store.lua` keeps.
const KEPT_HOOKS: usize = 16;
/// Past this, one push to any ref stands in for them all.
const MAX_PUSHES: usize = 100;
/// A remote that lags has had time to catch up with a hook this old.
const RECENT: Duration = Duration::from_secs(60);

/// What a webhook says has changed. It only says where to look.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Push {
    /// Such as `refs/heads/main`; empty for any ref.
    pub full_name: String,
    pub before: Option<String>,
    /// All zeros if the ref was deleted.
    pub after: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    /// Random, so that it is never taken for one from before Valkey lost its data.
    mark: String,
    /// In seconds since 1970.
    time: u64,
    pushes: Vec<Push>,
}

#[derive(Default)]
pub struct Hooks {
    /// Stands as the mark of each repository before its first hook.
    pub epoch: String,
    /// Oldest first.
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
        Self { mark: random_id(), time: now(), pushes }
    }

    /// One hook that says what both do.
    pub fn followed_by(&self, pushes: &[Push]) -> Self {
        Self::new(&[&self.pushes, pushes].concat())
    }

    pub fn to_line(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// One that cannot be read is a push to any ref.
    pub fn from_line(line: &str) -> Self {
        serde_json::from_str(line).unwrap_or_else(|_| Self::new(&[Push::default()]))
    }
}

impl Hooks {
    /// The latest mark and the pushes since `heard`, unless that is the latest.
    pub fn since(&self, repository: &str, heard: &str) -> Option<(String, Vec<Push>)> {
        let hooks = self.by_repository.get(repository).map_or(&[][..], Vec::as_slice);
        let latest = hooks.last().map_or(&self.epoch, |hook| &hook.mark);
        if latest == heard || self.epoch.is_empty() {
            return None;
        }
        let has_all = heard == self.epoch && hooks.len() < KEPT_HOOKS;
        let first_unheard = hooks.iter().position(|hook| hook.mark == heard).map(|at| at + 1);
        let pushes = match first_unheard.or(has_all.then_some(0)) {
            Some(first) => hooks[first..].iter().flat_map(|hook| hook.pushes.clone()).collect(),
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

    /// The refs that are news after `heard`. Hook N has the mark and the ref N, and only the last is recent.
    fn news(count: usize, heard: &str) -> Option<Vec<String>> {
        let hook = |n: usize| Hook {
            mark: n.to_string(),
            time: if n == count { now() } else { 0 },
            pushes: vec![Push { full_name: n.to_string(), ..Push::default() }],
        };
        let by_repository = HashMap::from_iter([("site".into(), (1..=count).map(hook).collect())]);
        let (_, pushes) = Hooks { epoch: "era".into(), by_repository }.since("site", heard)?;
        Some(pushes.into_iter().map(|push| push.full_name).collect())
    }

    #[test]
    fn a_mirror_hears_of_each_push_that_it_missed() {
        assert_eq!((news(0, "era"), news(3, "3")), (None, None));
        assert_eq!(news(3, "1").unwrap(), ["2", "3"]);
        assert_eq!(news(2, "era").unwrap(), ["1", "2"]);
    }

    #[test]
    fn any_ref_may_have_moved_when_hooks_may_be_missing() {
        assert_eq!(news(0, "an earlier era").unwrap(), [""]);
        assert_eq!(news(3, "an earlier era").unwrap(), ["3", ""]);
        assert_eq!(news(KEPT_HOOKS, "era").unwrap(), ["16", ""]);
    }
}
