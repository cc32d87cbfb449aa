//! `salt['defaults.*']`

use super::data::{deep_copy, update};
use super::{Function, cp};
use crate::compiler::render::context::Context;
use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Args, Dict, Obj, Optional, Result};
use crate::value::{Locate, ParseError, Value, decode_text, json, yaml};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" => get,
        "deepcopy" => |_, args| deep_copy(&args.one("source")?),
        "merge" => |_, args| {
            let (target, source, joins_lists, _) = operands(args, "src", false)?;
            update(target.expect_dict()?, source.expect_dict()?, joins_lists).map(|()| target)
        },
        "update" => |_, args| {
            let (nodes, defaults, joins_lists, takes_none) = operands(args, "defaults", true)?;
            for (name, own) in nodes.expect_dict()?.pairs()? {
                let merged = deep_copy(&defaults)?;
                update(merged.expect_dict()?, or_empty(own, takes_none).expect_dict()?, joins_lists)?;
                nodes.expect_dict()?.insert(name, merged)?;
            }
            Ok(nodes)
        },
        _ => return None,
    })
}

/// What to change, what to merge into it, whether to join lists, and whether None counts as empty.
fn operands(args: Args, second: &str, joins_by_default: bool) -> Result<(Obj, Obj, bool, bool)> {
    let ([target, source], [joins_lists, is_in_place, takes_none]) =
        args.bind_keeping_none(["dest", second], ["merge_lists", "in_place", "convert_none"])?;
    let takes_none = takes_none.flag_or(true)?;
    let target = if is_in_place.flag_or(true)? { target } else { deep_copy(&or_empty(target, takes_none))? };
    Ok((target, or_empty(source, takes_none), joins_lists.flag_or(joins_by_default)?, takes_none))
}

fn or_empty(value: Obj, takes_none: bool) -> Obj {
    if value.is_none() && takes_none { Obj::Dict(Dict::new()) } else { value }
}

/// `formula:a:b` is a key of `salt://formula/defaults.yaml`.
fn get(context: &Context, args: Args) -> Result<Obj> {
    type Load = fn(&str, Locate) -> Result<Value, ParseError>;
    let ([key], [default]) = args.bind_keeping_none(["key"], ["default"])?;
    let (formula, path) = key.expect_str()?.split_once(':').unwrap_or((key.expect_str()?, ""));
    let mut defaults = Obj::None;
    for (extension, load) in [("yaml", yaml::load as Load), ("json", json::load)] {
        if let Some(file) = cp::served(context, "base", &format!("{formula}/defaults.{extension}"))? {
            let data = decode_text(&file.bytes)
                .and_then(|text| load(&text, &|_| None))
                .map_err(|error| error.in_file(&file.name))?;
            defaults = Obj::thaw(&if data.is_truthy() { data } else { Value::empty_map() })?;
            break;
        }
    }
    if path.is_empty() {
        Ok(defaults)
    } else {
        Ok(traverse(&defaults, &path.into(), ":")?.or(default).unwrap_or("".into()))
    }
}
