//! A cache of things that were made from files, and that go soon after those files do.

use std::sync::Weak;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::cache;
use crate::cache::SizedCache;
use crate::value::Fingerprint;

const MIN_BYTES_BETWEEN_SWEEPS: u64 = 256 << 10;

pub struct FileScopedCache<T> {
    items: SizedCache<Fingerprint, T>,
    added_bytes: AtomicU64,
}

pub trait CacheItem: Clone + Send + Sync + 'static {
    /// About the memory that it takes.
    fn bytes(&self) -> u32;
    /// Those of its files.
    fn liveness_tokens(&self) -> &[Weak<()>];
}

impl<T: CacheItem> FileScopedCache<T> {
    pub fn new(max_bytes: u64) -> Self {
        let items = cache::sized(max_bytes, |_, item: &T| item.bytes() as usize);
        Self { items, added_bytes: AtomicU64::new(0) }
    }

    pub fn get(&self, key: &Fingerprint) -> Option<T> {
        self.items.get(key)
    }

    /// Sweeps each time it has grown by a quarter, so the cost for each item stays the same.
    pub fn insert(&self, key: Fingerprint, item: T) {
        let added = self.added_bytes.fetch_add(item.bytes().into(), Relaxed);
        self.items.insert(key, item);
        if added > MIN_BYTES_BETWEEN_SWEEPS.max(self.items.weight() / 4) {
            self.added_bytes.store(0, Relaxed);
            self.items.retain(|_, item| item.liveness_tokens().iter().all(|file| file.strong_count() > 0));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    impl CacheItem for Weak<()> {
        fn bytes(&self) -> u32 {
            100 << 10
        }

        fn liveness_tokens(&self) -> &[Weak<()>] {
            std::slice::from_ref(self)
        }
    }

    #[test]
    fn what_was_made_from_old_versions_does_not_pile_up() {
        let (cache, kept) = (FileScopedCache::new(1 << 30), Arc::new(()));
        cache.insert(Fingerprint::of("kept"), Arc::downgrade(&kept));
        (0..1000).for_each(|version| cache.insert(Fingerprint::of(version), Arc::downgrade(&Arc::new(()))));
        assert!(cache.get(&Fingerprint::of("kept")).is_some() && cache.items.len() < 20);
    }
}
