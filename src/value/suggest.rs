//! What a mistyped name may have been meant to be.

use super::{Value, lookup};

/// Comparing costs the product of two lengths for each candidate.
const MAX_BYTES: usize = 100;
const MAX_CANDIDATES: usize = 2000;

pub fn closest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let word = Some(word).filter(|word| word.len() <= MAX_BYTES)?.to_lowercase();
    let short = candidates.into_iter().take(MAX_CANDIDATES).filter(|it| it.as_ref().len() <= MAX_BYTES);
    let scored = short.map(|it| (strsim::damerau_levenshtein(&word, &it.as_ref().to_lowercase()), it));
    let is_close = |(edits, _): &(usize, T)| *edits <= word.chars().count().div_ceil(3).min(word.len() / 2);
    scored.filter(is_close).min_by_key(|(edits, _)| *edits).map(|(_, candidate)| candidate)
}

/// A key that exists, and that is `key` with some steps respelled or with the right delimiter.
pub fn respelled_key(root: &Value, key: &str, delimiter: &str) -> Option<String> {
    let respelled = |key: &str| {
        let (mut steps, mut value) = (Vec::new(), root);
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

/// "did you mean ...?", or else `otherwise`.
pub fn key_hint(root: &Value, key: &str, delimiter: &str, otherwise: &str) -> String {
    respelled_key(root, key, delimiter)
        .map_or_else(|| otherwise.into(), |near| format!("did you mean {near:?}?"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::parsed;

    #[test]
    fn slips_are_mended_and_other_words_are_not() {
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
