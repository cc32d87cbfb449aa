//! The pushes that webhooks have announced and that no fetch has brought yet.
//!
//! One fetch after the webhook is not always enough, because a forge may serve it from a copy that lags. So a push
//! stays pending until a fetch shows its commit, or a later one, and the remote is fetched again until then.
//!
//! The commit may also never arrive. Once the remote has answered without it for [`LAG_LIMIT`], reads stop waiting.
//! A fetch that fails does not end the wait.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Push;
use crate::compiler::keys::could_name_commit;

/// How long reads wait for a commit that the remote does not have. It may be a lagging copy, but a
/// force push can also have made that commit unreachable for good.
const LAG_LIMIT: Duration = Duration::from_secs(5);
/// While a ref is still at the commit from before the push, the remote is fetched more often for this long.
const RETRY_LIMIT: Duration = Duration::from_secs(300);
const MAX_PENDING_PUSHES: usize = 1000;

#[derive(Clone)]
struct PendingPush {
    ticket: u64,
    push: Push,
    /// When this push was first announced, so that a repeated hook does not make reads wait again.
    announced_at: Instant,
    /// This becomes false after [`LAG_LIMIT`].
    blocks_reads: bool,
}

#[derive(Clone, Default)]
pub struct PendingPushes {
    pushes: Vec<PendingPush>,
    /// Recently announced pushes, fetched or not. Forges deliver hooks late, twice and out of order, so a new hook
    /// is compared with these.
    recent: VecDeque<PendingPush>,
}

/// What one fetch means for the pushes that were pending when it started. Each is named by its ticket.
#[derive(Default)]
pub struct FetchOutcome {
    /// These have arrived, or are no longer expected to.
    finished: Vec<u64>,
    /// Reads stop waiting for these, but the remote is still fetched for them.
    given_up: Vec<u64>,
}

impl PendingPushes {
    pub fn add(&mut self, mut push: Push, ticket: u64) {
        // A flood of hooks must not fill the memory, so one push to any ref replaces them all.
        if self.pushes.len() == MAX_PENDING_PUSHES {
            self.pushes = Vec::new();
            push = Push::default();
        }
        let first = self.recent.iter().find(|earlier| earlier.push == push && push.before.is_some());
        let pending = PendingPush {
            ticket,
            announced_at: first.map_or_else(Instant::now, |first| first.announced_at),
            push,
            blocks_reads: true,
        };
        self.recent.drain(..self.recent.len().saturating_sub(MAX_PENDING_PUSHES));
        self.recent.push_back(pending.clone());
        self.pushes.push(pending);
    }

    pub fn is_empty(&self) -> bool {
        self.pushes.is_empty()
    }

    /// The refs that reads wait for.
    pub fn awaited(&self) -> impl Iterator<Item = &str> {
        self.pushes
            .iter()
            .filter(|pending| pending.blocks_reads)
            .map(|pending| pending.push.full_name.as_str())
    }

    pub fn last_awaited(&self) -> Option<u64> {
        self.pushes.iter().filter(|pending| pending.blocks_reads).map(|pending| pending.ticket).max()
    }

    /// The tickets of the pushes that a read of these branches or tags waits for.
    pub fn tickets_blocking(&self, branches: &[&str]) -> impl Iterator<Item = u64> {
        // A commit can arrive with a push to any ref.
        let reads_any_ref = branches.iter().any(|name| could_name_commit(name));
        let is_read = move |full_name: &str| {
            let name = full_name.strip_prefix("refs/heads/").or(full_name.strip_prefix("refs/tags/"));
            reads_any_ref || full_name.is_empty() || name.is_some_and(|name| branches.contains(&name))
        };
        self.pushes
            .iter()
            .filter(move |pending| pending.blocks_reads && is_read(&pending.push.full_name))
            .map(|pending| pending.ticket)
    }

    /// How soon to fetch again while pushes are pending. The delay grows with the age of the newest one.
    pub fn retry_delay(&self) -> Option<Duration> {
        self.pushes
            .iter()
            .map(|pending| (pending.announced_at.elapsed() / 5).max(Duration::from_millis(100)))
            .min()
    }

    /// Decides which of the pushes have arrived, given the refs of a fetch that started after they were announced.
    pub fn assess(
        &self,
        tip_of: impl Fn(&str) -> Option<String>,
        is_ancestor: impl Fn(&str, &str) -> bool,
    ) -> FetchOutcome {
        let mut outcome = FetchOutcome::default();
        for pending in &self.pushes {
            let tip = tip_of(&pending.push.full_name);
            let age = pending.announced_at.elapsed();
            let has_not_moved = tip.is_some() && tip == pending.push.before;
            let time_limit = if has_not_moved { RETRY_LIMIT } else { LAG_LIMIT };
            if age > time_limit || self.has_arrived(pending, tip.as_deref(), &is_ancestor) {
                outcome.finished.push(pending.ticket);
            } else if age > LAG_LIMIT {
                outcome.given_up.push(pending.ticket);
            }
        }
        outcome
    }

    /// Returns whether reads have just stopped waiting for a push that has not arrived.
    pub fn apply_outcome(&mut self, outcome: &FetchOutcome) -> bool {
        self.pushes.retain(|pending| !outcome.finished.contains(&pending.ticket));
        let mut has_given_up = false;
        for pending in &mut self.pushes {
            if pending.blocks_reads && outcome.given_up.contains(&pending.ticket) {
                pending.blocks_reads = false;
                has_given_up = true;
            }
        }
        has_given_up
    }

    /// Whether a ref that is now at `tip` has received the push. `tip` is `None` if the ref does not exist.
    fn has_arrived(
        &self,
        pending: &PendingPush,
        tip: Option<&str>,
        is_ancestor: impl Fn(&str, &str) -> bool,
    ) -> bool {
        // If the hook names no commit, any fetch that started after it will do.
        let Some(after) = pending.push.after.as_deref() else { return true };
        let is_at =
            |commit: &str| tip.map_or_else(|| commit.bytes().all(|digit| digit == b'0'), |tip| tip == commit);
        let has_replaced_it = |other: &PendingPush| {
            let is_later = other.ticket > pending.ticket || other.push.before.as_deref() == Some(after);
            is_later
                && other.push.full_name == pending.push.full_name
                && other.push.after.as_deref().is_some_and(is_at)
        };
        if is_at(after) {
            return true;
        }
        // This comes before the test of ancestry, because a push that rewinds a branch names an ancestor of the
        // old tip.
        if pending.push.before.as_deref().is_some_and(is_at) {
            return false;
        }
        self.recent.iter().any(has_replaced_it) || tip.is_some_and(|tip| is_ancestor(after, tip))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tickets still awaited after these hooks, when the remote is at `tip`. Letters are commits,
    /// each the parent of the next.
    fn awaited(hooks: &[(&str, &str)], tip: &str) -> Vec<u64> {
        let mut pending_pushes = PendingPushes::default();
        for (ticket, (before, after)) in (1..).zip(hooks) {
            pending_pushes.add(
                Push {
                    full_name: "refs/heads/main".into(),
                    before: Some((*before).into()),
                    after: Some((*after).into()),
                },
                ticket,
            );
        }
        let is_ancestor =
            |earlier: &str, later: &str| earlier.len() == 1 && later.len() == 1 && earlier < later;
        pending_pushes.apply_outcome(&pending_pushes.assess(|_| Some(tip.into()), is_ancestor));
        pending_pushes.tickets_blocking(&["main"]).collect()
    }

    #[test]
    fn a_late_hook_does_not_cancel_the_wait_for_a_newer_push() {
        assert_eq!(awaited(&[("b", "c"), ("a", "b")], "b"), [1]);
        assert!(awaited(&[("b", "c"), ("a", "b")], "c").is_empty());
    }

    #[test]
    fn a_commit_that_a_known_force_push_replaced_is_not_waited_for() {
        assert!(awaited(&[("a", "b"), ("b", "forced")], "forced").is_empty());
        assert!(awaited(&[("b", "forced"), ("a", "b")], "forced").is_empty());
    }

    #[test]
    fn a_rewind_is_waited_for_although_its_commit_is_in_the_history() {
        assert_eq!(awaited(&[("c", "a")], "c"), [1]);
    }
}
