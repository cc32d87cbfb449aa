//! `salt['pillar.*']`. During a compile the pillar is empty, unless `ext_pillar_first` filled it.

use super::data::{deep_copy, filter_by, items_at, joined, traverse, update};
use super::{Function, only_options};
use crate::inputs::Environments;
use crate::pattern::path;
use crate::render::context::Context;
use crate::render::python::{Args, Dict, Obj, Optional, Result, error, fail, print};
use crate::source::Kind;
use crate::value::{Confidential, Value};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" | "fetch" => get,
        "item" => item,
        "items" | "data" => items,
        "ls" => |context, args| Obj::list(items(context, args)?.to_vec()?),
        "raw" => |context, args| match args.bind([], ["key", "unmask"])?.1 {
            [Some(key), _] if key.is_truthy()? => {
                deep_copy(&context.pillar.get(&key)?.unwrap_or_else(|| Obj::Dict(Dict::new())))
            }
            _ => deep_copy(&Obj::Dict(context.pillar.clone())),
        },
        "keys" => |context, args| {
            let ([key], [delimiter, _]) = args.bind(["key"], ["delimiter", "unmask"])?;
            match traverse(&Obj::Dict(context.pillar.clone()), &key, delimiter.str_or(":")?)? {
                Some(found) => found.expect_dict().and_then(|_| Obj::list(found.to_vec()?)),
                None => fail!(
                    "the pillar has no key {}; check with `pillar.get` first",
                    Confidential(print::repr(&key)?)
                ),
            }
        },
        "filter_by" => |context, args| filter_by(&context.pillar, "pillar", None, args),
        "file_exists" => file_exists,
        _ => return None,
    })
}

fn get(context: &Context, args: Args) -> Result<Obj> {
    let optional = ["default", "merge", "merge_nested_lists", "delimiter", "pillarenv", "saltenv", "unmask"];
    let ([key], [default, merges, joins_lists, delimiter, pillarenv, saltenv, _]) =
        args.bind_keeping_none(["key"], optional)?;
    let settings = context.inputs.settings();
    let found = traverse(&pillar_of(context, [pillarenv, saltenv])?, &key, delimiter.str_or(":")?)?;
    match (found, default) {
        (Some(Obj::Dict(found)), Some(default @ Obj::Dict(_))) if merges.flag_or(false)? => {
            let (merged, joins_lists) = (deep_copy(&default)?, joins_lists.filter(|given| !given.is_none()));
            update(merged.expect_dict()?, &found, joins_lists.flag_or(settings.merge_lists)?)?;
            Ok(merged)
        }
        (Some(found), Some(default)) if merges.flag_or(false)? && found.is_list() && default.is_list() => {
            joined(&default, &found)
        }
        (Some(value), _) | (None, Some(value)) => Ok(value),
        (None, None) if settings.raise_on_missing => {
            fail!("the pillar has no key {}; pass a default", Confidential(print::repr(&key)?))
        }
        (None, None) => Ok("".into()),
    }
}

fn item(context: &Context, mut args: Args) -> Result<Obj> {
    let paths = std::mem::take(&mut args.positional);
    let ([], [default, delimiter, pillarenv, saltenv, _]) =
        args.bind([], ["default", "delimiter", "pillarenv", "saltenv", "unmask"])?;
    items_at(
        &pillar_of(context, [pillarenv, saltenv])?,
        paths,
        &default.unwrap_or("".into()),
        delimiter.str_or(":")?,
    )
}

fn items(context: &Context, mut args: Args) -> Result<Obj> {
    only_options(&mut args, &["pillarenv", "saltenv", "unmask"])?;
    if !args.positional.is_empty() {
        return item(context, args);
    }
    second_pillar(context, [args.take("pillarenv"), args.take("saltenv")])
}

/// Naming an environment has Salt compile it.
fn pillar_of(context: &Context, environments: [Option<Obj>; 2]) -> Result<Obj> {
    if environments.iter().flatten().all(Obj::is_none) {
        Ok(Obj::Dict(context.pillar.clone()))
    } else {
        second_pillar(context, environments)
    }
}

fn second_pillar(context: &Context, environments: [Option<Obj>; 2]) -> Result<Obj> {
    let [pillarenv, saltenv] = environments.map(|env| env.filter(|env| !env.is_none()));
    let (inputs, settings) = (&context.inputs, context.inputs.settings());
    let asked = if settings.pillarenv_from_saltenv { pillarenv.or(saltenv) } else { pillarenv };
    // This option makes Salt note the minion's environment in the master's own options.
    let fallback = inputs
        .environments()
        .pillarenv(settings)
        .filter(|_| settings.pillarenv_from_saltenv || inputs.git_env().is_some());
    let environments = Environments::new(Some(asked.str_or(fallback.unwrap_or_default())?), None)
        .map_err(|error| error!("{error}"))?;
    inputs.warn("this compiles a second pillar, for the master's id and not the minion's, as in Salt; import the data instead");
    context.keep_changes()?;
    let second = inputs.of_second_pillar(environments)?;
    Obj::thaw(&Value::Map((context.renderer.compile)(&second, &context.renderer)?))
}

fn file_exists(context: &Context, args: Args) -> Result<Obj> {
    let ([name], [only]) = args.bind(["path"], ["saltenv"])?;
    let (inputs, name, only) = (&context.inputs, name.expect_str()?, only.str_or("")?);
    let roots: Vec<(String, String)> = match inputs.git_env() {
        Some(env) => {
            let roots = context
                .option("pillar_roots")?
                .expect_dict()?
                .get(&env.into())?
                .unwrap_or_default()
                .to_vec()?;
            roots.iter().filter_map(|root| Some((env.to_owned(), root.as_str()?.to_owned()))).collect()
        }
        None => {
            let roots = inputs
                .settings()
                .roots
                .iter()
                .flat_map(|(env, roots)| roots.iter().map(move |root| (env, root)));
            roots.map(|(env, root)| (env.clone(), root.to_string_lossy().into_owned())).collect()
        }
    };
    for (_, pattern) in roots.iter().filter(|(env, _)| only.is_empty() || env == only) {
        for root in inputs.glob(pattern)? {
            if inputs.kind_of(&path::join([root.as_str(), name]))? == Some(Kind::File) {
                return Ok(true.into());
            }
        }
    }
    Ok(false.into())
}
