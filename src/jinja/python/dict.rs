//! Python's `dict`, which keeps the order of insertion and changes in place.
//!
//! `grains`, `pillar` and `opts` are lazy dicts with a [`Backing`]. Reading one key fetches only that key, so the
//! compiler can record that the render depends on it alone. Anything that needs all the keys, such as a loop, the
//! length or a change, fetches the whole mapping once.

use std::cell::{Cell, Ref, RefCell};
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::budget::Cyclic;
use super::{Iter, Obj, Result, SeqKind, budget, compare, error, placeholder};
use crate::value::{Map, Value};

#[derive(Default)]
pub struct Dict {
    entries: RefCell<Entries>,
    backing: Option<Box<dyn Backing>>,
    /// True until the whole of `backing` has been copied into `entries`.
    is_partial: Cell<bool>,
    /// An `OrderedDict`, which the `yaml` filter does not sort.
    pub is_ordered: Cell<bool>,
    /// Tagged `!aggregate` in a yamlex file, or the result of a merge with that strategy.
    pub is_aggregate: Cell<bool>,
}

type Entries = IndexMap<Key, Obj, foldhash::fast::RandomState>;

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

    pub fn backed_by(backing: impl Backing + 'static) -> Rc<Self> {
        let mut dict = Self::default();
        dict.backing = Some(Box::new(backing));
        dict.is_partial.set(true);
        Rc::new(dict)
    }

    pub fn from_pairs(pairs: impl IntoIterator<Item = (Obj, Obj)>) -> Result<Rc<Self>> {
        let dict = Self::new();
        for (key, value) in pairs {
            dict.entries.borrow_mut().insert(Key::new(key)?, value);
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
        let key = Key::new(key.clone())?;
        if let Some(value) = self.entries.borrow().get(&key) {
            return Ok(Some(value.clone()));
        }
        match (self.unread_backing(), key.0.as_str()) {
            (None, _) => Ok(None),
            (Some(_), None) => Ok(self.entries()?.get(&key).cloned()),
            (Some(backing), Some(name)) => {
                let value = backing.key(name)?.as_ref().map(Obj::thaw).transpose()?;
                // A list or dict is kept, so that the next read sees any change to it. A scalar can be fetched again.
                if let Some(value) = &value
                    && value.address().is_some()
                {
                    self.entries.borrow_mut().insert(key, value.clone());
                }
                Ok(value)
            }
        }
    }

    pub fn insert(self: &Rc<Self>, key: Obj, value: Obj) -> Result<()> {
        let key = Key::new(key)?;
        budget::check_items(self.len()?)?;
        budget::clear_at_end(self);
        self.entries.borrow_mut().insert(key, value);
        budget::spend(4)
    }

    /// Adds a key that the backing lacks, without reading the rest.
    pub fn preload(&self, name: &str, value: Obj) {
        self.entries.borrow_mut().insert(Key(name.into()), value);
    }

    pub fn remove(&self, key: &Obj) -> Result<Option<Obj>> {
        let key = Key::new(key.clone())?;
        budget::spend(self.len()? / 16)?;
        Ok(self.entries.borrow_mut().shift_remove(&key))
    }

    pub fn remove_last(&self) -> Result<Option<(Obj, Obj)>> {
        // This fetches the whole backing, without which the last key is not known.
        self.len()?;
        Ok(self.entries.borrow_mut().pop().map(|(key, value)| (key.0, value)))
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
        self.entries.borrow().iter().map(|(key, value)| (key.0.clone(), value.clone())).collect()
    }

    /// Makes this an instance of the same Python class as `other`.
    pub fn take_class_of(&self, other: &Self) {
        self.is_ordered.set(other.is_ordered.get());
        self.is_aggregate.set(other.is_aggregate.get());
    }

    pub fn is_partial(&self) -> bool {
        self.is_partial.get()
    }

    pub(super) fn iterate(self: Rc<Self>, kind: ViewKind) -> Result<Iter> {
        if self.unknown_keys()?.is_some() {
            return Err(placeholder::value_unknown());
        }
        let len = self.len()?;
        Ok(Box::new((0..).map_while(move |at| {
            let entries = self.entries.borrow();
            if entries.len() != len {
                return Some(Err(error!(
                    "the dict changed size during the loop; loop over a copy, as in `d | list`"
                )));
            }
            let (key, value) = entries.get_index(at)?;
            Some(match kind {
                ViewKind::Keys => Ok(key.0.clone()),
                ViewKind::Values => Ok(value.clone()),
                ViewKind::Items => Obj::tuple(vec![key.0.clone(), value.clone()]),
            })
        })))
    }

    fn unread_backing(&self) -> Option<&dyn Backing> {
        self.backing.as_deref().filter(|_| self.is_partial())
    }

    /// Returns all the entries, after fetching any that are still only in the backing.
    fn entries(&self) -> Result<Ref<'_, Entries>> {
        if let Some(backing) = self.unread_backing() {
            let mut all = Entries::default();
            for (key, value) in backing.whole()?.iter() {
                all.insert(Key(Obj::thaw(key)?), Obj::thaw(value)?);
            }
            // What was fetched earlier keeps its identity, and any changes made to it.
            all.extend(self.entries.take());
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
        budget::with_stack(|| self.entries.get_mut().clear());
    }
}

/// A value that Python can hash.
struct Key(Obj);

impl Key {
    fn new(value: Obj) -> Result<Self> {
        check_hashable(&value)?;
        Ok(Self(value))
    }
}

fn check_hashable(value: &Obj) -> Result<()> {
    match value.reject_strict_undefined()? {
        Obj::Seq(seq) if seq.kind.family() == SeqKind::Tuple => {
            budget::descend(|| seq.items().iter().try_for_each(check_hashable))
        }
        _ if value.is_hashable() => Ok(()),
        _ => Err(error!("{} cannot be a key; use text, a number or a tuple", value.kind())),
    }
}

impl Obj {
    pub fn expect_hashable(&self) -> Result<&Self> {
        check_hashable(self)?;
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
