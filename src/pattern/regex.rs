//! Regular expressions in the dialect of Python's `re`.
//!
//! fancy-regex does the matching, since it has look-arounds and back-references. A pattern is first rewritten
//! wherever the two would read it differently, as with `$`, `\Z` and `[` inside a class, and `python_syntax` refuses
//! what Python would refuse.
//!
//! The same patterns are used for every minion, so compiled ones are kept in a cache of bounded size.

use std::convert::Infallible;
use std::fmt::Write;
use std::sync::{Arc, LazyLock};

pub use fancy_regex::Captures;
use fancy_regex::{Expr, LookAround, RegexBuilder};
use itertools::Itertools;

use super::prefilter::Prefilter;
use super::python_syntax;
use crate::cache::SizedCache;
use crate::limits::Exceeded;
use crate::{cache, limits};

const MAX_PATTERN_BYTES: usize = 200_000;
const MAX_BACKTRACKS: usize = 1_000_000;
const MAX_COMPILED_BYTES: u64 = 64 << 20;
const MAX_PREFILTER_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
    /// `re.match` rather than `re.search`.
    pub anchored: bool,
}

impl Flags {
    pub const ANCHORED: Self = Self { ignore_case: false, multiline: false, anchored: true };
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RegexError {
    #[error("invalid regular expression: {0}")]
    Invalid(String),
    #[error(
        "the regular expression backtracks more than {} times; simplify it",
        limits::with_commas(MAX_BACKTRACKS)
    )]
    TooCostly,
    #[error(
        "the regular expression has more than {} bytes; split it",
        limits::with_commas(MAX_PATTERN_BYTES)
    )]
    TooLong,
    #[error(transparent)]
    Limit(#[from] Exceeded),
}

#[derive(Clone)]
pub struct Regex(Arc<fancy_regex::Regex>);

impl Regex {
    pub fn new(pattern: &str, flags: Flags) -> Result<Self, RegexError> {
        Self::cached(pattern, flags, false)
    }

    /// Compiles a variant that cannot match the empty string at the position where the search starts. That is how
    /// Python searches on after an empty match.
    pub fn after_empty_match(pattern: &str, flags: Flags) -> Result<Self, RegexError> {
        Self::cached(pattern, flags, true)
    }

    fn cached(pattern: &str, flags: Flags, must_advance: bool) -> Result<Self, RegexError> {
        /// Maps the arguments to the result, and to the bytes of memory that it takes.
        type Compiled = SizedCache<(String, Flags, bool), (Result<Regex, RegexError>, u32)>;
        static COMPILED: LazyLock<Compiled> =
            LazyLock::new(|| cache::sized(MAX_COMPILED_BYTES, |_, (_, bytes)| *bytes as usize));
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(RegexError::TooLong);
        }
        let ending = if must_advance { r"(?!\G)" } else { "" };
        let compile = || {
            let before = limits::held_bytes();
            let regex = translate(pattern, flags).and_then(|translated| build(&(translated + ending)));
            let regex = regex.map(|regex| Self(Arc::new(regex))).map_err(RegexError::Invalid);
            let compiled_bytes = (limits::held_bytes() - before).clamp(0, 1 << 30) as u32;
            // The extra 16 KiB allow for the memory that searches will add to it.
            (regex, compiled_bytes + (16 << 10) + pattern.len() as u32)
        };
        limits::check()?;
        let key = (pattern.to_owned(), flags, must_advance);
        let Ok((regex, _)) = COMPILED.get_or_insert_with(&key, || Ok::<_, Infallible>(compile()));
        regex
    }

    /// `re.match(pattern, text)`, as targets use it.
    pub fn matches_start(pattern: &str, text: &str) -> Result<bool, RegexError> {
        Self::new(pattern, Flags::ANCHORED)?.is_match(text)
    }

    pub fn is_match(&self, text: &str) -> Result<bool, RegexError> {
        limits::check()?;
        self.0.is_match(text).map_err(|_| RegexError::TooCostly)
    }

    /// The first match that starts at or after the byte offset `from`.
    pub fn search<'t>(&self, text: &'t str, from: usize) -> Result<Option<Captures<'t, str>>, RegexError> {
        limits::check()?;
        self.0.captures_from_pos(text, from).map_err(|_| RegexError::TooCostly)
    }

    /// The number of groups, counting the whole match as group 0.
    pub fn group_count(&self) -> usize {
        self.0.captures_len()
    }

    pub fn group_index(&self, name: &str) -> Option<usize> {
        self.0.capture_names().position(|group| group == Some(name))
    }
}

/// What every match of a pattern must contain. This fails if the pattern is not valid, but for most patterns it is far
/// cheaper than compiling them.
pub fn prefilter(pattern: &str) -> Result<Prefilter, RegexError> {
    static KNOWN: LazyLock<SizedCache<String, Prefilter>> =
        LazyLock::new(|| cache::sized(MAX_PREFILTER_BYTES, |pattern, _| 256 + 8 * pattern.len()));
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(RegexError::TooLong);
    }
    KNOWN.get_or_insert_with(pattern, || {
        let translated = translate(pattern, Flags::ANCHORED).map_err(RegexError::Invalid)?;
        match Expr::parse_tree(&translated) {
            Ok(tree) if !tree.expr.has_descendant_or_self(may_fail_to_compile) => Ok(required_by(&tree.expr)),
            _ => Regex::new(pattern, Flags::ANCHORED).map(|_| Prefilter::default()),
        }
    })
}

fn may_fail_to_compile(part: &Expr) -> bool {
    const MAX_REPEATS: usize = 64;
    static ARE_VALID: LazyLock<SizedCache<String, bool>> =
        LazyLock::new(|| cache::sized(1 << 20, |class, _| 64 + class.len()));
    match part {
        Expr::Empty | Expr::Any { .. } | Expr::Assertion(_) | Expr::Literal { .. } => false,
        Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) => false,
        Expr::LookAround(_, kind) => matches!(kind, LookAround::LookBehind | LookAround::LookBehindNeg),
        Expr::Repeat { lo, hi, .. } => lo > hi || *lo > MAX_REPEATS || (MAX_REPEATS..usize::MAX).contains(hi),
        // This is a character class, and the same few are in most patterns.
        Expr::Delegate { inner, .. } => {
            let compile = || Ok::<_, Infallible>(fancy_regex::Regex::new(inner).is_ok());
            ARE_VALID.get_or_insert_with(inner.as_str(), compile) != Ok(true)
        }
        _ => true,
    }
}

fn required_by(part: &Expr) -> Prefilter {
    match part {
        Expr::Literal { val, .. } => Prefilter::literal(val),
        // The parser makes a literal of each character, so those that follow each other are joined.
        Expr::Concat(parts) => {
            let is_literal = |part: &Expr| matches!(part, Expr::Literal { .. });
            let text =
                |part: &Expr| if let Expr::Literal { val, .. } = part { val.clone() } else { String::new() };
            Prefilter::all_of(parts.chunk_by(|a, b| is_literal(a) && is_literal(b)).map(|run| match run {
                [only] => required_by(only),
                _ => Prefilter::literal(&run.iter().map(text).join("")),
            }))
        }
        Expr::Alt(choices) => Prefilter::any_of(choices.iter().map(required_by)),
        Expr::Group(inner) => required_by(inner),
        Expr::Repeat { child, lo: 1.., .. } => required_by(child),
        _ => Prefilter::default(),
    }
}

fn build(translated: &str) -> Result<fancy_regex::Regex, String> {
    let tree = Expr::parse_tree(translated).map_err(|error| error.to_string())?;
    // Python has no subroutine calls such as `(?1)`, and a few bytes of them can take any amount of memory to
    // compile.
    if tree.contains_subroutines {
        return Err("a group cannot be called".into());
    }
    python_syntax::check_look_behinds(&tree.expr)?;
    RegexBuilder::new(translated).backtrack_limit(MAX_BACKTRACKS).build().map_err(|error| error.to_string())
}

/// Rewrites a Python pattern and its flags as a pattern that means the same to fancy-regex.
fn translate(pattern: &str, flags: Flags) -> Result<String, String> {
    let mut inline = String::new();
    let mut body = pattern;
    while let Some((letters, rest)) = body.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
        && !letters.is_empty()
        && letters.chars().all(|c| "imsxu".contains(c))
    {
        inline.push_str(letters);
        body = rest;
    }
    python_syntax::check(body, inline.contains('x'))?;
    let multiline = flags.multiline || inline.contains('m');
    let mut out = String::new();
    for (letter, is_set) in [('i', flags.ignore_case), ('m', multiline), ('s', false), ('x', false)] {
        if is_set || inline.contains(letter) {
            _ = write!(out, "(?{letter})");
        }
    }
    out.push_str(if flags.anchored { r"\A(?:" } else { "(?:" });
    let mut chars = body.chars();
    // The length of `out` just after the `[` or `[^` of the class that is open.
    let mut class_start = None;
    while let Some(c) = chars.next() {
        match (c, class_start) {
            ('\\', _) => translate_escape(&mut chars, class_start.is_some(), &mut out)?,
            ('[', None) => {
                let negated = chars.as_str().starts_with('^') && chars.next().is_some();
                out.push_str(if negated { "[^" } else { "[" });
                class_start = Some(out.len());
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class_start = None;
            }
            // Inside a class these are literal in Python. Rust has nested classes, and the operators `&&`, `~~` and
            // `--`.
            ('[' | ']' | '&' | '~' | ' ' | '#', Some(_)) => _ = write!(out, "\\x{:02x}", c as u32),
            ('-', Some(_)) if out.ends_with('-') => out.push_str(r"\x2d"),
            // Python's `$` also matches before a newline that ends the text.
            ('$', None) if !multiline => out.push_str(r"(?=\n?\z)"),
            _ => out.push(c),
        }
    }
    // In verbose mode the pattern may end inside a comment.
    out.push_str(if inline.contains('x') { "\n)" } else { ")" });
    Ok(out)
}

fn translate_escape(chars: &mut std::str::Chars, in_class: bool, out: &mut String) -> Result<(), String> {
    let rest = chars.as_str();
    let octal_len = rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    if octal_len == 3 || octal_len > 0 && (in_class || rest.starts_with('0')) {
        _ = write!(out, "\\x{{{:x}}}", u32::from_str_radix(&rest[..octal_len], 8).unwrap_or_default());
        *chars = rest[octal_len..].chars();
        return Ok(());
    }
    match chars.next() {
        Some('x' | 'u' | 'U') if chars.as_str().starts_with('{') => {
            return Err("it has an incomplete escape".into());
        }
        Some('Z') => out.push_str(r"\z"),
        Some('s') => out.push_str(if in_class { r"\s\x1c-\x1f" } else { r"[\s\x1c-\x1f]" }),
        Some('S') if !in_class => out.push_str(r"[^\s\x1c-\x1f]"),
        Some(c) if c.is_ascii_digit() || "AbBdDSwWafnrtvxuU".contains(c) => _ = write!(out, "\\{c}"),
        Some(c) if c.is_ascii_alphabetic() => return Err("it has an escape that is not known".into()),
        Some(c) => _ = write!(out, "\\x{{{:x}}}", c as u32),
        None => return Err("it ends in a backslash".into()),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_python() {
        let matching = [
            (r"a$", "a\n"),
            (r"\<a\>", "<a>"),
            (r"[[a]", "["),
            (r"[a&&b]", "&"),
            (r"\101", "A"),
            (r"(?i)a|b", "B"),
            (r"(a)\1", "aa"),
            (r"(?x)(?i) a+? [(?<*]* \** (?#**) # a ** b (?<", "A"),
            (r"(?:^)*a{2}+{", "aa{"),
        ];
        for (pattern, text) in matching {
            assert!(Regex::matches_start(pattern, text).unwrap(), "{pattern} should match {text:?}");
        }
        for (pattern, text) in [(r"a\Z", "a\n"), ("b", "ab"), ("x|b", "ab")] {
            assert!(!Regex::matches_start(pattern, text).unwrap(), "{pattern} should not match {text:?}");
        }
        for invalid in ["(", "a\\", "*a", r"a(?P>0)", r"a\g<0>", "(?x)a( ?P>0)", "(a)(?1)", r"\p{L}"] {
            assert!(Regex::matches_start(invalid, "a").is_err(), "{invalid}");
        }
        for foreign in
            ["(?<n>a)", "a{1}{2}", "^*", r"\b?", r"\1(a)", "(?P<n>a)(?P<n>a)", "(?<=a|bc)", "a(?i)"]
        {
            assert!(Regex::matches_start(foreign, "a").is_err(), "{foreign}");
        }
    }
}
