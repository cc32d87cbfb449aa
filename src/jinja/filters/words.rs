//! Salt's filters on identifiers, paths and MAC addresses, and its whitelist check.

use super::Filter;
use crate::config::SaltRelease;
use crate::jinja::python::methods::text::capitalize;
use crate::jinja::python::operators::Operator;
use crate::jinja::python::{Args, Obj, Optional, Result, access, budget, error, fail};
use crate::pattern::regex::Regex;
use crate::pattern::{glob, path};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "to_snake_case" => |value, args| args.none().and_then(|()| snake_case(&value)),
        "to_camelcase" => |value, args| {
            let ([], [upper_camel]) = args.bind([], ["uppercamel"])?;
            let is_upper = upper_camel.flag_or(false)?;
            let cased =
                |(at, word): (usize, &str)| if at > 0 || is_upper { capitalize(word) } else { word.into() };
            let mut words = value.expect_str()?.split('_').enumerate().map(cased);
            let first = value.text_like(words.next().unwrap_or_default())?;
            Operator::Add.apply(&first, &Obj::text(words.collect::<String>())?)
        },
        "to_bytes" => |value, args| match value {
            Obj::Bytes(_) => Ok(value),
            _ => access::attribute(&value.expect_str()?.into(), &"encode".into())?.call(args),
        },
        "check_whitelist_blacklist" => |value, args| {
            let ([], [allowed, forbidden]) = args.bind([], ["whitelist", "blacklist"])?;
            let is_allowed = is_listed(&value, allowed)?;
            let is_forbidden = is_listed(&value, forbidden)?;
            Ok((is_allowed != Some(false) && is_forbidden != Some(true)).into())
        },
        "mac_str_to_bytes" => |value, args| {
            args.none()?;
            let text = value.expect_str()?;
            let digits = text
                .get(2..3)
                .filter(|_| text.len() == 17)
                .map_or(text.into(), |separator| text.replace(separator, ""));
            let bytes = hex::decode(digits).ok().filter(|bytes| bytes.len() == 6);
            Obj::bytes(bytes.ok_or_else(|| error!("the text is not a MAC address"))?)
        },
        _ => return None,
    })
}

/// Salt only indexes its argument, so it also accepts a list of strings and treats each as one letter.
fn snake_case(text: &Obj) -> Result<Obj> {
    let is_indexable = text.as_str().is_some() || matches!(text, Obj::Seq(seq) if seq.kind.is_indexable());
    if !is_indexable {
        return Err(text.unexpected("text"));
    }
    let items = text.to_vec()?;
    let letters = items.iter().map(Obj::expect_str).collect::<Result<Vec<_>>>()?;
    if letters.is_empty() {
        fail!("the text is empty");
    }
    let is_only = |letter: &str, case: fn(char) -> bool, other: fn(char) -> bool| {
        letter.contains(case) && !letter.contains(other)
    };
    let is_lower = |at: usize| {
        letters.get(at).is_some_and(|letter| is_only(letter, char::is_lowercase, char::is_uppercase))
    };
    // `Markup` escapes the plain text that is added to it, so such pieces are joined with Python's `+`.
    let mut snake = Obj::from("");
    let mut plain = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let begins_a_word = at > 0
            && is_only(letter, char::is_uppercase, char::is_lowercase)
            && (is_lower(at - 1) || is_lower(at + 1));
        if begins_a_word {
            plain.push('_');
        }
        if matches!(items[at], Obj::Markup(_)) || at == 0 && matches!(text, Obj::Markup(_)) {
            snake = Operator::Add.apply(&snake, &Obj::text(std::mem::take(&mut plain))?)?;
            snake = Operator::Add.apply(&snake, &Obj::markup(letter.to_lowercase())?)?;
        } else {
            plain += &letter.to_lowercase();
        }
        budget::check_text(plain.len())?;
    }
    Operator::Add.apply(&snake, &Obj::text(plain)?)
}

/// Whether `value` matches an item of `list`, as a glob or as a regular expression. Returns `None` if the list is
/// missing or empty.
fn is_listed(value: &Obj, list: Option<Obj>) -> Result<Option<bool>> {
    let Some(list) = list.filter(|list| !matches!(list.is_truthy(), Ok(false))) else { return Ok(None) };
    for pattern in if list.as_str().is_some() { vec![list] } else { list.to_vec()? } {
        budget::spend(20)?;
        if let Some((text, pattern)) = value.as_str().zip(pattern.as_str())
            && (glob::matches(pattern, text)
                || Regex::matches_start(&format!(r"\A{pattern}\Z"), text).unwrap_or(false))
        {
            return Ok(Some(true));
        }
    }
    Ok(Some(false))
}

pub(super) fn path_join(release: SaltRelease, value: Obj, mut args: Args) -> Result<Obj> {
    args.take("use_posixpath");
    let given = args.after(value).all_positional()?;
    let parts = given.iter().map(|part| match part {
        Obj::Bytes(bytes) => str::from_utf8(bytes).map_err(|_| part.unexpected("text")),
        _ => part.expect_str(),
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    budget::check_text(parts.iter().map(|part| part.len()).sum())?;
    let parts: Vec<_> = parts.into_iter().map(path::normalize).collect();
    let Some((root, below)) = parts.split_first() else { return Obj::text("") };
    let is_confined = release.confines_joined_paths();
    let relative = |part: &String| {
        if is_confined { strip_leading_parents(part) } else { part.trim_start_matches('/').to_owned() }
    };
    let below: Vec<_> = below.iter().map(relative).collect();
    Obj::text(path::normalize(&path::join([root].into_iter().chain(&below).map(String::as_str))))
}

/// Salt drops a leading `/` and `..` from each part but the first, so that it cannot lead out of that one.
fn strip_leading_parents(part: &str) -> String {
    let steps = part.trim_start_matches('/').split(['/', '\\']);
    steps.skip_while(|&step| step == "..").collect::<Vec<_>>().join("/")
}
