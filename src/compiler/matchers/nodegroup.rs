//! Expands a nodegroup into the words of a compound target.

use super::Parser;
use super::compound::OPERATORS;
use crate::limits::with_commas;
use crate::value::{Text, Value};

const MAX_WORDS: usize = 1_000_000;
const MAX_NESTING: usize = 100;

impl Parser<'_> {
    pub(super) fn nodegroup_words(&mut self, name: &str) -> Result<Vec<Text>, String> {
        let mut words = Vec::new();
        self.expand(name, &mut Vec::new(), &mut words, &mut 0)?;
        Ok(words)
    }

    /// Appends the words of a nodegroup to `out`. `enclosing` are the groups that are being expanded around this one,
    /// and `word_count` counts the words of all groups so far.
    fn expand(
        &mut self,
        name: &str,
        enclosing: &mut Vec<Text>,
        out: &mut Vec<Text>,
        word_count: &mut usize,
    ) -> Result<(), String> {
        let words: Vec<Text> = match self.nodegroups.field(name) {
            _ if enclosing.iter().any(|outer| outer == name) => {
                return self.skip(name, "contains itself; remove the circle");
            }
            Some(Value::Str(text)) => text.split_whitespace().map(Text::from).collect(),
            Some(Value::List(list)) => list.items.iter().map(|word| word.to_string().into()).collect(),
            Some(_) => return self.skip(name, "is neither text nor a list; correct it in `nodegroups`"),
            None => return self.skip(name, "does not exist; define it in `nodegroups`"),
        };
        *word_count += words.len();
        if *word_count > MAX_WORDS || enclosing.len() == MAX_NESTING {
            return Err(format!(
                "the nodegroup `{name}` expands past {} words or {MAX_NESTING} levels; simplify it",
                with_commas(MAX_WORDS)
            ));
        }
        if let Some(joined) = as_one_word(&words) {
            out.push(joined);
            return Ok(());
        }
        let nested = |word: &Text| word.strip_prefix("N@").filter(|name| !name.is_empty()).map(Text::from);
        // Salt pastes a plain group in as it is, so its `or` binds to the words around it.
        let is_bracketed = !enclosing.is_empty() || words.iter().any(|word| nested(word).is_some());
        let start = out.len();
        enclosing.push(name.into());
        for word in words {
            match nested(&word) {
                Some(inner) => self.expand(&inner, enclosing, out, word_count)?,
                None => out.push(word),
            }
        }
        enclosing.pop();
        if is_bracketed && out.len() > start {
            out.insert(start, "(".into());
            out.push(")".into());
        }
        Ok(())
    }

    /// Notes a mistake in a nodegroup, which then expands to no words.
    fn skip(&mut self, name: &str, why: &str) -> Result<(), String> {
        self.mistakes.push(format!("the nodegroup `{name}` {why}"));
        Ok(())
    }
}

/// Turns a group of bare names into one word, as Salt does: a list of ids, or a regular expression if it looks like
/// one.
fn as_one_word(words: &[Text]) -> Option<Text> {
    let is_compound = |word: &Text| {
        OPERATORS.contains(&word.as_str())
            || word.contains('*')
            || matches!(word.as_bytes(), [b'A'..=b'Z', b'@', ..])
    };
    if words.iter().any(is_compound) {
        return None;
    }
    let is_regex = words.iter().any(|word| word.contains(['(', '[', '{', '\\', '?', '}', ']', ')']));
    Some(format!("{}@{}", if is_regex { 'E' } else { 'L' }, words.join(",")).into())
}
