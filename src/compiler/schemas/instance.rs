//! Lets the validator read a pillar in place, as the JSON that it is served as: keys and binary data are text.
//!
//! A pillar may share a large mapping with thousands of others, so copying it for each would cost far more than
//! checking the few keys that a schema names.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object};
use num_traits::ToPrimitive;
use serde_json::Number;

use super::document::MAX_WEIGHT;
use crate::jinja::python::placeholder;
use crate::limits;
use crate::value::json::served_text;
use crate::value::{Map, Origin, Value, lookup};

/// The validator recurses at each `$ref`, and can be stopped only when it reads a value. So it has to keep enough stack
/// in reserve for the longest chain of references in the schema, which is this much for each byte of that.
const RESERVE_PER_BYTE: usize = 8;
const MIN_RESERVE_BYTES: usize = 256 << 10;

/// Only the part of this that is used takes memory.
const DEEP_STACK_BYTES: usize = 2 * RESERVE_PER_BYTE * MAX_WEIGHT;

thread_local! {
    static RESERVE_BYTES: Cell<usize> = const { Cell::new(0) };
    /// `None` outside of [`noting_unknown`].
    static HAS_READ_UNKNOWN: Cell<Option<bool>> = const { Cell::new(None) };
}

pub(super) struct PillarJson;

/// The values on the way to the one that a JSON Pointer names, as far as they exist.
pub(super) struct Path<'a> {
    /// The first is the root.
    pub values: Vec<&'a Value>,
    pub keys: Vec<String>,
    /// The line of the last key on the way that has one.
    pub origin: Option<&'a Origin>,
}

pub(super) fn find_by_pointer<'a>(root: &'a Value, pointer: &str) -> Path<'a> {
    let keys: Vec<_> =
        pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
    let mut values = vec![root];
    let mut origin = None;
    for key in &keys {
        let next = match values[values.len() - 1] {
            Value::List(list) => key.parse().ok().and_then(|index: usize| list.items.get(index)),
            Value::Map(map) => {
                map.entries().find(|(name, _)| served_text(name) == **key).map(|(_, entry)| {
                    origin = entry.origin.as_ref().or(origin);
                    &entry.value
                })
            }
            _ => None,
        };
        let Some(next) = next else { break };
        values.push(next);
    }
    Path { values, keys, origin }
}

pub(super) fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Str(_) | Value::Bytes(_) => served_text(value).into(),
        Value::List(list) => list.items.iter().map(to_json).collect(),
        Value::Map(map) => map.iter().map(|(key, value)| (served_text(key), to_json(value))).collect(),
        other => to_number(other).into(),
    }
}

/// JSON has no infinity and no NaN, so the largest number stands for those.
fn to_number(value: &Value) -> Option<Number> {
    let finite = |number: f64| {
        Number::from_f64(if number.is_nan() { f64::MAX } else { number.clamp(f64::MIN, f64::MAX) })
    };
    match value {
        Value::Int(number) => Some((*number).into()),
        Value::BigInt(number) => number.to_u64().map(Number::from).or_else(|| finite(number.to_f64()?)),
        Value::Float(number) => finite(*number),
        _ => None,
    }
}

pub(super) fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::grow(DEEP_STACK_BYTES, work)
}

/// The payload with which a validation that has met a limit unwinds, since the validator has no other way to stop.
struct OverLimit;

/// Runs a validation by a schema of this weight. `None` if it takes too much time or stack.
pub(super) fn within_limits<T>(weight: usize, validate: impl Fn() -> T) -> Option<T> {
    let reserve = MIN_RESERVE_BYTES.max(RESERVE_PER_BYTE * weight);
    RESERVE_BYTES.set(reserve);
    let attempt = || match catch_unwind(AssertUnwindSafe(&validate)) {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<OverLimit>() => {
            HAS_READ_UNKNOWN.set(None);
            None
        }
        Err(payload) => resume_unwind(payload),
    };
    // Making a deep stack costs more than most validations, so the thread's own is tried first.
    stacker::maybe_grow(2 * reserve, DEEP_STACK_BYTES, attempt).or_else(|| with_deep_stack(attempt))
}

/// Counts one step of the validation, and gives the value back.
fn counted(value: &Value) -> &Value {
    if limits::tick(1).is_err() || stacker::remaining_stack().is_some_and(|left| left < RESERVE_BYTES.get()) {
        resume_unwind(Box::new(OverLimit));
    }
    if HAS_READ_UNKNOWN.get() == Some(false) && is_unknown(value) {
        HAS_READ_UNKNOWN.set(Some(true));
    }
    value
}

/// Runs a validation in a review, and also says whether it has looked at anything that the review does not know.
pub(super) fn noting_unknown<T>(validate: impl FnOnce() -> T) -> (T, bool) {
    HAS_READ_UNKNOWN.set(Some(false));
    (validate(), HAS_READ_UNKNOWN.take() == Some(true))
}

/// Whether a value is a placeholder or a ciphertext, or a mapping that has a placeholder among its keys.
fn is_unknown(value: &Value) -> bool {
    match value {
        Value::Str(text) => placeholder::is_in(text) || text.contains("-----BEGIN PGP MESSAGE-----"),
        Value::Map(map) => map.keys().any(is_unknown),
        _ => false,
    }
}

pub(super) fn has_unknown_part(value: &Value) -> bool {
    is_unknown(value)
        || value.as_list().is_some_and(|items| items.iter().any(has_unknown_part))
        || value.as_map().is_some_and(|map| map.iter().any(|(_, value)| has_unknown_part(value)))
}

impl Json for PillarJson {
    type Node<'a> = &'a Value;
    /// A name, and the key of another type that is served under that name, such as the number 443.
    type PreparedKey = (String, Option<Value>);
    type StringBuffer = Value;

    const ACYCLIC: bool = true;

    fn prepare_key(name: &str) -> Self::PreparedKey {
        (name.into(), lookup::typed_key(name).filter(|key| served_text(key) == name))
    }

    fn with_string_node<T>(buffer: &mut Value, text: &str, read: impl FnOnce(&Value) -> T) -> T {
        *buffer = text.into();
        read(buffer)
    }
}

impl<'a> Node<'a, PillarJson> for &'a Value {
    type Object = &'a Map;
    type Array = &'a [Value];
    type Number = Number;

    fn as_object(&self) -> Option<&'a Map> {
        counted(self).as_map().map(AsRef::as_ref)
    }

    fn as_array(&self) -> Option<&'a [Value]> {
        counted(self).as_list()
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        matches!(counted(self), Value::Str(_) | Value::Bytes(_)).then(|| served_text(self))
    }

    fn as_number(&self) -> Option<Number> {
        to_number(counted(self))
    }

    fn as_boolean(&self) -> Option<bool> {
        if let Value::Bool(flag) = counted(self) { Some(*flag) } else { None }
    }

    fn is_null(&self) -> bool {
        matches!(counted(self), Value::Null)
    }

    fn json_type(&self) -> JsonType {
        match counted(self) {
            Value::Null => JsonType::Null,
            Value::Bool(_) => JsonType::Boolean,
            Value::Int(_) | Value::BigInt(_) | Value::Float(_) => JsonType::Number,
            Value::Str(_) | Value::Bytes(_) => JsonType::String,
            Value::List(_) => JsonType::Array,
            Value::Map(_) => JsonType::Object,
        }
    }

    fn to_value(&self) -> Cow<'a, serde_json::Value> {
        HAS_READ_UNKNOWN.set(HAS_READ_UNKNOWN.get().map(|has_read| has_read || has_unknown_part(self)));
        Cow::Owned(to_json(counted(self)))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(counted(self)).addr()))
    }
}

impl<'a> Object<'a, PillarJson> for &'a Map {
    type Node = &'a Value;
    type MemberName = Cow<'a, str>;
    type MembersIter = Box<dyn Iterator<Item = (Cow<'a, str>, &'a Value)> + 'a>;

    fn len(&self) -> usize {
        Map::len(self)
    }

    fn get(&self, (name, typed): &(String, Option<Value>)) -> Option<&'a Value> {
        self.field(name).or_else(|| Map::get(self, typed.as_ref()?))
    }

    fn members(&self) -> Self::MembersIter {
        Box::new(self.iter().map(|(key, value)| (served_text(key), value)))
    }
}

impl<'a> Array<'a, PillarJson> for &'a [Value] {
    type Node = &'a Value;
    type ElementsIter = std::slice::Iter<'a, Value>;

    fn len(&self) -> usize {
        <[Value]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter()
    }
}
