//! The functions `salt['grains.*']`. They read the grains as functions see them, which may be a copy of the variable
//! `grains`.

use super::data::{filter_by, items_at};
use super::{Function, require_native_options};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Obj, Optional, Result, compare, print};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" | "fetch" => |context, args| {
            let ([key], [default, delimiter, _]) =
                args.bind_keeping_none(["key"], ["default", "delimiter", "ordered"])?;
            Ok(traverse(&grains(context)?, &key, delimiter.str_or(":")?)?.or(default).unwrap_or("".into()))
        },
        "has_value" => {
            |context, args| Ok(traverse(&grains(context)?, &args.one("key")?, ":")?.is_some().into())
        }
        "equals" => |context, args| {
            let ([key, value], []) = args.bind(["key", "value"], [])?;
            let found = traverse(&grains(context)?, &key, ":")?.unwrap_or("".into());
            Ok((print::text(&found)? == print::text(&value)?).into())
        },
        "item" => |context, mut args| {
            require_native_options(&mut args, &["default", "delimiter"])?;
            let default = args.take("default").unwrap_or("".into());
            let delimiter = args.take("delimiter");
            items_at(&grains(context)?, args.positional, &default, delimiter.str_or(":")?)
        },
        "items" => |context, mut args| {
            require_native_options(&mut args, &[])?;
            args.none()?;
            Obj::dict(context.function_grains()?.pairs()?.into_iter().map(Ok))
        },
        "ls" => |context, args| {
            args.none()?;
            Obj::list(compare::sorted(grains(context)?.to_vec()?, false, |key| Ok(key.clone()))?)
        },
        "filter_by" => {
            |context, args| filter_by(context.function_grains()?, "grain", Some("os_family"), args)
        }
        _ => return None,
    })
}

pub(super) fn grains(context: &TemplateContext) -> Result<Obj> {
    context.function_grains().cloned().map(Obj::Dict)
}
