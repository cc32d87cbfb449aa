//! Tells those who follow the whole fleet whose pillar has changed.

use std::sync::{Arc, Weak};

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Fleet, MinionId};

#[derive(Default)]
pub(super) struct Followers(Mutex<Vec<Weak<Follower>>>);

/// One who is slow misses nothing, and hears of each minion once.
#[derive(Default)]
pub struct Follower {
    changed: Mutex<IndexSet<MinionId>>,
    bell: Notify,
}

impl Follower {
    pub async fn hear(&self) {
        self.bell.notified().await;
    }

    pub fn take_changed(&self) -> IndexSet<MinionId> {
        std::mem::take(&mut self.changed.lock())
    }
}

impl Followers {
    pub fn exist(&self) -> bool {
        self.0.lock().iter().any(|follower| follower.strong_count() > 0)
    }

    pub fn tell(&self, id: &MinionId) {
        for follower in self.0.lock().iter().filter_map(Weak::upgrade) {
            follower.changed.lock().insert(id.clone());
            follower.bell.notify_one();
        }
    }
}

impl Fleet {
    /// Hears of each change that is made after this call, and of no earlier one.
    pub fn follow(&self) -> Arc<Follower> {
        _ = self.catch_up();
        // A change shows only beside the pillar from before it.
        let snapshot = self.configured();
        self.all_requests(&snapshot).iter().for_each(|request| drop(self.revisit(request, &snapshot)));
        let (follower, mut followers) = (Arc::default(), self.pillars.followers.0.lock());
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&follower));
        follower
    }
}
