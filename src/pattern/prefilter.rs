//! Rules out in a few instructions that a pattern matches a text, so that thousands of patterns can be tried on one.
//!
//! Most patterns have literal parts that every match contains. A [`Haystack`] notes in a small Bloom filter which
//! sequences of three bytes its text has, and a [`Prefilter`] notes those of its literals. Only if the first has all of
//! the second are the literals searched for. ASCII case is ignored throughout, which can only let more texts pass.

use std::sync::Arc;

#[derive(Clone, Copy, Default)]
struct Trigrams([u64; 4]);

/// A text that many patterns are tried on.
pub struct Haystack {
    lowercase: String,
    trigrams: Trigrams,
}

/// What every text that a pattern matches must contain. The default lets any text pass.
#[derive(Clone, Default)]
pub struct Prefilter {
    trigrams: Trigrams,
    requirements: Arc<[Requirement]>,
}

#[derive(Clone)]
enum Requirement {
    Literal(Box<str>),
    AnyOf(Box<[Prefilter]>),
}

impl Trigrams {
    fn of(text: &str) -> Self {
        let mut words = [0; 4];
        for &[a, b, c] in text.as_bytes().array_windows() {
            let bit = u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> 24;
            words[bit as usize / 64] |= 1 << (bit % 64);
        }
        Self(words)
    }

    fn combine(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|at| combine(self.0[at], other.0[at])))
    }
}

impl Haystack {
    pub fn new(text: &str) -> Self {
        // These two letters equal ASCII ones where a regular expression ignores case.
        let fold = |c: char| match c {
            '\u{212a}' => 'k',
            '\u{17f}' => 's',
            _ => c.to_ascii_lowercase(),
        };
        let lowercase: String = text.chars().map(fold).collect();
        Self { trigrams: Trigrams::of(&lowercase), lowercase }
    }
}

impl Prefilter {
    /// Only the ASCII parts of `text` are required, since the others may be spelled in another case.
    pub fn literal(text: &str) -> Self {
        let parts = text.split(|c: char| !c.is_ascii()).filter(|part| !part.is_empty());
        Self::all_of(parts.map(str::to_ascii_lowercase).map(|part| Self {
            trigrams: Trigrams::of(&part),
            requirements: [Requirement::Literal(part.into())].into(),
        }))
    }

    pub fn all_of(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut trigrams = Trigrams::default();
        let mut requirements = Vec::new();
        for part in parts {
            trigrams = trigrams.combine(part.trigrams, |a, b| a | b);
            requirements.extend_from_slice(&part.requirements);
        }
        Self { trigrams, requirements: requirements.into() }
    }

    pub fn any_of(choices: impl IntoIterator<Item = Self>) -> Self {
        let choices: Box<[Self]> = choices.into_iter().collect();
        let trigrams = choices.iter().map(|it| it.trigrams).reduce(|a, b| a.combine(b, |a, b| a & b));
        Self { trigrams: trigrams.unwrap_or_default(), requirements: [Requirement::AnyOf(choices)].into() }
    }

    #[inline]
    pub fn may_match(&self, text: &Haystack) -> bool {
        self.trigrams.combine(text.trigrams, |needed, present| needed & !present).0 == [0; 4]
            && self.meets_requirements(text)
    }

    fn meets_requirements(&self, text: &Haystack) -> bool {
        self.requirements.iter().all(|requirement| match requirement {
            Requirement::Literal(literal) => text.lowercase.contains(&**literal),
            Requirement::AnyOf(choices) => choices.iter().any(|choice| choice.may_match(text)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::glob;
    use crate::pattern::regex::{self, Regex};

    fn random_text(random: &mut fastrand::Rng, pieces: &str) -> String {
        let pieces = Vec::from_iter(pieces.split(' '));
        (0..random.usize(..6)).map(|_| *random.choice(&pieces).unwrap()).collect()
    }

    const TEXTS: &str = "ab abk k K \u{212a} é É . [ ] b";

    #[test]
    fn no_text_that_a_glob_matches_is_ruled_out() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut matched, mut ruled_out) = (0, 0);
        for _ in 0..50_000 {
            let pattern = random_text(&mut random, "ab abk k * * ? [ ] [ab] [!a] é .");
            let text = random_text(&mut random, TEXTS);
            let passes = glob::prefilter(&pattern).may_match(&Haystack::new(&text));
            assert!(passes || !glob::matches(&pattern, &text), "{pattern} and {text}");
            matched += usize::from(glob::matches(&pattern, &text));
            ruled_out += usize::from(!passes);
        }
        assert!(matched > 1000 && ruled_out > 10_000, "{matched} matched, and {ruled_out} were ruled out");
    }

    #[test]
    fn a_regular_expression_is_as_valid_and_matches_as_much_with_its_prefilter() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut matched, mut ruled_out) = (0, 0);
        for _ in 0..3000 {
            let pieces = r"ab abk k é . \. .* ? + {0} {2} {2,1} | ( ) (ab|k) (?!ab) (?=k) [ab] [b-a] \1 $";
            let pattern = random.choice(["", "(?i)"]).unwrap().to_owned() + &random_text(&mut random, pieces);
            let prefilter = regex::prefilter(&pattern);
            assert_eq!(prefilter.is_ok(), Regex::matches_start(&pattern, "").is_ok(), "{pattern}");
            for text in (0..20).map(|_| random_text(&mut random, TEXTS)) {
                let Ok(prefilter) = &prefilter else { break };
                let passes = prefilter.may_match(&Haystack::new(&text));
                let matches = Regex::matches_start(&pattern, &text).unwrap();
                assert!(passes || !matches, "{pattern} and {text}");
                matched += usize::from(matches);
                ruled_out += usize::from(!passes);
            }
        }
        assert!(matched > 1000 && ruled_out > 1000, "{matched} matched, and {ruled_out} were ruled out");
    }
}
