//! The functions `salt['match.*']`, which use the same matchers as top files. A target that is not valid gives false
//! and a warning here, where in a top file it would be an error.

use itertools::Itertools;

use super::Function;
use super::data::{deep_copy, update};
use crate::compiler::matchers::{Target, TargetError};
use crate::compiler::render::context::TemplateContext;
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

fn matches(context: &TemplateContext, matcher: &str, args: Args) -> Result<Obj> {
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
    let inputs = &context.inputs;
    // The matchers cannot split at an empty delimiter, so a NUL stands in for it.
    let delimiter = match delimiter.str_or(":")? {
        "" => "\0",
        delimiter => delimiter,
    };
    let target = match Target::with_delimiter(&text, matcher, delimiter, &inputs.settings().nodegroups) {
        Ok(target) => target,
        Err(TargetError::Unsupported(cause)) => fail!(Unsupported, "{cause}"),
        Err(cause) => {
            inputs.warn(&format!("a `match.{matcher}` target matches nobody: {}", Confidential(&cause)));
            return Ok(false.into());
        }
    };
    for mistake in &target.mistakes {
        inputs.warn(&format!("a `match.{matcher}` target may match nobody: {}", Confidential(mistake)));
    }
    // Salt's `ipcidr` matcher gives an empty list, and not false, for a target that is no address.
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
    // This writes back the template's changes to `grains`, so that the matcher sees them.
    context.function_grains()?;
    Ok(target.matches_in_template(inputs, &id).unwrap_or(false).into())
}

/// A function that tests a target with the matcher that `tgt_type` names. As in Salt, `minion_id` is passed as the
/// second argument, even to a matcher that takes it for a delimiter.
fn target_test<'a>(
    context: &'a TemplateContext,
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

fn filter_by(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([table], [matcher, id, merge, joins_lists, default]) =
        args.bind(["lookup"], ["tgt_type", "minion_id", "merge", "merge_lists", "default"])?;
    let is_match = target_test(context, &matcher, id)?;
    for (target, entry) in table.expect_dict()?.pairs()? {
        if !is_match(&target)? {
            continue;
        }
        if let Some(merge) = &merge
            && merge.is_truthy()?
        {
            if entry.is_none() {
                return merge.expect_dict().cloned().map(Obj::Dict);
            }
            update(entry.expect_dict()?, deep_copy(merge)?.expect_dict()?, joins_lists.flag_or(false)?)?;
        }
        return Ok(entry);
    }
    Ok(table.expect_dict()?.get(&default.unwrap_or("default".into()))?.unwrap_or_default())
}

fn search_by(context: &TemplateContext, args: Args) -> Result<Obj> {
    let ([table], [matcher, id]) = args.bind(["lookup"], ["tgt_type", "minion_id"])?;
    let is_match = target_test(context, &matcher, id)?;
    let mut names = Vec::new();
    for (name, targets) in table.expect_dict()?.pairs()? {
        for target in targets.to_vec()? {
            if is_match(&target)? {
                names.push(name.clone());
            }
        }
    }
    if names.is_empty() { Ok(Obj::None) } else { Obj::list(names) }
}

/// `match.ifelse` takes pairs of a condition and a value, and last the value for when no condition holds. A condition
/// is a target or a boolean. The pairs become a table for [`filter_by`].
fn if_else(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    // No id has a slash, so these two targets match no minion.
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
