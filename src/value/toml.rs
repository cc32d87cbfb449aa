//! Reads TOML for the `toml` renderer, with the keys in the order of the file and the line of each.

use ::toml::Spanned;
use ::toml::de::{DeTable, DeValue};

use super::{Entry, ErrorKind, Locate, Map, ParseError, Value, line_at, python};

pub fn load(text: &str, locate: Locate) -> Result<Value, ParseError> {
    // The crate's parser never checks `limits`, and dense text takes a hundred times its size in memory.
    if text.len() > 4 << 20 {
        return Err(ParseError::past_limit(
            1,
            "this is more than 4 MiB of TOML; split it, or use YAML or JSON",
        ));
    }
    let table = DeTable::parse(text).map_err(|error| {
        let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        ParseError::new(line, format!("invalid TOML: {}", super::Confidential(error.message())))
    })?;
    Reader { line_ends: text.match_indices('\n').map(|(at, _)| at).collect(), locate }.table(table.get_ref())
}

struct Reader<'a> {
    line_ends: Vec<usize>,
    locate: Locate<'a>,
}

impl Reader<'_> {
    fn line<T>(&self, item: &Spanned<T>) -> u32 {
        self.line_ends.partition_point(|&end| end < item.span().start) as u32 + 1
    }

    fn table(&self, table: &DeTable) -> Result<Value, ParseError> {
        let mut map = Map::default();
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_cached_key(|(key, value)| first_mention(key.span().start, value.get_ref()));
        for (key, value) in entries {
            let entry = Entry { value: self.value(value)?, origin: (self.locate)(self.line(key)) };
            map.insert_entry(key.get_ref().as_ref().into(), entry);
        }
        Ok(map.into())
    }

    fn value(&self, value: &Spanned<DeValue>) -> Result<Value, ParseError> {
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
            DeValue::Array(items) => {
                items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>, _>>().map(Value::from)
            }
            DeValue::Table(table) => self.table(table),
        }
    }
}

/// Returns the offset at which a key first appears. `[a.b]` may come before `[a]`, and `a` then keeps that earlier
/// position.
fn first_mention(own: usize, value: &DeValue) -> usize {
    let DeValue::Table(table) = value else { return own };
    table.iter().map(|(key, value)| first_mention(key.span().start, value.get_ref())).fold(own, usize::min)
}
