//! Iteration over a list or a dict that can look at an item in the shared tree, and skip it without thawing it.
//!
//! Searching a map of all hosts rejects nearly every item. Making an object of each would take ten times as long as
//! looking at it. So a search first tries its test on the [`SharedItem`], and goes the ordinary way unless that shows
//! for certain that the item is rejected.

use std::rc::Rc;

use super::shared_items::Source;
use super::{Dict, Obj, Result, Seq, SeqKind, ViewKind, budget, error, methods, placeholder};
use crate::value::{Value, lookup};

/// A shorter collection is not worth preparing a test for.
const MIN_ITEMS: usize = 16;

/// An item that is as it is in the shared tree.
#[derive(Clone, Copy)]
pub enum SharedItem<'a> {
    Key(&'a Value),
    Value(&'a Value),
    Pair(&'a Value, &'a Value),
}

/// Iterates as Python does: a loop sees the items that are appended to its list, and fails if its dict changes size.
pub struct Scan {
    collection: Collection,
    index: usize,
}

enum Collection {
    Seq(Rc<Seq>),
    /// A dict, and how many keys it had at the start.
    Dict(Rc<Dict>, ViewKind, usize),
}

impl Obj {
    /// `None` for what is neither a dict nor a sequence that holds its items.
    pub fn scan(&self) -> Result<Option<Scan>> {
        let of_dict = |dict: &Rc<Dict>, kind| match dict.unknown_keys()? {
            Some(_) => Err(placeholder::value_unknown()),
            None => Ok(Collection::Dict(dict.clone(), kind, dict.len()?)),
        };
        let collection = match self {
            Self::Seq(seq) if seq.kind != SeqKind::Generator => Collection::Seq(seq.clone()),
            Self::Dict(dict) => of_dict(dict, ViewKind::Keys)?,
            Self::View(kind, dict) => of_dict(dict, *kind)?,
            _ => return Ok(None),
        };
        Ok(Some(Scan { collection, index: 0 }))
    }
}

impl Scan {
    /// Whether enough shared items are left for [`Self::skip_shared_while`] to be of use.
    pub fn can_skip(&self) -> bool {
        self.source().is_some_and(|source| source.len() >= self.index + MIN_ITEMS)
    }

    /// Skips the next items for as long as they are unchanged and pass the test. Gives how many those were.
    pub fn skip_shared_while(&mut self, mut test: impl FnMut(SharedItem) -> bool) -> Result<usize> {
        let Some(source) = self.source() else { return Ok(0) };
        let start = self.index;
        while let Some((item, position)) = source.get(self.index)
            && self.is_unchanged(item, position)
            && test(item)
        {
            budget::spend(1)?;
            self.index += 1;
        }
        Ok(self.index - start)
    }

    fn source(&self) -> Option<Source> {
        match &self.collection {
            // A text in the tree may then stand for a value that is not known.
            _ if placeholder::are_in_use() => None,
            Collection::Seq(seq) => seq.shared_source(),
            Collection::Dict(dict, kind, len) => {
                let map = dict.shared_keys().ok()?.filter(|map| map.len() == *len)?;
                Some(Source::Map(map, *kind, None))
            }
        }
    }

    fn is_unchanged(&self, item: SharedItem, position: usize) -> bool {
        let (SharedItem::Value(value) | SharedItem::Pair(_, value)) = item else { return true };
        match &self.collection {
            Collection::Seq(seq) => seq.is_unchanged_at(position, value),
            Collection::Dict(dict, ..) => dict.is_unchanged_at(position, value),
        }
    }
}

impl Iterator for Scan {
    type Item = Result<Obj>;

    fn next(&mut self) -> Option<Result<Obj>> {
        let item = match &self.collection {
            Collection::Seq(seq) => Ok(seq.get(self.index)?),
            Collection::Dict(dict, _, len) if dict.len().ok() != Some(*len) => {
                Err(error!("the dict changed size during the loop; loop over a copy, as in `d | list`"))
            }
            Collection::Dict(dict, kind, _) => {
                // A loop still holds the last two items, for `loop.previtem`.
                if let Some(done) = self.index.checked_sub(3) {
                    dict.release(done);
                }
                dict.item_at(*kind, self.index).transpose()?
            }
        };
        self.index += 1;
        Some(item)
    }
}

/// What a path leads to in a shared item.
#[derive(Clone, Copy)]
pub enum Reached<'a> {
    Value(&'a Value),
    /// The last step is a key that its dict lacks, which gives an undefined value.
    MissingKey,
}

impl<'a> SharedItem<'a> {
    /// Follows keys and indexes, none of which may be [`is_dict_attribute`]. `None` means that only the ordinary way
    /// can tell what is there.
    #[inline]
    pub fn follow(self, path: &[Value]) -> Option<Reached<'a>> {
        let (mut value, path) = match (self, path) {
            (Self::Key(value) | Self::Value(value), _) => (value, path),
            (Self::Pair(key, _), [Value::Int(0), rest @ ..]) => (key, rest),
            (Self::Pair(_, value), [Value::Int(1), rest @ ..]) => (value, rest),
            (Self::Pair(..), _) => return None,
        };
        for (depth, step) in path.iter().enumerate() {
            value = match value {
                Value::Map(map) => match map.get(step) {
                    Some(inner) => inner,
                    None => return (depth + 1 == path.len()).then_some(Reached::MissingKey),
                },
                Value::List(list) => &list.items[lookup::position(step, list.items.len())?],
                _ => return None,
            };
        }
        Some(Reached::Value(value))
    }
}

/// Whether `dict.name`, or `dict['name']` without such a key, gives a method.
pub fn is_dict_attribute(step: &Value) -> bool {
    step.as_str().is_some_and(methods::dict::has_method)
}

/// Python's `a == b`, where [`Value`] is certain to compare the two alike.
pub fn are_equal(a: &Value, b: &Value) -> Option<bool> {
    let is_simple =
        |value: &Value| matches!(value, Value::Str(_) | Value::Int(_) | Value::Bool(_) | Value::Null);
    (is_simple(a) || is_simple(b)).then(|| a == b)
}

/// Python's `item in container`, for the commonest types.
pub fn is_in(item: &Value, container: &Value) -> Option<bool> {
    match (item, container) {
        (Value::Str(part), Value::Str(text)) => Some(text.contains(part.as_str())),
        (Value::Str(_) | Value::Int(_), Value::List(list)) => Some(list.items.contains(item)),
        (Value::Str(_) | Value::Int(_), Value::Map(map)) => Some(map.get(item).is_some()),
        _ => None,
    }
}

impl Obj {
    /// A scalar or a short list of scalars, as shared items can be compared with it.
    pub fn to_comparable(&self) -> Option<Value> {
        const MAX_ITEMS: usize = 256;
        match self.as_seq(SeqKind::List).or_else(|| self.as_seq(SeqKind::Tuple)) {
            Some(seq) if seq.len() > MAX_ITEMS => None,
            Some(seq) => {
                (0..seq.len()).map(|at| seq.get(at)?.scalar()).collect::<Option<Vec<_>>>().map(Value::from)
            }
            None => self.scalar(),
        }
    }
}
