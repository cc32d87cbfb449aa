//! Compound targets: words joined by `and`, `or`, `not` and brackets.

use std::collections::VecDeque;

use super::{Expression, Parser, TargetError};
use crate::value::Text;

pub(super) const OPERATORS: [&str; 5] = ["and", "or", "not", "(", ")"];

/// Python, which evaluates these for Salt, takes no more brackets either.
const MAX_NESTING: usize = 200;

enum Token {
    Operator(Text),
    Term(Expression),
}

impl Parser<'_> {
    pub(super) fn compound(&mut self, words: Vec<Text>) -> Result<Expression, TargetError> {
        let mut tokens = VecDeque::new();
        for word in words {
            match prefixed(&word) {
                Some(('N', _, group)) => {
                    for word in self.nodegroup_words(group).map_err(TargetError::Invalid)? {
                        tokens.push_back(self.token(word)?);
                    }
                }
                _ => tokens.push_back(self.token(word)?),
            }
        }
        let parsed = any(&mut tokens, 0).filter(|_| tokens.is_empty());
        let mistake = "it is not a valid compound target; join its words with `and` or `or`, and put blanks around brackets";
        Ok(parsed.unwrap_or_else(|| self.nobody(mistake.into())))
    }

    fn token(&mut self, word: Text) -> Result<Token, TargetError> {
        if OPERATORS.contains(&word.as_str()) {
            return Ok(Token::Operator(word));
        }
        let Some((letter, delimiter, pattern)) = prefixed(&word) else {
            if word.starts_with('(') || word.ends_with(')') {
                self.mistakes.push(format!("`{word}` is read as a glob; put blanks around brackets"));
            }
            return Ok(Token::Term(Expression::Glob(word)));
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
fn prefixed(word: &str) -> Option<(char, &str, &str)> {
    let letter = word.chars().next().filter(|letter| "GPIJLNSERTM".contains(*letter))?;
    let rest = &word[1..];
    let after_at = |text| str::strip_prefix(text, '@').filter(|pattern| !pattern.is_empty());
    let (delimiter, after_delimiter) = rest.split_at(rest.chars().next()?.len_utf8());
    match after_at(after_delimiter) {
        Some(pattern) if "GPIJ".contains(letter) => Some((letter, delimiter, pattern)),
        _ => Some((letter, ":", after_at(rest)?)),
    }
}

fn is_next(tokens: &VecDeque<Token>, operator: &str) -> bool {
    matches!(tokens.front(), Some(Token::Operator(next)) if next == operator)
}

fn take(tokens: &mut VecDeque<Token>, operator: &str) -> bool {
    is_next(tokens, operator) && tokens.pop_front().is_some()
}

fn any(tokens: &mut VecDeque<Token>, depth: usize) -> Option<Expression> {
    let mut parts = vec![all(tokens, depth)?];
    while take(tokens, "or") {
        parts.push(all(tokens, depth)?);
    }
    Some(Expression::Any(parts))
}

fn all(tokens: &mut VecDeque<Token>, depth: usize) -> Option<Expression> {
    let mut parts = vec![negation(tokens, depth)?];
    // `a not b` means `a and not b`.
    while take(tokens, "and") || is_next(tokens, "not") {
        parts.push(negation(tokens, depth)?);
    }
    Some(Expression::All(parts))
}

fn negation(tokens: &mut VecDeque<Token>, depth: usize) -> Option<Expression> {
    let is_negated = take(tokens, "not");
    let operand = match tokens.pop_front()? {
        Token::Term(term) => term,
        Token::Operator(open) if open != "(" || depth == MAX_NESTING => return None,
        Token::Operator(_) if take(tokens, ")") => Expression::Nobody,
        Token::Operator(_) => any(tokens, depth + 1).filter(|_| take(tokens, ")"))?,
    };
    Some(if is_negated { Expression::Not(Box::new(operand)) } else { operand })
}
