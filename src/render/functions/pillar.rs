//! `salt['pillar.*']`. During a compile the pillar is empty, unless `ext_pillar_first` filled it.

use super::Function;
use super::data::{deep_copy, filter_by, is_list, joined, traverse, update};
use crate::render::context::Context;
use crate::render::python::{Args, Obj, Optional, Result, fail, print};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" | "fetch" => get,
        "filter_by" => |context, args| filter_by(&context.pillar, "pillar", None, args),
        _ => return None,
    })
}

fn get(context: &Context, args: Args) -> Result<Obj> {
    let optional = ["default", "merge", "merge_nested_lists", "delimiter", "pillarenv", "saltenv", "unmask"];
    let ([key], [default, merges, joins_lists, delimiter, pillarenv, saltenv, _]) =
        args.bind_keeping_none(["key"], optional)?;
    if [pillarenv, saltenv].iter().flatten().any(|env| !env.is_none()) {
        fail!(
            "pillard does not support `pillarenv` and `saltenv` here, which compile a second pillar; remove them"
        );
    }
    let settings = context.inputs.settings();
    let found = traverse(&Obj::Dict(context.pillar.clone()), &key, delimiter.str_or(":")?)?;
    match (found, default) {
        (Some(Obj::Dict(found)), Some(default @ Obj::Dict(_))) if merges.flag_or(false)? => {
            let (merged, joins_lists) = (deep_copy(&default)?, joins_lists.filter(|given| !given.is_none()));
            update(merged.expect_dict()?, &found, joins_lists.flag_or(settings.merge_lists)?)?;
            Ok(merged)
        }
        (Some(found), Some(default)) if merges.flag_or(false)? && is_list(&found) && is_list(&default) => {
            joined(&default, &found)
        }
        (Some(value), _) | (None, Some(value)) => Ok(value),
        (None, None) if settings.raise_on_missing => {
            fail!("the pillar has no key {}; pass a default", print::repr(&key)?)
        }
        (None, None) => Ok("".into()),
    }
}
