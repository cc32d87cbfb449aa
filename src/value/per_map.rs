//! A cache for what is computed from a large mapping that many minions share, such as the order of its keys.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::Map;

/// Computing anything from a smaller mapping is cheaper than a place in the cache.
pub const LARGE_MAP_KEYS: usize = 100;

/// Results by the address of their mapping. The weak reference keeps that address from being reused, and also makes
/// `Arc::make_mut` move the mapping elsewhere before it changes it.
pub struct PerMap<T>(RwLock<HashMap<usize, (Weak<Map>, T)>>);

impl<T> Default for PerMap<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> PerMap<T> {
    pub fn get_or_compute(&self, map: &Arc<Map>, compute: impl FnOnce() -> T) -> T {
        if map.len() < LARGE_MAP_KEYS {
            return compute();
        }
        let address = Arc::as_ptr(map).addr();
        if let Some((_, known)) = self.0.read().get(&address) {
            return known.clone();
        }
        let result = compute();
        let mut results = self.0.write();
        // Sweeping only when the table would have to grow keeps the average cost of an insert constant.
        if results.len() == results.capacity() {
            results.retain(|_, (map, _)| map.strong_count() > 0);
            let live = results.len();
            results.reserve(live);
        }
        results.insert(address, (Arc::downgrade(map), result.clone()));
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    #[test]
    fn a_result_lasts_until_its_mapping_changes_or_goes() {
        let lengths = PerMap::default();
        let mut map: Arc<Map> = Arc::new((0..100).map(|n| (Value::Int(n), Value::Null)).collect());
        for len in 100..1000 {
            assert_eq!(lengths.get_or_compute(&map, || map.len()), len);
            assert_eq!(lengths.get_or_compute(&map, || 0), len);
            Arc::make_mut(&mut map).insert(Value::Int(len as i64), Value::Null);
        }
        assert!(lengths.0.read().len() < 10);
    }
}
