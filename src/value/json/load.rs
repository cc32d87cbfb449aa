//! Reads JSON, with the line of each key.

use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};

use crate::limits;
use crate::limits::Exceeded;
use crate::value::{Entry, Interner, Locate, MAX_DEPTH, Map, ParseError, Value, line_at};

pub fn load(text: &str, locate: Locate) -> Result<Value, ParseError> {
    read(text, locate, None)
}

/// For a mapping of many similar records, whose equal parts are shared. Each goes to `take` as soon as it is
/// read, so the mapping that is returned is empty.
pub fn load_records(text: &str, locate: Locate, take: Take) -> Result<Value, ParseError> {
    read(text, locate, Some(Records { take, sharing: Interner::default(), last_len: 0 }))
}

pub type Take<'a> = &'a mut dyn FnMut(&Value, &Entry);

struct Records<'a> {
    take: Take<'a>,
    sharing: Interner,
    /// The next is likely as long.
    last_len: usize,
}

fn read(text: &str, locate: Locate, records: Option<Records>) -> Result<Value, ParseError> {
    let text = text.as_bytes();
    let mut reader =
        Reader { jiter: Jiter::new(text).with_allow_inf_nan(), text, locate, records, counted: (0, 1) };
    let document = reader.document();
    document.map_err(|refusal| match refusal {
        Refusal::Syntax(error) => {
            ParseError::new(line_at(text, error.index), format!("invalid JSON: {}", error.error_type))
        }
        Refusal::Limit(limit) => ParseError::past_limit(reader.line(), limit),
        Refusal::TooDeep => ParseError::too_deep(reader.line()),
    })
}

struct Reader<'a, 'take> {
    jiter: Jiter<'a>,
    text: &'a [u8],
    locate: Locate<'a>,
    records: Option<Records<'take>>,
    /// An offset and its line, so that each line is counted once.
    counted: (usize, u32),
}

enum Refusal {
    Syntax(JiterError),
    TooDeep,
    Limit(Exceeded),
}

impl From<JiterError> for Refusal {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Reader<'_, '_> {
    fn document(&mut self) -> Result<Value, Refusal> {
        let first = self.jiter.peek()?;
        let value = self.value(first, 0)?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> Result<Value, Refusal> {
        limits::tick(2).map_err(Refusal::Limit)?;
        let mut value = match peek {
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(Refusal::TooDeep),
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
        self.records.iter().filter(|_| depth > 1).for_each(|records| records.sharing.share(&mut value));
        Ok(value)
    }

    fn object(&mut self, depth: usize) -> Result<Map, Refusal> {
        let mut map = Map::default();
        map.entries.reserve(self.records.as_ref().filter(|_| depth == 1).map_or(0, |it| it.last_len));
        let mut next = self.jiter.known_object()?.map(Value::from);
        while let Some(key) = next {
            let origin = if depth == 0 || self.records.is_none() { (self.locate)(self.line()) } else { None };
            let peek = self.jiter.peek()?;
            let entry = Entry { value: self.value(peek, depth + 1)?, origin };
            match &mut self.records {
                Some(records) if depth == 0 => (records.take)(&key, &entry),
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

    fn line(&mut self) -> u32 {
        let (from, line) = self.counted;
        let here = self.jiter.current_index().clamp(from, self.text.len());
        self.counted = (here, line + line_at(&self.text[from..here], usize::MAX) - 1);
        self.counted.1
    }
}
