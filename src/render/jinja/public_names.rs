//! Decides which of a template's names an error may show.
//!
//! A password such as `abc{{def}}ghi` is read as Jinja, so the name in "`def` is undefined" can be a part of
//! a secret. Errors therefore wrap each name in [`ConfidentialName`](crate::value::ConfidentialName). A name
//! is shown only if the template has it in a tag that its author clearly meant as one.

use foldhash::HashSet;

use super::lexer::{Tag, TagKind, Token, Tokenized};
use crate::value::python::is_space;
use crate::value::{Diagnostic, Text, Value};

pub struct PublicNames(HashSet<Text>);

impl PublicNames {
    pub fn of(text: &str, tokenized: &Tokenized) -> Self {
        let mut names = HashSet::default();
        for tag in &tokenized.tags {
            let tokens: Vec<&Token> =
                tokenized.tokens[tag.tokens.clone()].iter().map(|(token, _)| token).collect();
            if is_meant_as_a_tag(text, tag, &tokens) {
                names.extend((0..tokens.len()).filter_map(|at| name_at(&tokens, at)).map(Text::from));
            }
        }
        Self(names)
    }

    pub fn disclose_in(&self, error: &mut Diagnostic) {
        error.disclose_names(|name| self.0.contains(name));
    }
}

fn is_meant_as_a_tag(text: &str, tag: &Tag, tokens: &[&Token]) -> bool {
    if reads_one_of_salts_variables(tokens) {
        return true;
    }
    let inside = &text[tag.inside.clone()];
    let is_spaced = inside.starts_with(is_space) && inside.ends_with(is_space);
    let Some(before) = start_of_line(&text[..tag.outside.start]) else { return false };
    match tag.kind {
        TagKind::LineStatement => inside.starts_with(is_space),
        TagKind::Variable => is_spaced && is_a_whole_value(before, &text[tag.outside.end..]),
        _ => {
            let is_common = matches!(tokens.first(), Some(Token::Name("if" | "elif" | "for" | "set")));
            is_spaced && (is_common || before.trim().is_empty())
        }
    }
}

/// The last line of `text`. A very long one is not searched, since it would be for each of its tags.
fn start_of_line(text: &str) -> Option<&str> {
    const MAX_BYTES: usize = 1000;
    match text.bytes().rev().take(MAX_BYTES).position(|byte| byte == b'\n') {
        Some(len) => Some(&text[text.len() - len..]),
        None => Some(text).filter(|text| text.len() <= MAX_BYTES),
    }
}

/// No password holds `grains.` or `salt[` by chance.
fn reads_one_of_salts_variables(tokens: &[&Token]) -> bool {
    tokens.windows(2).any(|pair| {
        matches!(
            pair,
            [
                Token::Name("grains" | "pillar" | "opts" | "salt" | "__salt__" | "__grains__"),
                Token::Symbol("." | "[")
            ]
        )
    })
}

/// Whether a tag is all of a YAML key, value or item, perhaps in quotes. `before` is the start of its line.
fn is_a_whole_value(mut before: &str, mut after: &str) -> bool {
    for quote in ['"', '\''] {
        if before.ends_with(quote) && after.starts_with(quote) {
            before = &before[..before.len() - 1];
            after = &after[1..];
        }
    }
    let key = before.trim_start_matches([' ', '-']);
    let follows_a_key = key.split_once(": ").is_some_and(|(_, rest)| rest.trim().is_empty());
    let starts_a_value = follows_a_key || key.is_empty() && !before.ends_with('-');
    let next = after.trim_start_matches(' ');
    let precedes_a_comment = next.starts_with('#') && next.len() < after.len();
    let is_a_key = key.is_empty() && next.starts_with(':');
    starts_a_value && (next.is_empty() || next.starts_with('\n') || precedes_a_comment || is_a_key)
}

/// A name, or the text in a subscript such as `grains['os']`. Other text may be a secret.
fn name_at<'t>(tokens: &[&'t Token], at: usize) -> Option<&'t str> {
    let next = tokens.get(at + 1).copied();
    match (&tokens[..at], tokens[at]) {
        // In `set password = hunter2` and `default(hunter2)`, the quotes may have been forgotten.
        ([.., Token::Symbol("=" | ":" | "(" | "[" | ",")], Token::Name(_))
            if !matches!(next, Some(Token::Symbol("." | "[" | "(" | "|" | "=") | Token::Name(_))) =>
        {
            None
        }
        (_, Token::Name(name)) => Some(name),
        ([.., Token::Name(owner), Token::Symbol("[")], Token::Literal(Value::Str(key))) if *owner != "in" => {
            Some(key)
        }
        ([.., Token::Symbol("]" | ")"), Token::Symbol("[")], Token::Literal(Value::Str(key))) => Some(key),
        _ => None,
    }
}
