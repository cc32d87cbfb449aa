//! The items of a list that a template has not changed yet, which are still those of a shared tree.

use std::sync::Arc;

use super::convert::ThawedValues;
use super::scan::SharedItem;
use super::{Obj, ViewKind};
use crate::value::{List, Map, Value};

#[derive(Clone)]
pub(super) struct SharedItems {
    pub source: Source,
    /// A list of a dict's values has the same ones as that dict, so that a change through either shows in both.
    pub thawed: ThawedValues,
}

#[derive(Clone)]
pub(super) enum Source {
    List(Arc<List>),
    /// The keys, values or items of a mapping, in its own order or in the order of these positions.
    Map(Arc<Map>, ViewKind, Option<Arc<[usize]>>),
}

impl Source {
    pub fn len(&self) -> usize {
        match self {
            Self::List(list) => list.items.len(),
            Self::Map(map, ..) => map.len(),
        }
    }

    /// The item at `index`, and its position in the list or the mapping.
    #[inline]
    pub fn get(&self, index: usize) -> Option<(SharedItem<'_>, usize)> {
        let (map, kind, position) = match self {
            Self::List(list) => return Some((SharedItem::Value(list.items.get(index)?), index)),
            Self::Map(map, kind, None) => (map, kind, index),
            Self::Map(map, kind, Some(order)) => (map, kind, *order.get(index)?),
        };
        let (key, value) = map.at(position)?;
        let item = match kind {
            ViewKind::Keys => SharedItem::Key(key),
            ViewKind::Values => SharedItem::Value(value),
            ViewKind::Items => SharedItem::Pair(key, value),
        };
        Some((item, position))
    }
}

impl SharedItems {
    pub fn get(&self, index: usize) -> Option<Obj> {
        let (item, position) = self.source.get(index)?;
        let thaw = |value: &Value| self.thawed.get_or_thaw(position, value);
        Some(match item {
            SharedItem::Key(key) => Obj::thaw(key),
            SharedItem::Value(value) => thaw(value),
            SharedItem::Pair(key, value) => Obj::pair(Obj::thaw(key), thaw(value)),
        })
    }
}
