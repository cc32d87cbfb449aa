//! A concurrent cache that is bounded by the memory of its items, and not by their number.

use std::hash::Hash;

use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

pub type SizedCache<K, V> = Cache<K, V, SizeOf<K, V>>;

/// Gives about the bytes that an item takes.
#[derive(Clone)]
pub struct SizeOf<K, V>(fn(&K, &V) -> usize);

impl<K, V> Weighter<K, V> for SizeOf<K, V> {
    fn weight(&self, key: &K, value: &V) -> u64 {
        self.0(key, value) as u64
    }
}

pub fn sized<K: Clone + Eq + Hash, V: Clone>(
    max_bytes: u64,
    size_of: fn(&K, &V) -> usize,
) -> SizedCache<K, V> {
    // The cache has one shard, because an item that is larger than its shard is never kept.
    let options =
        OptionsBuilder::new().shards(1).estimated_items_capacity(10_000).weight_capacity(max_bytes).build();
    let options = options.expect("both capacities are set");
    Cache::with_options(options, SizeOf(size_of), Default::default(), Default::default())
}

/// The keys that have come up once lately. A cache that keeps a result only from the second time is not filled with
/// results that are of use to one minion alone.
pub struct SeenOnce<K>(Cache<K, ()>);

impl<K: Clone + Eq + Hash> Default for SeenOnce<K> {
    fn default() -> Self {
        Self(Cache::new(256))
    }
}

impl<K: Clone + Eq + Hash> SeenOnce<K> {
    /// Notes that `key` has come up, and says whether it had before.
    pub fn is_repeat(&self, key: K) -> bool {
        let is_repeat = self.0.remove(&key).is_some();
        if !is_repeat {
            self.0.insert(key, ());
        }
        is_repeat
    }
}
