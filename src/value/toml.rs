//! Reads TOML for the `toml` renderer, with the keys in the order of the file and the line of each.

use ::toml::Spanned;
use ::toml::de::{DeTable, DeValue};

use super::{Entry, ErrorKind, Locate, MAX_DEPTH, Map, ParseError, Value, line_at, python};

/// The crate's parser never checks `limits`, and dense text takes a hundred times its size in memory.
const MAX_BYTES: usize = 4 << 20;

const STACK_BYTES: usize = 16 << 20;

pub fn load(text: &str, locate: Locate) -> Result<Value, ParseError> {
    if text.len() > MAX_BYTES {
        return Err(ParseError::past_limit(
            1,
            format!("this is more than {} MiB of TOML; split it, or use YAML or JSON", MAX_BYTES >> 20),
        ));
    }
    // The parser allows 80 nested brackets with 80 dotted keys in each, and frees such a table by recursion.
    stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || read(text, locate))
}

fn read(text: &str, locate: Locate) -> Result<Value, ParseError> {
    let table = DeTable::parse(text).map_err(|error| {
        let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        ParseError::new(line, format!("invalid TOML: {}", super::Confidential(error.message())))
    })?;
    Reader { line_ends: text.match_indices('\n').map(|(at, _)| at).collect(), locate }
        .table(table.get_ref(), 1)
}

struct Reader<'a> {
    line_ends: Vec<usize>,
    locate: Locate<'a>,
}

impl Reader<'_> {
    fn line<T>(&self, item: &Spanned<T>) -> u32 {
        self.line_ends.partition_point(|&end| end < item.span().start) as u32 + 1
    }

    /// `depth` counts the tables and arrays around the values of this table, which is one of them.
    fn table(&self, table: &DeTable, depth: usize) -> Result<Value, ParseError> {
        let mut map = Map::default();
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_cached_key(|(key, value)| first_mention(key.span().start, value.get_ref()));
        for (key, value) in entries {
            let entry = Entry { value: self.value(value, depth)?, origin: (self.locate)(self.line(key)) };
            map.insert_entry(key.get_ref().as_ref().into(), entry);
        }
        Ok(map.into())
    }

    fn value(&self, value: &Spanned<DeValue>, depth: usize) -> Result<Value, ParseError> {
        let refused = |cause| ParseError::new(self.line(value), cause);
        match value.get_ref() {
            DeValue::String(text) => Ok(text.as_ref().into()),
            DeValue::Boolean(flag) => Ok(Value::Bool(*flag)),
            DeValue::Integer(number) => {
                python::parse_int(number.as_str(), number.radix()).ok_or_else(|| refused("invalid integer"))
            }
            DeValue::Float(number) => {
                python::parse_float(number.as_str()).map(Value::Float).ok_or_else(|| refused("invalid float"))
            }
            DeValue::Datetime(_) => Err(refused("pillard does not support TOML dates and times; quote it")
                .with_kind(ErrorKind::Unsupported)),
            DeValue::Array(_) | DeValue::Table(_) if depth == MAX_DEPTH => {
                Err(ParseError::too_deep(self.line(value)))
            }
            DeValue::Array(items) => items
                .iter()
                .map(|item| self.value(item, depth + 1))
                .collect::<Result<Vec<_>, _>>()
                .map(Value::from),
            DeValue::Table(table) => self.table(table, depth + 1),
        }
    }
}

/// Returns the offset at which a key first appears. `[a.b]` may come before `[a]`, and `a` then keeps that earlier
/// position.
fn first_mention(own: usize, value: &DeValue) -> usize {
    let DeValue::Table(table) = value else { return own };
    table.iter().map(|(key, value)| first_mention(key.span().start, value.get_ref())).fold(own, usize::min)
}
