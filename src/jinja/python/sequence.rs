//! Lists, tuples, sets, ranges and generators, and iteration over any value.
//!
//! All five are one type, [`Seq`], whose [`SeqKind`] decides how it prints and compares and which methods it has. A
//! generator holds an iterator instead of items.

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::budget::Cyclic;
use super::convert::ThawedValues;
use super::shared_items::{SharedItems, Source};
use super::{Obj, Result, ViewKind, budget, in_python, placeholder};
use crate::limits;
use crate::value::{List, Value};

pub struct Seq {
    pub kind: SeqKind,
    /// Tagged `!aggregate` in a yamlex file.
    pub is_aggregate: Cell<bool>,
    items: RefCell<VecDeque<Obj>>,
    /// Where the items are until the list changes, or all are needed at once. `items` is empty meanwhile.
    shared: RefCell<Option<SharedItems>>,
    /// A generator's remaining items. Its `items` stay empty.
    pending: Cell<Option<Iter>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SeqKind {
    List,
    Tuple,
    /// A named tuple from `groupby`, whose two items are also the attributes `grouper` and `list`.
    Group,
    /// The members are stored in the order in which they are iterated. `set_order` says how that compares with
    /// Python's.
    Set,
    Range {
        start: i64,
        stop: i64,
        step: i64,
    },
    /// As in Python, a generator is always truthy, has no length, and can be read only once.
    Generator,
}

impl SeqKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::List => "a list",
            Self::Tuple | Self::Group => "a tuple",
            Self::Set => "a set",
            Self::Range { .. } => "a range",
            Self::Generator => "a generator (add `| list`)",
        }
    }

    /// Maps kinds that Python treats as one type to the same value: a group is a tuple, and all ranges are alike.
    pub fn family(self) -> Self {
        match self {
            Self::Group => Self::Tuple,
            Self::Range { .. } => Self::Range { start: 0, stop: 0, step: 1 },
            other => other,
        }
    }

    pub fn is_indexable(self) -> bool {
        !matches!(self, Self::Set | Self::Generator)
    }
}

impl Seq {
    fn new(kind: SeqKind) -> Self {
        Self {
            kind,
            is_aggregate: Cell::new(false),
            items: RefCell::default(),
            shared: RefCell::default(),
            pending: Cell::new(None),
        }
    }

    pub(super) fn thaw(list: &Arc<List>) -> Rc<Self> {
        let seq = Self::new(if list.is_tuple { SeqKind::Tuple } else { SeqKind::List });
        seq.is_aggregate.set(list.aggregate);
        seq.fill_from(list);
        Rc::new(seq)
    }

    /// This list must be empty.
    pub(super) fn fill_from(&self, list: &Arc<List>) {
        let items = SharedItems { source: Source::List(list.clone()), thawed: ThawedValues::default() };
        self.shared.replace(Some(items));
    }

    /// Whether another list or a dict may give out the same lists and dicts as this does.
    pub(super) fn shares_thawed_values(&self) -> bool {
        self.shared.borrow().as_ref().is_some_and(|shared| shared.thawed.has_clone())
    }

    pub(super) fn of_shared(kind: SeqKind, items: SharedItems) -> Rc<Self> {
        let seq = Self::new(kind);
        seq.shared.replace(Some(items));
        Rc::new(seq)
    }

    /// Do not hold this while a template's code runs, which may change the list.
    pub fn items(&self) -> Ref<'_, VecDeque<Obj>> {
        self.stop_sharing();
        self.items.borrow()
    }

    pub(crate) fn len(&self) -> usize {
        self.shared.borrow().as_ref().map_or_else(|| self.items.borrow().len(), |shared| shared.source.len())
    }

    pub fn get(&self, index: usize) -> Option<Obj> {
        match &*self.shared.borrow() {
            Some(shared) => shared.get(index),
            None => self.items.borrow().get(index).cloned(),
        }
    }

    /// Where the items come from, if none has been added, removed or replaced.
    pub(super) fn shared_source(&self) -> Option<Source> {
        self.shared.borrow().as_ref().map(|shared| shared.source.clone())
    }

    /// Whether the value at a position of [`Self::shared_source`] is still as `value` is.
    pub(super) fn is_unchanged_at(&self, position: usize, value: &Value) -> bool {
        self.shared.borrow().as_ref().is_some_and(|shared| shared.thawed.is_unchanged_at(position, value))
    }

    /// Whether this was thawed from `list`, and nothing in it has been changed.
    pub(super) fn is_thawed_from(&self, list: &Arc<List>) -> bool {
        self.shared.borrow().as_ref().is_some_and(|SharedItems { source, thawed }| {
            matches!(source, Source::List(own) if Arc::ptr_eq(own, list))
                && thawed.are_unchanged(|index| list.items.get(index))
        })
    }

    fn stop_sharing(&self) {
        if let Some(shared) = self.shared.take() {
            self.items.replace((0..).map_while(|index| shared.get(index)).collect());
            // If the copy has exceeded a limit, the template's next step fails.
            _ = limits::tick(self.len());
        }
    }

    fn generate(&self) -> Option<Result<Obj>> {
        let mut pending = self.pending.take()?;
        let item = budget::descend(|| pending.next().transpose());
        self.pending.set(Some(pending));
        item.transpose()
    }

    /// Changes the items in place. The closure must not read other values, since one of them may be this list, which
    /// is mutably borrowed.
    pub fn change<T>(self: &Rc<Self>, change: impl FnOnce(&mut VecDeque<Obj>) -> T) -> Result<T> {
        budget::clear_at_end(self);
        self.stop_sharing();
        let result = change(&mut self.items.borrow_mut());
        budget::check_items(self.len())?;
        Ok(result)
    }
}

impl Cyclic for Seq {
    fn clear(&self) {
        drop((self.items.take(), self.shared.take()));
    }
}

impl Drop for Seq {
    fn drop(&mut self) {
        // Dropping recurses through nested values, which could overflow the stack.
        budget::with_stack(|| drop((self.items.take(), self.shared.take(), self.pending.take())));
    }
}

pub type Iter = Box<dyn Iterator<Item = Result<Obj>>>;

impl Obj {
    pub fn seq(kind: SeqKind, items: Vec<Obj>) -> Result<Self> {
        budget::spend_on_items(items.len())?;
        budget::spend(4)?;
        Ok(Self::of_items(kind, items))
    }

    /// A tuple of two. It is too small to count against the budget.
    pub(super) fn pair(first: Obj, second: Obj) -> Self {
        Self::of_items(SeqKind::Tuple, vec![first, second])
    }

    fn of_items(kind: SeqKind, items: Vec<Obj>) -> Self {
        let seq = Seq::new(kind);
        seq.items.replace(items.into());
        Self::Seq(Rc::new(seq))
    }

    /// Python's `list(value)`.
    pub fn to_list(&self) -> Result<Self> {
        match self {
            Self::Dict(dict) => dict.to_list(ViewKind::Keys, None),
            Self::View(kind, dict) => dict.to_list(*kind, None),
            Self::Seq(seq) if let Some(items) = seq.shared.borrow().clone() => {
                Ok(Self::Seq(Seq::of_shared(SeqKind::List, items)))
            }
            _ => Self::list(self.to_vec()?),
        }
    }

    pub fn list(items: Vec<Obj>) -> Result<Self> {
        Self::seq(SeqKind::List, items)
    }

    /// Collects items into a list. It fails as soon as the list is too long, so an endless iterator cannot exhaust
    /// memory.
    pub fn collect(items: impl IntoIterator<Item = Result<Obj>>) -> Result<Self> {
        let mut list = Vec::new();
        for item in items {
            budget::check_items(list.len())?;
            list.push(item?);
        }
        Self::list(list)
    }

    pub fn tuple(items: Vec<Obj>) -> Result<Self> {
        Self::seq(SeqKind::Tuple, items)
    }

    pub fn generator(items: Vec<Obj>) -> Result<Self> {
        Self::lazy(items.into_iter().map(Ok))
    }

    /// A generator that works each item out only when it is read.
    pub fn lazy(items: impl Iterator<Item = Result<Obj>> + 'static) -> Result<Self> {
        budget::spend(8)?;
        let seq = Seq::new(SeqKind::Generator);
        seq.pending.set(Some(Box::new(items)));
        Ok(Self::Seq(Rc::new(seq)))
    }

    /// A generator that does not look at its input before its first item is read, like one written with `yield`.
    pub fn deferred(start: impl FnOnce() -> Result<Self> + 'static) -> Result<Self> {
        let items =
            std::iter::once_with(start).flat_map(|items| match items.and_then(|items| items.iterate()) {
                Ok(items) => items,
                Err(error) => Box::new(std::iter::once(Err(error))) as Iter,
            });
        Self::lazy(items)
    }

    pub fn as_seq(&self, kind: SeqKind) -> Option<&Rc<Seq>> {
        if let Self::Seq(seq) = self { Some(seq).filter(|seq| seq.kind.family() == kind) } else { None }
    }

    pub fn is_list(&self) -> bool {
        self.as_seq(SeqKind::List).is_some()
    }

    pub fn is_list_or_tuple(&self) -> bool {
        self.is_list() || self.as_seq(SeqKind::Tuple).is_some()
    }

    /// Whether this can be indexed by position.
    pub fn is_sequence(&self) -> bool {
        matches!(self, Self::Str(_) | Self::Markup(_) | Self::Bytes(_))
            || matches!(self, Self::Seq(seq) if seq.kind.is_indexable())
    }

    pub fn length(&self) -> Result<usize> {
        match self.reject_strict_undefined()? {
            Self::Undefined(_) => Ok(0),
            Self::Str(text) | Self::Markup(text) => {
                placeholder::require_known(self)?;
                budget::spend(text.len() / 256)?;
                Ok(text.chars().count())
            }
            Self::Bytes(bytes) => Ok(bytes.len()),
            Self::Seq(seq) if seq.kind != SeqKind::Generator => Ok(seq.len()),
            Self::Dict(dict) | Self::View(_, dict) => dict.len(),
            _ if let Some(items) = in_python("list", &[self]) => items?.length(),
            _ => Err(self.unexpected("something with a length")),
        }
    }

    pub fn is_iterable(&self) -> bool {
        matches!(
            self,
            Self::Undefined(_)
                | Self::Str(_)
                | Self::Markup(_)
                | Self::Bytes(_)
                | Self::Seq(_)
                | Self::Dict(_)
                | Self::View(..)
        )
    }

    /// Iterates as Python does. A list is not copied, so a loop sees the items that are appended while it runs.
    pub fn iterate(&self) -> Result<Iter> {
        Ok(match self.reject_strict_undefined()?.clone() {
            Self::Undefined(_) => Box::new(std::iter::empty()),
            Self::Str(text) | Self::Markup(text) => {
                placeholder::require_known(self)?;
                let mut at = 0;
                Box::new(std::iter::from_fn(move || {
                    let from = at;
                    at += text[from..].chars().next()?.len_utf8();
                    Some(Ok(Self::from(&text[from..at])))
                }))
            }
            Self::Bytes(bytes) => Box::new((0..bytes.len()).map(move |at| Ok(Self::Int(bytes[at].into())))),
            Self::Seq(seq) if seq.kind == SeqKind::Generator => {
                Box::new(std::iter::from_fn(move || seq.generate()))
            }
            _ if let Some(scan) = self.scan()? => Box::new(scan),
            _ if let Some(items) = in_python("list", &[self]) => items?.iterate()?,
            _ => return Err(self.unexpected("something to loop over")),
        })
    }

    /// Copies the items out, so that the caller is not affected by later changes. This exhausts a generator.
    pub fn to_vec(&self) -> Result<Vec<Obj>> {
        if let Some(text) = self.as_str() {
            budget::check_items(text.chars().count())?;
        }
        let items = self.iterate()?.collect::<Result<Vec<_>>>()?;
        budget::spend(items.len())?;
        Ok(items)
    }
}
