//! The functions `salt['defaults.*']`, which formulas use to load and merge their default settings.

use super::data::{deep_copy, update};
use super::{Function, cp};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Args, Dict, Obj, Optional, Result};
use crate::value::{DataFormat, Value};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" => get,
        "deepcopy" => |_, args| deep_copy(&args.one("source")?),
        "merge" => |_, args| {
            let (target, source, joins_lists, _) = operands(args, "src", false)?;
            update(target.expect_dict()?, source.expect_dict()?, joins_lists)?;
            Ok(target)
        },
        "update" => |_, args| {
            let (nodes, defaults, joins_lists, converts_none) = operands(args, "defaults", true)?;
            for (name, own) in nodes.expect_dict()?.pairs()? {
                let merged = deep_copy(&defaults)?;
                update(merged.expect_dict()?, or_empty(own, converts_none).expect_dict()?, joins_lists)?;
                nodes.expect_dict()?.insert(name, merged)?;
            }
            Ok(nodes)
        },
        _ => return None,
    })
}

/// Binds the arguments of `merge` and `update`. It gives the dict to change, the dict to merge with it, whether to
/// join lists, and whether None counts as an empty dict.
fn operands(args: Args, second: &str, joins_by_default: bool) -> Result<(Obj, Obj, bool, bool)> {
    let ([target, source], [joins_lists, is_in_place, converts_none]) =
        args.bind_keeping_none(["dest", second], ["merge_lists", "in_place", "convert_none"])?;
    let converts_none = converts_none.flag_or(true)?;
    let target =
        if is_in_place.flag_or(true)? { target } else { deep_copy(&or_empty(target, converts_none))? };
    Ok((target, or_empty(source, converts_none), joins_lists.flag_or(joins_by_default)?, converts_none))
}

fn or_empty(value: Obj, converts_none: bool) -> Obj {
    if value.is_none() && converts_none { Obj::Dict(Dict::new()) } else { value }
}

/// `defaults.get('formula:a:b')` gives the key `a:b` of `salt://formula/defaults.yaml`, or else of `defaults.json`.
fn get(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([key], [default]) = args.bind_keeping_none(["key"], ["default"])?;
    let (formula, path) = key.expect_str()?.split_once(':').unwrap_or((key.expect_str()?, ""));
    let mut defaults = Obj::None;
    for (extension, format) in [("yaml", DataFormat::Yaml), ("json", DataFormat::Json)] {
        if let Some(file) = cp::served(context, "base", &format!("{formula}/defaults.{extension}"))? {
            let parsed = file.text().and_then(|text| format.parse_shared(text));
            let data = parsed.map_err(|error| error.in_file(&file.name))?.data;
            defaults = Obj::thaw(&if data.is_truthy() { data } else { Value::empty_map() });
            break;
        }
    }
    if path.is_empty() {
        Ok(defaults)
    } else {
        Ok(traverse(&defaults, &path.into(), ":")?.or(default).unwrap_or("".into()))
    }
}
