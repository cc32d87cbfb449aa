//! The methods of Python's `str`. As in Python, offsets and widths count characters, not bytes.

use itertools::Itertools;
use unicode_general_category::{GeneralCategory, get_general_category};

use super::codec::Codec;
use crate::jinja::python::{
    Args, Obj, Optional, Result, SeqKind, access, budget, error, fail, format, print,
};
use crate::value::python::{is_printable, is_space};

pub type Method = fn(&str, Args) -> Result<Obj>;

pub fn method(name: &str) -> Option<Method> {
    Some(match name {
        "lower" => |text, args| text_without_args(args, text.to_lowercase()),
        "upper" => |text, args| text_without_args(args, text.to_uppercase()),
        "casefold" => |text, args| {
            text_without_args(args, text.to_uppercase().chars().flat_map(char::to_lowercase).collect())
        },
        "capitalize" => |text, args| text_without_args(args, capitalize(text)),
        "title" => |text, args| {
            text_without_args(args, text.split_inclusive(|c| !is_cased(c)).map(capitalize).collect())
        },
        "swapcase" => |text, args| {
            let swapped = |c: char| {
                if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
            };
            text_without_args(args, text.chars().map(swapped).collect())
        },
        "strip" => |text, args| Obj::text(text.trim_matches(chars_to_strip(args)?)),
        "lstrip" => |text, args| Obj::text(text.trim_start_matches(chars_to_strip(args)?)),
        "rstrip" => |text, args| Obj::text(text.trim_end_matches(chars_to_strip(args)?)),
        "removeprefix" => {
            |text, args| Obj::text(text.strip_prefix(args.one("prefix")?.expect_str()?).unwrap_or(text))
        }
        "removesuffix" => {
            |text, args| Obj::text(text.strip_suffix(args.one("suffix")?.expect_str()?).unwrap_or(text))
        }
        "replace" => |text, args| {
            let ([old, new], [count]) = args.bind(["old", "new"], ["count"])?;
            replace(text, old.expect_str()?, new.expect_str()?, count.int_or(-1)?)
        },
        "split" => |text, args| split(text, args, false),
        "rsplit" => |text, args| split(text, args, true),
        "splitlines" => |text, args| {
            let ([], [keeps_ends]) = args.bind([], ["keepends"])?;
            let keeps_ends = keeps_ends.flag_or(false)?;
            Obj::texts(lines(text).map(|(line, with_end)| if keeps_ends { with_end } else { line }))
        },
        "partition" => |text, args| partition(text, args, false),
        "rpartition" => |text, args| partition(text, args, true),
        "join" => {
            |separator, args| join(separator, args.one("iterable")?.to_vec()?.iter().map(Obj::expect_str))
        }
        "format" => |text, args| Obj::text(format::format(text, &args, false)?),
        "format_map" => {
            |text, args| Obj::text(format::format(text, &format::fields_of_mapping(args)?, false)?)
        }
        "encode" => |text, args| Codec::from_args(args)?.encode(text),
        "startswith" => |text, args| has_affix(text, args, |text, affix| text.starts_with(affix)),
        "endswith" => |text, args| has_affix(text, args, |text, affix| text.ends_with(affix)),
        "find" => |text, args| Ok(find(text, args, false)?.unwrap_or(Obj::Int(-1))),
        "rfind" => |text, args| Ok(find(text, args, true)?.unwrap_or(Obj::Int(-1))),
        "index" => |text, args| find(text, args, false)?.ok_or_else(|| error!("the text does not hold that")),
        "rindex" => |text, args| find(text, args, true)?.ok_or_else(|| error!("the text does not hold that")),
        "count" => |text, args| {
            let (part, range) = search_arguments(text, args)?;
            let part = part.expect_str()?;
            Ok(range.map_or(0, |(_, text)| text.matches(part).count()).into())
        },
        "ljust" => |text, args| pad(text, args, |_, _| 0),
        "rjust" => |text, args| pad(text, args, |missing, _| missing),
        // In CPython, an odd padding character goes on the left only if the width is odd too.
        "center" => |text, args| pad(text, args, |missing, width| missing / 2 + (missing & width & 1)),
        "zfill" => |text, args| {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            let zeros = missing_width(text, &args.one("width")?)?;
            Obj::text([sign, &"0".repeat(zeros), digits].concat())
        },
        "maketrans" => |_, args| translation_table(args),
        "translate" => |text, args| translate(text, &args.one("table")?),
        "expandtabs" => expand_tabs,
        "isalpha" => |text, args| is_all(text, args, char::is_alphabetic),
        "isalnum" => |text, args| is_all(text, args, char::is_alphanumeric),
        "isnumeric" => |text, args| is_all(text, args, char::is_numeric),
        "isdecimal" => |text, args| is_all(text, args, is_decimal),
        "isdigit" => |text, args| is_all(text, args, |c| is_decimal(c) || "⁰¹²³⁴⁵⁶⁷⁸⁹".contains(c)),
        "isspace" => |text, args| is_all(text, args, is_space),
        "isascii" => |text, args| args.none().map(|()| text.is_ascii().into()),
        "isprintable" => |text, args| args.none().map(|()| text.chars().all(is_printable).into()),
        "islower" => |text, args| args.none().map(|()| has_only_case(text, char::is_lowercase).into()),
        "isupper" => |text, args| args.none().map(|()| has_only_case(text, char::is_uppercase).into()),
        "istitle" => |text, args| {
            let is_titled = text.split(|c| !is_cased(c)).all(|word| capitalize(word) == word);
            args.none()?;
            Ok((is_titled && text.contains(is_cased)).into())
        },
        "isidentifier" => |text, args| match text.starts_with(char::is_numeric) {
            true => Ok(false.into()),
            false => is_all(text, args, |c| c.is_alphanumeric() || c == '_'),
        },
        _ => return None,
    })
}

/// The methods that differ for markup, which escapes the plain text that they add to it.
pub(super) fn markup_method(name: &str) -> Option<Method> {
    Some(match name {
        "format" => |text, args| Obj::text(format::format(text, &args, true)?),
        "format_map" => {
            |text, args| Obj::text(format::format(text, &format::fields_of_mapping(args)?, true)?)
        }
        "replace" => |text, mut args| {
            if let Some(new) = args.positional.get_mut(1).filter(|new| new.as_str().is_some()) {
                *new = Obj::text(print::escaped(new)?)?;
            }
            method("replace").expect("text has this method")(text, args)
        },
        _ => return None,
    })
}

fn text_without_args(args: Args, text: String) -> Result<Obj> {
    args.none()?;
    Obj::text(text)
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

fn is_decimal(c: char) -> bool {
    get_general_category(c) == GeneralCategory::DecimalNumber
}

pub fn has_only_case(text: &str, case: fn(char) -> bool) -> bool {
    text.contains(case) && text.chars().all(|c| case(c) || !is_cased(c))
}

fn is_all(text: &str, args: Args, test: fn(char) -> bool) -> Result<Obj> {
    args.none()?;
    Ok((!text.is_empty() && text.chars().all(test)).into())
}

pub fn capitalize(text: &str) -> String {
    let mut chars = text.chars();
    // If a letter's upper case is two letters, as `ß` becomes `SS`, only the first of them stays upper case.
    let mut first = chars.next().into_iter().flat_map(char::to_uppercase);
    first.next().into_iter().chain(first.flat_map(char::to_lowercase)).collect::<String>()
        + &chars.as_str().to_lowercase()
}

fn chars_to_strip(args: Args) -> Result<impl Fn(char) -> bool> {
    let ([], [chars]) = args.bind([], ["chars"])?;
    let chars = chars
        .map(|chars| chars.expect_str().map(|chars| chars.chars().unique().collect::<foldhash::HashSet<_>>()))
        .transpose()?;
    Ok(move |c| chars.as_ref().map_or_else(|| is_space(c), |chars| chars.contains(&c)))
}

/// A negative `count` replaces all.
pub fn replace(text: &str, old: &str, new: &str, count: i64) -> Result<Obj> {
    let count = text.matches(old).take(usize::try_from(count).unwrap_or(usize::MAX)).count();
    budget::check_text(count.saturating_mul(new.len()))?;
    Obj::text(text.replacen(old, new, count))
}

pub fn join<T: AsRef<str>>(separator: &str, parts: impl Iterator<Item = Result<T>>) -> Result<Obj> {
    let mut out = String::new();
    for (at, part) in parts.enumerate() {
        out.push_str(if at == 0 { "" } else { separator });
        out.push_str(part?.as_ref());
        budget::check_text(out.len())?;
    }
    Obj::text(out)
}

fn split(text: &str, args: Args, from_right: bool) -> Result<Obj> {
    let ([], [separator, max_splits]) = args.bind([], ["sep", "maxsplit"])?;
    let max_parts = usize::try_from(max_splits.int_or(-1)?).map_or(usize::MAX, |splits| splits + 1);
    let parts = match separator.as_ref().map(Obj::expect_str).transpose()? {
        Some("") => fail!("the separator is empty; use `| list` for the characters"),
        Some(separator) if from_right => Obj::texts(text.rsplitn(max_parts, separator))?,
        Some(separator) => Obj::texts(text.splitn(max_parts, separator))?,
        None => Obj::texts(words(text, max_parts, from_right))?,
    };
    if let (Obj::Seq(list), true) = (&parts, from_right) {
        list.change(|items| items.make_contiguous().reverse())?;
    }
    Ok(parts)
}

fn words(mut rest: &str, max_parts: usize, from_right: bool) -> impl Iterator<Item = &str> {
    (1..=max_parts).map_while(move |nth| {
        let trimmed =
            if from_right { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) };
        let split = if from_right {
            trimmed.rsplit_once(is_space).map(|(rest, word)| (word, rest))
        } else {
            trimmed.split_once(is_space)
        };
        let (word, remainder) = split.filter(|_| nth < max_parts).unwrap_or((trimmed, ""));
        rest = remainder;
        Some(word).filter(|word| !word.is_empty())
    })
}

/// Splits text at the line boundaries of Python's `splitlines`. Yields each line twice: without its ending, and with
/// it.
pub fn lines(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    const ENDS: [char; 10] =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    std::iter::from_fn(move || {
        let (at, end) = rest.match_indices(ENDS).next().unwrap_or((rest.len(), ""));
        let end_len = if rest[at..].starts_with("\r\n") { 2 } else { end.len() };
        let (with_end, remainder) = rest.split_at(at + end_len);
        rest = remainder;
        (!with_end.is_empty()).then(|| (&with_end[..at], with_end))
    })
}

fn partition(text: &str, args: Args, from_right: bool) -> Result<Obj> {
    let separator = args.one("sep")?;
    let parts = match separator.expect_str()? {
        "" => fail!("the separator is empty"),
        separator if from_right => {
            text.rsplit_once(separator).map_or(["", "", text], |(a, b)| [a, separator, b])
        }
        separator => text.split_once(separator).map_or([text, "", ""], |(a, b)| [a, separator, b]),
    };
    Obj::tuple(parts.into_iter().map(Obj::text).collect::<Result<_>>()?)
}

/// Binds the arguments `sub, start, end` of methods such as `find`. Returns `sub`, and the part of `text` to search
/// with its offset in characters. That part is `None` if `start` is past `end`.
fn search_arguments(text: &str, args: Args) -> Result<(Obj, Option<(usize, &str)>)> {
    let ([wanted], [start, end]) = args.bind(["sub"], ["start", "end"])?;
    if start.is_none() && end.is_none() {
        return Ok((wanted, Some((0, text))));
    }
    let len = text.chars().count() as i64;
    let from_start = |at: i64| if at < 0 { (at + len).max(0) } else { at } as usize;
    let start = from_start(start.int_or(0)?);
    let end = from_start(end.int_or(len)?.min(len));
    let offset = |at| text.char_indices().nth(at).map_or(text.len(), |(offset, _)| offset);
    Ok((wanted, (start <= end).then(|| (start, &text[offset(start)..offset(end)]))))
}

fn find(text: &str, args: Args, from_right: bool) -> Result<Option<Obj>> {
    let (part, range) = search_arguments(text, args)?;
    let part = part.expect_str()?;
    Ok(range.and_then(|(start, text)| {
        let at = if from_right { text.rfind(part) } else { text.find(part) }?;
        Some((start + text[..at].chars().count()).into())
    }))
}

fn has_affix(text: &str, args: Args, test: fn(&str, &str) -> bool) -> Result<Obj> {
    let (affixes, range) = search_arguments(text, args)?;
    let affixes = if affixes.as_seq(SeqKind::Tuple).is_some() { affixes.to_vec()? } else { vec![affixes] };
    for affix in affixes {
        let affix = affix.expect_str()?;
        if range.is_some_and(|(_, text)| test(text, affix)) {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn missing_width(text: &str, width: &Obj) -> Result<usize> {
    let width = width.expect_int()?.max(0) as usize;
    budget::check_text(width)?;
    Ok(width.saturating_sub(text.chars().count()))
}

/// Pads text to a width. Given the total padding and the final width, `left_padding` says how much goes on the left.
fn pad(text: &str, args: Args, left_padding: fn(usize, usize) -> usize) -> Result<Obj> {
    let ([width], [fill]) = args.bind(["width"], ["fillchar"])?;
    let missing = missing_width(text, &width)?;
    let fill = fill.str_or(" ")?;
    if fill.chars().count() != 1 {
        fail!("the fill must be one character");
    }
    let left = left_padding(missing, missing + text.chars().count());
    Obj::text([&fill.repeat(left), text, &fill.repeat(missing - left)].concat())
}

fn expand_tabs(text: &str, args: Args) -> Result<Obj> {
    let ([], [size]) = args.bind([], ["tabsize"])?;
    let size = size.int_or(8)?.max(0) as usize;
    let mut out = String::new();
    let mut column = 0;
    for c in text.chars() {
        let (c, count) = if c == '\t' { (' ', size - column % size.max(1)) } else { (c, 1) };
        budget::check_text(out.len().saturating_add(count))?;
        out.extend(std::iter::repeat_n(c, count));
        column = if matches!(c, '\n' | '\r') { 0 } else { column + count };
    }
    Obj::text(out)
}

fn code_of(c: char) -> Obj {
    Obj::Int(u32::from(c).into())
}

fn translation_table(args: Args) -> Result<Obj> {
    let key = |key: Obj| match key.as_str().map(|text| text.chars().exactly_one()) {
        Some(only) => only.map(code_of).map_err(|_| error!("a key must be one character")),
        None => key.expect_int().map(Obj::Int),
    };
    match args.bind(["x"], ["y", "z"])? {
        ([table], [None, _]) => {
            Obj::dict(table.expect_dict()?.pairs()?.into_iter().map(|(from, to)| Ok((key(from)?, to))))
        }
        ([from], [Some(to), removed]) if from.length()? == to.length()? => {
            let replaced = from.expect_str()?.chars().map(code_of).zip(to.expect_str()?.chars().map(code_of));
            Obj::dict(replaced.chain(removed.str_or("")?.chars().map(|c| (code_of(c), Obj::None))).map(Ok))
        }
        _ => fail!("the first two arguments must be equally long"),
    }
}

fn translate(text: &str, table: &Obj) -> Result<Obj> {
    let replacement = |c| match access::own_item(table, &code_of(c))?.unwrap_or(code_of(c)) {
        Obj::None => Ok(String::new()),
        Obj::Str(text) | Obj::Markup(text) => Ok(text.into()),
        code => u32::try_from(code.expect_int()?)
            .ok()
            .and_then(char::from_u32)
            .map(String::from)
            .ok_or_else(|| error!("that is no character's code")),
    };
    if !text.is_empty() && !table.is_sequence() {
        table.expect_dict()?;
    }
    budget::spend(text.len())?;
    join("", text.chars().map(replacement))
}
