//! Tells whether a list or a dict can be replaced by data without any reference to it noticing, as the memo of loops
//! needs to know.

use std::rc::Rc;
use std::sync::Arc;

use super::shared_items::Source;
use super::{Obj, SeqKind, ViewKind};
use crate::limits;
use crate::value::{List, Map, Value};

/// An accumulator is seldom nested more than a few levels.
const MAX_DEPTH: usize = 16;

impl Obj {
    /// The data that this list or dict was thawed from, if nothing in it has been changed.
    pub fn unchanged_data(&self) -> Option<Value> {
        let data = match self {
            // Asking a lazy dict for all its keys would make the render depend on them.
            Self::Dict(dict) if !dict.is_partial() => Value::Map(dict.shared_keys().ok()??),
            Self::Seq(seq) if let Some(Source::List(list)) = seq.shared_source() => {
                Some(list).filter(|list| list.is_tuple == (seq.kind == SeqKind::Tuple)).map(Value::List)?
            }
            _ => return None,
        };
        self.is_thawed_from(&data).then_some(data)
    }

    /// Whether this list or dict is held in just one place besides `self`.
    pub fn has_one_other_reference(&self) -> bool {
        match self {
            Self::Dict(dict) => Rc::strong_count(dict) == 2,
            Self::Seq(seq) => Rc::strong_count(seq) == 2,
            _ => false,
        }
    }

    /// Data that thaws to the very same, if this is plain data and each list or dict in it is held in just one place.
    /// `self` must be a clone of what that place holds.
    pub fn freeze_if_unaliased(&self) -> Option<Value> {
        self.freeze_unaliased(0)
    }

    fn freeze_unaliased(&self, depth: usize) -> Option<Value> {
        limits::tick(1).ok()?;
        let inner = |value: Self| value.freeze_unaliased(depth + 1);
        match self {
            Self::Markup(_) => None,
            Self::Dict(_) | Self::Seq(_) if depth == MAX_DEPTH || !self.has_one_other_reference() => None,
            Self::Dict(dict) if !dict.shares_thawed_values() => {
                let mut map = Map::default();
                (map.is_ordered, map.aggregate) = (dict.is_ordered.get(), dict.is_aggregate.get());
                for index in 0..dict.len().ok()? {
                    let key = dict.item_at(ViewKind::Keys, index).ok()??;
                    let key = key.scalar().filter(|_| !matches!(key, Self::Markup(_)))?;
                    map.insert(key, inner(dict.item_at(ViewKind::Values, index).ok()??)?);
                }
                // Two keys that are NaN are one key of a mapping.
                (map.len() == dict.len().ok()?).then(|| map.into())
            }
            Self::Seq(seq)
                if matches!(seq.kind, SeqKind::List | SeqKind::Tuple) && !seq.shares_thawed_values() =>
            {
                let items = (0..seq.len()).map(|index| inner(seq.get(index)?)).collect::<Option<_>>()?;
                let (aggregate, is_tuple) = (seq.is_aggregate.get(), seq.kind == SeqKind::Tuple);
                Some(Value::List(Arc::new(List { items, aggregate, is_tuple })))
            }
            _ => self.scalar(),
        }
    }

    /// Makes an empty list or dict hold `data` of the same kind, as if it had been thawed from that.
    pub fn fill_from(&self, data: &Value) {
        match (self, data) {
            (Self::Dict(dict), Value::Map(map)) => dict.fill_from(map),
            (Self::Seq(seq), Value::List(list)) => seq.fill_from(list),
            _ => {}
        }
    }
}
