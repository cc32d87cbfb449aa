//! `salt['grains.*']`

use super::Function;
use super::data::{filter_by, traverse};
use crate::render::python::{Obj, Optional};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" | "fetch" => |context, args| {
            let ([key], [default, delimiter, _]) =
                args.bind_keeping_none(["key"], ["default", "delimiter", "ordered"])?;
            let found =
                traverse(&Obj::Dict(context.function_grains()?.clone()), &key, delimiter.str_or(":")?)?;
            Ok(found.or(default).unwrap_or("".into()))
        },
        "filter_by" => {
            |context, args| filter_by(context.function_grains()?, "grain", Some("os_family"), args)
        }
        _ => return None,
    })
}
