//! Finds what a mistyped name or key was probably meant to be, for a "did you mean" hint.

use super::{Value, lookup};

/// An edit distance costs the product of the two lengths, so both the lengths and the candidates are bounded.
const MAX_BYTES: usize = 100;
const MAX_CANDIDATES: usize = 2000;

/// Returns the candidate with the least edit distance from `word`, ignoring case, if about a third of the letters or
/// fewer differ.
pub fn closest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    if word.len() > MAX_BYTES {
        return None;
    }
    let word = word.to_lowercase();
    let short = candidates.into_iter().take(MAX_CANDIDATES).filter(|it| it.as_ref().len() <= MAX_BYTES);
    let scored = short.map(|it| (strsim::damerau_levenshtein(&word, &it.as_ref().to_lowercase()), it));
    let is_close = |(edits, _): &(usize, T)| *edits <= word.chars().count().div_ceil(3).min(word.len() / 2);
    scored.filter(is_close).min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

/// Returns an existing key path that `key` becomes if its typos are corrected, or if `.` and `/` are read as the
/// delimiter.
pub fn respelled_key(root: &Value, key: &str, delimiter: &str) -> Option<String> {
    let respelled = |key: &str| {
        let mut steps = Vec::new();
        let mut value = root;
        for step in key.split(delimiter) {
            let names = || Some(value.as_map()?.keys().map(Value::to_string));
            let step =
                lookup::step(value, step).map_or_else(|| closest(step, names()?), |_| Some(step.into()))?;
            value = lookup::step(value, &step)?;
            steps.push(step);
        }
        Some(steps.join(delimiter))
    };
    respelled(key).or_else(|| respelled(&key.replace(['.', '/'], delimiter)))
}

/// Returns the hint "did you mean ...?" if a similar key exists, and `otherwise` if none does.
pub fn key_hint(root: &Value, key: &str, delimiter: &str, otherwise: &str) -> String {
    respelled_key(root, key, delimiter)
        .map_or_else(|| otherwise.into(), |near| format!("did you mean {near:?}?"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parsed;

    #[test]
    fn typos_are_corrected_and_other_words_are_not() {
        let pillar = parsed("{nginx: {port: 1, sites: [{name: a}]}, a: 1}");
        for (typed, meant) in [
            ("ngnix:Prot", Some("nginx:port")),
            ("nginx.port", Some("nginx:port")),
            ("nginx:site:0:nane", Some("nginx:sites:0:name")),
            ("nginx:user", None),
            ("b", None),
        ] {
            assert_eq!(respelled_key(&pillar, typed, ":").as_deref(), meant, "{typed}");
        }
    }
}
