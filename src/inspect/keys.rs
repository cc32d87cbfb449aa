//! Lists the keys of one mapping in a pillar, each with its type and the line that set it, but without its value.

use serde::Serialize;
use utoipa::ToSchema;

use super::places::{Place, Places};
use crate::compiler::inputs::CompileContext;
use crate::value::{Map, Value};

#[derive(Serialize, ToSchema)]
pub struct Key {
    /// As a step of a look-up.
    name: String,
    /// Such as `text`, `a number`, `a list` or `a mapping`.
    kind: &'static str,
    /// How many keys it has. Null unless it is a mapping.
    keys: Option<usize>,
    set_by: Option<Place>,
}

pub fn keys_of(map: &Map, context: &CompileContext) -> Vec<Key> {
    let places = Places::of(context);
    let described = map.entries().map(|(name, entry)| Key {
        name: name.to_string(),
        kind: entry.value.kind(),
        keys: if let Value::Map(inner) = &entry.value { Some(inner.len()) } else { None },
        set_by: entry.origin.as_ref().map(|origin| places.line(origin)),
    });
    described.collect()
}
