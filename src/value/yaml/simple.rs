//! A fast path that reads the commonest YAML without libyaml: nested blocks of one-line values and of `|` texts.
//!
//! A file that reads the minion's id is rendered and parsed once for each minion, so the speed of parsing matters.
//!
//! This reader reports no error but an exceeded limit. At anything that it does not handle, valid or not, it returns
//! `None`, and libyaml reads the document from the start. So it only has to agree with libyaml on what it accepts,
//! which a seeded random test checks.

use std::ops::Range;
use std::sync::Arc;

use super::constants::{Constant, MIN_RUN_BYTES, Run, RunStart};
use super::scalar::resolve_plain;
use crate::limits;
use crate::value::{Entry, Locate, Map, ParseError, Value};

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
    text: &'a str,
    /// The constant parts that do not end before the current line.
    constants: &'a [Constant],
    exceeded_limit: Option<ParseError>,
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

pub fn load(
    text: &str,
    constants: &[Constant],
    locate: Locate,
    is_ordered: bool,
) -> Result<Option<Value>, ParseError> {
    let is_printable = |byte: u8| matches!(byte, b' '..=b'~' | b'\n');
    // YAML takes some of the other characters for line breaks, and refuses others.
    let is_ordinary =
        |c| matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{2027}' | '\u{202a}'..='\u{fefe}' | '\u{10000}'..);
    if !text.bytes().fold(true, |all, byte| all & is_printable(byte)) && !text.chars().all(is_ordinary) {
        return Ok(None);
    }
    let mut reader = Reader {
        text,
        constants,
        exceeded_limit: None,
        line: None,
        rest: (text, 0),
        locate,
        is_ordered,
        entries: Vec::with_capacity(64),
        items: Vec::with_capacity(16),
    };
    reader.advance();
    if reader.line.is_some_and(|line| line.column == 0 && line.content == "---") {
        reader.advance();
    }
    let document = reader.block(0).filter(|_| reader.line.is_none());
    reader.exceeded_limit.map_or(Ok(document), Err)
}

impl<'a> Reader<'a> {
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
        let mut leading_run = None;
        while let Some(line) = self.line.filter(|line| line.column == column) {
            let Some(constant) = self.constant_at(line) else {
                self.entry(line, depth)?;
                continue;
            };
            let before = self.entries.len();
            match self.run(constant, line, depth)? {
                Some(run) if before == start && leading_run.is_none() => leading_run = Some(run),
                Some(run) => _ = self.entries.splice(before..before, run.entries()),
                None => {}
            }
        }
        match leading_run {
            Some(run) => run.followed_by(self.entries.split_off(start)).map(Value::Map),
            None => self.mapping_from(start),
        }
    }

    fn entry(&mut self, line: Line, depth: usize) -> Option<()> {
        let (key, after) = key(line.content, Context::Block)?;
        self.tick(line.number)?;
        let literal = match after.trim_ascii() {
            header @ ("|" | "|-") => Some(self.literal(line.column, header == "|")?),
            _ => None,
        };
        self.advance();
        // A sequence may stand in the column of its key.
        let is_inside =
            |next: Line| next.column > line.column || next.column == line.column && next.item().is_some();
        let value = match is_end_of_line(after) {
            _ if let Some(text) = literal => text,
            false => self.rest_of_line(after, line.number)?,
            true if self.line.is_some_and(is_inside) => self.block(depth)?,
            true => Value::Null,
        };
        self.entries.push((key, Entry { value, origin: (self.locate)(line.number) }));
        Some(())
    }

    /// Reads the lines of a literal block scalar, whose key is in `column`. It must begin with a line of text.
    fn literal(&mut self, column: usize, keeps_line_end: bool) -> Option<Value> {
        let indent_of = |line: &str| line.bytes().take_while(|&byte| byte == b' ').count();
        let (rest, mut lines_before) = self.rest;
        let indent = Some(indent_of(rest)).filter(|&indent| indent > column)?;
        rest[indent..].bytes().next().filter(|&byte| byte != b'\n')?;
        let (mut text, mut bytes) = (String::new(), 0);
        for line in rest.split_inclusive('\n') {
            let own_indent = indent_of(line).min(indent);
            if own_indent < indent && !matches!(&line[own_indent..], "" | "\n") {
                break;
            }
            text.push_str(&line[own_indent..]);
            bytes += line.len();
            lines_before += 1;
        }
        self.rest = (&rest[bytes..], lines_before);
        let content = text.trim_end_matches('\n').len();
        Some(text[..text.len().min(content + usize::from(keeps_line_end))].into())
    }

    fn offset_of(&self, line: Line) -> usize {
        line.content.as_ptr().addr() - self.text.as_ptr().addr()
    }

    /// The constant part in which the content of `line` begins.
    fn constant_at(&mut self, line: Line) -> Option<&'a Constant> {
        let offset = self.offset_of(line);
        while self.constants.first()?.range.end <= offset {
            self.constants = &self.constants[1..];
        }
        self.constants.first().filter(|constant| constant.range.start <= offset)
    }

    /// Reads the entries from `first` on that begin within `constant`. If they make a run, it is given in their place,
    /// and only those after it are added to `self.entries`.
    fn run(&mut self, constant: &Constant, first: Line, depth: usize) -> Option<Option<Arc<Run>>> {
        let (offset, column) = (self.offset_of(first), first.column);
        let start = RunStart { offset: offset - constant.range.start, column, is_ordered: self.is_ordered };
        if let Some(run) = constant.runs.get(start) {
            self.rest = (&self.text[offset + run.bytes..], first.number + run.lines - 1);
            self.advance();
            return Some(Some(run));
        }
        let first_entry = self.entries.len();
        let (mut count, mut bytes, mut lines) = (0, 0, 0);
        while let Some(line) = self.line.filter(|line| line.column == column) {
            self.entry(line, depth)?;
            let is_within = |next: &Line| self.offset_of(*next) + next.content.len() < constant.range.end;
            let Some(next) = self.line.filter(is_within) else { break };
            count += 1;
            bytes = self.offset_of(next) - next.column - offset;
            lines = next.number - first.number;
        }
        if bytes < MIN_RUN_BYTES {
            return Some(None);
        }
        let entries = self.take_entries(first_entry..first_entry + count)?;
        Some(Some(constant.runs.insert(start, Run::new(entries, bytes, lines))))
    }

    fn tick(&mut self, line: u32) -> Option<()> {
        limits::tick(2).map_err(|limit| self.exceeded_limit = Some(ParseError::past_limit(line, limit))).ok()
    }

    fn mapping_from(&mut self, start: usize) -> Option<Value> {
        self.take_entries(start..self.entries.len()).map(Value::from)
    }

    /// Moves some of the entries into a mapping. It gives up at a duplicate key, so that the full loader reports it.
    fn take_entries(&mut self, range: Range<usize>) -> Option<Map> {
        let count = range.len();
        let map = Map {
            entries: self.entries.drain(range).collect(),
            is_ordered: self.is_ordered,
            ..Map::default()
        };
        (map.len() == count).then_some(map)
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
        self.tick(line)?;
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
            let end =
                1 + bytes[1..].iter().position(|&byte| byte == quote || byte == b'\\' && quote == b'"')?;
            (bytes[end] == quote).then(|| (text[1..end].into(), &text[end + 1..]))
        }
        _ if begins_plain_scalar(bytes) => {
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

fn begins_plain_scalar(text: &[u8]) -> bool {
    match text {
        // Three of these could mark the start or the end of a document, and one before a blank is an item.
        [b'-' | b'.', next, ..] => next.is_ascii_alphanumeric() || *next == b'/',
        [first, ..] => first.is_ascii_alphanumeric() || !first.is_ascii() || b"_/$~+(^".contains(first),
        [] => false,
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
        const ODD: &str = r#" |  |:|: | :|#| #|-|- |'|''|"|\|a b|[|]|{|}|,|?|*|&|!|%|>|---|...|~|0:0|<<|=|'a'|"b"|' '|.|^|é"#;
        const SHAPES: &str = r#"K:|K:|K: V|- V|- K:|- K: V|-   K: 'V'|"K": V|# c||V|K: [V]|- [V, 'V',V]|K: []|- - V|K: {K: V}|- {'K': [V], x: {}}"#;
        const ENDINGS: [&str; 6] = ["", "\n", "z: 1\n", "\n  z: 1\n", "\n- z\n", "  z: 1\n"];
        let [odd, shapes] = [ODD, SHAPES].map(|all| Vec::from_iter(all.split('|')));
        let shapes = [&shapes[..], &["K: |", "K: |", "K: |-", "- K: |", "V", "---"]].concat();
        let odd = [&odd[..], &["\u{a0}", "\u{85}", "\u{2028}", "\u{feff}"]].concat();
        let words = ["a", "b", "c", "d", "e", "f", "1", "01", "1.0", "yes", "null", "0b_", "-1", ".5", "é"];
        let mut random = fastrand::Rng::with_seed(1);
        let file = FileName::standalone("a.sls".as_ref());
        let locate = &|line| Some(file.line(line));
        let mut read = 0;
        for _ in 0..60_000 {
            let mut text = String::new();
            for _ in 0..random.usize(1..7) {
                let mut line = " ".repeat(random.choice([0, 0, 0, 1, 2, 2, 4]).unwrap())
                    + random.choice(&shapes).unwrap();
                for blank in ['K', 'V'] {
                    line = line.replace(blank, random.choice(words).unwrap());
                }
                while random.u8(..6) == 0 {
                    line.insert_str(
                        line.floor_char_boundary(random.usize(..=line.len())),
                        random.choice(&odd).unwrap(),
                    );
                }
                text += &(line + "\n");
                // A short run is not kept, so some are made longer.
                text += &format!("#{}\n", "-".repeat(MIN_RUN_BYTES)).repeat(usize::from(random.u8(..3) == 0));
            }
            text.truncate(text.len() - random.usize(..2));
            let alone = load(&text, &[], locate, false).unwrap();
            // A part of the text is constant, and is then read in front of other lines and after them.
            let [from, to] = [(); 2].map(|()| text.floor_char_boundary(random.usize(..=text.len())));
            let constant = Constant { range: from.min(to)..from.max(to), runs: Default::default() };
            let constants = std::slice::from_ref(&constant);
            let other = format!("{}{}", &text[..constant.range.end], random.choice(ENDINGS).unwrap());
            for text in [&text, &other, &text] {
                let [with, without] = [constants, &[]].map(|it| load(text, it, locate, false).unwrap());
                assert_eq!(format!("{with:?}"), format!("{without:?}"), "{text:?} in {:?}", constant.range);
            }
            if let Some(value) = alone {
                // This form shows types, the order of keys and their lines.
                let expected = format!("{:?}", load_by_libyaml(&text, locate).ok());
                assert_eq!(format!("{:?}", Some(value)), expected, "{text:?}");
                read += usize::from(text.lines().count() > 2);
            }
        }
        assert!(read > 1000, "only {read} longer documents took the shortcut");
    }
}
