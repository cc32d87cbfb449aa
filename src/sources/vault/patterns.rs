//! Expands the patterns of policies and paths, such as `role/{pillar[roles]}`, which are Python's format strings.
//!
//! A list or a mapping gives one result for each item or key. A value is only ever inserted as text, whereas Salt
//! formats the braces in a list's items again.

use indexmap::IndexMap;

use crate::compiler::inputs::python::needs_python;
use crate::limits::with_commas;
use crate::value::{Diagnostic, ErrorKind, Value};

/// Lists in grains come from the minion, and each further one multiplies the results.
const MAX_RESULTS: usize = 1000;

enum Piece<'a> {
    Text(&'a str),
    /// What stands between the braces.
    Field(&'a str),
}

/// All that `pattern` stands for, which is nothing if a field has no value. `value_of` gets a field's name and keys.
pub(super) fn expand(
    pattern: &str,
    value_of: impl Fn(&str, &[Value]) -> Result<Option<Value>, Diagnostic>,
) -> Result<Vec<String>, Diagnostic> {
    let unsupported = || needs_python(format!("the pattern `{pattern}`"));
    let pieces = split(pattern).ok_or_else(|| {
        Diagnostic::new(format!("the pattern `{pattern}` has a stray brace; double it, or close the field"))
            .with_kind(ErrorKind::Config)
    })?;
    let mut choices = IndexMap::<&str, Vec<String>>::new();
    for piece in &pieces {
        let Piece::Field(field) = *piece else { continue };
        let (name, keys) = parse_field(field).ok_or_else(unsupported)?;
        let texts = match value_of(name, &keys)? {
            None => return Ok(Vec::new()),
            Some(Value::Map(map)) => map.keys().map(Value::to_string).collect(),
            Some(value) => value.one_or_many().iter().map(Value::to_string).collect(),
        };
        choices.insert(field, texts);
    }
    let count = choices.values().fold(1, |count: usize, texts| count.saturating_mul(texts.len()));
    if count > MAX_RESULTS {
        let cause = format!(
            "the pattern `{pattern}` gives more than {} names; shorten its lists",
            with_commas(MAX_RESULTS)
        );
        return Err(Diagnostic::new(cause).with_kind(ErrorKind::LimitExceeded));
    }
    Ok((0..count).map(|nth| fill_in(&pieces, &choices, nth)).collect())
}

/// The `nth` combination of the choices, in which the last field changes fastest.
fn fill_in(pieces: &[Piece], choices: &IndexMap<&str, Vec<String>>, mut nth: usize) -> String {
    let mut chosen = IndexMap::new();
    for (field, texts) in choices.iter().rev() {
        chosen.insert(*field, texts[nth % texts.len()].as_str());
        nth /= texts.len();
    }
    let text_of = |piece: &Piece<'_>| match *piece {
        Piece::Text(text) => text.to_owned(),
        Piece::Field(field) => chosen[field].to_owned(),
    };
    pieces.iter().map(text_of).collect()
}

fn split(mut rest: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while let Some(at) = rest.find(['{', '}']) {
        let (text, from_brace) = rest.split_at(at);
        pieces.push(Piece::Text(text));
        if from_brace.starts_with("{{") || from_brace.starts_with("}}") {
            pieces.push(Piece::Text(&from_brace[..1]));
            rest = &from_brace[2..];
        } else {
            let (field, after) = from_brace.strip_prefix('{')?.split_once('}')?;
            pieces.push(Piece::Field(field));
            rest = after;
        }
    }
    pieces.push(Piece::Text(rest));
    Some(pieces)
}

/// Splits `pillar[a][0]` into its name and its keys. It gives `None` for an attribute, a conversion or a format.
fn parse_field(field: &str) -> Option<(&str, Vec<Value>)> {
    let (name, mut rest) = field.split_at(field.find('[').unwrap_or(field.len()));
    let mut keys = Vec::new();
    while !rest.is_empty() {
        let (key, after) = rest.strip_prefix('[')?.split_once(']')?;
        let index = key.parse().ok().filter(|_| key.bytes().all(|byte| byte.is_ascii_digit()));
        keys.push(index.map_or_else(|| key.into(), Value::Int));
        rest = after;
    }
    (!name.is_empty() && !name.contains(['.', '!', ':'])).then_some((name, keys))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{lookup, parsed};

    fn expanded(pattern: &str) -> Result<Vec<String>, ErrorKind> {
        let data = parsed(
            "{minion: web1, pillar: {roles: [a, b], zones: {x: 1, y: 2}, none: [], odd: ['{minion}']}}",
        );
        let value_of = |name: &str, keys: &[Value]| {
            Ok(lookup::step(&data, name).and_then(|root| lookup::by_keys(root, keys)).cloned())
        };
        expand(pattern, value_of).map_err(|error| error.kind)
    }

    #[test]
    fn lists_and_keys_multiply_in_order_and_a_repeated_field_does_not() {
        assert_eq!(expanded("{pillar[roles]}/{pillar[zones]}").unwrap(), ["a/x", "a/y", "b/x", "b/y"]);
        assert_eq!(expanded("{pillar[roles]}{pillar[roles]}").unwrap(), ["aa", "bb"]);
        assert_eq!(expanded("{{{minion}}}/{pillar[roles][1]}").unwrap(), ["{web1}/b"]);
    }

    #[test]
    fn a_field_without_a_value_gives_nothing_and_a_value_stays_text() {
        assert_eq!(expanded("a/{pillar[missing]}").unwrap(), [""; 0]);
        assert_eq!(expanded("a/{pillar[none]}").unwrap(), [""; 0]);
        assert_eq!(expanded("{pillar[odd]}").unwrap(), ["{minion}"]);
    }

    #[test]
    fn other_syntax_is_refused() {
        assert_eq!(expanded("a/{minion"), Err(ErrorKind::Config));
        assert_eq!(expanded("a/{minion!r}"), Err(ErrorKind::NeedsPython));
    }
}
