//! `salt['file.find']`, by name, type and depth.

use super::file::expanded;
use super::{beyond_native, only_options};
use crate::compiler::render::context::Context;
use crate::jinja::python::{Args, Obj, Optional, Result, budget, compare};
use crate::pattern::path;
use crate::pattern::regex::{Flags, Regex};
use crate::tree::Kind;

const OPTIONS: [&str; 9] =
    ["path", "name", "iname", "regex", "iregex", "type", "mindepth", "maxdepth", "print"];

pub(super) fn find(context: &Context, mut args: Args) -> Result<Obj> {
    only_options(&mut args, &OPTIONS)?;
    if args.positional.iter().skip(1).any(|action| action.as_str() != Some("print")) {
        return Err(beyond_native("an action other than `print`"));
    }
    args.positional.truncate(1);
    let (min_depth, max_depth) = (
        args.take("mindepth").int_or(0)?,
        args.take("maxdepth").filter(|depth| !depth.is_none()).int_or(i64::MAX)?,
    );
    // Salt gives these mistakes as its result.
    if let Some((name, _)) = args.named.iter().find(|(_, value)| !matches!(value.is_truthy(), Ok(true))) {
        return Obj::text(format!("error: missing value for \"{name}\" option"));
    }
    let (patterns, kinds, columns) =
        (name_patterns(&mut args)?, kinds(args.take("type"))?, args.take("print"));
    let columns: Vec<_> =
        columns.str_or("path")?.split([',', ' ']).filter(|column| !column.is_empty()).collect();
    if columns.is_empty() || columns.iter().any(|column| !matches!(*column, "path" | "name")) {
        return Err(beyond_native("printing more than `path` and `name`"));
    }
    let mut candidates = Vec::new();
    for top in context.inputs.glob(&expanded(context, &args.one("path")?)?)? {
        candidates
            .extend(context.inputs.kind_of(&top)?.filter(|_| min_depth < 1).map(|kind| (top.clone(), kind)));
        context.inputs.walk(&top, &mut |path, child, depth| {
            candidates.extend(
                (min_depth..=max_depth).contains(&(depth as i64)).then(|| (path.to_owned(), child.kind)),
            );
            Ok(!child.is_link && (depth as i64) < max_depth)
        })?;
    }
    let mut rows = Vec::new();
    for (path, _) in
        candidates.iter().filter(|(_, kind)| kinds.as_ref().is_none_or(|kinds| kinds.contains(kind)))
    {
        budget::spend(20)?;
        let name = path::split(path).1;
        if patterns
            .iter()
            .map(|pattern| pattern.search(name, 0))
            .collect::<Result<Option<Vec<_>>, _>>()?
            .is_some()
        {
            let cells: Vec<_> =
                columns.iter().map(|&column| if column == "name" { name } else { path }).collect();
            rows.push(if let [only] = cells[..] { Obj::text(only) } else { Obj::texts(cells) }?);
        }
    }
    Obj::list(compare::sorted(rows, false, |row| Ok(row.clone()))?)
}

fn name_patterns(args: &mut Args) -> Result<Vec<Regex>> {
    let mut patterns = Vec::new();
    for option in ["name", "iname", "regex", "iregex"] {
        let Some(given) = args.take(option) else { continue };
        // Salt's globs here are regular expressions with three signs rewritten.
        let pattern = match given.expect_str()? {
            glob if option.ends_with("name") => {
                glob.replace('.', r"\.").replace('?', ".?").replace('*', ".*") + "$"
            }
            regex => regex.to_owned(),
        };
        patterns.push(Regex::new(
            &pattern,
            Flags { ignore_case: option.starts_with('i'), anchored: true, ..Flags::default() },
        )?);
    }
    Ok(patterns)
}

fn kinds(letters: Option<Obj>) -> Result<Option<Vec<Kind>>> {
    let kind = |letter| match letter {
        'f' => Ok(Kind::File),
        'd' => Ok(Kind::Folder),
        _ => Err(beyond_native("a `type` other than `f` and `d`")),
    };
    letters
        .map(|letters| letters.expect_str()?.chars().filter(|c| !matches!(c, ',' | ' ')).map(kind).collect())
        .transpose()
}
