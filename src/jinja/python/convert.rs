//! Converts between [`Value`], the immutable tree that minions share, and [`Obj`], which a template may change.
//!
//! To thaw is to make a mutable object for one render, whose changes cannot reach another minion. It behaves as a deep
//! copy would, but reads the shared tree, and has of its own only what the template has reached. To freeze is to make
//! an immutable tree again.

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;

use super::{Dict, Obj, Result, Seq, SeqKind, budget, fail};
use crate::value::json::sorted_entries;
use crate::value::{MAX_DEPTH, Map, Text, Value, escaped_len, yaml};

/// The lists and dicts that have been thawed from the values of one shared collection, by their position. Each is kept,
/// so that the next read sees any change to it. A clone has the same ones, and gets those that are thawed later too.
#[derive(Default)]
pub(super) struct ThawedValues(OnceCell<Rc<RefCell<HashMap<usize, Obj>>>>);

impl Clone for ThawedValues {
    fn clone(&self) -> Self {
        Self(self.0.get_or_init(Rc::default).clone().into())
    }
}

impl ThawedValues {
    pub fn get_or_thaw(&self, position: usize, shared: &Value) -> Obj {
        if !matches!(shared, Value::List(_) | Value::Map(_)) {
            return Obj::thaw(shared);
        }
        self.0
            .get_or_init(Rc::default)
            .borrow_mut()
            .entry(position)
            .or_insert_with(|| Obj::thaw(shared))
            .clone()
    }

    /// Forgets the dict at `position` if thawing it again would give the very same. A loop over a large map then holds
    /// only a few at a time, and those stay in the processor's cache.
    pub fn release(&self, position: usize) {
        let Some(all) = self.0.get() else { return };
        if let Entry::Occupied(thawed) = all.borrow_mut().entry(position)
            && matches!(thawed.get(), Obj::Dict(dict) if Rc::strong_count(dict) == 1 && dict.is_untouched())
        {
            thawed.remove();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// Whether the value at `position` is still as `shared` is.
    pub fn is_unchanged_at(&self, position: usize, shared: &Value) -> bool {
        self.0.get().is_none_or(|all| all.borrow().get(&position).is_none_or(|it| it.is_thawed_from(shared)))
    }

    pub fn are_unchanged<'a>(&self, shared_at: impl Fn(usize) -> Option<&'a Value>) -> bool {
        let is_unchanged =
            |(&at, thawed): (&usize, &Obj)| shared_at(at).is_some_and(|it| thawed.is_thawed_from(it));
        self.0.get().is_none_or(|all| all.borrow().iter().all(is_unchanged))
    }

    /// Whether a clone exists, through which the same lists and dicts can be reached.
    pub fn has_clone(&self) -> bool {
        self.0.get().is_some_and(|all| Rc::strong_count(all) > 1)
    }

    /// Values of their own, each made by `copy`.
    pub fn copy_with(&self, copy: fn(&Obj) -> Result<Obj>) -> Result<Self> {
        let Some(all) = self.0.get() else { return Ok(Self::default()) };
        // Copying a value that holds this collection may thaw more of it, so nothing stays borrowed meanwhile.
        let mut copies = all.borrow().clone();
        for value in copies.values_mut() {
            *value = copy(value)?;
        }
        Ok(Self(Rc::new(RefCell::new(copies)).into()))
    }
}

impl Obj {
    /// Makes a mutable object of `value`, at a cost that does not depend on its size.
    pub fn thaw(value: &Value) -> Self {
        match value {
            Value::Null => Self::None,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::BigInt(number) => Self::BigInt(number.clone()),
            Value::Float(number) => Self::Float(*number),
            Value::Str(text) => Self::Str(text.clone()),
            Value::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Value::List(list) => Self::Seq(Seq::thaw(list)),
            Value::Map(map) => Self::Dict(Dict::thaw(map)),
        }
    }

    /// Whether this is a list or a dict that was thawed from `value`, and nothing in it has been changed. That is far
    /// cheaper to find out than whether the two are equal.
    pub fn is_thawed_from(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Dict(dict), Value::Map(map)) => dict.is_thawed_from(map),
            (Self::Seq(seq), Value::List(list)) => seq.is_thawed_from(list),
            _ => false,
        }
    }

    /// Like [`Obj::thaw`], but copies the whole tree at once, and lets `of_text` decide what each text becomes.
    pub fn thaw_with(value: &Value, of_text: &impl Fn(&Text) -> Result<Self>) -> Result<Self> {
        Ok(match value {
            Value::Str(text) => of_text(text)?,
            Value::List(list) => {
                let items =
                    list.items.iter().map(|item| Self::thaw_with(item, of_text)).collect::<Result<_>>()?;
                let thawed = Self::seq(if list.is_tuple { SeqKind::Tuple } else { SeqKind::List }, items)?;
                if let Self::Seq(seq) = &thawed {
                    seq.is_aggregate.set(list.aggregate);
                }
                thawed
            }
            Value::Map(map) => {
                let pairs = map.iter().map(|(key, value)| {
                    Ok((Self::thaw_with(key, of_text)?, Self::thaw_with(value, of_text)?))
                });
                let dict = Dict::from_pairs(pairs.collect::<Result<Vec<_>>>()?)?;
                dict.is_ordered.set(map.is_ordered);
                dict.is_aggregate.set(map.aggregate);
                Self::Dict(dict)
            }
            scalar => Self::thaw(scalar),
        })
    }

    /// Converts to an immutable tree, and fails on what is not plain data. Tuples become lists. A list or dict that
    /// occurs twice becomes one shared value, so that YAML can write an alias for it.
    pub fn freeze(&self) -> Result<Value> {
        Freezer::default().freeze(self, 0)
    }

    /// Like [`Obj::freeze`], for the YAML writer, which also has a form for dates.
    pub fn freeze_for_yaml(&self, key_order: KeyOrder) -> Result<Value> {
        Freezer { is_for_yaml: true, key_order, ..Freezer::default() }.freeze(self, 0)
    }
}

/// How to order a dict's keys when it is frozen. Keys that cannot be compared always keep the order of insertion.
#[derive(Clone, Copy, Default)]
pub enum KeyOrder {
    #[default]
    AsInserted,
    Sorted,
    SortedUnlessOrdered,
}

#[derive(Default)]
struct Freezer {
    is_for_yaml: bool,
    key_order: KeyOrder,
    /// The lists and dicts that have been frozen so far, by their address. Each is kept alive, because the next
    /// one could otherwise get the address of a temporary one, and be taken for it.
    seen: HashMap<usize, (Obj, Value)>,
    /// What writing the result out would take, with shared values counted each time.
    bytes: usize,
}

impl Freezer {
    fn freeze(&mut self, value: &Obj, depth: usize) -> Result<Value> {
        self.bytes += 8 + value.as_str().map_or(0, escaped_len);
        budget::check_text(self.bytes)?;
        budget::spend(4)?;
        if let Some(scalar) = self.scalar(value) {
            return Ok(scalar);
        }
        if depth == MAX_DEPTH {
            fail!(
                LimitExceeded,
                "the data nests more than {MAX_DEPTH} deep; look for a list or dict that contains itself"
            );
        }
        let frozen = budget::with_stack(|| match value {
            Obj::Seq(seq) if matches!(seq.kind.family(), SeqKind::List | SeqKind::Tuple) => {
                let items = value.to_vec()?;
                items
                    .iter()
                    .map(|item| self.freeze(item, depth + 1))
                    .collect::<Result<Vec<_>>>()
                    .map(Value::from)
            }
            Obj::Dict(dict) => self.dict(dict, depth).map(Value::from),
            Obj::Object(object) if let Some(plain) = object.as_plain_data() => self.freeze(&plain?, depth),
            _ => Err(value.unexpected("plain data")),
        })?;
        let (_, first) =
            self.seen.entry(value.address().unwrap_or_default()).or_insert_with(|| (value.clone(), frozen));
        Ok(first.clone())
    }

    fn scalar(&self, value: &Obj) -> Option<Value> {
        match value {
            // Salt's YAML dumper writes `NULL` for any type that it has no representer for.
            Obj::Undefined(_) if self.is_for_yaml && value.reject_strict_undefined().is_ok() => {
                Some(yaml::typed_text("NULL"))
            }
            Obj::Object(object) if self.is_for_yaml => {
                object.yaml_spelling().as_deref().map(yaml::typed_text)
            }
            _ => value.scalar(),
        }
    }

    fn dict(&mut self, dict: &Dict, depth: usize) -> Result<Map> {
        if self.is_for_yaml && dict.is_aggregate.get() {
            fail!(
                "expected plain data, but Salt writes NULL for a dict that was merged by `aggregate`; use `| json`"
            );
        }
        let mut map = Map::default();
        for (key, value) in dict.pairs()? {
            let key = self.scalar(&key).ok_or_else(|| key.unexpected("text or a number as the key"))?;
            map.insert(key, self.freeze(&value, depth + 1)?);
        }
        let sorts_keys = match self.key_order {
            KeyOrder::AsInserted => false,
            KeyOrder::Sorted => true,
            KeyOrder::SortedUnlessOrdered => !dict.is_ordered.get(),
        };
        if sorts_keys && let Some(entries) = sorted_entries(&map) {
            map = entries.into_iter().map(|(key, entry)| (key.clone(), entry.value.clone())).collect();
        }
        map.is_ordered = dict.is_ordered.get();
        map.aggregate = dict.is_aggregate.get();
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jinja::python::Object;

    /// Like a named tuple in the Python worker, it makes a new list each time that it is asked for its items.
    struct Container(i64);

    impl Object for Container {
        fn kind(&self) -> &'static str {
            "a container"
        }

        fn as_plain_data(&self) -> Option<Result<Obj>> {
            Some(Obj::list(vec![Obj::Int(self.0)]))
        }
    }

    #[test]
    fn temporary_lists_are_not_taken_for_each_other() {
        let frozen =
            budget::with_fresh(|| Obj::list((0..20).map(|n| Obj::object(Container(n))).collect())?.freeze());
        let expected: Vec<_> = (0..20).map(|n| Value::from(vec![Value::Int(n)])).collect();
        assert_eq!(frozen.unwrap(), expected.into());
    }
}
