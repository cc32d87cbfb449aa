//! Values between pillard and its workers, as JSON that loses no type.
//!
//! Scalars stand for themselves. Anything else is an array that begins with its type: `["list", ...]`,
//! `["tuple", ...]`, `["set", ...]`, `["dict", key, value, ...]`, `["odict", key, value, ...]`, `["bytes", base64]`,
//! `["markup", text]`, or `["object", handle, type, text]` for what stays in the worker. An object that is a
//! container, such as a named tuple, ends in a plain copy.
//!
//! The type of a list or dict may end in a label, as in `"list 3"`. Within a request and its reply, those with
//! one label are one object.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;

use crate::value::python::decode_base64;
use crate::value::{Diagnostic, ErrorKind, List, Map, Value};

/// An array that begins with the type `tag`.
pub fn tagged(tag: &str, items: impl IntoIterator<Item = Value>) -> Value {
    Vec::from_iter([tag.into()].into_iter().chain(items)).into()
}

/// The type and the items of anything but a scalar.
pub fn untag(encoded: &Value) -> Option<(&str, &[Value])> {
    let (tag, items) = encoded.as_list()?.split_first()?;
    Some((tag.as_str()?.split(' ').next()?, items))
}

/// The label after the type of a list or dict, if it has one.
pub fn label(encoded: &Value) -> Option<usize> {
    encoded.as_list()?.first()?.as_str()?.split_once(' ')?.1.parse().ok()
}

pub fn encode(value: &Value) -> Value {
    match value {
        Value::Bytes(bytes) => tagged("bytes", [BASE64_STANDARD.encode(bytes).as_str().into()]),
        Value::List(list) => {
            tagged(if list.is_tuple { "tuple" } else { "list" }, list.items.iter().map(encode))
        }
        Value::Map(map) => tagged(
            if map.is_ordered { "odict" } else { "dict" },
            map.iter().flat_map(|(key, value)| [encode(key), encode(value)]),
        ),
        scalar => scalar.clone(),
    }
}

/// Decodes to plain data, in which sets become lists. A dict that occurs in several places is marked as shared.
pub fn decode(encoded: &Value) -> Result<Value, Diagnostic> {
    let mut decoder = Decoder::default();
    decoder.count_labels(encoded);
    decoder.decode(encoded)
}

#[derive(Default)]
struct Decoder {
    /// How often each label occurs.
    label_counts: HashMap<usize, usize>,
    /// The decoded value of each label that occurs more than once.
    repeated: HashMap<usize, Value>,
}

impl Decoder {
    fn count_labels(&mut self, encoded: &Value) {
        if let Some(label) = label(encoded) {
            *self.label_counts.entry(label).or_default() += 1;
        }
        for item in encoded.as_list().unwrap_or_default() {
            self.count_labels(item);
        }
    }

    fn decode(&mut self, encoded: &Value) -> Result<Value, Diagnostic> {
        let Some(label) = label(encoded).filter(|label| self.label_counts[label] > 1) else {
            return self.decode_content(encoded);
        };
        if let Some(known) = self.repeated.get(&label) {
            return Ok(known.clone());
        }
        let mut value = self.decode_content(encoded)?;
        if let Value::Map(map) = &mut value {
            Arc::make_mut(map).mark_as_shared();
        }
        self.repeated.insert(label, value.clone());
        Ok(value)
    }

    fn decode_content(&mut self, encoded: &Value) -> Result<Value, Diagnostic> {
        Ok(match untag(encoded) {
            None => encoded.clone(),
            Some(("bytes", [Value::Str(text)])) => {
                Value::Bytes(decode_base64(text.as_bytes()).unwrap_or_default().into())
            }
            Some(("markup", [text])) => text.clone(),
            Some(("object", [_, _, _, plain])) => self.decode(plain)?,
            Some(("object", [_, kind, _])) => {
                return Err(Diagnostic::new(format!(
                    "Python gave a `{kind}`, which a pillar cannot hold; convert it, as with `str()`"
                ))
                .with_kind(ErrorKind::DataShape));
            }
            Some((tag @ ("dict" | "odict"), items)) => {
                let pairs = items.as_chunks().0.iter().map(|[key, value]| match self.decode(key)? {
                    Value::List(_) => Err(Diagnostic::new("Python gave a tuple as a key; make it text")
                        .with_kind(ErrorKind::DataShape)),
                    key => Ok((key, self.decode(value)?)),
                });
                let mut map = pairs.collect::<Result<Map, _>>()?;
                map.is_ordered = tag == "odict";
                map.into()
            }
            Some((tag, items)) => {
                let items = items.iter().map(|item| self.decode(item)).collect::<Result<_, _>>()?;
                Value::List(Arc::new(List { items, aggregate: false, is_tuple: tag == "tuple" }))
            }
        })
    }
}
