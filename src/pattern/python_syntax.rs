//! Refuses the regular expressions that Python refuses and that fancy-regex would accept.

use std::sync::LazyLock;

use fancy_regex::{Expr, LookAround};
use itertools::Itertools;
use regex::Regex;

/// Matches the next token of a pattern. A character class or a comment is one token, since metacharacters mean
/// nothing inside it.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?xs)^(?:
            (?<repeat> (?: [*+?] | \{[0-9]+\} | \{[0-9]*,[0-9]*\} ) [?+]? )
          | (?<anchor> [$^] | \\[AbBZ] )
          | \\[0-7]{3} | \\(?<reference> [1-9][0-9]? ) | \\.
          | \[ \^? \]? (?: \\. | [^\]\\] )* \]?
          | \(\?\#[^)]*\)? | \(\?\([^)]*\)?
          | \(\?P<(?<name> [^>]* )>?
          | \(\?(?: [imsxu-]*: | P= | <?[=!] | > )
          | (?<foreign> \([?*] )
          | .
        )",
    )
    .expect("the pattern is fixed")
});

/// Checks the groups, repetitions and back-references of a pattern. The caller has removed its leading flags, such as
/// `(?i)`.
pub(super) fn check(mut pattern: &str, is_verbose: bool) -> Result<(), &'static str> {
    let mut groups = 0;
    let mut names = foldhash::HashSet::default();
    let mut can_repeat = false;
    loop {
        // Most characters only stand for themselves, and searching for a token at each would be slow.
        let from_special = pattern.trim_start_matches(|c| !r"*+?{$^\[(#".contains(c));
        can_repeat |= from_special.len() < pattern.len();
        pattern = from_special;
        let Some(piece) = PIECE.captures(pattern) else { return Ok(()) };
        let (text, rest) = pattern.split_at(piece[0].len());
        pattern = rest;
        if is_verbose && text == "#" {
            pattern = rest.split_once('\n').map_or("", |(_, next_line)| next_line);
            continue;
        }
        if piece.name("foreign").is_some() {
            return Err(
                "pillard does not support this kind of group or flag; a named group is written `(?P<name>...)`",
            );
        }
        if piece.name("repeat").is_some() && !can_repeat {
            return Err("it repeats an anchor or a repetition");
        }
        if piece
            .name("reference")
            .is_some_and(|number| number.as_str().parse().is_ok_and(|number: usize| number > groups))
        {
            return Err("it refers to a group before that group");
        }
        if piece.name("name").is_some_and(|name| !names.insert(name.as_str())) {
            return Err("two groups have one name");
        }
        groups += usize::from(text == "(" || piece.name("name").is_some());
        can_repeat = piece.name("repeat").is_none() && piece.name("anchor").is_none();
    }
}

pub(super) fn check_look_behinds(pattern: &Expr) -> Result<(), &'static str> {
    let has_variable_width = |part: &Expr| match part {
        Expr::LookAround(inner, LookAround::LookBehind | LookAround::LookBehindNeg) => width(inner).is_none(),
        _ => false,
    };
    if pattern.has_descendant_or_self(has_variable_width) {
        return Err("a look-behind must have a fixed width");
    }
    Ok(())
}

/// How many characters a part of a pattern matches, if that is always the same.
fn width(part: &Expr) -> Option<usize> {
    match part {
        Expr::Any { .. } | Expr::Delegate { .. } => Some(1),
        Expr::Literal { val, .. } => Some(val.chars().count()),
        Expr::LookAround(..) => Some(0),
        Expr::Alt(choices) => choices.iter().map(width).all_equal_value().ok()?,
        Expr::Repeat { child, lo, hi, .. } if lo == hi => width(child)?.checked_mul(*lo),
        Expr::Repeat { .. } => None,
        _ => part.children_iter().try_fold(0, |sum: usize, child| sum.checked_add(width(child)?)),
    }
}
