//! Python's `dict`, which keeps the order of insertion and changes in place.
//!
//! `grains`, `pillar` and `opts` are lazy dicts with a [`Backing`]. Reading one key fetches only that key, so the
//! compiler can record that the render depends on it alone. Anything that needs all the keys, such as a loop, the
//! length or a change, fetches the whole mapping once.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::budget::Cyclic;
use super::entries::Entries;
use super::{Obj, Result, Seq, SeqKind, budget, placeholder};
use crate::value::{Map, Value};

#[derive(Default)]
pub struct Dict {
    entries: RefCell<Entries>,
    backing: Option<Box<dyn Backing>>,
    /// True until the whole of `backing` has been fetched into `entries`.
    is_partial: Cell<bool>,
    /// An `OrderedDict`, which the `yaml` filter does not sort.
    pub is_ordered: Cell<bool>,
    /// Tagged `!aggregate` in a yamlex file, or the result of a merge with that strategy.
    pub is_aggregate: Cell<bool>,
}

/// The source from which a lazy dict fetches its keys.
pub trait Backing {
    fn key(&self, name: &str) -> Result<Option<Value>>;
    fn whole(&self) -> Result<Arc<Map>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ViewKind {
    Keys,
    Values,
    Items,
}

impl Dict {
    pub fn new() -> Rc<Self> {
        Rc::default()
    }

    pub(super) fn thaw(map: &Arc<Map>) -> Rc<Self> {
        Rc::new(Self {
            entries: RefCell::new(Entries::over(map.clone())),
            backing: None,
            is_partial: Cell::new(false),
            is_ordered: Cell::new(map.is_ordered),
            is_aggregate: Cell::new(map.aggregate),
        })
    }

    pub fn backed_by(backing: impl Backing + 'static) -> Rc<Self> {
        let mut dict = Self::default();
        dict.backing = Some(Box::new(backing));
        dict.is_partial.set(true);
        Rc::new(dict)
    }

    pub fn from_pairs(pairs: impl IntoIterator<Item = (Obj, Obj)>) -> Result<Rc<Self>> {
        let dict = Self::new();
        for (key, value) in pairs {
            key.expect_hashable()?;
            dict.entries.borrow_mut().insert(key, value);
        }
        budget::spend(8 + 4 * dict.len()?)?;
        Ok(dict)
    }

    /// The value at `key`. It is a placeholder if the key is one, or if a look-up might have added that key.
    pub fn get(&self, key: &Obj) -> Result<Option<Obj>> {
        let found = self.get_known(key)?;
        if found.is_some() || !placeholder::are_in_use() {
            return Ok(found);
        }
        let unknown = if placeholder::is_unknown(key) {
            Some(Obj::dict(self.pairs()?.into_iter().map(Ok))?)
        } else {
            self.unknown_keys()?
        };
        unknown.map(|unknown| placeholder::of_unknown_key(key, unknown)).transpose()
    }

    pub(super) fn get_known(&self, key: &Obj) -> Result<Option<Obj>> {
        key.expect_hashable()?;
        if let Some(value) = self.entries.borrow().get(key) {
            return Ok(Some(value));
        }
        match (self.unread_backing(), key.as_str()) {
            (None, _) => Ok(None),
            (Some(_), None) => Ok(self.entries()?.get(key)),
            (Some(backing), Some(name)) => {
                let value = backing.key(name)?.as_ref().map(Obj::thaw);
                // A list or dict is kept, so that the next read sees any change to it. A scalar can be fetched again.
                if let Some(value) = &value
                    && value.address().is_some()
                {
                    self.entries.borrow_mut().insert(key.clone(), value.clone());
                }
                Ok(value)
            }
        }
    }

    pub fn insert(self: &Rc<Self>, key: Obj, value: Obj) -> Result<()> {
        key.expect_hashable()?;
        budget::check_items(self.len()?)?;
        budget::clear_at_end(self);
        self.entries.borrow_mut().insert(key, value);
        budget::spend(4)
    }

    /// Adds a key that the backing lacks, without reading the rest.
    pub fn preload(&self, name: &str, value: Obj) {
        self.entries.borrow_mut().insert(name.into(), value);
    }

    pub fn remove(&self, key: &Obj) -> Result<Option<Obj>> {
        key.expect_hashable()?;
        budget::spend(self.len()? / 16)?;
        Ok(self.entries.borrow_mut().remove(key))
    }

    pub fn remove_last(&self) -> Result<Option<(Obj, Obj)>> {
        // This fetches the whole backing, without which the last key is not known.
        self.len()?;
        Ok(self.entries.borrow_mut().remove_last())
    }

    pub fn len(&self) -> Result<usize> {
        Ok(self.entries()?.len())
    }

    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    pub fn pairs(&self) -> Result<Vec<(Obj, Obj)>> {
        budget::spend(self.len()?)?;
        Ok(self.pairs_read())
    }

    /// All the pairs or, while [`Dict::is_partial`], those whose lists and dicts have been fetched.
    pub fn pairs_read(&self) -> Vec<(Obj, Obj)> {
        self.entries.borrow().pairs()
    }

    /// The key, the value or the pair at a position in the order of insertion.
    pub fn item_at(&self, kind: ViewKind, index: usize) -> Result<Option<Obj>> {
        let entries = self.entries()?;
        Ok(match kind {
            ViewKind::Keys => entries.key_at(index),
            ViewKind::Values => entries.value_at(index),
            ViewKind::Items => {
                entries.key_at(index).zip(entries.value_at(index)).map(|(key, value)| Obj::pair(key, value))
            }
        })
    }

    /// A list of the keys, the values or the pairs. `order` has the position of each, if that is not the dict's order.
    pub fn to_list(self: &Rc<Self>, kind: ViewKind, order: Option<Arc<[usize]>>) -> Result<Obj> {
        let shared = self.entries()?.shared_items(kind, order.clone());
        if let Some(items) = shared.filter(|_| !placeholder::are_in_use()) {
            return Ok(Obj::Seq(Seq::of_shared(SeqKind::List, items)));
        }
        let items = Obj::View(kind, self.clone()).to_vec()?;
        Obj::list(match order {
            Some(order) => order.iter().map(|&index| items[index].clone()).collect(),
            None => items,
        })
    }

    /// Whether the value at `index` is still as `shared` is, which this was thawed from.
    pub fn is_unchanged_at(&self, index: usize, shared: &Value) -> bool {
        self.entries.borrow().is_unchanged_at(index, shared)
    }

    /// The mapping that this was thawed from, if no key has been added or removed since.
    pub fn shared_keys(&self) -> Result<Option<Arc<Map>>> {
        Ok(self.entries()?.shared_keys().cloned())
    }

    /// Whether this was thawed from `map`, and nothing in it has been changed.
    pub fn is_thawed_from(&self, map: &Arc<Map>) -> bool {
        self.entries.borrow().is_thawed_from(map)
    }

    /// Python's `copy.deepcopy`, in which `copy` copies one value. What is still shared needs no copy.
    pub fn copy_with(&self, copy: fn(&Obj) -> Result<Obj>) -> Result<Rc<Self>> {
        Ok(self.with_entries(self.entries()?.copy_with(copy)?))
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.entries.borrow().is_untouched()
    }

    /// Frees the memory of the value at `index`, if nothing would notice.
    pub(super) fn release(&self, index: usize) {
        self.entries.borrow().release(index);
    }

    pub(super) fn fill_from(&self, map: &Arc<Map>) {
        self.entries.replace(Entries::over(map.clone()));
    }

    /// Whether a copy of this dict, or a list of its values, may give out the same lists and dicts as it does.
    pub(super) fn shares_thawed_values(&self) -> bool {
        self.entries.borrow().shares_thawed_values()
    }

    pub fn shallow_copy(&self) -> Result<Rc<Self>> {
        let entries = self.entries()?;
        budget::spend(4 * entries.own_len())?;
        Ok(self.with_entries(entries.clone()))
    }

    fn with_entries(&self, entries: Entries) -> Rc<Self> {
        let dict = Self::new();
        dict.entries.replace(entries);
        dict.take_class_of(self);
        dict
    }

    /// Makes this an instance of the same Python class as `other`.
    pub fn take_class_of(&self, other: &Self) {
        self.is_ordered.set(other.is_ordered.get());
        self.is_aggregate.set(other.is_aggregate.get());
    }

    pub fn is_partial(&self) -> bool {
        self.is_partial.get()
    }

    fn unread_backing(&self) -> Option<&dyn Backing> {
        self.backing.as_deref().filter(|_| self.is_partial())
    }

    /// Returns all the entries, after fetching any that are still only in the backing.
    fn entries(&self) -> Result<Ref<'_, Entries>> {
        if let Some(backing) = self.unread_backing() {
            let mut all = Entries::over(backing.whole()?);
            // What was fetched earlier keeps its identity, and any changes made to it.
            for (key, value) in self.entries.take().pairs() {
                all.insert(key, value);
            }
            self.entries.replace(all);
            self.is_partial.set(false);
        }
        Ok(self.entries.borrow())
    }
}

impl Cyclic for Dict {
    fn clear(&self) {
        self.is_partial.set(false);
        drop(self.entries.take());
    }
}

impl Drop for Dict {
    fn drop(&mut self) {
        // Dropping recurses through nested values, which could overflow the stack.
        budget::with_stack(|| drop(self.entries.take()));
    }
}
