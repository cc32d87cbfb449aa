//! Makes identical lists and mappings share one allocation, to save memory in data that is kept for thousands of
//! minions.
//!
//! A tree is interned from the leaves up. By the time a collection is looked up, its children are already shared, so
//! they can be hashed and compared by address. The interner holds only weak references, and so keeps no data alive.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use quick_cache::sync::Cache;

use super::{List, Map, Value};

/// A small cache is enough: a value that many minions have is seen again soon, and so is not evicted.
const MAX_ENTRIES: usize = 8192;

pub struct Interner {
    known: Cache<u64, WeakCollection>,
    hasher: foldhash::fast::RandomState,
}

#[derive(Clone)]
enum WeakCollection {
    List(Weak<List>),
    Map(Weak<Map>),
}

impl Default for Interner {
    fn default() -> Self {
        Self { known: Cache::new(MAX_ENTRIES), hasher: Default::default() }
    }
}

impl Interner {
    /// Interns `value` and all that is in it, innermost first. A collection that is already shared is left alone.
    pub fn intern_tree(&self, value: &mut Value) {
        match value {
            Value::List(list) => {
                let Some(own) = Arc::get_mut(list) else { return };
                own.items.shrink_to_fit();
                for item in &mut own.items {
                    self.intern_tree(item);
                }
            }
            Value::Map(map) => {
                let Some(own) = Arc::get_mut(map) else { return };
                own.entries.shrink_to_fit();
                for entry in own.entries.values_mut() {
                    self.intern_tree(&mut entry.value);
                }
            }
            _ => return,
        }
        self.intern(value);
    }

    /// Replaces `value` with an identical collection that was seen before, or else remembers it. Its children must
    /// have been interned already.
    pub fn intern(&self, value: &mut Value) {
        let own = match value {
            Value::List(list) => WeakCollection::List(Arc::downgrade(list)),
            Value::Map(map) => WeakCollection::Map(Arc::downgrade(map)),
            _ => return,
        };
        let hash = self.hasher.hash_one(Shallow(value));
        let known = self.known.get(&hash).and_then(|known| match known {
            WeakCollection::List(list) => list.upgrade().map(Value::List),
            WeakCollection::Map(map) => map.upgrade().map(Value::Map),
        });
        match known.filter(|known| is_interchangeable(known, value)) {
            Some(known) => *value = known,
            None => self.known.insert(hash, own),
        }
    }
}

/// Hashes one level, and the lists and mappings below it by their addresses.
struct Shallow<'a>(&'a Value);

impl Hash for Shallow<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut add = |part: &Value| match part {
            Value::List(list) => Arc::as_ptr(list).hash(state),
            Value::Map(map) => Arc::as_ptr(map).hash(state),
            scalar => scalar.hash(state),
        };
        match self.0 {
            Value::Map(map) => {
                for (key, value) in map.iter() {
                    add(key);
                    add(value);
                }
            }
            other => {
                for item in other.one_or_many() {
                    add(item);
                }
            }
        }
    }
}

/// Whether one collection can replace the other unnoticed. Origins, tags and anchors must be equal too, and nested
/// collections must be the same allocation.
fn is_interchangeable(a: &Value, b: &Value) -> bool {
    let is_same = |a: &Value, b: &Value| match (a, b) {
        (Value::List(a), Value::List(b)) => Arc::ptr_eq(a, b),
        (Value::Map(a), Value::Map(b)) => Arc::ptr_eq(a, b),
        _ => a.is_identical(b),
    };
    match (a, b) {
        (Value::List(a), Value::List(b)) => {
            (a.aggregate, a.is_tuple, a.items.len()) == (b.aggregate, b.is_tuple, b.items.len())
                && a.items.iter().zip(&b.items).all(|(a, b)| is_same(a, b))
        }
        (Value::Map(a), Value::Map(b)) => {
            (a.aggregate, a.is_ordered, a.anchor, a.len()) == (b.aggregate, b.is_ordered, b.anchor, b.len())
                && (a.entries().zip(b.entries())).all(|(a, b)| {
                    is_same(a.0, b.0) && is_same(&a.1.value, &b.1.value) && a.1.origin == b.1.origin
                })
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{FileName, yaml};

    #[test]
    fn only_what_nothing_can_tell_apart_is_shared() {
        let interner = Interner::default();
        let file = FileName::standalone("a.sls".as_ref());
        let shared = |text| {
            let mut value = yaml::load(text, &|line| Some(file.line(line))).unwrap();
            interner.intern_tree(&mut value);
            value.as_map().unwrap().clone()
        };
        let first = shared("a: {b: [1], c: 2}");
        assert!(Arc::ptr_eq(&first, &shared("a: {b: [1], c: 2}")));
        for other in
            ["a: {b: [true], c: 2}", "a: {b: [1], c: 2.0}", "a: {c: 2, b: [1]}", "\na: {b: [1], c: 2}"]
        {
            assert!(!Arc::ptr_eq(&first, &shared(other)), "{other}");
        }
    }
}
