//! Globs as Python's `fnmatch` matches them: `*` also matches slashes, a backslash escapes nothing, and an unclosed
//! `[` is a literal character.

use super::prefilter::Prefilter;
use crate::limits;

pub fn is_glob(pattern: &str) -> bool {
    literal_prefix(pattern).len() < pattern.len()
}

/// Returns the part of the pattern before its first wildcard, with which every match begins.
pub fn literal_prefix(pattern: &str) -> &str {
    pattern.split(['*', '?', '[']).next().unwrap_or_default()
}

/// What every match must contain. Nothing after the first `[` counts, unless it comes after the last `]`.
pub fn prefilter(pattern: &str) -> Prefilter {
    let (before, rest) = pattern.split_once('[').unwrap_or((pattern, ""));
    let after = rest.rsplit_once(']').map_or("", |(_, after)| after);
    Prefilter::all_of(
        [before, after].into_iter().flat_map(|part| part.split(['*', '?'])).map(Prefilter::literal),
    )
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let mut pattern = pattern;
    let mut text = text;
    // Where to resume if the last star has to take one more character.
    let mut retry: Option<(&str, &str)> = None;
    loop {
        if let Some(after_star) = pattern.strip_prefix('*') {
            pattern = after_star;
            retry = Some((pattern, text));
            continue;
        }
        let mut chars = text.chars();
        let Some(next) = chars.next() else { return pattern.is_empty() };
        if let Some(rest) = match_one(pattern, next) {
            (pattern, text) = (rest, chars.as_str());
            continue;
        }
        let Some((after_star, taken)) = retry else { return false };
        // Backtracking can be slow. Past a limit the result does not matter, because `limits::file` then fails.
        if limits::tick((taken.len() - text.len() + pattern.len()) / 16).is_err() {
            return false;
        }
        let mut chars = taken.chars();
        chars.next();
        (pattern, text) = (after_star, chars.as_str());
        retry = Some((pattern, text));
    }
}

/// The rest of the pattern, if its first element matches `c`.
fn match_one(pattern: &str, c: char) -> Option<&str> {
    let mut chars = pattern.chars();
    let first = chars.next()?;
    if first == '['
        && let Some((is_member, rest)) = match_class(chars.as_str(), c)
    {
        return is_member.then_some(rest);
    }
    (first == '?' || first == c).then_some(chars.as_str())
}

/// `class` is the pattern after a `[`. Returns whether `c` is in the class and the pattern after the `]`, or `None`
/// if the class is not closed.
fn match_class(class: &str, c: char) -> Option<(bool, &str)> {
    let members = class.strip_prefix('!').unwrap_or(class);
    // A `]` in the first place is a member.
    let (end, _) = members.match_indices(']').find(|&(at, _)| at > 0)?;
    let mut chars = members[..end].chars();
    let mut found = false;
    while let Some(low) = chars.next() {
        let mut ahead = chars.clone();
        let high = match (ahead.next(), ahead.next()) {
            (Some('-'), Some(high)) => {
                chars = ahead;
                high
            }
            _ => low,
        };
        found |= (low..=high).contains(&c);
    }
    Some((found != class.starts_with('!'), &members[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn globs_match_as_in_python() {
        let matching = [
            ("*", ""),
            ("w*b?", "w/ebé"),
            ("[!a-c]", "d"),
            ("[]a]", "]"),
            ("[a-]", "-"),
            ("a[", "a["),
            ("[^a]", "^"),
        ];
        for (pattern, text) in matching {
            assert!(matches(pattern, text), "{pattern} should match {text}");
        }
        for (pattern, text) in
            [("web", "web1"), ("W*", "web"), ("?", ""), ("[c-a]", "b"), ("a\\*", "a*"), ("{a,b}", "a")]
        {
            assert!(!matches(pattern, text), "{pattern} should not match {text}");
        }
    }
}
