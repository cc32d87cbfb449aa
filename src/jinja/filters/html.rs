//! Jinja's filters for HTML and URLs: `urlencode`, `striptags`, `xmlattr` and `urlize`.

use std::collections::BTreeSet;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Filter;
use crate::jinja::python::methods::text::join;
use crate::jinja::python::{Args, Obj, Optional, Result, ViewKind, budget, error, fail, print};
use crate::pattern::regex::Regex;
use crate::value::python::is_space;

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "urlencode" => |value, args| match args.none().and(value.reject_strict_undefined())? {
            pairs if pairs.is_iterable() && pairs.as_str().is_none() => query_string(pairs),
            other => Obj::text(url_quoted(other, &RESERVED_IN_PATHS)?),
        },
        "striptags" => |value, args| args.none().and_then(|()| Obj::text(strip_tags(&print::text(&value)?))),
        "xmlattr" => attributes,
        "urlize" => urlize,
        _ => return None,
    })
}

const RESERVED: AsciiSet = NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');

const RESERVED_IN_PATHS: AsciiSet = RESERVED.remove(b'/');

fn url_quoted(value: &Obj, reserved: &'static AsciiSet) -> Result<String> {
    Ok(match value {
        Obj::Bytes(bytes) => percent_encode(bytes, reserved).to_string(),
        _ => percent_encode(print::text(value)?.as_bytes(), reserved).to_string(),
    })
}

/// Builds a URL's query from a dict or from a sequence of pairs.
pub fn query_string(pairs: &Obj) -> Result<Obj> {
    let pairs = if let Obj::Dict(dict) = pairs { &Obj::View(ViewKind::Items, dict.clone()) } else { pairs };
    let field =
        |pair: &Obj| match &pair.to_vec()?[..] {
            [key, value] => Ok(format!("{}={}", url_quoted(key, &RESERVED)?, url_quoted(value, &RESERVED)?)
                .replace("%20", "+")),
            _ => fail!("each item must be a key and a value"),
        };
    join("&", pairs.to_vec()?.iter().map(field))
}

fn strip_tags(mut rest: &str) -> String {
    let mut kept = String::new();
    while let Some((before, tag)) = rest.split_once('<')
        && let Some((_, after)) =
            tag.strip_prefix("!--").map_or_else(|| tag.split_once('>'), |comment| comment.split_once("-->"))
    {
        kept.push_str(before);
        rest = after;
    }
    let words = (kept + rest).split(is_space).filter(|word| !word.is_empty()).join(" ");
    html_escape::decode_html_entities(&words).into_owned()
}

fn attributes(value: Obj, args: Args) -> Result<Obj> {
    let ([], [autospace]) = args.bind_keeping_none([], ["autospace"])?;
    let starts_with_blank = autospace.flag_or(true)?;
    let mut out = String::new();
    for (key, value) in
        value.expect_dict()?.pairs()?.iter().filter(|(_, value)| !value.is_none() && !value.is_undefined())
    {
        if key.expect_str()?.contains([' ', '\t', '\n', '\x0b', '\x0c', '\r', '/', '>', '=']) {
            fail!("an attribute's name cannot hold a blank, `/`, `>` or `=`");
        }
        let blank = if starts_with_blank || !out.is_empty() { " " } else { "" };
        out.extend([blank, &print::escaped(key)?, "=\"", &print::escaped(value)?, "\""]);
        budget::check_text(out.len())?;
    }
    Obj::text(out)
}

/// The options of `urlize`, which turns the URLs and mail addresses in a text into links.
struct Urlizer {
    max_shown: Option<i64>,
    /// The `rel` and `target` attributes of a link, each with a space before it.
    attributes: String,
    schemes: Vec<String>,
}

fn urlize(value: Obj, args: Args) -> Result<Obj> {
    let ([], [max_shown, nofollow, target, rel, schemes]) =
        args.bind([], ["trim_url_limit", "nofollow", "target", "rel", "extra_schemes"])?;
    let relations = rel
        .str_or("")?
        .split_whitespace()
        .chain(["noopener"])
        .chain(nofollow.flag_or(false)?.then_some("nofollow"));
    let mut attributes = format!(
        " rel=\"{}\"",
        print::escaped(&BTreeSet::from_iter(relations).iter().join(" ").as_str().into())?
    );
    if target.flag_or(false)? {
        attributes += &format!(" target=\"{}\"", print::escaped(&target.unwrap_or_default())?);
    }
    let checked = |scheme: &Obj| match Regex::matches_start(r"[\w.+-]{2,}:/{0,2}\Z", scheme.expect_str()?)? {
        true => scheme.expect_str().map(str::to_owned),
        false => Err(error!("a scheme is written as in `ftp://` or `tel:`")),
    };
    let schemes = schemes
        .map_or(Ok(Vec::new()), |schemes| schemes.to_vec())?
        .iter()
        .map(checked)
        .collect::<Result<_>>()?;
    let urlizer =
        Urlizer { max_shown: max_shown.map(|limit| limit.expect_int()).transpose()?, attributes, schemes };
    let text = print::escaped(&value)?;
    let linked = text.split_inclusive(is_space).map(|piece| {
        let word = piece.trim_end_matches(is_space);
        let (start, end) = link_range(word)?;
        Ok([&word[..start], &urlizer.link(&word[start..end])?, &piece[end..]].concat())
    });
    join("", linked)
}

/// Returns the range of an HTML-escaped word that could be a link, without the punctuation around it. As in Jinja2, a
/// closing bracket stays in the range if the range has an opening one for it.
fn link_range(word: &str) -> Result<(usize, usize)> {
    budget::spend(40 + word.len())?;
    let mut middle = word;
    while let Some(rest) = ["(", "<", "&lt;"].iter().find_map(|open| middle.strip_prefix(open)) {
        middle = rest;
    }
    let start = word.len() - middle.len();
    while let Some(rest) = [")", ">", ".", ",", "&gt;"].iter().find_map(|close| middle.strip_suffix(close)) {
        middle = rest;
    }
    let mut end = start + middle.len();
    for (open, close) in [("(", ")"), ("<", ">"), ("&lt;", "&gt;")] {
        let opened = word[start..end].matches(open).count();
        if opened > word[start..end].matches(close).count() {
            end += word[end..].match_indices(close).take(opened).last().map_or(0, |(at, _)| at + close.len());
        }
    }
    Ok((start, end))
}

impl Urlizer {
    fn link(&self, word: &str) -> Result<String> {
        const NAMED: &str = r"(https?://|www\.)([\w%-]+\.)*([a-z]{2,63}|xn--[\w%]{2,59})";
        const BARE: &str = r"([\w%-]{2,63}\.)+(com|edu|gov|info|int|mil|net|org)";
        const NUMERIC: &str = r"https?://(\d{1,3}(\.\d{1,3}){3}|\[([\da-f]{0,4}:){2}([\da-f]{0,4}:?){1,6}\])";
        let is_mail = |text| Regex::matches_start(r"\S+@\w[\w.-]*\.\w+\Z", text);
        let anchor =
            |scheme, attributes, shown: &str| format!("<a href=\"{scheme}{word}\"{attributes}>{shown}</a>");
        let url_pattern = format!(r"(?i)({NAMED}|{BARE}|{NUMERIC})(:\d{{1,5}})?([/?#]\S*)?\Z");
        if Regex::matches_start(&url_pattern, word)? {
            let scheme =
                if word.starts_with("http://") || word.starts_with("https://") { "" } else { "https://" };
            let len = word.chars().count() as i64;
            let kept = self
                .max_shown
                .filter(|&max| len > max)
                .map(|max| if max < 0 { len + max } else { max }.max(0) as usize);
            let shown = kept.map_or(word.into(), |kept| word.chars().take(kept).collect::<String>() + "...");
            return Ok(anchor(scheme, &*self.attributes, &shown));
        }
        if let Some(address) =
            word.strip_prefix("mailto:").filter(|address| matches!(is_mail(address), Ok(true)))
        {
            return Ok(anchor("", "", address));
        }
        if !word.starts_with("www.") && !word.starts_with('@') && !word.contains(':') && is_mail(word)? {
            return Ok(anchor("mailto:", "", word));
        }
        if self.schemes.iter().any(|scheme| word != scheme && word.starts_with(scheme)) {
            return Ok(anchor("", &self.attributes, word));
        }
        Ok(word.into())
    }
}
