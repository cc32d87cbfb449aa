//! Pushes that hooks have announced and that no fetch has brought yet.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Push;
use crate::compiler::keys::could_name_commit;

/// How long reads wait for a commit that the remote does not have. It may be a lagging copy, but a
/// force push can also have made that commit unreachable for good.
const LAG_LIMIT: Duration = Duration::from_secs(5);
/// How long a remote that plainly lags is still asked more often than it is polled.
const CHASE_LIMIT: Duration = Duration::from_secs(300);
const MAX_PENDING_PUSHES: usize = 1000;

#[derive(Clone)]
struct PendingPush {
    ticket: u64,
    push: Push,
    /// When this push was first heard of, so that a repeated hook does not make reads wait again.
    announced_at: Instant,
    holds_reads: bool,
}

#[derive(Clone, Default)]
pub struct PendingPushes {
    open: Vec<PendingPush>,
    /// The latest, paid or not. Hooks come late, twice and out of order.
    heard: VecDeque<PendingPush>,
}

/// What one fetch means for the debts that it covers, by ticket.
#[derive(Default)]
pub struct FetchOutcome {
    fetched: Vec<u64>,
    given_up: Vec<u64>,
}

impl PendingPushes {
    pub fn add(&mut self, mut push: Push, ticket: u64) {
        // A flood of hooks must not fill the memory. One debt for any ref stands in for them all.
        if self.open.len() == MAX_PENDING_PUSHES {
            (self.open, push) = (Vec::new(), Push::default());
        }
        let first = self.heard.iter().find(|heard| heard.push == push && push.before.is_some());
        let pending = PendingPush {
            ticket,
            announced_at: first.map_or_else(Instant::now, |first| first.announced_at),
            push,
            holds_reads: true,
        };
        self.heard.drain(..self.heard.len().saturating_sub(MAX_PENDING_PUSHES));
        self.heard.push_back(pending.clone());
        self.open.push(pending);
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// The refs that reads wait for.
    pub fn awaited(&self) -> impl Iterator<Item = &str> {
        self.open.iter().filter(|pending| pending.holds_reads).map(|pending| pending.push.full_name.as_str())
    }

    pub fn last_awaited(&self) -> Option<u64> {
        self.open.iter().filter(|pending| pending.holds_reads).map(|pending| pending.ticket).max()
    }

    /// The tickets of the debts that a read of these branches or tags waits for.
    pub fn holding(&self, branches: &[&str]) -> impl Iterator<Item = u64> {
        // A commit can arrive with a push to any ref.
        let reads_any_ref = branches.iter().any(|name| could_name_commit(name));
        let is_read = move |full_name: &str| {
            let name = full_name.strip_prefix("refs/heads/").or(full_name.strip_prefix("refs/tags/"));
            reads_any_ref || full_name.is_empty() || name.is_some_and(|name| branches.contains(&name))
        };
        self.open
            .iter()
            .filter(move |pending| pending.holds_reads && is_read(&pending.push.full_name))
            .map(|pending| pending.ticket)
    }

    /// How soon to fetch again for a remote that lags. It grows with the lag.
    pub fn pause(&self) -> Option<Duration> {
        self.open
            .iter()
            .map(|pending| (pending.announced_at.elapsed() / 5).max(Duration::from_millis(100)))
            .min()
    }

    /// Judges these debts by a fetch that started after them.
    pub fn assess(
        &self,
        tip_of: impl Fn(&str) -> Option<String>,
        is_ancestor: impl Fn(&str, &str) -> bool,
    ) -> FetchOutcome {
        let mut outcome = FetchOutcome::default();
        for pending in &self.open {
            let (tip, age) = (tip_of(&pending.push.full_name), pending.announced_at.elapsed());
            let has_not_moved = tip.is_some() && tip == pending.push.before;
            let waits_no_longer = age > if has_not_moved { CHASE_LIMIT } else { LAG_LIMIT };
            if waits_no_longer || self.has_arrived(pending, tip.as_deref(), &is_ancestor) {
                outcome.fetched.push(pending.ticket);
            } else if age > LAG_LIMIT {
                outcome.given_up.push(pending.ticket);
            }
        }
        outcome
    }

    /// Says whether reads have just stopped waiting for a push that has not arrived.
    pub fn settle(&mut self, outcome: &FetchOutcome) -> bool {
        self.open.retain(|pending| !outcome.fetched.contains(&pending.ticket));
        let given_up = self.open.iter_mut().filter(|pending| outcome.given_up.contains(&pending.ticket));
        given_up.map(|pending| std::mem::take(&mut pending.holds_reads)).filter(|held| *held).count() > 0
    }

    fn has_arrived(
        &self,
        pending: &PendingPush,
        tip: Option<&str>,
        is_ancestor: impl Fn(&str, &str) -> bool,
    ) -> bool {
        let Some(after) = pending.push.after.as_deref() else { return true };
        let is_at =
            |commit: &str| tip.map_or_else(|| commit.bytes().all(|digit| digit == b'0'), |tip| tip == commit);
        let has_replaced_it = |other: &PendingPush| {
            let is_later = other.ticket > pending.ticket || other.push.before.as_deref() == Some(after);
            is_later
                && other.push.full_name == pending.push.full_name
                && other.push.after.as_deref().is_some_and(is_at)
        };
        is_at(after)
            || !pending.push.before.as_deref().is_some_and(is_at)
                && (self.heard.iter().any(has_replaced_it) || tip.is_some_and(|tip| is_ancestor(after, tip)))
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
        pending_pushes.settle(&pending_pushes.assess(|_| Some(tip.into()), is_ancestor));
        pending_pushes.holding(&["main"]).collect()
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
