//! Salt's filters for regular expressions.

use super::Filter;
use crate::pattern::regex::{Captures, Flags, Regex, RegexError};
use crate::render::python::{Args, Error, Obj, Optional, Result, budget, error, fail};
use crate::value::Confidential;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "regex_search" => |value, args| groups(&value, args, false),
        "regex_match" => |value, args| groups(&value, args, true),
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
            error => error!("{error}"),
        }
    }
}

fn compile(pattern: &Obj, [ignore_case, multiline]: [Option<Obj>; 2], anchored: bool) -> Result<Regex> {
    budget::spend(20)?;
    let flags =
        Flags { ignore_case: ignore_case.flag_or(false)?, multiline: multiline.flag_or(false)?, anchored };
    Ok(Regex::new(pattern.expect_str()?, flags)?)
}

/// The first match's groups, or the match itself if the pattern has none; None without a match.
pub fn groups(text: &Obj, args: Args, anchored: bool) -> Result<Obj> {
    let ([pattern], flags) = args.bind(["rgx"], ["ignorecase", "multiline"])?;
    let Some(found) = compile(&pattern, flags, anchored)?.search(text.expect_str()?, 0)? else {
        return Ok(Obj::None);
    };
    let groups = found.iter().skip(usize::from(found.len() > 1));
    Obj::tuple(
        groups
            .map(|group| group.map_or(Ok(Obj::None), |group| Obj::text(group.as_str())))
            .collect::<Result<_>>()?,
    )
}

fn replace(text: Obj, args: Args) -> Result<Obj> {
    let ([pattern, replacement], flags) = args.bind(["rgx", "val"], ["ignorecase", "multiline"])?;
    let (regex, text) = (compile(&pattern, flags, false)?, text.expect_str()?);
    let (mut out, mut copied, mut from) = (String::new(), 0, 0);
    while from <= text.len()
        && let Some(found) = regex.search(text, from)?
    {
        let whole = found.get(0).map_or(from..from, |whole| whole.range());
        out.push_str(text.get(copied..whole.start).unwrap_or_default());
        expand(replacement.expect_str()?, &regex, &found, &mut out)?;
        budget::spend(10)?;
        copied = whole.end;
        // After an empty match, the next may not start in the same place.
        from = whole.end
            + if whole.is_empty() { text[whole.end..].chars().next().map_or(1, char::len_utf8) } else { 0 };
    }
    Obj::text(out + &text[copied..])
}

/// Appends a replacement with its `\1`, `\g<name>` and `\n` filled in.
fn expand(mut rest: &str, regex: &Regex, found: &Captures<str>, out: &mut String) -> Result<()> {
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let digits = after.bytes().take(2).take_while(u8::is_ascii_digit).count();
        let reference = after.strip_prefix("g<").and_then(|inside| inside.split_once('>'));
        if let Some((name, after)) =
            reference.or((digits > 0 && !after.starts_with('0')).then(|| after.split_at(digits)))
        {
            let index =
                name.parse().ok().or_else(|| regex.group_index(name)).filter(|&index| index < found.len());
            let index = index.ok_or_else(|| error!("the pattern has no group `{}`", Confidential(name)))?;
            out.push_str(found.get(index).map_or("", |group| group.as_str()));
            rest = after;
        } else {
            let mut chars = after.chars();
            match chars.next().map(|letter| (letter, "\\0abfnrtv".find(letter))) {
                Some((_, Some(at))) => out.push(b"\\\0\x07\x08\x0c\n\r\t\x0b"[at].into()),
                Some((other, None)) if !other.is_ascii_alphabetic() => out.extend(['\\', other]),
                _ => fail!("the replacement has an unknown escape; double the backslash"),
            }
            rest = chars.as_str();
        }
        budget::check_text(out.len())?;
    }
    out.push_str(rest);
    budget::check_text(out.len())
}
