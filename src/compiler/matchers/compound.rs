//! Parses compound targets, which are words joined by `and`, `or`, `not` and brackets.
//!
//! Nodegroups are expanded first, and the words are then parsed by recursive descent with Python's precedence. The
//! parsing functions give `None` on a syntax error, and such a target matches nobody.

use std::collections::VecDeque;

use super::{Expression, IdPattern, Parser, TargetError};
use crate::value::Text;

pub(super) const OPERATORS: [&str; 5] = ["and", "or", "not", "(", ")"];

/// Salt has Python evaluate the expression, and Python allows no deeper brackets either.
const MAX_NESTING: usize = 200;

enum Token {
    Operator(Text),
    Term(Expression),
}

impl Parser<'_> {
    pub(super) fn compound(&mut self, words: Vec<Text>) -> Result<Expression, TargetError> {
        let mut tokens = VecDeque::new();
        for word in words {
            match split_prefix(&word) {
                Some(('N', _, group)) => {
                    for word in self.nodegroup_words(group).map_err(TargetError::Invalid)? {
                        tokens.push_back(self.token(word)?);
                    }
                }
                _ => tokens.push_back(self.token(word)?),
            }
        }
        if bracket_depth(&tokens) > MAX_NESTING {
            return Ok(self.nobody(format!("its brackets nest more than {MAX_NESTING} deep; simplify it")));
        }
        let parsed = parse_or(&mut tokens).filter(|_| tokens.is_empty());
        let mistake = "it is not a valid compound target; join its words with `and` or `or`, and put blanks around brackets";
        Ok(parsed.unwrap_or_else(|| self.nobody(mistake.into())))
    }

    fn token(&mut self, word: Text) -> Result<Token, TargetError> {
        if OPERATORS.contains(&word.as_str()) {
            return Ok(Token::Operator(word));
        }
        let Some((letter, delimiter, pattern)) = split_prefix(&word) else {
            if word.starts_with('(') || word.ends_with(')') {
                self.mistakes.push(format!("`{word}` is read as a glob; put blanks around brackets"));
            }
            return Ok(Token::Term(Expression::Id(IdPattern::glob(word))));
        };
        let matcher = match letter {
            'G' => "grain",
            'P' => "grain_pcre",
            'I' => "pillar",
            'J' => "pillar_pcre",
            'L' => "list",
            'S' => "ipcidr",
            'E' => "pcre",
            _ => {
                return Err(TargetError::Unsupported(format!(
                    "pillard does not support `{letter}@` targets; use G, P, I, J, L, S, E or N"
                )));
            }
        };
        self.single(matcher, pattern, delimiter).map(Token::Term)
    }
}

/// Splits `G@os:Debian`, or `G|@os|Debian`, into its letter, delimiter and pattern.
fn split_prefix(word: &str) -> Option<(char, &str, &str)> {
    let letter = word.chars().next().filter(|letter| "GPIJLNSERTM".contains(*letter))?;
    let rest = &word[1..];
    let after_at = |text| str::strip_prefix(text, '@').filter(|pattern| !pattern.is_empty());
    let (delimiter, after_delimiter) = rest.split_at(rest.chars().next()?.len_utf8());
    match after_at(after_delimiter) {
        Some(pattern) if "GPIJ".contains(letter) => Some((letter, delimiter, pattern)),
        _ => Some((letter, ":", after_at(rest)?)),
    }
}

/// How deeply the brackets nest, which is also how deeply the parser will recurse.
fn bracket_depth(tokens: &VecDeque<Token>) -> usize {
    let mut open = 0_usize;
    let mut deepest = 0;
    for token in tokens {
        match token {
            Token::Operator(operator) if operator == "(" => open += 1,
            Token::Operator(operator) if operator == ")" => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}

fn is_next(tokens: &VecDeque<Token>, operator: &str) -> bool {
    matches!(tokens.front(), Some(Token::Operator(next)) if next == operator)
}

/// Consumes the next token if it is `operator`, and says whether it was.
fn take(tokens: &mut VecDeque<Token>, operator: &str) -> bool {
    if !is_next(tokens, operator) {
        return false;
    }
    tokens.pop_front();
    true
}

fn parse_or(tokens: &mut VecDeque<Token>) -> Option<Expression> {
    let mut parts = vec![parse_and(tokens)?];
    while take(tokens, "or") {
        parts.push(parse_and(tokens)?);
    }
    Some(only_or(parts, Expression::Any))
}

fn parse_and(tokens: &mut VecDeque<Token>) -> Option<Expression> {
    let mut parts = vec![parse_not(tokens)?];
    // `a not b` means `a and not b`.
    while take(tokens, "and") || is_next(tokens, "not") {
        parts.push(parse_not(tokens)?);
    }
    Some(only_or(parts, Expression::All))
}

/// Most targets are one word, which is matched faster if it is not wrapped in lists of one.
fn only_or(parts: Vec<Expression>, join: fn(Vec<Expression>) -> Expression) -> Expression {
    <[_; 1]>::try_from(parts).map_or_else(join, |[only]| only)
}

fn parse_not(tokens: &mut VecDeque<Token>) -> Option<Expression> {
    let is_negated = take(tokens, "not");
    let operand = match tokens.pop_front()? {
        Token::Term(term) => term,
        Token::Operator(open) if open != "(" => return None,
        Token::Operator(_) if take(tokens, ")") => Expression::Nobody,
        Token::Operator(_) => {
            let inner = parse_or(tokens)?;
            if !take(tokens, ")") {
                return None;
            }
            inner
        }
    };
    Some(if is_negated { Expression::Not(Box::new(operand)) } else { operand })
}
