//! Splits a template into text and the tokens of its tags, by Jinja2's rules.
//!
//! Those rules decide which blanks and newlines around a tag survive. In YAML a blank can change a value,
//! so they are followed exactly, also for raw blocks, line statements and line comments.
//!
//! The lexer alternates between two steps: it finds the next opening delimiter and emits the text before it, and then
//! it reads that tag up to its closing delimiter. It also records where each tag is, which `public_names` needs.

use std::ops::Range;

use super::literal;
use super::literal::Literal;
use super::syntax::{Delimiters, Syntax, TemplateSource};
use crate::limits;
use crate::value::python::is_space;
use crate::value::{ErrorKind, ParseError, Value, line_at};

#[derive(Clone, PartialEq)]
pub enum Token<'s> {
    Text(&'s str),
    VariableStart,
    VariableEnd,
    BlockStart,
    BlockEnd,
    Name(&'s str),
    Literal(Value),
    /// An operator or a bracket.
    Symbol(&'s str),
    End,
}

pub struct Tokenized<'s> {
    /// Each token with its line in the file. The last is [`Token::End`].
    pub tokens: Vec<(Token<'s>, u32)>,
    /// The `{{ ... }}` tags, `{% ... %}` tags and line statements, except one that is still open when the file ends.
    pub tags: Vec<Tag>,
}

pub struct Tag {
    pub kind: TagKind,
    /// Its byte range in the text, with its delimiters.
    pub outside: Range<usize>,
    /// Its byte range in the text, without its delimiters.
    pub inside: Range<usize>,
    /// The positions of the tokens between its delimiters.
    pub tokens: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TagKind {
    Variable,
    Block,
    Comment,
    LineStatement,
    LineComment,
}

pub fn tokenize<'s>(source: &'s TemplateSource, syntax: &Syntax) -> Result<Tokenized<'s>, ParseError> {
    let mut text: &str = &source.text;
    if !syntax.keep_trailing_newline {
        text = text.strip_suffix('\n').unwrap_or(text);
    }
    let mut lexer = Lexer {
        text,
        syntax,
        may_open_tag: first_bytes_of_tags(syntax),
        removed_line: source.removed_line,
        at: 0,
        counted_to: 0,
        counted_line: 1,
        tokens: Vec::new(),
        tags: Vec::new(),
    };
    while let Some(opening) = lexer.next_opening() {
        lexer.take_text_before(&opening);
        lexer.take_tag(&opening)?;
    }
    lexer.take_text(&text[lexer.at..]);
    let line = lexer.line_of(text.len().saturating_sub(1));
    lexer.tokens.push((Token::End, line));
    Ok(Tokenized { tokens: lexer.tokens, tags: lexer.tags })
}

/// Marks each byte that a tag may begin with, which rules out most of a text quickly. Only a character's first byte
/// is marked.
fn first_bytes_of_tags(syntax: &Syntax) -> [bool; 256] {
    let mut marked = [false; 256];
    for (kind, opener) in &syntax.openers {
        marked[usize::from(opener.as_bytes()[0])] = true;
        // A line statement or comment begins with the blanks before it, and some of those are not ASCII. In UTF-8,
        // every character beyond ASCII begins with a byte of 0xc2 or more.
        if matches!(kind, TagKind::LineStatement | TagKind::LineComment) {
            let blanks = (0..0x80).filter(|&byte| is_space(char::from(byte)));
            blanks.chain(0xc2..=u8::MAX).for_each(|byte| marked[usize::from(byte)] = true);
        }
    }
    marked
}

/// An opening delimiter, with the `-` or `+` that may follow it.
struct Opening {
    kind: TagKind,
    range: Range<usize>,
    sign: Option<u8>,
}

/// A closing delimiter, with the `-` or `+` that may precede it.
struct Closing {
    len: usize,
    /// How many bytes of whitespace after it are removed, by `-` or by `trim_blocks`.
    trimmed: usize,
}

struct Lexer<'s, 'a> {
    text: &'s str,
    syntax: &'a Syntax,
    may_open_tag: [bool; 256],
    removed_line: Option<u32>,
    at: usize,
    /// The newlines before this offset are in `counted_line`, so that each is counted once.
    counted_to: usize,
    counted_line: u32,
    tokens: Vec<(Token<'s>, u32)>,
    tags: Vec<Tag>,
}

const SYMBOLS: [&str; 26] = [
    "//", "**", "==", "!=", ">=", "<=", "+", "-", "/", "*", "%", "~", "[", "]", "(", ")", "{", "}", ">", "<",
    "=", ".", ":", "|", ",", ";",
];

impl<'s> Lexer<'s, '_> {
    fn next_opening(&self) -> Option<Opening> {
        let bytes = self.text.bytes().enumerate().skip(self.at);
        bytes.filter(|(_, byte)| self.may_open_tag[usize::from(*byte)]).find_map(|(start, _)| {
            self.syntax.openers.iter().find_map(|(kind, opener)| self.opening_at(start, *kind, opener))
        })
    }

    fn opening_at(&self, start: usize, kind: TagKind, opener: &str) -> Option<Opening> {
        let (before, mut rest) = self.text.split_at(start);
        match kind {
            TagKind::LineStatement if self.begins_line(start) => {
                rest = rest.trim_start_matches([' ', '\t', '\x0b']);
            }
            TagKind::LineComment if self.begins_line(start) || !before.ends_with(is_space) => {
                rest = rest.trim_start_matches(|c| is_space(c) && c != '\n');
            }
            TagKind::LineStatement | TagKind::LineComment => return None,
            TagKind::Variable | TagKind::Block | TagKind::Comment => {}
        }
        let rest = rest.strip_prefix(opener)?;
        let sign = rest.bytes().next().filter(|byte| matches!(byte, b'-' | b'+'));
        let end = self.offset_of(rest) + usize::from(sign.is_some());
        Some(Opening { kind, range: start..end, sign })
    }

    /// Takes the text up to a tag, without the blanks that `-` or `lstrip_blocks` removes.
    fn take_text_before(&mut self, opening: &Opening) {
        let mut text = &self.text[self.at..opening.range.start];
        if opening.sign == Some(b'-') {
            text = text.trim_end_matches(is_space);
        } else if opening.sign.is_none() && self.syntax.lstrip_blocks && opening.kind != TagKind::Variable {
            let unindented = text.trim_end_matches(|c| is_space(c) && c != '\n');
            if self.begins_line(self.at + unindented.len()) {
                text = unindented;
            }
        }
        self.take_text(text);
        self.at = opening.range.end;
    }

    fn take_text(&mut self, text: &'s str) {
        if !text.is_empty() {
            self.push(Token::Text(text));
        }
    }

    fn take_tag(&mut self, opening: &Opening) -> Result<(), ParseError> {
        match opening.kind {
            TagKind::Comment => self.skip_comment(),
            TagKind::LineComment => {
                let rest = &self.text[self.at..];
                self.at += rest.find('\n').unwrap_or(rest.len());
                Ok(())
            }
            TagKind::Block if let Some(body_start) = self.end_of_raw_tag() => self.take_raw_block(body_start),
            TagKind::Variable => self.take_tokens(opening, Token::VariableStart, Token::VariableEnd),
            TagKind::Block | TagKind::LineStatement => {
                self.take_tokens(opening, Token::BlockStart, Token::BlockEnd)
            }
        }
    }

    fn skip_comment(&mut self) -> Result<(), ParseError> {
        let mut starts = self.text[self.at..].char_indices().map(|(offset, _)| self.at + offset);
        let end = starts.find_map(|start| {
            self.closing_at(start, TagKind::Comment).map(|closing| start + closing.len + closing.trimmed)
        });
        match end {
            Some(end) => self.at = end,
            // Jinja2 lets a file end right after `{#`.
            None if self.at == self.text.len() => {}
            None => {
                return Err(self.error(
                    "a comment is not closed; close it with `#}`, or put text such as `${#x}` inside `{% raw %}`",
                ));
            }
        }
        Ok(())
    }

    /// If the tag that has just opened is `{% raw %}`, where its body starts. `trim_blocks` does not apply to it.
    fn end_of_raw_tag(&self) -> Option<usize> {
        let rest = &self.text[self.after_word(self.at, "raw")?..];
        let end = self.syntax.block.end.as_str();
        let trimming = rest.strip_prefix('-').and_then(|rest| rest.strip_prefix(end));
        let body = trimming.map(|body| body.trim_start_matches(is_space)).or(rest.strip_prefix(end))?;
        Some(self.offset_of(body))
    }

    fn take_raw_block(&mut self, body_start: usize) -> Result<(), ParseError> {
        let mut starts = self.text[body_start..].char_indices().map(|(offset, _)| body_start + offset);
        let end_tag = starts.find_map(|start| {
            let opening = self.opening_at(start, TagKind::Block, &self.syntax.block.start)?;
            let inside_end = self.after_word(opening.range.end, "endraw")?;
            let closing = self.closing_at(inside_end, TagKind::Block)?;
            Some((opening, inside_end + closing.len + closing.trimmed))
        });
        let Some((opening, end)) = end_tag else {
            return Err(self.error("a raw block is not closed; close it with `{% endraw %}`"));
        };
        self.at = body_start;
        self.take_text_before(&opening);
        self.at = end;
        Ok(())
    }

    /// The offset after `word` and the blanks around it, if that is what stands at `start`.
    fn after_word(&self, start: usize, word: &str) -> Option<usize> {
        let rest = self.text[start..].trim_start_matches(is_space).strip_prefix(word)?;
        Some(self.offset_of(rest.trim_start_matches(is_space)))
    }

    /// Emits a tag's tokens between `first` and `last`. If the file ends inside the tag, `last` is left out, and the
    /// parser reports what is missing.
    fn take_tokens(
        &mut self,
        opening: &Opening,
        first: Token<'s>,
        last: Token<'s>,
    ) -> Result<(), ParseError> {
        self.push(first);
        let first_token = self.tokens.len();
        let mut open_brackets = 0_usize;
        let closing = loop {
            // Inside brackets a closing delimiter does not count, so that `{{ {'a': {'b': 1}} }}` works.
            if open_brackets == 0
                && let Some(closing) = self.closing_at(self.at, opening.kind)
            {
                break closing;
            }
            let rest = &self.text[self.at..];
            if rest.is_empty() {
                return Ok(());
            }
            if rest.starts_with(is_space) {
                self.at = self.offset_of(rest.trim_start_matches(is_space));
                continue;
            }
            limits::tick(1).map_err(|limit| ParseError::past_limit(self.line_of(self.at), limit))?;
            let (token, len) = self.token().map_err(|cause| syntax_error(self.line_of(self.at), cause))?;
            match token {
                Token::Symbol("(" | "[" | "{") => open_brackets += 1,
                Token::Symbol(")" | "]" | "}") => open_brackets = open_brackets.saturating_sub(1),
                _ => {}
            }
            self.push(token);
            self.at += len;
        };
        self.tags.push(Tag {
            kind: opening.kind,
            outside: opening.range.start..self.at + closing.len,
            inside: opening.range.end..self.at,
            tokens: first_token..self.tokens.len(),
        });
        self.push(last);
        self.at += closing.len + closing.trimmed;
        Ok(())
    }

    /// The next token inside a tag, and its length.
    fn token(&self) -> Result<(Token<'s>, usize), String> {
        let (before, rest) = self.text.split_at(self.at);
        let of_literal = |Literal { value, len }| (Token::Literal(value), len);
        if rest.starts_with(|c: char| c.is_ascii_digit()) {
            return literal::number(rest, before.ends_with('.')).map(of_literal);
        }
        if rest.starts_with(['\'', '"']) {
            return literal::string(rest).map(of_literal);
        }
        if rest.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            let len = rest.find(|c| !literal::continues_name(c)).unwrap_or(rest.len());
            return Ok((Token::Name(&rest[..len]), len));
        }
        match SYMBOLS.into_iter().find(|symbol| symbol.bytes().eq(rest.bytes().take(symbol.len()))) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err(
                "invalid Jinja: unexpected character; correct it, or put text that is not Jinja inside `{% raw %}`".into(),
            ),
        }
    }

    fn closing_at(&self, start: usize, kind: TagKind) -> Option<Closing> {
        let rest = &self.text[start..];
        let Delimiters { end, .. } = match kind {
            TagKind::Variable => &self.syntax.variable,
            TagKind::Block => &self.syntax.block,
            TagKind::Comment => &self.syntax.comment,
            TagKind::LineStatement | TagKind::LineComment => return end_of_line_statement(rest),
        };
        let after_sign = |sign: char| rest.strip_prefix(sign)?.strip_prefix(end.as_str());
        if kind != TagKind::Variable && after_sign('+').is_some() {
            return Some(Closing { len: 1 + end.len(), trimmed: 0 });
        }
        if let Some(after) = after_sign('-') {
            return Some(Closing { len: 1 + end.len(), trimmed: leading_blanks(after).len() });
        }
        let after = rest.strip_prefix(end.as_str())?;
        let trims_newline = kind != TagKind::Variable && self.syntax.trim_blocks && after.starts_with('\n');
        Some(Closing { len: end.len(), trimmed: trims_newline.into() })
    }

    fn begins_line(&self, offset: usize) -> bool {
        offset == 0 || self.text.as_bytes()[offset - 1] == b'\n'
    }

    /// Where `rest`, which runs to the end of the text, begins.
    fn offset_of(&self, rest: &str) -> usize {
        self.text.len() - rest.len()
    }

    fn push(&mut self, token: Token<'s>) {
        let line = self.line_of(self.at);
        self.tokens.push((token, line));
    }

    /// Returns the line of the file that holds `offset`, counting a header that was removed. It only counts forwards.
    fn line_of(&mut self, offset: usize) -> u32 {
        let offset = offset.max(self.counted_to);
        self.counted_line += line_at(&self.text.as_bytes()[self.counted_to..offset], usize::MAX) - 1;
        self.counted_to = offset;
        let is_after_header = self.removed_line.is_some_and(|removed| self.counted_line >= removed);
        self.counted_line + u32::from(is_after_header)
    }

    fn error(&mut self, cause: &str) -> ParseError {
        syntax_error(self.line_of(self.at), format!("invalid Jinja: {cause}"))
    }
}

pub fn syntax_error(line: u32, cause: String) -> ParseError {
    ParseError { line, cause, kind: ErrorKind::TemplateSyntax }
}

/// Matches the end of a line statement. As in Jinja2, that includes any blank lines after it, and any whitespace that
/// ends the file.
fn end_of_line_statement(rest: &str) -> Option<Closing> {
    let blanks = leading_blanks(rest);
    let trimmed = if blanks.len() == rest.len() { blanks.len() } else { blanks.rfind('\n')? + 1 };
    Some(Closing { len: 0, trimmed })
}

fn leading_blanks(text: &str) -> &str {
    &text[..text.find(|c| !is_space(c)).unwrap_or(text.len())]
}
