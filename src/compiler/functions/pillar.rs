//! The functions `salt['pillar.*']`.
//!
//! During a compile they see only the option `pillar`, and under `ext_pillar_first` the external pillars. As in Salt,
//! `pillar.items()` and any call that names an environment compile a whole nested pillar instead.

use super::data::{deep_copy, filter_by, items_at, joined, update};
use super::{Function, require_native_options};
use crate::compiler::inputs::Environments;
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Args, Dict, Obj, Optional, Result, error, fail, print};
use crate::pattern::path;
use crate::tree::Kind;
use crate::value::{Confidential, Value};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" | "fetch" => get,
        "item" => item,
        "items" | "data" => items,
        "ls" => |context, args| Obj::list(items(context, args)?.to_vec()?),
        "raw" => |context, args| match args.bind([], ["key", "unmask"])?.1 {
            [Some(key), _] if key.is_truthy()? => {
                Ok(context.function_pillar.get(&key)?.unwrap_or_else(|| Obj::Dict(Dict::new())))
            }
            _ => Dict::from_pairs(context.function_pillar.pairs()?).map(Obj::Dict),
        },
        "keys" => |context, args| {
            let ([key], [delimiter, _]) = args.bind(["key"], ["delimiter", "unmask"])?;
            match traverse(&Obj::Dict(context.function_pillar.clone()), &key, delimiter.str_or(":")?)? {
                Some(found) => found.expect_dict().and_then(|_| Obj::list(found.to_vec()?)),
                None => fail!(
                    UndefinedName,
                    "the pillar has no key {}; check with `pillar.get` first",
                    Confidential(print::repr(&key)?)
                ),
            }
        },
        "filter_by" => |context, args| filter_by(&context.function_pillar, "pillar", None, args),
        "file_exists" => file_exists,
        _ => return None,
    })
}

fn get(context: &TemplateContext, args: Args) -> Result<Obj> {
    let optional = ["default", "merge", "merge_nested_lists", "delimiter", "pillarenv", "saltenv", "unmask"];
    let ([key], [default, merges, joins_lists, delimiter, pillarenv, saltenv, _]) =
        args.bind_keeping_none(["key"], optional)?;
    let settings = context.inputs.settings();
    let found = traverse(&pillar_of(context, [pillarenv, saltenv])?, &key, delimiter.str_or(":")?)?;
    match (found, default) {
        (Some(Obj::Dict(found)), Some(default @ Obj::Dict(_))) if merges.flag_or(false)? => {
            let merged = deep_copy(&default)?;
            let joins_lists = joins_lists.filter(|given| !given.is_none());
            update(merged.expect_dict()?, &found, joins_lists.flag_or(settings.merge_lists)?)?;
            Ok(merged)
        }
        (Some(found), Some(default)) if merges.flag_or(false)? && found.is_list() && default.is_list() => {
            joined(&default, &found)
        }
        (Some(value), _) | (None, Some(value)) => Ok(value),
        (None, None) if settings.raise_on_missing => {
            fail!(UndefinedName, "the pillar has no key {}; pass a default", Confidential(print::repr(&key)?))
        }
        (None, None) => Ok("".into()),
    }
}

fn item(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    let paths = std::mem::take(&mut args.positional);
    let ([], [default, delimiter, pillarenv, saltenv, _]) =
        args.bind_keeping_none([], ["default", "delimiter", "pillarenv", "saltenv", "unmask"])?;
    let ignores_none = context.inputs.release().ignores_none_as_item_default();
    let default = default.filter(|default| !(ignores_none && default.is_none()));
    let delimiter = delimiter.filter(|delimiter| !delimiter.is_none());
    items_at(
        &pillar_of(context, [pillarenv, saltenv])?,
        paths,
        &default.unwrap_or("".into()),
        delimiter.str_or(":")?,
    )
}

fn items(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    require_native_options(&mut args, &["pillarenv", "saltenv", "unmask"])?;
    if !args.positional.is_empty() {
        if !context.inputs.release().reads_items_in_other_environments() {
            args.named.clear();
        }
        return item(context, args);
    }
    nested_pillar(context, [args.take("pillarenv"), args.take("saltenv")])
}

/// The pillar that functions see or, if the call names a pillarenv or a saltenv, a nested pillar.
fn pillar_of(context: &TemplateContext, environments: [Option<Obj>; 2]) -> Result<Obj> {
    if environments.iter().flatten().all(Obj::is_none) {
        Ok(Obj::Dict(context.function_pillar.clone()))
    } else {
        nested_pillar(context, environments)
    }
}

/// Compiles a nested pillar. `environments` are the call's `pillarenv` and `saltenv`.
fn nested_pillar(context: &TemplateContext, environments: [Option<Obj>; 2]) -> Result<Obj> {
    let [pillarenv, saltenv] = environments.map(|env| env.filter(|env| !env.is_none()));
    let inputs = &context.inputs;
    let settings = inputs.settings();
    let own_saltenv = inputs.environments().saltenv(settings);
    let (asked, fallback) = if settings.pillarenv_from_saltenv {
        (pillarenv.or(saltenv), own_saltenv)
    } else {
        (pillarenv, inputs.environments().pillarenv(settings))
    };
    let environments = Environments::new(Some(asked.str_or(fallback.unwrap_or_default())?), own_saltenv)
        .map_err(|error| error!("{error}"))?;
    inputs.warn("this compiles a whole second pillar, as in Salt; import the data instead");
    context.write_back_changes()?;
    let nested_inputs = inputs.for_nested_pillar(environments)?;
    Ok(Obj::thaw(&Value::Map((context.renderer.compile_nested_pillar)(&nested_inputs, &context.renderer)?)))
}

fn file_exists(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([name], [only_env]) = args.bind(["path"], ["saltenv"])?;
    let inputs = &context.inputs;
    let name = name.expect_str()?;
    let only_env = only_env.str_or("")?;
    for (env, roots) in context.option("pillar_roots")?.expect_dict()?.pairs()? {
        if !only_env.is_empty() && env.as_str() != Some(only_env) {
            continue;
        }
        for root in roots.to_vec()? {
            if inputs.kind_of(&path::join([root.expect_str()?, name]))? == Some(Kind::File) {
                return Ok(true.into());
            }
        }
    }
    Ok(false.into())
}
