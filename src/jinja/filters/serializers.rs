//! Filters that write data as YAML, JSON, XML or Python, and those that load it from YAML or JSON.
//!
//! The formats themselves are in `value`. This module adds what is particular to Salt's filters: their arguments,
//! their handling of undefined values, and which of them return `Markup`.

use std::fmt::Write;

use super::{Filter, xml};
use crate::jinja::Module;
use crate::jinja::python::{Args, KeyOrder, Obj, Optional, Result, budget, fail, pretty, print};
use crate::value::json::Style;
use crate::value::yaml::Layout;
use crate::value::{DataFormat, Diagnostic, json, yaml};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "json" => |value, args| propagate_undefined(&value, args, json),
        "tojson" => |value, args| propagate_undefined(&value, args, tojson),
        "yaml" => |value, args| propagate_undefined(&value, args, yaml),
        "dict_to_sls_yaml_params" => |value, args| propagate_undefined(&value, args, dict_to_sls_yaml_params),
        "xml" => |value, args| {
            propagate_undefined(&value, args, |value, args| args.none().and_then(|()| xml::document(value)))
        },
        "pprint" => |value, args| args.none().and_then(|()| Obj::text(pretty::format(&value)?)),
        "python" => |value, args| match find_undefined(&value)? {
            Some(undefined) => Ok(undefined),
            None => args.none().and_then(|()| Obj::markup(pretty::format(&value)?)),
        },
        "yaml_dquote" => {
            |value, args| args.none().and_then(|()| Obj::text(double_quoted(&print::text(&value)?)))
        }
        "yaml_squote" => {
            |value, args| args.none().and_then(|()| Obj::text(single_quoted(&print::text(&value)?)))
        }
        "yaml_encode" => |value, args| {
            args.none()?;
            refuse_markup(&value)?;
            let encoded = value.as_str().map(double_quoted).or_else(|| yaml::plain_text(&value.scalar()?));
            Obj::text(encoded.ok_or_else(|| value.unexpected("text, a number, a boolean or None"))?)
        },
        "load_yaml" => |value, args| {
            if matches!(value, Obj::Markup(_)) {
                fail!("Salt cannot load what `yaml`, `json` or `e` gave; add `~ ''` to make it plain text");
            }
            propagate_undefined(&value, args, |value, args| load(value, args, DataFormat::DecodedYaml))
        },
        "load_json" => {
            |value, args| propagate_undefined(&value, args, |value, args| load(value, args, DataFormat::Json))
        }
        "load_text" => |value, args| {
            args.none()?;
            value.downcast::<Module>().map_or(Ok(value.clone()), |module| module.output.to_obj())
        },
        _ => return None,
    })
}

/// Applies `filter`. If that fails and the data holds an undefined value, Salt returns undefined, which a later
/// `default` can replace. Searching only after a failure saves a walk in the usual case.
fn propagate_undefined(value: &Obj, args: Args, filter: impl Fn(&Obj, Args) -> Result<Obj>) -> Result<Obj> {
    filter(value, args).or_else(|error| find_undefined(value).ok().flatten().ok_or(error))
}

pub(super) fn find_undefined(value: &Obj) -> Result<Option<Obj>> {
    find_inside(value, |value| value.reject_strict_undefined().is_err())
}

/// Fails if the data holds `Markup`. Salt's YAML dumper has no representer for it, and writes `NULL` or fails.
pub fn refuse_markup(value: &Obj) -> Result<()> {
    if find_inside(value, |value| matches!(value, Obj::Markup(_)))?.is_some() {
        fail!(
            "expected plain data, but some is from `yaml`, `json`, `safe` or `e`; add `~ ''` to make it plain text"
        );
    }
    Ok(())
}

fn find_inside(value: &Obj, is_wanted: fn(&Obj) -> bool) -> Result<Option<Obj>> {
    let inside = match value {
        Obj::Dict(dict) => dict.pairs()?.into_iter().map(|(_, value)| value).collect(),
        Obj::Seq(seq) if seq.kind.is_indexable() => value.to_vec()?,
        _ => return Ok(is_wanted(value).then(|| value.clone())),
    };
    budget::descend(|| inside.iter().find_map(|item| find_inside(item, is_wanted).transpose()).transpose())
}

fn json(value: &Obj, args: Args) -> Result<Obj> {
    let ([], [sort_keys, indent]) = args.bind_keeping_none([], ["sort_keys", "indent"])?;
    Obj::markup(to_json(value, indent, None, Style { sort_keys: sort_keys.flag_or(true)?, ..Style::PYTHON })?)
}

fn yaml(value: &Obj, args: Args) -> Result<Obj> {
    let ([], [flow_style]) = args.bind_keeping_none([], ["flow_style"])?;
    let flow = match flow_style {
        Some(Obj::None) => None,
        flow => Some(flow.flag_or(true)?),
    };
    let data = value.freeze_for_yaml(KeyOrder::SortedUnlessOrdered)?;
    refuse_markup(value)?;
    let text = yaml::dump(&data, Layout { flow, anchors: true, escapes_unicode: false });
    Obj::markup(text.trim().strip_suffix("\n...").unwrap_or(text.trim()))
}

/// Writes a dict as a list of one-key dicts, which is how a state's arguments are written. The default is block
/// style.
fn dict_to_sls_yaml_params(value: &Obj, args: Args) -> Result<Obj> {
    let ([], [flow]) = args.bind_keeping_none([], ["flow_style"])?;
    let items = Obj::collect(value.expect_dict()?.pairs()?.into_iter().map(|pair| Obj::dict([Ok(pair)])))?;
    yaml(&items, Args::of([flow.unwrap_or(false.into())]))
}

pub(super) fn tojson(value: &Obj, args: Args) -> Result<Obj> {
    let ([], [indent, sort_keys, ascii_only, separators]) =
        args.bind([], ["indent", "sort_keys", "ensure_ascii", "separators"])?;
    let style = Style {
        sort_keys: sort_keys.flag_or(false)?,
        ascii_only: ascii_only.flag_or(true)?,
        ..Style::PYTHON
    };
    let mut text = to_json(value, indent, separators, style)?;
    // `tojson` escapes these so that its output is safe inside HTML.
    for c in ['<', '>', '&', '\''] {
        text = text.replace(c, &format!("\\u{:04x}", c as u32));
    }
    Obj::text(text)
}

pub fn to_json(value: &Obj, indent: Option<Obj>, separators: Option<Obj>, style: Style) -> Result<String> {
    const MAX_SPACING: usize = 64;
    let indent = match indent {
        None | Some(Obj::None) => None,
        Some(Obj::Str(text)) => Some(text.to_string()),
        Some(width) => Some(" ".repeat(width.expect_int()?.clamp(0, 1 + MAX_SPACING as i64) as usize)),
    };
    let separators = separators.map(|pair| pair.to_vec()).transpose()?;
    let (item_separator, key_separator) = match separators.as_deref() {
        None => (if indent.is_some() { "," } else { ", " }, ": "),
        Some([item, key]) => (item.expect_str()?, key.expect_str()?),
        Some(_) => fail!("`separators` must be a pair"),
    };
    if [indent.as_deref().unwrap_or_default(), item_separator, key_separator]
        .iter()
        .any(|text| text.len() > MAX_SPACING)
    {
        fail!(LimitExceeded, "an indent or a separator has at most {MAX_SPACING} bytes");
    }
    Ok(json::dump(
        &value.freeze()?,
        Style { item_separator, key_separator, indent: indent.as_deref(), ..style },
    )?)
}

/// Parses a string, or the output of an imported template. In the second case an error names that template's line.
fn load(value: &Obj, args: Args, format: DataFormat) -> Result<Obj> {
    args.none()?;
    let imported = value.downcast::<Module>().map(|module| &module.output);
    let text = imported.map_or_else(|| value.expect_str(), |output| Ok(output.as_str()))?;
    budget::spend(text.len() / 2)?;
    let parsed = format.parse_shared(text).map_err(|error| match imported {
        Some(output) => {
            Box::new(Diagnostic::at(output.origin(error.line).as_ref(), error.cause).with_kind(error.kind))
        }
        None => Box::new(error.in_text("the text")),
    })?;
    Ok(Obj::thaw(&parsed.data))
}

/// Quotes text as PyYAML's pure Python emitter does, which escapes everything but printable ASCII.
fn double_quoted(text: &str) -> String {
    const NAMED: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
    let mut out = String::from('"');
    for c in text.chars() {
        let name = NAMED.chars().zip("0abtnvfre\"\\N_LP".chars()).find(|(named, _)| *named == c);
        _ = match (name, c as u32) {
            (Some((_, name)), _) => write!(out, "\\{name}"),
            (_, 0x20..=0x7e) => write!(out, "{c}"),
            (_, code @ ..=0xff) => write!(out, "\\x{code:02X}"),
            (_, code @ ..=0xffff) => write!(out, "\\u{code:04X}"),
            (_, code) => write!(out, "\\U{code:08X}"),
        };
    }
    out + "\""
}

/// Puts text in YAML's single quotes. A lone newline would be read back as a space, so each run of newlines gets one
/// more.
fn single_quoted(text: &str) -> String {
    let mut out = String::from('\'');
    for c in text.chars() {
        if c == '\'' || c == '\n' && !out.ends_with('\n') {
            out.push(c);
        }
        out.push(c);
    }
    out + "'"
}
