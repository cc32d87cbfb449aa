//! The function `salt['file.find']`. Searching by name, type and depth is native, and any other test needs Python.

use super::file::expanded;
use super::{python_required, require_native_options};
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::{Args, Obj, Optional, Result, budget, compare};
use crate::pattern::path;
use crate::pattern::regex::{Flags, Regex};
use crate::tree::Kind;

const OPTIONS: [&str; 9] =
    ["path", "name", "iname", "regex", "iregex", "type", "mindepth", "maxdepth", "print"];

pub(super) fn find(context: &TemplateContext, mut args: Args) -> Result<Obj> {
    require_native_options(&mut args, &OPTIONS)?;
    if args.positional.iter().skip(1).any(|action| action.as_str() != Some("print")) {
        return Err(python_required("an action other than `print`"));
    }
    args.positional.truncate(1);
    let min_depth = args.take("mindepth").int_or(0)?;
    let max_depth = args.take("maxdepth").filter(|depth| !depth.is_none()).int_or(i64::MAX)?;
    // For an option with an empty value, Salt returns this message as the result and raises no error.
    if let Some((name, _)) = args.named.iter().find(|(_, value)| !matches!(value.is_truthy(), Ok(true))) {
        return Obj::text(format!("error: missing value for \"{name}\" option"));
    }
    let patterns = name_patterns(&mut args)?;
    let kinds = kinds(args.take("type"))?;
    let columns = args.take("print");
    let columns: Vec<_> =
        columns.str_or("path")?.split([',', ' ']).filter(|column| !column.is_empty()).collect();
    if columns.is_empty() || columns.iter().any(|column| !matches!(*column, "path" | "name")) {
        return Err(python_required("printing more than `path` and `name`"));
    }
    let mut candidates = Vec::new();
    for top in context.inputs.glob(&expanded(context, &args.one("path")?)?)? {
        if let Some(kind) = context.inputs.kind_of(&top)?
            && min_depth < 1
        {
            candidates.push((top.clone(), kind));
        }
        context.inputs.walk(&top, &mut |path, child, depth| {
            if (min_depth..=max_depth).contains(&(depth as i64)) {
                candidates.push((path.to_owned(), child.kind));
            }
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
        // Salt turns a glob here into a regular expression by rewriting only `.`, `?` and `*`.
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
        _ => Err(python_required("a `type` other than `f` and `d`")),
    };
    letters
        .map(|letters| letters.expect_str()?.chars().filter(|c| !matches!(c, ',' | ' ')).map(kind).collect())
        .transpose()
}
