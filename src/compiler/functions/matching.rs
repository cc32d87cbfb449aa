//! `salt['match.*']`

use itertools::Itertools;

use super::Function;
use super::data::{deep_copy, update};
use crate::compiler::matchers::{Target, TargetError};
use crate::compiler::render::context::Context;
use crate::jinja::python::{Args, Obj, Optional, Result, budget, error, fail, print};
use crate::value::Confidential;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "glob" => |context, args| matches(context, "glob", args),
        "pcre" => |context, args| matches(context, "pcre", args),
        "list" => |context, args| matches(context, "list", args),
        "compound" => |context, args| matches(context, "compound", args),
        "grain" => |context, args| matches(context, "grain", args),
        "grain_pcre" => |context, args| matches(context, "grain_pcre", args),
        "pillar" => |context, args| matches(context, "pillar", args),
        "pillar_pcre" => |context, args| matches(context, "pillar_pcre", args),
        "ipcidr" => |context, args| matches(context, "ipcidr", args),
        "filter_by" => filter_by,
        "search_by" => search_by,
        "ifelse" => if_else,
        _ => return None,
    })
}

fn matches(context: &Context, matcher: &str, args: Args) -> Result<Obj> {
    let (target, id, delimiter) = match matcher {
        "ipcidr" => (args.one("tgt")?, None, None),
        "glob" | "pcre" | "list" | "compound" => {
            args.bind(["tgt"], ["minion_id"]).map(|([target], [id])| (target, id, None))?
        }
        _ => args.bind(["tgt"], ["delimiter"]).map(|([target], [delimiter])| (target, None, delimiter))?,
    };
    let text = match target.defined()?.as_str() {
        Some(text) => text.to_owned(),
        None if target.is_list_or_tuple() && matches!(matcher, "list" | "compound") => {
            target.to_vec()?.iter().filter_map(Obj::as_str).join(if matcher == "list" { "," } else { " " })
        }
        None => return Ok(false.into()),
    };
    budget::spend(20 + text.len())?;
    let (inputs, delimiter) =
        (&context.inputs, Some(delimiter.str_or(":")?).filter(|delimiter| !delimiter.is_empty()));
    let target = match Target::with_delimiter(
        &text,
        matcher,
        delimiter.unwrap_or("\0"),
        &inputs.settings().nodegroups,
    ) {
        Err(TargetError::Unsupported(cause)) => fail!(Unsupported, "{cause}"),
        parsed => parsed.inspect_err(|cause| {
            inputs.warn(&format!("a `match.{matcher}` target matches nobody: {}", Confidential(cause)))
        }),
    };
    let Ok(target) = target else { return Ok(false.into()) };
    target.mistakes.iter().for_each(|mistake| {
        inputs.warn(&format!("a `match.{matcher}` target may match nobody: {}", Confidential(mistake)))
    });
    if matcher == "ipcidr" && !target.mistakes.is_empty() {
        return Obj::list(Vec::new());
    }
    if target.reads_pillar() {
        inputs.warn("`match.*` finds nothing in the pillar while it compiles, as in Salt; use `pillar.get`");
    }
    let id = match id {
        Some(id) if id.is_truthy()? => print::text(&id)?,
        _ if target.reads_id() => context.minion_id()?,
        _ => "".into(),
    };
    context.function_grains()?;
    Ok(target.matches_in_template(inputs, &id).unwrap_or(false).into())
}

/// A test of targets of one type, which takes `minion_id` as its second argument whatever that means.
fn tester<'a>(
    context: &'a Context,
    matcher: &'a Option<Obj>,
    id: Option<Obj>,
) -> Result<impl Fn(&Obj) -> Result<bool> + 'a> {
    let matcher = matcher.str_or("compound")?;
    let function = find(if matcher == "list_" { "list" } else { matcher }).filter(|_| matcher != "list");
    let function = function.ok_or_else(|| {
        error!("`tgt_type` names no matcher; use compound, glob, pcre, list_, grain or ipcidr")
    })?;
    let id = id.filter(|id| !matches!(id.is_truthy(), Ok(false)));
    Ok(move |target: &Obj| {
        function(context, Args::of([target.clone()].into_iter().chain(id.clone())))?.is_truthy()
    })
}

fn filter_by(context: &Context, args: Args) -> Result<Obj> {
    let ([table], [matcher, id, merge, joins_lists, default]) =
        args.bind(["lookup"], ["tgt_type", "minion_id", "merge", "merge_lists", "default"])?;
    let is_meant = tester(context, &matcher, id)?;
    for (target, entry) in table.expect_dict()?.pairs()? {
        match &merge {
            _ if !is_meant(&target)? => {}
            Some(merge) if merge.is_truthy()? && entry.is_none() => {
                return merge.expect_dict().cloned().map(Obj::Dict);
            }
            Some(merge) if merge.is_truthy()? => {
                return update(
                    entry.expect_dict()?,
                    deep_copy(merge)?.expect_dict()?,
                    joins_lists.flag_or(false)?,
                )
                .map(|()| entry);
            }
            _ => return Ok(entry),
        }
    }
    Ok(table.expect_dict()?.get(&default.unwrap_or("default".into()))?.unwrap_or_default())
}

fn search_by(context: &Context, args: Args) -> Result<Obj> {
    let ([table], [matcher, id]) = args.bind(["lookup"], ["tgt_type", "minion_id"])?;
    let (is_meant, mut names) = (tester(context, &matcher, id)?, Vec::new());
    for (name, targets) in table.expect_dict()?.pairs()? {
        for target in targets.to_vec()? {
            names.extend(is_meant(&target)?.then(|| name.clone()));
        }
    }
    if names.is_empty() { Ok(Obj::None) } else { Obj::list(names) }
}

/// Pairs of a target or a boolean and its value, and last the value for when none holds.
fn if_else(context: &Context, mut args: Args) -> Result<Obj> {
    // No id has a slash.
    const NOBODY: &str = "/";
    const OTHERWISE: &str = "//";
    let given = std::mem::take(&mut args.positional);
    let (pairs, [otherwise]) = given.as_chunks() else { fail!("it takes an odd number of arguments") };
    let target = |condition: &Obj| {
        if let Obj::Bool(holds) = condition {
            Obj::from(if *holds { "*" } else { NOBODY })
        } else {
            condition.clone()
        }
    };
    let rows = pairs
        .iter()
        .map(|[condition, value]| (target(condition), value.clone()))
        .chain([(OTHERWISE.into(), otherwise.clone())]);
    args.named.push(("default".into(), OTHERWISE.into()));
    filter_by(context, args.after(Obj::dict(rows.map(Ok))?))
}
