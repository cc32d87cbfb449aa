//! Jinja's and Salt's filters on strings. Most accept any value, and first convert it as Python's `str` does.

use super::Filter;
use crate::jinja::python::methods::text;
use crate::jinja::python::methods::text::{capitalize, lines};
use crate::jinja::python::operators::Operator;
use crate::jinja::python::wrap::TextWrapper;
use crate::jinja::python::{Args, Dict, Obj, Optional, Result, access, budget, fail, percent, print};
use crate::value::python::is_space;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "string" => |value, args| map_text(&value, args, str::to_owned),
        "lower" => |value, args| map_text(&value, args, str::to_lowercase),
        "upper" => |value, args| map_text(&value, args, str::to_uppercase),
        "capitalize" => |value, args| map_text(&value, args, capitalize),
        "title" => |value, args| {
            map_text(&Obj::text(print::text(&value)?)?, args, |text| {
                let words = text.split_inclusive(|c| is_space(c) || "-({[<".contains(c));
                let split = words.map(|word| word.split_at(word.ceil_char_boundary(1)));
                split.map(|(first, rest)| first.to_uppercase() + &rest.to_lowercase()).collect()
            })
        },
        "trim" => |value, args| {
            let ([], [chars]) = args.bind([], ["chars"])?;
            call_method(&value, "strip", Args::of(chars))
        },
        "center" => |value, args| {
            let ([], [width]) = args.bind([], ["width"])?;
            let width = width.int_or(80)?;
            call_method(&value, "center", Args::of([Obj::Int(width)]))
        },
        "replace" => |value, args| {
            let ([old, new], [count]) = args.bind(["old", "new"], ["count"])?;
            text::replace(&print::text(&value)?, &print::text(&old)?, &print::text(&new)?, count.int_or(-1)?)
        },
        "format" => format,
        "indent" => indent,
        "truncate" => truncate,
        "wordwrap" => word_wrap,
        "wordcount" => |value, args| {
            let text = print::text(&value)?;
            let words =
                text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
            args.none()?;
            Ok(words.count().into())
        },
        "safe" => |value, args| markup(args, &print::text(&value)?),
        "e" | "escape" => |value, args| markup(args, &print::escaped(&value)?),
        "forceescape" => |value, args| markup(args, &print::escaped(&Obj::Str(print::text(&value)?))?),
        "quote" => |value, args| args.none().and_then(|()| shell_quoted(&value)),
        "contains_whitespace" => {
            |value, args| args.none().and_then(|()| Ok(value.expect_str()?.contains(is_space).into()))
        }
        "skip" => |_, args| args.none().map(|()| "".into()),
        _ => return None,
    })
}

fn map_text(value: &Obj, args: Args, change: fn(&str) -> String) -> Result<Obj> {
    args.none()?;
    value.text_like(change(&print::text(value)?))
}

fn call_method(value: &Obj, name: &str, args: Args) -> Result<Obj> {
    access::attribute(&value.text_like(print::text(value)?)?, &name.into())?.call(args)
}

pub(super) fn markup(args: Args, text: &str) -> Result<Obj> {
    args.none()?;
    Obj::markup(text)
}

fn format(template: Obj, args: Args) -> Result<Obj> {
    let values = match (args.positional.is_empty(), args.named.is_empty()) {
        (_, true) => Obj::tuple(args.positional)?,
        (true, false) => {
            Obj::Dict(Dict::from_pairs(args.named.into_iter().map(|(name, value)| (Obj::Str(name), value)))?)
        }
        (false, false) => fail!("the values must all have names, or none"),
    };
    template.text_like(percent::format(&print::text(&template)?, &values)?)
}

fn indent(value: Obj, args: Args) -> Result<Obj> {
    let ([], [width, first, blank]) = args.bind([], ["width", "first", "blank"])?;
    let indentation = match width.as_ref().and_then(Obj::as_str) {
        Some(text) => text.to_owned(),
        None => {
            let width = width.int_or(4)?.max(0) as usize;
            budget::check_text(width)?;
            " ".repeat(width)
        }
    };
    let first = first.flag_or(false)?;
    let blank = blank.flag_or(false)?;
    // Jinja2 appends a newline before it splits the lines, so that a trailing newline is not lost.
    let text = format!("{}\n", value.expect_str()?);
    let indented = lines(&text).enumerate().map(|(at, (line, _))| {
        let is_indented = if at == 0 { first } else { blank || !line.is_empty() };
        Ok([if is_indented { &indentation } else { "" }, line].concat())
    });
    value.text_like(text::join("\n", indented)?.expect_str()?)
}

fn truncate(value: Obj, args: Args) -> Result<Obj> {
    let ([], [length, cuts_words, end, leeway]) = args.bind([], ["length", "killwords", "end", "leeway"])?;
    let length = length.int_or(255)?;
    let end = end.str_or("...")?;
    let leeway = leeway.int_or(5)?;
    let Ok(room) = usize::try_from(length.saturating_sub(end.chars().count() as i64)) else {
        fail!("the length is shorter than the ending");
    };
    if value.length()? as i64 <= length.saturating_add(leeway) {
        return Ok(value);
    }
    let kept: String = value.expect_str()?.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').map_or(kept.as_str(), |(before, _)| before);
    value.text_like([if cuts_words.flag_or(false)? { &kept } else { whole_words }, end].concat())
}

fn word_wrap(value: Obj, args: Args) -> Result<Obj> {
    let ([], [width, breaks_words, separator, breaks_at_hyphens]) =
        args.bind([], ["width", "break_long_words", "wrapstring", "break_on_hyphens"])?;
    let wrapper = TextWrapper {
        width: width.int_or(79)?,
        breaks_long_words: breaks_words.flag_or(true)?,
        breaks_at_hyphens: breaks_at_hyphens.flag_or(true)?,
    };
    let mut wrapped = Vec::new();
    for (line, _) in lines(value.expect_str()?) {
        let parts = wrapper.wrap(line)?;
        if parts.is_empty() {
            wrapped.push(String::new());
        }
        wrapped.extend(parts);
    }
    text::join(separator.str_or("\n")?, wrapped.into_iter().map(Ok))
}

/// Quotes a string for a shell, exactly as Python's `shlex.quote` does.
fn shell_quoted(value: &Obj) -> Result<Obj> {
    if !value.is_truthy()? {
        return Ok("''".into());
    }
    if value.expect_str()?.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c)) {
        return Ok(value.clone());
    }
    // This uses Python's `replace` and `+` because they escape the added quotes if the value is `Markup`.
    let quote = Obj::from("'");
    let inner = call_method(value, "replace", Args::of(["'".into(), r#"'"'"'"#.into()]))?;
    Operator::Add.apply(&Operator::Add.apply(&quote, &inner)?, &quote)
}
