//! Lists, tuples, sets, ranges and generators, and iteration over any value.
//!
//! All five are one type, [`Seq`], whose [`SeqKind`] decides how it prints and compares and which methods it has. A
//! generator holds an iterator instead of items.

use std::cell::{Cell, Ref, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use super::budget::Cyclic;
use super::{Obj, Result, budget, in_python, placeholder};

pub struct Seq {
    pub kind: SeqKind,
    /// Tagged `!aggregate` in a yamlex file.
    pub is_aggregate: Cell<bool>,
    items: RefCell<VecDeque<Obj>>,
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
    /// Do not hold this while a template's code runs, which may change the list.
    pub fn items(&self) -> Ref<'_, VecDeque<Obj>> {
        self.items.borrow()
    }

    pub(crate) fn len(&self) -> usize {
        self.items().len()
    }

    pub fn get(&self, index: usize) -> Option<Obj> {
        self.items().get(index).cloned()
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
        let result = change(&mut self.items.borrow_mut());
        budget::check_items(self.len())?;
        Ok(result)
    }
}

impl Cyclic for Seq {
    fn clear(&self) {
        drop(self.items.take());
    }
}

impl Drop for Seq {
    fn drop(&mut self) {
        // Dropping recurses through nested values, which could overflow the stack.
        budget::with_stack(|| drop((self.items.take(), self.pending.take())));
    }
}

pub type Iter = Box<dyn Iterator<Item = Result<Obj>>>;

impl Obj {
    pub fn seq(kind: SeqKind, items: Vec<Obj>) -> Result<Self> {
        budget::spend_on_items(items.len())?;
        budget::spend(4)?;
        Ok(Self::Seq(Rc::new(Seq {
            kind,
            is_aggregate: Cell::new(false),
            items: RefCell::new(items.into()),
            pending: Cell::new(None),
        })))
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
        let pending = Cell::new(Some(Box::new(items) as Iter));
        Ok(Self::Seq(Rc::new(Seq {
            kind: SeqKind::Generator,
            is_aggregate: Cell::new(false),
            items: RefCell::default(),
            pending,
        })))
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
            Self::Seq(seq) => Box::new((0..).map_while(move |at| seq.get(at).map(Ok))),
            Self::Dict(dict) => dict.iterate(super::ViewKind::Keys)?,
            Self::View(kind, dict) => dict.iterate(kind)?,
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
