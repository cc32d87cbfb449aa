//! A shortcut past libyaml for the commonest YAML: nested blocks of one-line scalars.
//!
//! It gives libyaml's events. At anything else, errors included, it gives up.

use super::libyaml::{Event, Properties};

/// All the events are held at once.
const MAX_BYTES: usize = 256 << 10;
/// YAML allows a key 1,024 characters.
const MAX_KEY_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Mapping,
    Sequence,
}

struct Reader {
    events: Vec<(Event, u32)>,
    /// With their columns.
    open: Vec<(usize, Block)>,
    /// The last key has nothing after it on its line.
    awaits_value: bool,
    line: u32,
}

pub fn events(text: &str) -> Option<Vec<(Event, u32)>> {
    let is_printable = |byte: u8| matches!(byte, b' '..=b'~' | b'\n');
    if text.len() > MAX_BYTES || !text.bytes().fold(true, |all, byte| all & is_printable(byte)) {
        return None;
    }
    let mut reader =
        Reader { events: Vec::with_capacity(text.len() / 6), open: Vec::new(), awaits_value: false, line: 0 };
    for (number, line) in (1..).zip(text.split('\n')) {
        let content = line.trim_ascii_start();
        if !content.is_empty() && !content.starts_with('#') {
            reader.read_line(number, line.len() - content.len(), content)?;
        }
    }
    if reader.awaits_value {
        reader.scalar("", true);
    }
    (0..reader.open.len()).for_each(|_| reader.push(Event::CollectionEnd));
    Some(reader.events)
}

impl Reader {
    fn read_line(&mut self, number: u32, column: usize, content: &str) -> Option<()> {
        let item = content.strip_prefix("- ").map(str::trim_ascii_start);
        let place = (column, if item.is_some() { Block::Sequence } else { Block::Mapping });
        // A sequence may stand in the column of its key.
        let is_inside = |&(outer, _): &(usize, Block)| column > outer || column == outer && item.is_some();
        let opens = self.open.last().is_none_or(|outer| self.awaits_value && is_inside(outer));
        if std::mem::take(&mut self.awaits_value) && !opens {
            self.scalar("", true);
        }
        self.line = number;
        if opens {
            self.begin(place);
        }
        while *self.open.last()? != place {
            self.open
                .pop_if(|(inner, block)| *inner > column || *inner == column && *block == Block::Sequence)?;
            self.push(Event::CollectionEnd);
        }
        let start = item.unwrap_or(content);
        let (text, is_plain, rest) = scalar(start)?;
        let Some(after) = rest.strip_prefix(':').filter(|after| after.is_empty() || after.starts_with(' '))
        else {
            return (item.is_some() && is_end(rest)).then(|| self.scalar(text, is_plain));
        };
        if item.is_some() {
            self.begin((column + content.len() - start.len(), Block::Mapping));
        }
        (start.len() - rest.len() <= MAX_KEY_BYTES).then(|| self.scalar(text, is_plain))?;
        self.awaits_value = is_end(after);
        if !self.awaits_value {
            let (text, is_plain, _) = scalar(after.trim_ascii_start()).filter(|(.., rest)| is_end(rest))?;
            self.scalar(text, is_plain);
        }
        Some(())
    }

    fn begin(&mut self, place: (usize, Block)) {
        self.open.push(place);
        self.push(match place.1 {
            Block::Mapping => Event::MappingStart(Properties::default()),
            Block::Sequence => Event::SequenceStart(Properties::default()),
        });
    }

    fn scalar(&mut self, text: &str, is_plain: bool) {
        self.push(Event::Scalar { properties: Properties::default(), text: text.into(), is_plain });
    }

    fn push(&mut self, event: Event) {
        self.events.push((event, self.line));
    }
}

/// The scalar at the start of `text`, whether it is unquoted, and what follows it.
fn scalar(text: &str) -> Option<(&str, bool, &str)> {
    let bytes = text.as_bytes();
    match *bytes.first()? {
        quote @ (b'\'' | b'"') => {
            let end = 1 + bytes[1..].iter().position(|&byte| byte == quote || byte == b'\\')?;
            (bytes[end] == quote).then(|| (&text[1..end], false, &text[end + 1..]))
        }
        first if first.is_ascii_alphanumeric() || b"_/$~+(".contains(&first) => {
            let ends_at = |at: usize| match bytes[at] {
                b':' => bytes.get(at + 1).is_none_or(|next| *next == b' '),
                b'#' => bytes[at - 1] == b' ',
                _ => false,
            };
            let plain =
                text[..(1..bytes.len()).find(|&at| ends_at(at)).unwrap_or(bytes.len())].trim_ascii_end();
            Some((plain, true, &text[plain.len()..]))
        }
        _ => None,
    }
}

/// Whether the rest of a line is blanks, or blanks and a comment.
fn is_end(rest: &str) -> bool {
    let content = rest.trim_ascii_start();
    content.is_empty() || content.starts_with('#') && content.len() < rest.len()
}

#[cfg(test)]
mod tests {
    use super::super::libyaml::Parser;
    use super::*;

    /// An end's line is never used.
    fn comparable((event, line): (Event, u32)) -> (u32, Event) {
        (if event == Event::CollectionEnd { 0 } else { line }, event)
    }

    fn by_libyaml(text: &str) -> Option<Vec<(u32, Event)>> {
        let (mut parser, mut events) = (Parser::new(text), Vec::new());
        loop {
            match parser.next_event().ok()? {
                (Event::StreamEnd, _) => return Some(events),
                (Event::DocumentStart | Event::DocumentEnd, _) => {}
                placed => events.push(comparable(placed)),
            }
        }
    }

    #[test]
    fn whatever_it_reads_libyaml_reads_alike() {
        const ODD: &str =
            r#" |  |:|: | :|#| #|-|- |'|''|"|\|a b|[|]|{|,|?|*|&|!|%|>|---|...|~|0:0|<<|=|'a'|"b"|' '"#;
        let (mut random, odd) = (fastrand::Rng::with_seed(1), Vec::from_iter(ODD.split('|')));
        let mut read = 0;
        for _ in 0..100_000 {
            let mut text = String::new();
            for _ in 0..random.usize(1..7) {
                let shapes =
                    ["k:", "k:", "k: v", "- v", "- k:", "- k: v", "-   k: 'v'", "\"k\": v", "# c", "", "v"];
                let mut line = " ".repeat(random.choice([0, 0, 0, 1, 2, 2, 4]).unwrap())
                    + random.choice(shapes).unwrap();
                while random.u8(..6) == 0 {
                    line.insert_str(random.usize(..=line.len()), random.choice(&odd).unwrap());
                }
                text += &(line + "\n");
            }
            text.truncate(text.len() - random.usize(..2));
            if let Some(events) = events(&text) {
                assert_eq!(Some(events.into_iter().map(comparable).collect()), by_libyaml(&text), "{text:?}");
                read += usize::from(text.lines().count() > 2);
            }
        }
        assert!(read > 3000, "only {read} longer documents took the shortcut");
    }
}
