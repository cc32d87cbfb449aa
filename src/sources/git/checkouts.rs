//! The branches of one fetch whose files are in memory. Each is read when it is first asked for, since `__env__` can
//! name any of thousands, and is dropped once nobody has asked for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::commit::Checkout;
use crate::compiler::keys::TreeSpec;

/// Reading a branch again costs only its difference from another, so it need not be kept for long.
const MAX_IDLE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub(super) struct Checkouts {
    /// Each checkout, and when it was last asked for.
    pub kept: HashMap<TreeSpec, (Arc<Checkout>, Instant)>,
    /// A cached pillar may still be from one of these, and so is affected by a push to it.
    pub dropped: HashSet<TreeSpec>,
}

impl Checkouts {
    pub fn get(&mut self, spec: &TreeSpec) -> Option<Arc<Checkout>> {
        let (checkout, last_used) = self.kept.get_mut(spec)?;
        *last_used = Instant::now();
        Some(checkout.clone())
    }

    /// Keeps a checkout unless another thread has just read the same one, and gives the one that is kept.
    pub fn insert(&mut self, spec: &TreeSpec, checkout: Checkout) -> Arc<Checkout> {
        self.dropped.remove(spec);
        self.kept.entry(spec.clone()).or_insert((Arc::new(checkout), Instant::now())).0.clone()
    }

    /// The last used checkout of the same folder, which probably has most of the same files.
    pub fn most_like(&self, spec: &TreeSpec) -> Option<Arc<Checkout>> {
        let alike = self.kept.iter().filter(|(other, _)| is_same_folder(spec, other));
        alike.max_by_key(|(_, (_, last_used))| last_used).map(|(_, (checkout, _))| checkout.clone())
    }

    /// Drops what has been idle for too long, except for the last used checkout of each folder, from which the others
    /// can be read again quickly.
    pub fn drop_idle(&mut self, now: Instant) {
        let mut latest = HashMap::<(String, String), Instant>::default();
        let folder = |spec: &TreeSpec| (spec.root.clone(), spec.mountpoint.clone());
        for (spec, &(_, last_used)) in &self.kept {
            latest.entry(folder(spec)).and_modify(|it| *it = last_used.max(*it)).or_insert(last_used);
        }
        let idle = self.kept.extract_if(|spec, &mut (_, last_used)| {
            now.saturating_duration_since(last_used) > MAX_IDLE && last_used < latest[&folder(spec)]
        });
        self.dropped.extend(idle.map(|(spec, _)| spec));
    }
}

fn is_same_folder(a: &TreeSpec, b: &TreeSpec) -> bool {
    a.root == b.root && a.mountpoint == b.mountpoint
}
