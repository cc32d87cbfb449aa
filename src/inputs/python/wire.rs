//! Values between pillard and its workers, as JSON that loses no type.
//!
//! Scalars stand for themselves. Anything else is an array that begins with its type: `["list", ...]`,
//! `["tuple", ...]`, `["set", ...]`, `["dict", key, value, ...]`, `["bytes", base64]`, or
//! `["object", handle, type, text]` for what stays in the worker. An object that is a container, such as a
//! named tuple, ends in a plain copy.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::value::python::decode_base64;
use crate::value::{Diagnostic, Map, Value};

pub fn tagged(tag: &str, items: impl IntoIterator<Item = Value>) -> Value {
    Vec::from_iter([tag.into()].into_iter().chain(items)).into()
}

/// The type and the items of anything but a scalar.
pub fn untag(wired: &Value) -> Option<(&str, &[Value])> {
    let (tag, items) = wired.as_list()?.split_first()?;
    Some((tag.as_str()?, items))
}

pub fn encode(value: &Value) -> Value {
    match value {
        Value::Bytes(bytes) => tagged("bytes", [BASE64_STANDARD.encode(bytes).as_str().into()]),
        Value::List(list) => tagged("list", list.items.iter().map(encode)),
        Value::Map(map) => tagged("dict", map.iter().flat_map(|(key, value)| [encode(key), encode(value)])),
        scalar => scalar.clone(),
    }
}

/// Plain data, in which tuples and sets are lists.
pub fn decode(wired: &Value) -> Result<Value, Diagnostic> {
    Ok(match untag(wired) {
        None => wired.clone(),
        Some(("bytes", [Value::Str(text)])) => {
            Value::Bytes(decode_base64(text.as_bytes()).unwrap_or_default().into())
        }
        Some(("object", [_, _, _, plain])) => decode(plain)?,
        Some(("object", [_, kind, _])) => {
            return Err(Diagnostic::new(format!(
                "Python gave a `{kind}`, which a pillar cannot hold; convert it, as with `str()`"
            )));
        }
        Some(("dict", items)) => {
            let pairs = items.as_chunks().0.iter().map(|[key, value]| match decode(key)? {
                Value::List(_) => Err(Diagnostic::new("Python gave a tuple as a key; make it text")),
                key => Ok((key, decode(value)?)),
            });
            pairs.collect::<Result<Map, _>>()?.into()
        }
        Some((_, items)) => items.iter().map(decode).collect::<Result<Vec<_>, _>>()?.into(),
    })
}
