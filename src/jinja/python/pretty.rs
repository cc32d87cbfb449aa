//! Python's `pprint`. A value is written on one line if it fits in 80 columns, and otherwise with one item on each
//! line.

use super::methods::text::lines;
use super::{Dict, Obj, Result, SeqKind, ViewKind, budget, compare, print};
use crate::value::python::is_space;

const WIDTH: usize = 80;

pub fn format(value: &Obj) -> Result<String> {
    let mut out = String::new();
    write(&mut out, &with_sorted_keys(value)?, 0, 0, true)?;
    Ok(out)
}

fn with_sorted_keys(value: &Obj) -> Result<Obj> {
    match value {
        Obj::Dict(dict) if !dict.is_ordered.get() => budget::descend(|| {
            // `pprint` orders keys of different types by the names of those types, which these ranks follow.
            let rank = |key: &Obj| match key {
                Obj::None => 0,
                Obj::Bytes(_) => 1,
                _ if key.as_float().is_some() => 2,
                _ => 3 + i64::from(key.as_str().is_none()),
            };
            let keys = compare::sorted(value.to_vec()?, false, |key| {
                Obj::tuple(vec![Obj::Int(rank(key)), key.clone()])
            })?;
            Obj::dict(
                keys.into_iter()
                    .map(|key| Ok((key.clone(), with_sorted_keys(&dict.get(&key)?.unwrap_or_default())?))),
            )
        }),
        Obj::Seq(seq) if value.is_list_or_tuple() => budget::descend(|| {
            Obj::seq(seq.kind, value.to_vec()?.iter().map(with_sorted_keys).collect::<Result<_>>()?)
        }),
        _ => Ok(value.clone()),
    }
}

/// Writes a value that starts at `column`. `reserved` is the width of the brackets and commas that will follow it on
/// its last line.
fn write(out: &mut String, value: &Obj, column: usize, reserved: usize, is_top: bool) -> Result<()> {
    let one_line = print::repr(value)?;
    budget::check_text(out.len())?;
    match value {
        _ if column + one_line.chars().count() + reserved <= WIDTH => out.push_str(&one_line),
        Obj::Dict(dict) if dict.is_ordered.get() && !dict.is_empty()? => {
            let pairs = Obj::View(ViewKind::Items, dict.clone()).to_vec()?;
            write_items(out, ["OrderedDict([", "])"], &pairs, column, reserved)?;
        }
        Obj::Dict(dict) if !dict.is_ordered.get() => write_dict(out, dict, column, reserved)?,
        Obj::Seq(seq) if seq.kind == SeqKind::List => {
            write_items(out, ["[", "]"], &value.to_vec()?, column, reserved)?
        }
        Obj::Seq(seq) if value.is_list_or_tuple() => {
            write_items(
                out,
                ["(", if seq.len() == 1 { ",)" } else { ")" }],
                &value.to_vec()?,
                column,
                reserved,
            )?;
        }
        Obj::Str(text) if !text.is_empty() => write_text(out, text, column, reserved, is_top)?,
        _ => out.push_str(&one_line),
    }
    Ok(())
}

fn separate(out: &mut String, at: usize, separator: &str, column: usize) {
    if at > 0 {
        out.extend([separator, "\n", &" ".repeat(column)]);
    }
}

fn write_items(
    out: &mut String,
    [open, close]: [&str; 2],
    items: &[Obj],
    column: usize,
    reserved: usize,
) -> Result<()> {
    out.push_str(open);
    for (at, item) in items.iter().enumerate() {
        separate(out, at, ",", column + open.len());
        let reserved = if at + 1 == items.len() { reserved + close.len() } else { 1 };
        budget::descend(|| write(out, item, column + open.len(), reserved, false))?;
    }
    out.push_str(close);
    Ok(())
}

fn write_dict(out: &mut String, dict: &Dict, column: usize, reserved: usize) -> Result<()> {
    let pairs = dict.pairs()?;
    out.push('{');
    for (at, (key, value)) in pairs.iter().enumerate() {
        separate(out, at, ",", column + 1);
        let key = print::repr(key)? + ": ";
        out.push_str(&key);
        let reserved = if at + 1 == pairs.len() { reserved + 1 } else { 1 };
        budget::descend(|| write(out, value, column + 1 + key.chars().count(), reserved, false))?;
    }
    out.push('}');
    Ok(())
}

/// Writes a long string as adjacent literals, split after whitespace. At the top level they get parentheses around
/// them.
fn write_text(out: &mut String, text: &str, column: usize, reserved: usize, is_top: bool) -> Result<()> {
    let column = column + usize::from(is_top);
    let reserved = reserved + usize::from(is_top);
    let mut pieces = Vec::new();
    let mut done = 0;
    for (_, line) in lines(text) {
        let mut start = 0;
        let mut end = 0;
        while end < line.len() {
            let next = line.len()
                - line[end..].trim_start_matches(|c| !is_space(c)).trim_start_matches(is_space).len();
            let taken = column + if done + next == text.len() { reserved } else { 0 };
            if taken + print::repr(&line[start..next].into())?.chars().count() > WIDTH && start < end {
                pieces.push(&line[start..end]);
                start = end;
            }
            end = next;
        }
        pieces.push(&line[start..]);
        done += line.len();
    }
    let has_brackets = is_top && pieces.len() > 1;
    if has_brackets {
        out.push('(');
    }
    for (at, piece) in pieces.into_iter().enumerate() {
        separate(out, at, "", column);
        out.push_str(&print::repr(&piece.into())?);
    }
    if has_brackets {
        out.push(')');
    }
    Ok(())
}
