//! Salt's filters for regular expressions. `pattern::regex` does the matching, and this module follows Python's
//! `re.sub` for the replacement.

use super::Filter;
use crate::config::SaltRelease;
use crate::jinja::python::{Args, Error, Obj, Optional, Result, budget, error, fail, print};
use crate::pattern::regex::{Flags, Regex, RegexError};
use crate::value::Confidential;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "regex_replace" => replace,
        "regex_escape" => |value, args| {
            args.none()?;
            let escaped =
                |c| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c).then_some('\\').into_iter().chain([c]);
            value.text_like(value.expect_str()?.chars().flat_map(escaped).collect::<String>())
        },
        _ => return None,
    })
}

impl From<RegexError> for Error {
    fn from(error: RegexError) -> Self {
        match error {
            RegexError::Invalid(why) => error!("invalid regular expression: {}", Confidential(why)),
            RegexError::TooCostly | RegexError::TooLong | RegexError::Limit(_) => {
                error!(LimitExceeded, "{error}")
            }
        }
    }
}

fn read_flags([ignore_case, multiline]: [Option<Obj>; 2], anchored: bool) -> Result<Flags> {
    budget::spend(20)?;
    Ok(Flags { ignore_case: ignore_case.flag_or(false)?, multiline: multiline.flag_or(false)?, anchored })
}

/// Returns the text of the first match, followed by that of each of its groups.
pub fn first_match(text: &Obj, args: Args, anchored: bool) -> Result<Option<Vec<Obj>>> {
    let ([pattern], flags) = args.bind(["rgx"], ["ignorecase", "multiline"])?;
    let regex = Regex::new(pattern.expect_str()?, read_flags(flags, anchored)?)?;
    let Some(found) = regex.search(text.expect_str()?, 0)? else { return Ok(None) };
    let parts = found.iter().map(|group| group.map_or(Ok(Obj::None), |group| Obj::text(group.as_str())));
    parts.collect::<Result<_>>().map(Some)
}

/// `regex_search`, or `regex_match` if it is `anchored`: the first match's groups, or None without a match.
pub(super) fn groups(release: SaltRelease, text: &Obj, args: Args, anchored: bool) -> Result<Obj> {
    let Some(mut parts) = first_match(text, args, anchored)? else { return Ok(Obj::None) };
    if parts.len() > 1 || !release.gives_match_without_groups() {
        parts.remove(0);
    }
    Obj::tuple(parts)
}

fn replace(value: Obj, args: Args) -> Result<Obj> {
    let ([pattern, replacement], flags) = args.bind(["rgx", "val"], ["ignorecase", "multiline"])?;
    let pattern = pattern.expect_str()?;
    let flags = read_flags(flags, false)?;
    let text = value.expect_str()?;
    let regex = Regex::new(pattern, flags)?;
    let pieces = read_replacement(replacement.expect_str()?, &regex)?;
    // Python joins the pieces of a replacement with the subject's own `join`, and `Markup.join` escapes them.
    let escapes = matches!(value, Obj::Markup(_))
        && pieces.iter().any(|piece| matches!(piece, ReplacementPiece::Group(_)));
    let mut out = String::new();
    let mut copied_to = 0;
    let mut next = regex.search(text, 0)?;
    while let Some(found) = next {
        let whole = found.get(0).map_or(copied_to..copied_to, |whole| whole.range());
        out.push_str(text.get(copied_to..whole.start).unwrap_or_default());
        for piece in &pieces {
            let piece = match piece {
                ReplacementPiece::Text(literal) => literal,
                ReplacementPiece::Group(index) => found.get(*index).map_or("", |group| group.as_str()),
            };
            if escapes {
                out.push_str(&print::escaped(&piece.into())?);
            } else {
                out.push_str(piece);
            }
            budget::check_text(out.len())?;
        }
        budget::spend(10 + pieces.len())?;
        copied_to = whole.end;
        // After an empty match, Python searches on from the same position, but refuses another empty match there.
        next = if whole.is_empty() {
            Regex::after_empty_match(pattern, flags)?.search(text, copied_to)
        } else {
            regex.search(text, copied_to)
        }?;
    }
    Obj::text(out + &text[copied_to..])
}

enum ReplacementPiece {
    Text(String),
    Group(usize),
}

/// Splits a replacement at its `\1` and `\g<name>`, and applies its escapes.
fn read_replacement(mut rest: &str, regex: &Regex) -> Result<Vec<ReplacementPiece>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once('\\') {
        let (piece, len) = read_escape(after, regex)?;
        pieces.extend([ReplacementPiece::Text(before.into()), piece]);
        rest = &after[len..];
    }
    pieces.push(ReplacementPiece::Text(rest.into()));
    Ok(pieces)
}

/// Parses the escape that follows a backslash. Returns what it stands for, and its length without the backslash.
fn read_escape(text: &str, regex: &Regex) -> Result<(ReplacementPiece, usize)> {
    let group = |name: &str| {
        let index = name
            .parse()
            .ok()
            .or_else(|| regex.group_index(name))
            .filter(|&index| index < regex.group_count());
        index
            .map(ReplacementPiece::Group)
            .ok_or_else(|| error!("the pattern has no group `{}`", Confidential(name)))
    };
    if let Some((name, _)) = text.strip_prefix("g<").and_then(|inside| inside.split_once('>')) {
        return Ok((group(name)?, "g<>".len() + name.len()));
    }
    let octal_len = text.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    if octal_len == 3 || text.starts_with('0') {
        let code = u8::from_str_radix(&text[..octal_len], 8)
            .map_err(|_| error!("an octal escape is above `\\377`"))?;
        return Ok((ReplacementPiece::Text(char::from(code).into()), octal_len));
    }
    let digits = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    if digits > 0 {
        return Ok((group(&text[..digits])?, digits));
    }
    match text.chars().next().map(|letter| (letter, "\\abfnrtv".find(letter))) {
        Some((_, Some(at))) => {
            Ok((ReplacementPiece::Text(char::from(b"\\\x07\x08\x0c\n\r\t\x0b"[at]).into()), 1))
        }
        Some((other, None)) if !other.is_ascii_alphabetic() => Ok((ReplacementPiece::Text("\\".into()), 0)),
        _ => fail!("the replacement has an unknown escape; double the backslash"),
    }
}
