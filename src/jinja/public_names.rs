//! Decides which of a template's names an error may show.
//!
//! A password such as `abc{{def}}ghi` is read as Jinja, so the name in "`def` is undefined" can be a part of
//! a secret. Errors therefore wrap each name in [`ConfidentialName`](crate::value::ConfidentialName). A name
//! is shown only if the template has it in a tag that its author clearly meant as one.

use foldhash::HashSet;

use super::lexer::{Tag, TagKind, Token, Tokenized};
use crate::value::python::is_space;
use crate::value::{Diagnostic, Text, Value};

const SALTS_VARIABLES: [&str; 6] = ["grains", "pillar", "opts", "salt", "__salt__", "__grains__"];

pub struct PublicNames(HashSet<Text>);

impl PublicNames {
    pub fn of(text: &str, tokenized: &Tokenized) -> Self {
        let mut names = HashSet::default();
        let mut bare_words = Vec::new();
        for tag in &tokenized.tags {
            let tokens: Vec<&Token> =
                tokenized.tokens[tag.tokens.clone()].iter().map(|(token, _)| token).collect();
            if !is_meant_as_a_tag(text, tag, &tokens) {
                continue;
            }
            let mut at = 0;
            while at < tokens.len() {
                let word = bare_word_at(&tokens, at);
                if word.is_empty() {
                    names.extend(name_at(&tokens, at).map(Text::from));
                } else {
                    bare_words.push(word.to_vec());
                }
                at += word.len().max(1);
            }
        }
        // `config.port` is code if the template names `config` elsewhere, and `Summer.Rain` may be a password.
        bare_words.retain(|word| {
            matches!(word[0], Token::Name(first) if SALTS_VARIABLES.contains(first) || names.contains(*first))
        });
        names.extend(bare_words.iter().flatten().filter_map(|token| match token {
            Token::Name(name) => Some(Text::from(*name)),
            _ => None,
        }));
        Self(names)
    }

    pub fn disclose_in(&self, error: &mut Diagnostic) {
        error.disclose_names(|name| self.0.contains(name));
    }
}

/// Whether a tag looks like code that was written on purpose, rather than a piece of a password.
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

/// Returns the last line of `text`, or `None` if it is very long. Scanning such a line for each of its tags would
/// take quadratic time.
fn start_of_line(text: &str) -> Option<&str> {
    const MAX_BYTES: usize = 1000;
    match text.bytes().rev().take(MAX_BYTES).position(|byte| byte == b'\n') {
        Some(len) => Some(&text[text.len() - len..]),
        None => Some(text).filter(|text| text.len() <= MAX_BYTES),
    }
}

/// Whether the tag has something like `grains.` or `salt[`, which no password holds by accident.
fn reads_one_of_salts_variables(tokens: &[&Token]) -> bool {
    tokens.windows(2).any(
        |pair| matches!(pair, [Token::Name(name), Token::Symbol("." | "[")] if SALTS_VARIABLES.contains(name)),
    )
}

/// Returns the tokens of the value that begins at `at` if they could be an unquoted password: several names, numbers
/// and operators, and nothing else. Otherwise it returns no tokens.
fn bare_word_at<'a, 't>(tokens: &'a [&'t Token<'t>], at: usize) -> &'a [&'t Token<'t>] {
    if !matches!(tokens[..at], [.., Token::Symbol("=" | ":" | "(" | "[" | ",")]) {
        return &[];
    }
    let rest = &tokens[at..];
    let is_part = |token: &&&Token| match token {
        Token::Symbol(symbol) => ".+-**//%~".contains(symbol),
        Token::Literal(value) => value.as_str().is_none(),
        _ => true,
    };
    let (word, after) = rest.split_at(rest.iter().take_while(is_part).count());
    let has_keyword = word.windows(2).any(|pair| matches!(pair, [Token::Name(_), Token::Name(_)]));
    let is_whole = matches!(after, [] | [Token::Symbol("," | ")" | "]" | "}" | "|"), ..]);
    if is_whole && !has_keyword && word.len() > 1 { word } else { &[] }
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

/// Returns the token at `at` if it is safe to show: a name, or the string in a subscript such as `grains['os']`.
/// Other strings may be secrets.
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
