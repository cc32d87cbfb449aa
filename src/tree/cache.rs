//! A cache for things that were made from files, such as renders. An item is dropped soon after one of its files has
//! left every snapshot, so that the results for old versions do not pile up.
//!
//! Each version of a file owns a liveness token, and an item holds weak references to the tokens of its files. An
//! occasional sweep removes the items that have a dead one.

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::cache;
use crate::cache::SizedCache;
use crate::value::Fingerprint;

const MIN_BYTES_BETWEEN_SWEEPS: u64 = 256 << 10;

pub struct FileScopedCache<T> {
    items: SizedCache<Fingerprint, T>,
    /// How much has been inserted since the last sweep.
    added_bytes: AtomicU64,
}

pub trait CacheItem: Clone + Send + Sync + 'static {
    /// Roughly how much memory the item takes.
    fn bytes(&self) -> u32;
    /// Whether all that the item was made from still exists, as the liveness tokens of its files tell.
    fn is_alive(&self) -> bool;
}

impl<T: CacheItem> FileScopedCache<T> {
    pub fn new(max_bytes: u64) -> Self {
        let items = cache::sized(max_bytes, |_, item: &T| item.bytes() as usize);
        Self { items, added_bytes: AtomicU64::new(0) }
    }

    pub fn get(&self, key: &Fingerprint) -> Option<T> {
        self.items.get(key)
    }

    /// Inserts an item. The cache is swept each time that a quarter of its size has been added, so the average cost
    /// of an insert does not grow with the cache.
    pub fn insert(&self, key: Fingerprint, item: T) {
        let bytes = item.bytes();
        self.items.insert(key, item);
        self.sweep_if_due(bytes);
    }

    /// Inserts an item unless another thread has just done so, and gives the one that is in the cache.
    pub fn get_or_insert(&self, key: Fingerprint, item: T) -> T {
        let bytes = item.bytes();
        let Ok(kept) = self.items.get_or_insert_with(&key, || Ok::<_, Infallible>(item));
        self.sweep_if_due(bytes);
        kept
    }

    fn sweep_if_due(&self, new_bytes: u32) {
        let added = self.added_bytes.fetch_add(new_bytes.into(), Relaxed) + u64::from(new_bytes);
        if added > MIN_BYTES_BETWEEN_SWEEPS.max(self.items.weight() / 4) {
            self.added_bytes.store(0, Relaxed);
            self.items.retain(|_, item| item.is_alive());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Weak};

    use super::*;

    impl CacheItem for Weak<()> {
        fn bytes(&self) -> u32 {
            100 << 10
        }

        fn is_alive(&self) -> bool {
            self.strong_count() > 0
        }
    }

    #[test]
    fn what_was_made_from_old_versions_does_not_pile_up() {
        let cache = FileScopedCache::new(1 << 30);
        let kept = Arc::new(());
        cache.insert(Fingerprint::of("kept"), Arc::downgrade(&kept));
        for version in 0..1000 {
            cache.insert(Fingerprint::of(version), Arc::downgrade(&Arc::new(())));
        }
        assert!(cache.get(&Fingerprint::of("kept")).is_some() && cache.items.len() < 20);
    }
}
