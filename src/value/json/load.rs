//! Reads JSON with jiter's pull parser, and records the line of each key. Like Python, it accepts `NaN` and
//! `Infinity`.

use std::ops::Range;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, NumberAny, NumberInt, Peek};

use crate::limits;
use crate::limits::Exceeded;
use crate::value::python::too_many_digits;
use crate::value::{Entry, Interner, Locate, MAX_DEPTH, Map, ParseError, Value, line_at};

pub fn load(text: &str, locate: Locate) -> Result<Value, ParseError> {
    read(text, locate, None)
}

/// Reads a mapping of many similar records, such as an inventory, and interns their equal parts. Each record is
/// passed to `on_record` as soon as it is read, so the mapping that is returned is empty.
pub fn load_records(text: &str, locate: Locate, on_record: OnRecord) -> Result<Value, ParseError> {
    read(
        text,
        locate,
        Some(Records { on_record, interner: Interner::default(), last_len: 0, last_lists: Vec::new() }),
    )
}

pub type OnRecord<'a> = &'a mut dyn FnMut(&Value, &Entry);

struct Records<'a> {
    on_record: OnRecord<'a>,
    interner: Interner,
    /// The number of keys in the last record. The next one probably has as many, so that much room is reserved.
    last_len: usize,
    /// By its position in a record, the last list that was there and where its text is. The next record often has the
    /// same text, as it has for a CPU's flags, which is then not parsed again.
    last_lists: Vec<(Range<usize>, Value)>,
}

fn read(text: &str, locate: Locate, records: Option<Records>) -> Result<Value, ParseError> {
    let text = text.as_bytes();
    let mut reader = Reader { jiter: parser_of(text), start: 0, text, locate, records, counted: (0, 1) };
    let document = reader.document();
    document.map_err(|failure| match failure {
        ReadError::Syntax(error) => {
            let cause = match error.error_type {
                // The parser has the same limit on digits as Python.
                JiterErrorType::JsonError(JsonErrorType::NumberOutOfRange) => too_many_digits(),
                other => format!("invalid JSON: {other}"),
            };
            ParseError::new(line_at(text, reader.start + error.index), cause)
        }
        ReadError::Limit(limit) => ParseError::past_limit(reader.line(), limit),
        ReadError::TooDeep => ParseError::too_deep(reader.line()),
    })
}

fn parser_of(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

struct Reader<'a, 'on_record> {
    jiter: Jiter<'a>,
    /// Where in `text` the parser has begun.
    start: usize,
    text: &'a [u8],
    locate: Locate<'a>,
    records: Option<Records<'on_record>>,
    /// An offset and its line, so that each line is counted once.
    counted: (usize, u32),
}

enum ReadError {
    Syntax(JiterError),
    TooDeep,
    Limit(Exceeded),
}

impl From<JiterError> for ReadError {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Reader<'_, '_> {
    fn document(&mut self) -> Result<Value, ReadError> {
        let first = self.jiter.peek()?;
        let value = self.value(first, 0)?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value, ReadError> {
        limits::tick(2).map_err(ReadError::Limit)?;
        let mut value = match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(ReadError::TooDeep),
            Peek::Null => self.jiter.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(self.jiter.known_bool(peek)?),
            Peek::String => self.jiter.known_str()?.into(),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.jiter.known_array()?;
                while let Some(peek) = next {
                    items.push(self.value(peek, depth + 1)?);
                    next = self.jiter.array_step()?;
                }
                items.shrink_to_fit();
                items.into()
            }
            Peek::Object => self.object(depth)?.into(),
            _ => match self.jiter.known_number(peek)? {
                NumberAny::Int(NumberInt::Int(number)) => Value::Int(number),
                NumberAny::Int(NumberInt::BigInt(number)) => number.into(),
                NumberAny::Float(number) => Value::Float(number),
            },
        };
        // Depth 0 is the mapping of records, and depth 1 is a record. Only what is inside a record is interned.
        if depth > 1
            && let Some(records) = &self.records
        {
            records.interner.intern(&mut value);
        }
        Ok(value)
    }

    fn object(&mut self, depth: usize) -> Result<Map, ReadError> {
        let mut map = Map::default();
        if depth == 1
            && let Some(records) = &self.records
        {
            map.entries.reserve(records.last_len);
        }
        let mut next = self.jiter.known_object()?.map(Value::from);
        while let Some(key) = next {
            // The keys inside a record get no origin, because different lines would keep equal parts from being
            // shared.
            let origin = if depth == 0 || self.records.is_none() { (self.locate)(self.line()) } else { None };
            let peek = self.jiter.peek()?;
            let value = match peek {
                Peek::Array if depth == 1 => self.list_in_record(map.len())?,
                _ => self.value(peek, depth + 1)?,
            };
            let entry = Entry { value, origin };
            match &mut self.records {
                Some(records) if depth == 0 => (records.on_record)(&key, &entry),
                _ => map.insert_entry(key, entry),
            }
            next = self.jiter.next_key()?.map(Value::from);
        }
        match &mut self.records {
            Some(records) if depth == 1 => records.last_len = map.len(),
            _ => map.entries.shrink_to_fit(),
        }
        Ok(map)
    }

    fn list_in_record(&mut self, position: usize) -> Result<Value, ReadError> {
        let (text, start) = (self.text, self.offset());
        let last = self.records.as_ref().and_then(|records| records.last_lists.get(position));
        if let Some((range, list @ Value::List(_))) = last
            && text[start..].starts_with(&text[range.clone()])
        {
            // The parser keeps nothing but its offset, so a new one can go on after the list.
            self.start = start + range.len();
            self.jiter = parser_of(&text[self.start..]);
            return Ok(list.clone());
        }
        let list = self.value(Peek::Array, 2)?;
        let range = start..self.offset();
        if let Some(Records { last_lists, .. }) = &mut self.records {
            last_lists.resize(last_lists.len().max(position + 1), Default::default());
            last_lists[position] = (range, list.clone());
        }
        Ok(list)
    }

    fn offset(&self) -> usize {
        self.start + self.jiter.current_index()
    }

    fn line(&mut self) -> u32 {
        let (from, line) = self.counted;
        let here = self.offset().clamp(from, self.text.len());
        self.counted = (here, line + line_at(&self.text[from..here], usize::MAX) - 1);
        self.counted.1
    }
}
