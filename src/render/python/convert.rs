//! Between the immutable tree, which minions share, and the values that a template may change.

use foldhash::HashMap;

use super::{Dict, Obj, Result, SeqKind, budget, fail};
use crate::value::json::sorted_entries;
use crate::value::{MAX_DEPTH, Map, Value, escaped_len};

impl Obj {
    /// A copy that the template owns.
    pub fn thaw(value: &Value) -> Result<Self> {
        Ok(match value {
            Value::Null => Self::None,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(number) => Self::Int(*number),
            Value::BigInt(number) => Self::BigInt(number.clone()),
            Value::Float(number) => Self::Float(*number),
            Value::Str(text) => Self::Str(text.clone()),
            Value::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Value::List(list) => Self::list(list.items.iter().map(Self::thaw).collect::<Result<_>>()?)?,
            Value::Map(map) => {
                let pairs = map.iter().map(|(key, value)| Ok((Self::thaw(key)?, Self::thaw(value)?)));
                Self::Dict(Dict::from_pairs(pairs.collect::<Result<Vec<_>>>()?)?)
            }
        })
    }

    /// Plain data again. Tuples become lists, and what is shared stays shared.
    pub fn freeze(&self) -> Result<Value> {
        Freezer::default().freeze(self, 0)
    }

    /// Like [`Obj::freeze`], with the keys of each dict but an `odict` sorted, where they can be.
    pub fn freeze_sorted(&self) -> Result<Value> {
        Freezer { sorts_keys: true, ..Freezer::default() }.freeze(self, 0)
    }
}

#[derive(Default)]
struct Freezer {
    sorts_keys: bool,
    seen: HashMap<usize, Value>,
    /// What writing the result out would take, with shared values counted each time.
    bytes: usize,
}

impl Freezer {
    fn freeze(&mut self, value: &Obj, depth: usize) -> Result<Value> {
        self.bytes += 8 + value.as_str().map_or(0, escaped_len);
        budget::check_text(self.bytes)?;
        budget::spend(4)?;
        if let Some(scalar) = value.scalar() {
            return Ok(scalar);
        }
        if depth == MAX_DEPTH {
            fail!("the data nests more than {MAX_DEPTH} deep; look for a list or dict that contains itself");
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
        Ok(self.seen.entry(value.address().unwrap_or_default()).or_insert(frozen).clone())
    }

    fn dict(&mut self, dict: &Dict, depth: usize) -> Result<Map> {
        let mut map = Map::default();
        for (key, value) in dict.pairs()? {
            let key = key.scalar().ok_or_else(|| key.unexpected("text or a number as the key"))?;
            map.insert(key, self.freeze(&value, depth + 1)?);
        }
        let sorted = (self.sorts_keys && !dict.is_ordered.get()).then(|| sorted_entries(&map)).flatten();
        let sorted = sorted.map(|entries| {
            entries.into_iter().map(|(key, entry)| (key.clone(), entry.value.clone())).collect()
        });
        Ok(sorted.unwrap_or(map))
    }
}
