//! The entries of a dict, of which only those that a template has changed are its own.
//!
//! A dict that was thawed from a [`Map`] goes on reading that mapping, which other minions read too. Its changes lie
//! over it: values in place of the mapping's, and keys after the mapping's. So thawing, looking a key up and setting
//! one all cost the same in a dict of any size. Only removing a key makes a full copy, of this one level.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::convert::ThawedValues;
use super::shared_items::{SharedItems, Source};
use super::{Obj, Result, SeqKind, ViewKind, budget, compare, error};
use crate::limits;
use crate::value::{Map, Value};

/// A clone is a shallow copy, as in Python.
#[derive(Clone, Default)]
pub(super) struct Entries {
    shared: Option<Arc<Map>>,
    thawed: ThawedValues,
    /// The values in place of those of `shared`, by their position.
    replaced: HashMap<usize, Obj>,
    /// The keys that `shared` lacks.
    added: IndexMap<Key, Obj, foldhash::fast::RandomState>,
}

impl Entries {
    pub fn over(shared: Arc<Map>) -> Self {
        Self { shared: Some(shared), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.shared_len() + self.added.len()
    }

    /// Whether this has nothing of its own, not even a list or a dict that was thawed from a value.
    pub fn is_untouched(&self) -> bool {
        self.shared.is_some() && self.own_len() == 0 && self.thawed.is_empty()
    }

    pub fn release(&self, index: usize) {
        self.thawed.release(index);
    }

    pub fn shares_thawed_values(&self) -> bool {
        self.thawed.has_clone()
    }

    /// How many values a copy has to take over one by one.
    pub fn own_len(&self) -> usize {
        self.replaced.len() + self.added.len()
    }

    /// The mapping that has the same keys as this, in the same order.
    pub fn shared_keys(&self) -> Option<&Arc<Map>> {
        self.shared.as_ref().filter(|_| self.added.is_empty())
    }

    /// `key` must be hashable.
    pub fn get(&self, key: &Obj) -> Option<Obj> {
        match self.shared_index_of(key) {
            Some(index) => self.value_at(index),
            None if self.added.is_empty() => None,
            None => self.added.get(&Key(key.clone())).cloned(),
        }
    }

    pub fn key_at(&self, index: usize) -> Option<Obj> {
        match index.checked_sub(self.shared_len()) {
            None => self.shared.as_ref()?.at(index).map(|(key, _)| Obj::thaw(key)),
            Some(index) => self.added.get_index(index).map(|(key, _)| key.0.clone()),
        }
    }

    pub fn value_at(&self, index: usize) -> Option<Obj> {
        match index.checked_sub(self.shared_len()) {
            None if let Some(value) = self.replaced.get(&index) => Some(value.clone()),
            None => Some(self.thawed.get_or_thaw(index, self.shared.as_ref()?.at(index)?.1)),
            Some(index) => self.added.get_index(index).map(|(_, value)| value.clone()),
        }
    }

    pub fn pairs(&self) -> Vec<(Obj, Obj)> {
        (0..self.len()).map_while(|index| self.key_at(index).zip(self.value_at(index))).collect()
    }

    /// `key` must be hashable.
    pub fn insert(&mut self, key: Obj, value: Obj) {
        match self.shared_index_of(&key) {
            Some(index) => _ = self.replaced.insert(index, value),
            None => _ = self.added.insert(Key(key), value),
        }
    }

    /// `key` must be hashable.
    pub fn remove(&mut self, key: &Obj) -> Option<Obj> {
        if self.shared_index_of(key).is_some() {
            self.stop_sharing();
        }
        self.added.shift_remove(&Key(key.clone()))
    }

    pub fn remove_last(&mut self) -> Option<(Obj, Obj)> {
        if self.added.is_empty() {
            self.stop_sharing();
        }
        self.added.pop().map(|(key, value)| (key.0, value))
    }

    /// Whether this was thawed from `map`, and nothing in it has been changed.
    pub fn is_thawed_from(&self, map: &Arc<Map>) -> bool {
        self.shared_keys().is_some_and(|shared| Arc::ptr_eq(shared, map))
            && self.replaced.is_empty()
            && self.thawed.are_unchanged(|index| map.at(index).map(|(_, value)| value))
    }

    /// Whether the value at `index` is still as `shared` is.
    pub fn is_unchanged_at(&self, index: usize, shared: &Value) -> bool {
        !self.replaced.contains_key(&index) && self.thawed.is_unchanged_at(index, shared)
    }

    /// The items for a list of the keys, the values or the pairs, if all of those are the shared mapping's.
    pub fn shared_items(&self, kind: ViewKind, order: Option<Arc<[usize]>>) -> Option<SharedItems> {
        let map = self.shared_keys().filter(|_| self.replaced.is_empty())?;
        Some(SharedItems { source: Source::Map(map.clone(), kind, order), thawed: self.thawed.clone() })
    }

    /// A copy that shares the same mapping, and has `copy` of each value that is this dict's own.
    pub fn copy_with(&self, copy: fn(&Obj) -> Result<Obj>) -> Result<Self> {
        let replaced = self.replaced.iter().map(|(&index, value)| Ok((index, copy(value)?)));
        let added = self.added.iter().map(|(key, value)| Ok((key.clone(), copy(value)?)));
        Ok(Self {
            shared: self.shared.clone(),
            thawed: self.thawed.copy_with(copy)?,
            replaced: replaced.collect::<Result<_>>()?,
            added: added.collect::<Result<_>>()?,
        })
    }

    fn shared_len(&self) -> usize {
        self.shared.as_ref().map_or(0, |shared| shared.len())
    }

    fn shared_index_of(&self, key: &Obj) -> Option<usize> {
        let shared = self.shared.as_ref()?;
        match key.as_str() {
            Some(name) => shared.index_of_field(name),
            None => shared.index_of(&as_value(key)?),
        }
    }

    fn stop_sharing(&mut self) {
        let added = self.pairs().into_iter().map(|(key, value)| (Key(key), value)).collect();
        *self = Self { added, ..Self::default() };
        // If the copy has exceeded a limit, the template's next step fails.
        _ = limits::tick(self.len());
    }
}

/// A scalar, or a tuple such as a key from Python may be.
fn as_value(key: &Obj) -> Option<Value> {
    match key.as_seq(SeqKind::Tuple) {
        Some(_) => key.freeze().ok(),
        None => key.scalar(),
    }
}

/// A value that Python can hash.
#[derive(Clone)]
struct Key(Obj);

impl Obj {
    pub fn expect_hashable(&self) -> Result<&Self> {
        match self.reject_strict_undefined()? {
            Self::Seq(seq) if seq.kind.family() == SeqKind::Tuple => {
                budget::descend(|| seq.items().iter().try_for_each(|item| item.expect_hashable().map(drop)))?
            }
            _ if self.is_hashable() => {}
            _ => return Err(error!("{} cannot be a key; use text, a number or a tuple", self.kind())),
        }
        Ok(self)
    }

    /// Whether this type can be a key, whatever it holds.
    pub fn is_hashable(&self) -> bool {
        match self {
            Self::Seq(seq) => !matches!(seq.kind, SeqKind::List | SeqKind::Set),
            Self::Dict(_) | Self::View(ViewKind::Keys | ViewKind::Items, _) => false,
            _ => true,
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        // Hashable values fail to compare only when the budget is spent, which the next step reports.
        compare::is_same_item(&self.0, &other.0).unwrap_or(false)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Obj::Str(text) | Obj::Markup(text) => text.hash(state),
            Obj::Seq(seq) if seq.kind.family() == SeqKind::Tuple => {
                for item in seq.items().iter() {
                    Key(item.clone()).hash(state);
                }
            }
            other => other.scalar().hash(state),
        }
    }
}
