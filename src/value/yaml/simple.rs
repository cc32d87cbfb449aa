//! A fast path that reads the commonest YAML without libyaml: nested blocks of one-line values, in ASCII.
//!
//! A file that reads the minion's id is rendered and parsed once for each minion, so the speed of parsing matters.
//!
//! This reader never reports an error. At anything that it does not handle, valid or not, it returns `None`, and
//! libyaml reads the document from the start. So it only has to agree with libyaml on what it accepts, which a seeded
//! random test checks.

use super::scalar::resolve_plain;
use crate::value::{Entry, Locate, Map, Value};

/// A document of this size is read so quickly that this reader need not check `limits`.
const MAX_BYTES: usize = 256 << 10;
const MAX_NESTING: usize = 32;
/// This stays well below the 1,024 characters that YAML allows a key.
const MAX_KEY_BYTES: usize = 256;

#[derive(Clone, Copy)]
struct Line<'a> {
    number: u32,
    column: usize,
    content: &'a str,
}

struct Reader<'a> {
    /// The current line, or `None` at the end of the text.
    line: Option<Line<'a>>,
    /// The text after that line, and how many lines come before it.
    rest: (&'a str, u32),
    locate: Locate<'a>,
    is_ordered: bool,
    /// The entries and items of all the open collections. Each is moved out when its collection ends, so that a
    /// collection is allocated once, at its final size.
    entries: Vec<(Value, Entry)>,
    items: Vec<Value>,
}

pub fn load(text: &str, locate: Locate, is_ordered: bool) -> Option<Value> {
    let is_printable = |byte: u8| matches!(byte, b' '..=b'~' | b'\n');
    if text.len() > MAX_BYTES || !text.bytes().fold(true, |all, byte| all & is_printable(byte)) {
        return None;
    }
    let entries = Vec::with_capacity(64);
    let items = Vec::with_capacity(16);
    let mut reader = Reader { line: None, rest: (text, 0), locate, is_ordered, entries, items };
    reader.advance();
    reader.block(0).filter(|_| reader.line.is_none())
}

impl Reader<'_> {
    /// Moves to the next line that is neither blank nor a comment.
    fn advance(&mut self) {
        self.line = None;
        while let (None, (text, before)) = (self.line, self.rest)
            && !text.is_empty()
        {
            let end = memchr::memchr(b'\n', text.as_bytes()).unwrap_or(text.len());
            let content = text[..end].trim_ascii_start();
            let number = before + 1;
            self.rest = (text.get(end + 1..).unwrap_or_default(), number);
            if !content.is_empty() && !content.starts_with('#') {
                self.line = Some(Line { number, column: end - content.len(), content });
            }
        }
    }

    /// Reads a block mapping or sequence, which ends at the first line in another column. If no outer block takes
    /// that line either, it is left over and [`load`] gives up.
    fn block(&mut self, depth: usize) -> Option<Value> {
        let first = self.line.filter(|_| depth < MAX_NESTING)?;
        match first.item() {
            Some(_) => self.sequence(first.column, depth + 1),
            None => self.mapping(first.column, depth + 1),
        }
    }

    fn sequence(&mut self, column: usize, depth: usize) -> Option<Value> {
        let start = self.items.len();
        while let Some(item) = self.line.filter(|line| line.column == column).and_then(Line::item) {
            let value = if item.content.contains(':') && key(item.content, Context::Block).is_some() {
                self.line = Some(item);
                self.block(depth)?
            } else {
                self.advance();
                self.rest_of_line(item.content, item.number)?
            };
            self.items.push(value);
        }
        Some(self.items.split_off(start).into())
    }

    fn mapping(&mut self, column: usize, depth: usize) -> Option<Value> {
        let start = self.entries.len();
        while let Some(line) = self.line.filter(|line| line.column == column) {
            let (key, after) = key(line.content, Context::Block)?;
            self.advance();
            // A sequence may stand in the column of its key.
            let is_inside =
                |next: Line| next.column > column || next.column == column && next.item().is_some();
            let value = match is_end_of_line(after) {
                false => self.rest_of_line(after, line.number)?,
                true if self.line.is_some_and(is_inside) => self.block(depth)?,
                true => Value::Null,
            };
            self.entries.push((key, Entry { value, origin: (self.locate)(line.number) }));
        }
        self.mapping_from(start)
    }

    /// Makes a mapping of the entries from `start` on. It gives up at a duplicate key, so that the full loader
    /// reports it.
    fn mapping_from(&mut self, start: usize) -> Option<Value> {
        let count = self.entries.len() - start;
        let map = Map {
            entries: self.entries.drain(start..).collect(),
            is_ordered: self.is_ordered,
            ..Map::default()
        };
        (map.len() == count).then(|| map.into())
    }

    fn rest_of_line(&mut self, text: &str, line: u32) -> Option<Value> {
        let (value, rest) = self.inline(text, line, Context::Block, 0)?;
        is_end_of_line(rest).then_some(value)
    }

    /// The scalar or the collection in brackets at the start of `text`, and what follows it.
    fn inline<'t>(
        &mut self,
        text: &'t str,
        line: u32,
        context: Context,
        depth: usize,
    ) -> Option<(Value, &'t str)> {
        let text = text.trim_ascii_start();
        let close = match text.bytes().next()? {
            b'[' if depth < MAX_NESTING => ']',
            b'{' if depth < MAX_NESTING => '}',
            _ => return scalar(text, context),
        };
        let first_item = self.items.len();
        let first_entry = self.entries.len();
        let mut rest = text[1..].trim_ascii_start();
        while !rest.starts_with(close) {
            let (key, text) = if close == '}' { key(rest, Context::Flow)? } else { (Value::Null, rest) };
            let (value, after) = self.inline(text, line, Context::Flow, depth + 1)?;
            match close {
                '}' => self.entries.push((key, Entry { value, origin: (self.locate)(line) })),
                _ => self.items.push(value),
            }
            let after = after.trim_ascii_start();
            rest = if after.starts_with(close) { after } else { after.strip_prefix(',')?.trim_ascii_start() };
        }
        let value = if close == '}' {
            self.mapping_from(first_entry)?
        } else {
            self.items.split_off(first_item).into()
        };
        Some((value, &rest[1..]))
    }
}

impl Line<'_> {
    /// If this line is an item of a sequence, returns what follows its dash.
    fn item(self) -> Option<Self> {
        let content = self.content.strip_prefix("- ")?.trim_ascii_start();
        Some(Self { column: self.column + self.content.len() - content.len(), content, ..self })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Block,
    Flow,
}

/// The key at the start of `text`, and what follows its colon.
fn key(text: &str, context: Context) -> Option<(Value, &str)> {
    let (key, rest) = scalar(text, context).filter(|(_, rest)| text.len() - rest.len() <= MAX_KEY_BYTES)?;
    Some((key, rest.strip_prefix(':').filter(|after| after.is_empty() || after.starts_with(' '))?))
}

/// The scalar at the start of `text`, and what follows it.
fn scalar(text: &str, context: Context) -> Option<(Value, &str)> {
    let bytes = text.as_bytes();
    match *bytes.first()? {
        quote @ (b'\'' | b'"') => {
            let end = 1 + bytes[1..].iter().position(|&byte| byte == quote || byte == b'\\')?;
            (bytes[end] == quote).then(|| (text[1..end].into(), &text[end + 1..]))
        }
        first if first.is_ascii_alphanumeric() || b"_/$~+(".contains(&first) => {
            let ends_at = |at: usize| match bytes[at] {
                b':' => context == Context::Flow || bytes.get(at + 1).is_none_or(|next| *next == b' '),
                b'#' => bytes[at - 1] == b' ',
                b',' | b'[' | b']' | b'{' | b'}' | b'?' => context == Context::Flow,
                _ => false,
            };
            let plain =
                text[..(1..bytes.len()).find(|&at| ends_at(at)).unwrap_or(bytes.len())].trim_ascii_end();
            Some((resolve_plain(plain).ok()?, &text[plain.len()..]))
        }
        _ => None,
    }
}

/// Whether the rest of a line is blanks, or blanks and a comment.
fn is_end_of_line(rest: &str) -> bool {
    let content = rest.trim_ascii_start();
    content.is_empty() || content.starts_with('#') && content.len() < rest.len()
}

#[cfg(test)]
mod tests {
    use super::super::load::load_by_libyaml;
    use super::*;
    use crate::value::FileName;

    #[test]
    fn whatever_it_reads_libyaml_reads_alike() {
        const ODD: &str =
            r#" |  |:|: | :|#| #|-|- |'|''|"|\|a b|[|]|{|}|,|?|*|&|!|%|>|---|...|~|0:0|<<|=|'a'|"b"|' '"#;
        const SHAPES: &str = r#"K:|K:|K: V|- V|- K:|- K: V|-   K: 'V'|"K": V|# c||V|K: [V]|- [V, 'V',V]|K: []|- - V|K: {K: V}|- {'K': [V], x: {}}"#;
        let [odd, shapes] = [ODD, SHAPES].map(|all| Vec::from_iter(all.split('|')));
        let words = ["a", "b", "c", "d", "e", "f", "1", "01", "1.0", "yes", "null", "0b_"];
        let mut random = fastrand::Rng::with_seed(1);
        let file = FileName::standalone("a.sls".as_ref());
        let locate = &|line| Some(file.line(line));
        let mut read = 0;
        for _ in 0..150_000 {
            let mut text = String::new();
            for _ in 0..random.usize(1..7) {
                let mut line = " ".repeat(random.choice([0, 0, 0, 1, 2, 2, 4]).unwrap())
                    + random.choice(&shapes).unwrap();
                for blank in ['K', 'V'] {
                    line = line.replace(blank, random.choice(words).unwrap());
                }
                while random.u8(..6) == 0 {
                    line.insert_str(random.usize(..=line.len()), random.choice(&odd).unwrap());
                }
                text += &(line + "\n");
            }
            text.truncate(text.len() - random.usize(..2));
            if let Some(value) = load(&text, locate, false) {
                // This form shows types, the order of keys and their lines.
                let expected = format!("{:?}", load_by_libyaml(&text, locate).ok());
                assert_eq!(format!("{:?}", Some(value)), expected, "{text:?}");
                read += usize::from(text.lines().count() > 2);
            }
        }
        assert!(read > 2000, "only {read} longer documents took the shortcut");
    }
}
