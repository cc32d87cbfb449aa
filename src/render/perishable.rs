//! A cache of things that were made from files, and that go soon after those files do.

use std::sync::Weak;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use crate::value::Fingerprint;

const MIN_BYTES_BETWEEN_SWEEPS: u64 = 256 << 10;

pub struct Perishable<T> {
    items: Cache<Fingerprint, T, foldhash::fast::RandomState>,
    added_bytes: AtomicU64,
}

pub trait Item: Clone + Send + Sync + 'static {
    /// About the memory that it takes.
    fn bytes(&self) -> u32;
    /// Those of its files.
    fn lifelines(&self) -> &[Weak<()>];
}

impl<T: Item> Perishable<T> {
    pub fn new(max_bytes: u64) -> Self {
        let items = Cache::builder().max_capacity(max_bytes).weigher(|_, item: &T| item.bytes());
        // What is new must get in, however popular the old was.
        let items = items.eviction_policy(EvictionPolicy::lru()).build_with_hasher(Default::default());
        Self { items, added_bytes: AtomicU64::new(0) }
    }

    pub fn get(&self, key: &Fingerprint) -> Option<T> {
        self.items.get(key)
    }

    /// Sweeps each time it has grown by a quarter, so the cost for each item stays the same.
    pub fn insert(&self, key: Fingerprint, item: T) {
        let added = self.added_bytes.fetch_add(item.bytes().into(), Relaxed);
        self.items.insert(key, item);
        if added > MIN_BYTES_BETWEEN_SWEEPS.max(self.items.weighted_size() / 4) {
            self.added_bytes.store(0, Relaxed);
            let is_orphan = |item: &T| item.lifelines().iter().any(|file| file.strong_count() == 0);
            self.items
                .iter()
                .filter(|(_, item)| is_orphan(item))
                .for_each(|(key, _)| self.items.invalidate(&*key));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    impl Item for Weak<()> {
        fn bytes(&self) -> u32 {
            100 << 10
        }

        fn lifelines(&self) -> &[Weak<()>] {
            std::slice::from_ref(self)
        }
    }

    #[test]
    fn what_was_made_from_old_versions_does_not_pile_up() {
        let (cache, kept) = (Perishable::new(u64::MAX), Arc::new(()));
        cache.insert(Fingerprint::of("kept"), Arc::downgrade(&kept));
        (0..1000).for_each(|version| cache.insert(Fingerprint::of(version), Arc::downgrade(&Arc::new(()))));
        assert!(cache.get(&Fingerprint::of("kept")).is_some() && cache.items.iter().count() < 20);
    }
}
