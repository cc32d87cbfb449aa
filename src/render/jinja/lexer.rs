//! minijinja's tokens, corrected where Jinja2 reads the same text differently.

use minijinja::machinery::{Token as Raw, Tokenizer};
use minijinja::syntax::SyntaxConfig;
use num_bigint::BigInt;

use super::syntax::Headless;
use crate::meter;
use crate::value::{ParseError, Value, line_at};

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

/// Each token with its line in the file. The last is [`Token::End`].
pub fn tokenize<'s>(
    source: &'s Headless,
    syntax: &SyntaxConfig,
) -> Result<Vec<(Token<'s>, u32)>, ParseError> {
    let text: &str = &source.text;
    // minijinja's own line numbers stop at 65,535.
    let mut counted = (0, 1);
    let mut line_of = |offset: usize| {
        let offset = offset.clamp(counted.0, text.len());
        counted = (offset, counted.1 + line_at(&text.as_bytes()[counted.0..offset], usize::MAX) - 1);
        counted.1 + u32::from(source.removed_line.is_some_and(|removed| counted.1 >= removed))
    };
    let mut tokenizer = Tokenizer::new(text, "", false, syntax.clone());
    let (mut tokens, mut end) = (Vec::new(), 0);
    loop {
        let (raw, span) = match tokenizer.next_token() {
            Ok(Some(next)) => next,
            Ok(None) => break,
            Err(error) => {
                return Err(ParseError {
                    line: line_of(end),
                    cause: explain(error.detail().unwrap_or("invalid syntax")),
                });
            }
        };
        let range = span.start_offset as usize..span.end_offset as usize;
        let skipped = text.get(end..range.start).unwrap_or_default();
        if let Some(prefix) = syntax.line_comment_prefix() {
            restore_comment_newlines(skipped, prefix, &mut tokens);
        }
        if ends_in_trimmed_raw_tag(skipped, syntax) {
            tokens.push((Token::Text("\n"), line_of(end)));
        }
        let follows_line_statement =
            matches!(tokens.last(), Some((Token::BlockEnd, _))) && text[..end].ends_with('\n');
        let (mut line, spelling) = (line_of(range.start), text.get(range.clone()).unwrap_or_default());
        end = range.end;
        let token = match raw {
            // In Jinja2 a line statement takes the blank lines after it along.
            Raw::TemplateData(text) if follows_line_statement => {
                let blank = &text[..text.len() - text.trim_start().len()];
                line += blank.matches('\n').count() as u32;
                Token::Text(&text[blank.rfind('\n').map_or(0, |at| at + 1)..])
            }
            Raw::TemplateData(text) => Token::Text(text),
            Raw::Int(1..) if matches!(spelling.as_bytes(), [b'0', b'0'..=b'9' | b'_', ..]) => {
                return Err(ParseError {
                    line,
                    cause: "invalid Jinja: a number cannot begin with 0; quote it".into(),
                });
            }
            Raw::Float(_)
                if spelling.split_once('.').is_some_and(|(_, rest)| !rest.starts_with(char::is_numeric)) =>
            {
                return Err(ParseError {
                    line,
                    cause: "invalid Jinja: a number cannot end in a point; add a 0".into(),
                });
            }
            Raw::VariableStart => Token::VariableStart,
            Raw::VariableEnd => Token::VariableEnd,
            Raw::BlockStart => Token::BlockStart,
            Raw::BlockEnd => Token::BlockEnd,
            Raw::Ident(name) => Token::Name(name),
            Raw::Str(text) => Token::Literal(text.into()),
            Raw::String(_) => Token::Literal(unescape(spelling).map_err(|cause| ParseError { line, cause })?),
            Raw::Int(number) => Token::Literal(BigInt::from(number).into()),
            Raw::Int128(number) => Token::Literal(BigInt::from(*number).into()),
            Raw::Float(number) => Token::Literal(Value::Float(number)),
            _ => Token::Symbol(spelling),
        };
        meter::tick(1).map_err(|limit| ParseError { line, cause: limit.to_string() })?;
        tokens.push((token, line));
    }
    tokens.push((Token::End, line_of(end.saturating_sub(1))));
    Ok(tokens)
}

fn explain(detail: &str) -> String {
    let cure = match detail {
        "unexpected end of comment" => "close it with `#}`, or put text such as `${#x}` inside `{% raw %}`",
        "unexpected end of raw block" => "close it with `{% endraw %}`",
        _ => "correct it, or put text that is not Jinja inside `{% raw %}`",
    };
    format!("invalid Jinja: {detail}; {cure}")
}

/// Jinja2 drops the blanks before a line comment and keeps the newline after it; minijinja does the opposite.
fn restore_comment_newlines(skipped: &str, prefix: &str, tokens: &mut Vec<(Token, u32)>) {
    if !skipped.trim_start().starts_with(prefix) {
        return;
    }
    let mut line = tokens.last().map_or(1, |(_, line)| *line);
    if let Some((Token::Text(before), _)) = tokens.last_mut() {
        *before = before.trim_end_matches([' ', '\t']);
        line += before.matches('\n').count() as u32;
    }
    let comments =
        skipped.split_inclusive('\n').filter(|skipped| skipped.contains(prefix) && skipped.ends_with('\n'));
    tokens.extend(comments.map(|_| (Token::Text("\n"), line)));
}

/// `trim_blocks` leaves the newline after `{% raw %}` in Jinja2, and takes it in minijinja.
fn ends_in_trimmed_raw_tag(skipped: &str, syntax: &SyntaxConfig) -> bool {
    let tag = skipped.strip_suffix('\n').and_then(|tag| tag.strip_suffix(syntax.block_delimiters().1));
    tag.and_then(|tag| tag.trim_end().strip_suffix("raw")).is_some_and(|before| !before.ends_with("end"))
}

/// Python's escapes, in a string with its quotes. An unknown one keeps its backslash.
fn unescape(quoted: &str) -> Result<Value, String> {
    let mut rest = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
    let mut out = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let code = |digits: Option<&str>, radix| {
            let code =
                digits.and_then(|digits| u32::from_str_radix(digits, radix).ok()).and_then(char::from_u32);
            code.ok_or_else(|| {
                "invalid Jinja: this escape names no character; double the backslash".to_owned()
            })
        };
        let (decoded, len) = match after.chars().next().unwrap_or_default() {
            '\n' => (None, 1),
            'x' => (Some(code(after.get(1..3), 16)?), 3),
            'u' => (Some(code(after.get(1..5), 16)?), 5),
            'U' => (Some(code(after.get(1..9), 16)?), 9),
            'N' => {
                return Err("pillard does not support `\\N{...}` escapes; write the character itself".into());
            }
            '0'..='7' => {
                let len = after.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
                (Some(code(after.get(..len), 8)?), len)
            }
            letter => match "\\'\"abfnrtv".find(letter) {
                Some(at) => (Some(b"\\'\"\x07\x08\x0c\n\r\t\x0b"[at].into()), 1),
                None => (Some('\\'), 0),
            },
        };
        out.extend(decoded);
        rest = &after[len..];
    }
    Ok(Value::Str((out + rest).into()))
}
