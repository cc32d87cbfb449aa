//! A compact form for many mappings that have the same keys, such as the grains in an inventory. Like the rows of a
//! table, they share one list of keys, and each stores only its values.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::map::TextKey;
use super::{ExactHash, Fingerprint, Map, Value};

type Keys = IndexSet<Value, foldhash::fast::RandomState>;

/// A read-only mapping that shares its keys. It takes about a quarter of a [`Map`]'s memory, and keeps no origins.
#[derive(Clone, Debug)]
pub struct Row {
    keys: Arc<Keys>,
    values: Arc<[Value]>,
}

/// Makes rows, and remembers each distinct list of keys so that later rows can share it.
#[derive(Default)]
pub struct Table {
    all: HashMap<Fingerprint, Arc<Keys>>,
    /// The keys of the last row. The next row usually has the same, which saves computing a fingerprint.
    last: Arc<Keys>,
}

impl Table {
    pub fn row(&mut self, map: &Map) -> Row {
        if map.len() != self.last.len() || !map.keys().zip(&*self.last).all(|(a, b)| a.is_identical(b)) {
            // Minions choose the keys of their reports, so the lists that no row has any more must go.
            if self.all.len() == self.all.capacity() {
                self.all.retain(|_, keys| Arc::strong_count(keys) > 1);
                self.all.reserve(self.all.len());
            }
            let shape = Fingerprint::of(Vec::from_iter(map.keys().map(ExactHash)));
            self.last =
                self.all.entry(shape).or_insert_with(|| Arc::new(map.keys().cloned().collect())).clone();
        }
        Row { keys: self.last.clone(), values: map.iter().map(|(_, value)| value.clone()).collect() }
    }
}

impl Row {
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.keys.get_index_of(&TextKey(name)).map(|at| &self.values[at])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.keys.iter().zip(self.values.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parsed;

    #[test]
    fn a_row_keeps_its_own_keys_in_their_order_and_types() {
        let mut table = Table::default();
        let texts = [
            "{a: 1, 1: 2}",
            "{a: 3, 1: 4}",
            "{1: 2, a: 1}",
            "{a: 1, true: 2}",
            "{a: 1}",
            "{}",
            "{a: 0, 1: 0}",
        ];
        let rows = texts.map(|text| table.row(parsed(text).as_map().unwrap()));
        for (text, row) in texts.iter().zip(&rows) {
            let map = Map::from_iter(row.iter().map(|(key, value)| (key.clone(), value.clone())));
            assert_eq!(row.field("a"), map.field("a"));
            assert!(parsed(text).is_identical(&map.into()), "{text}");
        }
        assert!(Arc::ptr_eq(&rows[0].keys, &rows[1].keys) && Arc::ptr_eq(&rows[0].keys, &rows[6].keys));
    }
}
