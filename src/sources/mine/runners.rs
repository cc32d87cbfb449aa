//! The function `salt['saltutil.runner']`, for the runners `mine.get` and `cache.grains`. Others run in Python.

use itertools::Itertools;

use super::{Query, Selection, TargetText};
use crate::compiler::functions::python_required;
use crate::compiler::inputs::{Data, Inputs};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::{Args, Obj, Optional, Result, error, placeholder, print};
use crate::pattern::regex::Regex;
use crate::value::{Diagnostic, Text, Value};

const SOURCE: &str = "the mine";

pub(super) fn run(context: &TemplateContext, args: Args) -> Result<Obj> {
    let inputs = &context.inputs;
    let (name, args) = runner_and_arguments(args)?;
    let is_replaced =
        name.split_once('.').is_some_and(|(module, _)| inputs.modules().has_module("runners", module));
    let runner = match name.as_str() {
        "mine.get" if !is_replaced => mine_get,
        "cache.grains" if !is_replaced => cache_grains,
        _ => return Err(python_required(format!("the runner `{name}`"))),
    };
    if inputs.is_under_review() {
        return placeholder::of_call(&name, &args);
    }
    let (asked, answer) = runner(inputs, args)?;
    // The ids are keys here, and a template often prints those alone.
    let ids = || Vec::from_iter(answer.as_map().into_iter().flat_map(|map| map.keys().cloned()));
    inputs.note_origin(|| (format!("{name}: {asked}"), vec![ids().into(), answer.clone()].into()));
    Ok(Obj::thaw(&answer))
}

/// The runner's own arguments may stand in `arg`, in `kwarg`, or beside its name.
fn runner_and_arguments(mut args: Args) -> Result<(Text, Args)> {
    let own = ["name", "arg", "kwarg", "full_return", "saltenv"];
    let beside = args.take_all_but(&own);
    let ([name], [listed, named, wants_job, _]) =
        args.bind(["name"], ["arg", "kwarg", "full_return", "saltenv"])?;
    if wants_job.flag_or(false)? {
        return Err(python_required("the option `full_return`"));
    }
    let mut passed = Args::default();
    for argument in listed.map_or(Ok(Vec::new()), |listed| listed.to_vec())? {
        let is_name = |name: &str| matches!(name, "tgt" | "fun" | "tgt_type");
        match argument.as_str().and_then(|text| text.split_once('=')).filter(|(name, _)| is_name(name)) {
            Some((name, value)) => passed.named.push((name.into(), value.into())),
            None => passed.positional.push(argument),
        }
    }
    for (name, value) in named.map_or(Ok(Vec::new()), |named| named.expect_dict()?.pairs())? {
        passed.named.push((name.expect_str()?.into(), value));
    }
    passed.named.extend(beside);
    Ok((name.expect_str()?.into(), passed))
}

/// Gives what was asked, for `explain`, and the answer.
fn mine_get(inputs: &Inputs, args: Args) -> Result<(String, Value)> {
    let ([target, functions], [kind]) = args.bind(["tgt", "fun"], ["tgt_type"])?;
    let (functions, is_by_function) = match functions.as_str() {
        Some(names) => {
            let names: Vec<Text> = names.split(',').map(Text::from).unique().collect();
            (names.clone(), names.len() > 1)
        }
        None => (functions.to_vec()?.iter().map(print::text).try_collect()?, true),
    };
    let target = target_text(&target, &kind)?;
    let asked = format!("{} of {}", functions.join(","), target.expression);
    let selection = Selection { target, functions: permitted(inputs, functions)?, is_by_function };
    let mut admitting = acls_in(&inputs.look_up(SOURCE, Query::Acls(selection.clone()))?);
    if !admitting.is_empty() {
        let query = Query::Admitting { acls: admitting, minion: inputs.recorded_id().into() };
        admitting = acls_in(&inputs.look_up(SOURCE, query)?);
    }
    Ok((asked, inputs.look_up(SOURCE, Query::Entries { selection, admitting })?))
}

fn cache_grains(inputs: &Inputs, args: Args) -> Result<(String, Value)> {
    let ([target], [kind]) = args.bind(["tgt"], ["tgt_type"])?;
    let target = target_text(&target, &kind)?;
    Ok((target.expression.to_string(), inputs.look_up(SOURCE, Query::Grains(target))?))
}

fn target_text(target: &Obj, kind: &Option<Obj>) -> Result<TargetText> {
    if placeholder::is_placeholder(target) {
        return Err(placeholder::value_unknown());
    }
    Ok(TargetText::new(&target.freeze()?, kind.str_or("glob")?))
}

fn acls_in(answer: &Value) -> Vec<TargetText> {
    answer.one_or_many().iter().filter_map(TargetText::from_value).collect()
}

/// The functions that the master's option `mine_get` lets this minion ask for. Without it, that is all.
fn permitted(inputs: &Inputs, functions: Vec<Text>) -> Result<Vec<Text>> {
    let Some(option) = inputs.key(Data::FunctionOptions, "mine_get")? else { return Ok(functions) };
    let matches = |pattern: &str, text: &str| -> Result<bool, Box<Diagnostic>> {
        Regex::matches_start(pattern, text)
            .map_err(|cause| error!(Config, "in the option `mine_get`: {cause}"))
    };
    let mut patterns = Vec::new();
    for (ids, allowed) in option.as_map().into_iter().flat_map(|option| option.iter()) {
        let end = if inputs.release().matches_whole_ids_in_mine_get() { r"\Z" } else { "" };
        if matches(&format!("(?:{ids}){end}"), inputs.recorded_id())? {
            patterns.extend(allowed.as_list().unwrap_or_default().iter().map(Value::to_string));
        }
    }
    let mut permitted = Vec::new();
    for function in functions {
        if patterns
            .iter()
            .map(|pattern| matches(pattern, &function))
            .process_results(|mut all| all.contains(&true))?
        {
            permitted.push(function);
        }
    }
    Ok(permitted)
}
