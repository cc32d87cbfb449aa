//! Looks up a key path such as `a:b:0`, as Salt's `pillar.get` and `grains.get` do.
//!
//! Each step is text, but may also name a key of another type, such as the integer `443`. In a list, a step is first
//! tried as a key of the mappings in that list, and then as an index.

use super::{Map, Origin, Value, python, yaml};

/// A value, and the line that set it.
pub type Placed<'a> = (&'a Value, Option<&'a Origin>);

/// Follows `key` down from `root`, one step between each two delimiters.
pub fn find<'a>(root: &'a Value, key: &str, delimiter: &str) -> Option<&'a Value> {
    key.split(delimiter).try_fold(root, step)
}

/// Returns the value at `steps`, and the origin of the last key on the way that has one. A list's items have no
/// origin of their own.
pub fn find_placed<'a>(root: &'a Map, steps: &[impl AsRef<str>]) -> Option<Placed<'a>> {
    let (first, rest) = steps.split_first()?;
    rest.iter().try_fold(placed_in(root, first.as_ref())?, |parent, name| placed_step(parent, name.as_ref()))
}

/// Like [`step`], with the origin of the key, or else that of the parent.
pub fn placed_step<'a>((parent, above): Placed<'a>, name: &str) -> Option<Placed<'a>> {
    let value = step(parent, name)?;
    let holders = parent.one_or_many().iter().filter_map(|item| placed_in(item.as_map()?, name));
    let own = holders.filter(|(held, _)| std::ptr::eq(*held, value)).find_map(|(_, origin)| origin);
    Some((value, own.or(above)))
}

fn placed_in<'a>(map: &'a Map, name: &str) -> Option<Placed<'a>> {
    let entry = map.entry(name).or_else(|| map.entries.get(&typed_key(name)?))?;
    Some((&entry.value, entry.origin.as_ref()))
}

/// One step of a look-up.
pub fn step<'a>(parent: &'a Value, name: &str) -> Option<&'a Value> {
    match parent {
        Value::Map(map) => map.field(name).or_else(|| map.get(&typed_key(name)?)),
        Value::List(list) => {
            let key = list_key(name);
            let embedded = list.items.iter().find_map(|item| item.as_map()?.get(&key));
            embedded.or_else(|| list.items.get(position(&key, list.items.len())?))
        }
        _ => None,
    }
}

/// Python's `root[a][b]`, in which each key is taken as it is.
pub fn by_keys<'a>(root: &'a Value, keys: &[Value]) -> Option<&'a Value> {
    keys.iter().try_fold(root, |parent, key| match parent {
        Value::Map(map) => map.get(key),
        Value::List(list) => list.items.get(position(key, list.items.len())?),
        _ => None,
    })
}

/// Returns the key that a step means in a list: an integer if it can be read as one, and otherwise text.
pub fn list_key(name: &str) -> Value {
    python::parse_int(name, 10).unwrap_or_else(|| name.into())
}

/// Where an index points in a list of `len` items. A negative one counts from the end.
pub fn position(index: &Value, len: usize) -> Option<usize> {
    let Value::Int(index) = *index else { return None };
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&at| at < len)
}

/// Returns the other key that a step may mean, such as the integer `443` or the boolean `true`. Salt finds that by
/// reading the step as YAML.
pub fn typed_key(name: &str) -> Option<Value> {
    if name == "None" {
        return Some(Value::Null);
    }
    if name.bytes().all(|byte| byte.is_ascii_alphabetic()) && !name.is_empty() {
        return yaml::resolve_plain(name).ok().filter(|typed| typed.as_str().is_none());
    }
    // A client could send a long step that is costly to read as YAML, and real keys of this kind are short.
    const MAX_BYTES: usize = 512;
    let trimmed = Some(name).filter(|name| name.len() <= MAX_BYTES)?.trim();
    let is_grouped_number = name.contains('_') && trimmed.chars().all(|c| c == '_' || c.is_ascii_digit());
    if matches!(trimmed, "" | "---" | "...") || is_grouped_number || name.contains(['\t', '\r', '\n']) {
        return None;
    }
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let typed = if is_word { yaml::resolve_plain(name).ok()? } else { yaml::load(name, &|_| None).ok()? };
    match typed {
        Value::List(_) | Value::Map(_) | Value::Bytes(_) => None,
        Value::Str(_) | Value::Null if name.contains('#') || name == "!" => None,
        Value::Str(text) if text == name || name == "|" => None,
        typed => Some(typed),
    }
}
