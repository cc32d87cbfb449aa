//! Attribute access, subscripts and slices.
//!
//! In Jinja, `value.name` and `value['name']` each fall back on the other, and give an undefined value if both fail.
//! [`python_attribute`] and [`own_item`] are Python's own operations, without that fallback.

use std::fmt;

use super::{Args, Missing, Obj, Result, SeqKind, budget, fail, in_python, methods, placeholder, print};
use crate::value::{Confidential, ConfidentialName, Text, Value, lookup};

/// Evaluates `value.name`, which tries an attribute first and then a key.
pub fn attribute(value: &Obj, name: &Text) -> Result<Obj> {
    let defined = value.defined().map_err(|error| {
        error.map_cause(|cause| format!("`.{}` cannot be read: {cause}", ConfidentialName(name)))
    })?;
    if let Some(found) = python_attribute(defined, name)? {
        return Ok(found);
    }
    let key = Obj::Str(name.clone());
    own_item(value, &key)?.map_or_else(|| missing(value, &key, true), Ok)
}

/// Evaluates `value[key]`, which tries a key first and then an attribute.
pub fn item(value: &Obj, key: &Obj) -> Result<Obj> {
    subscript(value, key, false)
}

/// Like [`item`]. `is_literal` says that the key is written in the template, so that an error may show it as it shows
/// a name. A computed key may be a secret, and stays hidden.
pub fn subscript(value: &Obj, key: &Obj, is_literal: bool) -> Result<Obj> {
    let found = match (own_item(value.defined()?, key)?, key.as_str()) {
        (None, Some(name)) => python_attribute(value, name)?,
        (found, _) => found,
    };
    found.map_or_else(|| missing(value, key, is_literal), Ok)
}

/// Python's `getattr`. As in Jinja2's sandbox, an attribute that begins with `_` is not found.
pub fn python_attribute(value: &Obj, name: &str) -> Result<Option<Obj>> {
    Ok(match (value, name) {
        (Obj::Object(object), _) => object.clone().attribute(name)?.filter(|_| !name.starts_with('_')),
        (Obj::Seq(seq), "grouper" | "list") if seq.kind == SeqKind::Group => {
            seq.get(usize::from(name == "list"))
        }
        _ => methods::bound(value, name),
    })
}

/// Python's `value[key]`, or `None` if there is no such item.
pub fn own_item(value: &Obj, key: &Obj) -> Result<Option<Obj>> {
    let position = |len| lookup::position(&Value::Int(key.as_int()?), len);
    Ok(match value {
        Obj::Dict(dict) if key.is_hashable() => dict.get(key)?,
        Obj::Seq(seq) if seq.kind.is_indexable() => position(seq.len()).and_then(|at| seq.get(at)),
        Obj::Bytes(bytes) => position(bytes.len()).map(|at| Obj::Int(bytes[at].into())),
        Obj::Str(text) | Obj::Markup(text) => {
            let found = position(value.length()?).and_then(|at| text.chars().nth(at));
            found.map(|c| value.text_like(c.encode_utf8(&mut [0; 4]))).transpose()?
        }
        Obj::Object(_) if let Some(found) = in_python("item", &[value, key]) => found?.to_vec()?.pop(),
        _ => None,
    })
}

fn missing(value: &Obj, key: &Obj, is_literal: bool) -> Result<Obj> {
    let noun = match value {
        Obj::Dict(_) => "key",
        _ if key.as_str().is_some() => "attribute",
        _ => "item",
    };
    let key = match key {
        Obj::Str(name) | Obj::Markup(name) if is_literal => ShownKey::Literal(name.clone()),
        _ => ShownKey::Computed(print::repr(key)?),
    };
    Ok(Obj::missing(Missing::Key(MissingKey { kind: value.kind(), noun, key })))
}

/// Says that a kind of value, such as "a dict", lacks a key.
pub(super) struct MissingKey {
    kind: &'static str,
    noun: &'static str,
    key: ShownKey,
}

enum ShownKey {
    Literal(Text),
    Computed(String),
}

impl fmt::Display for MissingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, noun, key } = self;
        match key {
            ShownKey::Literal(name) => write!(f, "{kind} has no {noun} '{}'", ConfidentialName(name)),
            ShownKey::Computed(repr) => write!(f, "{kind} has no {noun} {}", Confidential(repr)),
        }
    }
}

/// `value[start:stop:step]`, where None leaves a bound out.
pub fn slice(value: &Obj, bounds: &[Obj; 3]) -> Result<Obj> {
    match value {
        _ if placeholder::is_unknown(value) => {
            placeholder::of_call("slice", &Args::of(bounds.clone()).after(value.clone()))
        }
        Obj::Str(text) | Obj::Markup(text) => {
            budget::spend(text.len() / 16)?;
            let chars: Vec<char> = text.chars().collect();
            value.text_like(positions(chars.len(), bounds)?.map(|at| chars[at]).collect::<String>())
        }
        Obj::Bytes(bytes) => Ok(Obj::Bytes(positions(bytes.len(), bounds)?.map(|at| bytes[at]).collect())),
        Obj::Seq(seq) if seq.kind.is_indexable() => {
            let kind = if seq.kind.family() == SeqKind::Tuple { SeqKind::Tuple } else { SeqKind::List };
            Obj::seq(kind, positions(seq.len(), bounds)?.filter_map(|at| seq.get(at)).collect())
        }
        _ => Err(value.unexpected("text or a list to slice")),
    }
}

/// Returns the indexes that a slice selects from `len` items, with the bounds clamped as Python clamps them.
fn positions(len: usize, [start, stop, step]: &[Obj; 3]) -> Result<impl Iterator<Item = usize>> {
    let len = len as i64;
    let step = if step.is_none() { 1 } else { step.expect_int()? };
    if step == 0 {
        fail!("a slice's step cannot be zero");
    }
    let (lowest, highest) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let bound = |given: &Obj, default| match given {
        Obj::None => Ok(default),
        _ => given.expect_int().map(|at| if at < 0 { at + len } else { at }.clamp(lowest, highest)),
    };
    let (first, end) = if step > 0 {
        (bound(start, lowest)?, bound(stop, highest)?)
    } else {
        (bound(start, highest)?, bound(stop, lowest)?)
    };
    let steps = std::iter::successors(Some(first), move |at| at.checked_add(step));
    Ok(steps.take_while(move |&at| if step > 0 { at < end } else { at > end }).map(|at| at as usize))
}
