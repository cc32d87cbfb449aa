//! The functions `salt['config.*']`. They search the options, the grains, the pillar, the pillar's key `master` and
//! Salt's few built-in values, in that order.

use std::sync::LazyLock;

use super::data::merge;
use super::grains::grains;
use super::{Function, sdb};
use crate::compiler::render::context::TemplateContext;
use crate::config::catalog;
use crate::jinja::python::traverse::traverse;
use crate::jinja::python::{Args, Dict, Obj, Optional, Result, fail};
use crate::pattern::glob;
use crate::value::{Value, json};

static BUILT_IN: LazyLock<Value> =
    LazyLock::new(|| json::load(catalog::config_defaults(), &|_| None).unwrap_or_default());

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" => get,
        "option" => option,
        "items" => |context, args| args.none().map(|()| Obj::Dict(context.master_options.clone())),
        _ => return None,
    })
}

/// Calls `search` on each place that is not omitted, until it finds something. The later places are then not read,
/// and so do not become dependencies.
fn first_found(
    context: &TemplateContext,
    omitted: [&Option<Obj>; 4],
    mut search: impl FnMut(&Obj) -> Result<Option<Obj>>,
) -> Result<Option<Obj>> {
    let places: [&dyn Fn() -> Result<Obj>; 4] = [
        &|| Ok(Obj::Dict(context.master_options.clone())),
        &|| grains(context),
        &|| Ok(Obj::Dict(context.function_pillar.clone())),
        &|| {
            Ok(context
                .function_pillar
                .get(&"master".into())?
                .filter(|found| matches!(found, Obj::Dict(_)))
                .unwrap_or_else(|| Obj::Dict(Dict::new())))
        },
    ];
    for (place, is_omitted) in places.into_iter().zip(omitted) {
        if !is_omitted.flag_or(false)?
            && let Some(found) = search(&place()?)?
        {
            return Ok(Some(found));
        }
    }
    search(&Obj::thaw(&BUILT_IN))
}

fn get(context: &TemplateContext, args: Args) -> Result<Obj> {
    let optional =
        ["default", "delimiter", "merge", "omit_opts", "omit_pillar", "omit_master", "omit_grains"];
    let ([key], [default, delimiter, strategy, options, pillar, master, grains]) =
        args.bind_keeping_none(["key"], optional)?;
    let delimiter = delimiter.str_or(":")?;
    let found = match strategy.filter(|strategy| !strategy.is_none()) {
        None => first_found(context, [&options, &grains, &pillar, &master], |place| {
            traverse(place, &key, delimiter)
        })?,
        Some(strategy) => merged(
            context,
            &key,
            delimiter,
            if strategy.as_str() == Some("overwrite") { "overwrite" } else { "recurse" },
        )?,
    };
    // Salt looks up an `sdb://` value wherever it was found, even in a grain that the minion has set.
    if let Some(uri) = found.as_ref().and_then(Obj::as_str).filter(|text| text.starts_with("sdb://")) {
        if traverse(&self::grains(context)?, &key, delimiter)?
            .is_some_and(|grain| grain.as_str() == Some(uri))
        {
            fail!(
                InjectionRefused,
                "a grain holds an `sdb://` address, by which a minion could read any secret; put it in the master's options"
            );
        }
        return sdb::value_at(context, uri);
    }
    Ok(found.or(default).unwrap_or("".into()))
}

/// The value at `key` after merging all the places, in which the master's options override the others.
fn merged(context: &TemplateContext, key: &Obj, delimiter: &str, strategy: &str) -> Result<Option<Obj>> {
    let top = Obj::from(key.expect_str()?.split(delimiter).next().unwrap_or_default());
    let mut parts = Vec::new();
    first_found(context, [&None; 4], |place| {
        parts.push(Obj::dict(place.expect_dict()?.get(&top)?.map(|value| Ok((top.clone(), value))))?);
        Ok(None)
    })?;
    let joins_lists = context.inputs.settings().merge_lists;
    let all = parts
        .iter()
        .rev()
        .try_fold(Obj::Dict(Dict::new()), |all, part| merge(&all, part, strategy, joins_lists))?;
    traverse(&all, key, delimiter)
}

fn option(context: &TemplateContext, args: Args) -> Result<Obj> {
    let optional =
        ["default", "omit_opts", "omit_grains", "omit_pillar", "omit_master", "omit_all", "wildcard"];
    let ([name], [default, options, grains, pillar, master, all, is_glob]) =
        args.bind(["value"], optional)?;
    let omitted = if all.flag_or(false)? { [&all; 4] } else { [&options, &grains, &pillar, &master] };
    if !is_glob.flag_or(false)? {
        return Ok(first_found(context, omitted, |place| place.expect_dict()?.get(&name))?
            .or(default)
            .unwrap_or("".into()));
    }
    let pattern = name.expect_str()?;
    let mut parts = Vec::new();
    first_found(context, omitted, |place| {
        let is_match = |(key, _): &(Obj, Obj)| key.as_str().is_some_and(|key| glob::matches(pattern, key));
        parts.push(Vec::from_iter(place.expect_dict()?.pairs()?.into_iter().filter(is_match)));
        Ok(None)
    })?;
    let built_in = parts.pop().unwrap_or_default();
    let found = Dict::from_pairs(parts.into_iter().rev().flatten())?;
    for (key, value) in built_in {
        found.insert(key.clone(), found.get(&key)?.unwrap_or(value))?;
    }
    Ok(default.filter(|_| matches!(found.is_empty(), Ok(true))).unwrap_or(Obj::Dict(found)))
}
