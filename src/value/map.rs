//! A mapping that keeps the order of insertion, as Python's dicts do, and remembers the file and line that set each
//! key.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use indexmap::{Equivalent, IndexMap};

use super::Value;

#[derive(Clone, Debug, Default)]
pub struct Map {
    pub(super) entries: IndexMap<Value, Entry, foldhash::fast::RandomState>,
    /// Tagged `!aggregate` in a yamlex file.
    pub aggregate: bool,
    /// An `OrderedDict` in Salt, as the `yaml` renderer makes them. A template's `yaml` filter does not sort those.
    pub is_ordered: bool,
    /// Set if this mapping has a YAML anchor. The anchor and its aliases are one object in Salt, so a merge that
    /// changes one of them has to change all that have this id.
    pub(super) anchor: Option<AnchorId>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: Value,
    pub origin: Option<Origin>,
}

/// A line of a source file: the template's own, not that of the text it rendered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: Arc<FileName>,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileName {
    /// The root that holds the file, or nothing for a file that stands alone.
    pub source: String,
    /// The path below that root.
    pub path: String,
}

impl FileName {
    pub fn standalone(path: &std::path::Path) -> Arc<Self> {
        Arc::new(Self { source: String::new(), path: path.display().to_string() })
    }

    pub fn line(self: &Arc<Self>, line: u32) -> Origin {
        Origin { file: self.clone(), line }
    }
}

/// Identifies the mappings that are one object in Salt: a YAML anchor and all its aliases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AnchorId(NonZeroU64);

impl AnchorId {
    pub(super) fn fresh() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Map {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn get(&self, key: &Value) -> Option<&Value> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    /// The value under a key that is text.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.entry(name).map(|entry| &entry.value)
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.get(&TextKey(name))
    }

    /// Where a key comes in the order of insertion.
    pub fn index_of(&self, key: &Value) -> Option<usize> {
        self.entries.get_index_of(key)
    }

    pub fn index_of_field(&self, name: &str) -> Option<usize> {
        self.entries.get_index_of(&TextKey(name))
    }

    /// The key and the value at a position in the order of insertion.
    pub fn at(&self, index: usize) -> Option<(&Value, &Value)> {
        self.entries.get_index(index).map(|(key, entry)| (key, &entry.value))
    }

    pub fn entry_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.entries.get_mut(&TextKey(name))
    }

    /// Gives the keys that have no origin this one, at every depth.
    pub fn place_at(&mut self, origin: &Origin) {
        for entry in self.entries.values_mut().filter(|entry| entry.origin.is_none()) {
            entry.origin = Some(origin.clone());
            if let Value::Map(inner) = &mut entry.value {
                Arc::make_mut(inner).place_at(origin);
            }
        }
    }

    /// Inserts a value without an origin. As in Python, a key that is already there keeps its position.
    pub fn insert(&mut self, key: impl Into<Value>, value: Value) {
        self.insert_entry(key.into(), Entry { value, origin: None });
    }

    pub fn insert_entry(&mut self, key: Value, entry: Entry) {
        self.entries.insert(key, entry);
    }

    pub fn remove(&mut self, name: &str) -> Option<Entry> {
        self.entries.shift_remove(&TextKey(name))
    }

    /// Python's `dict.update`: replaces top-level keys whole.
    pub fn update(&mut self, other: &Map) {
        self.entries.extend(other.entries().map(|(key, entry)| (key.clone(), entry.clone())));
    }

    pub fn keys(&self) -> impl Iterator<Item = &Value> {
        self.entries.keys()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Value, &Value)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Value, &mut Value)> {
        self.entries.iter_mut().map(|(key, entry)| (key, &mut entry.value))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Value, &Entry)> {
        self.entries.iter()
    }

    /// Says that all the copies made of this from now on are one object in Salt, like the places of a YAML anchor.
    pub fn mark_as_shared(&mut self) {
        self.anchor = Some(AnchorId::fresh());
    }

    /// See [`Value::is_identical`].
    pub fn is_identical(&self, other: &Map) -> bool {
        self.len() == other.len()
            && self.iter().zip(other.iter()).all(|(a, b)| a.0.is_identical(b.0) && a.1.is_identical(b.1))
    }
}

impl<K: Into<Value>> FromIterator<(K, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, Value)>>(pairs: I) -> Self {
        let entries = pairs.into_iter().map(|(key, value)| (key.into(), Entry { value, origin: None }));
        Self { entries: entries.collect(), ..Self::default() }
    }
}

/// Finds a text key without building a `Value`.
pub(super) struct TextKey<'a>(pub &'a str);

impl Hash for TextKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl Equivalent<Value> for TextKey<'_> {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self.0)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", std::path::Path::new(&self.source).join(&self.path).display())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
