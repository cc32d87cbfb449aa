//! Salt's filters on dicts. Those named `*_dict_key_value` change their input in place, as they do in Salt.

use super::{Filter, query};
use crate::jinja::python::methods::dict::update;
use crate::jinja::python::set_order::{SetTable, arrange};
use crate::jinja::python::traverse::traverse_function;
use crate::jinja::python::{Args, Dict, Obj, Optional, Result, access, budget, compare, error, fail};

pub(super) fn find(name: &str) -> Option<Filter> {
    Some(match name {
        "traverse" => |value, args| traverse_function(args.after(value)),
        "json_query" => |value, args| query::search(args.one("expr")?.expect_str()?, &value),
        "set_dict_key_value" => |value, args| change_at_path(value, args, None),
        "update_dict_key_value" => |value, args| change_at_path(value, args, Some("update")),
        "append_dict_key_value" => |value, args| change_at_path(value, args, Some("append")),
        "extend_dict_key_value" => |value, args| change_at_path(value, args, Some("extend")),
        "compare_dicts" => compare_dicts,
        "to_entries" => |value, args| {
            args.none()?;
            let pairs = match &value {
                list if list.is_list() => (0..).map(Obj::Int).zip(list.to_vec()?).collect(),
                dict => dict.expect_dict()?.pairs()?,
            };
            Obj::collect(pairs.into_iter().map(|(key, value)| Obj::record([("key", key), ("value", value)])))
        },
        "from_entries" => |value, args| args.none().and_then(|()| from_entries(&value)),
        "json_encode_dict" | "json_decode_dict" => |value, args| {
            args.none()?;
            value.expect_dict()?;
            encode_strings(&value)
        },
        "json_encode_list" | "json_decode_list" => {
            |value, args| args.none().and_then(|()| encode_strings(&Obj::list(value.to_vec()?)?))
        }
        "mysql_to_dict" => |value, args| mysql_to_dict(&value, &args.one("key")?),
        _ => return None,
    })
}

/// Sets the value at a key path or, given a `method`, calls that on it. Missing dicts are made on the way.
fn change_at_path(root: Obj, args: Args, method: Option<&str>) -> Result<Obj> {
    let ([path, value], [delimiter, is_ordered]) =
        args.bind(["keys", "value"], ["delimiter", "ordered_dict"])?;
    let delimiter = delimiter.str_or(":")?;
    let is_ordered = is_ordered.flag_or(false)?;
    if delimiter.is_empty() {
        fail!("the delimiter is empty");
    }
    let new_dict = || {
        let dict = Dict::new();
        dict.is_ordered.set(is_ordered);
        dict
    };
    let mut steps: Vec<Obj> = path.expect_str()?.split(delimiter).map(Obj::from).collect();
    let last = steps.pop().unwrap_or_default();
    let mut parent = root.expect_dict()?.clone();
    for step in steps {
        let inner = if let Some(Obj::Dict(inner)) = parent.get(&step)? { inner } else { new_dict() };
        parent.insert(step, Obj::Dict(inner.clone()))?;
        parent = inner;
    }
    let Some(method) = method else {
        parent.insert(last, value)?;
        return Ok(root);
    };
    let existing = match parent.get(&last)?.filter(|existing| !existing.is_none()) {
        Some(existing) => existing,
        None if method == "update" => Obj::Dict(new_dict()),
        None => Obj::list(Vec::new())?,
    };
    parent.insert(last, existing.clone())?;
    let change = access::python_attribute(&existing, method)?
        .ok_or_else(|| error!("the last key holds {}, which cannot {method}", existing.kind()))?;
    change.call(Args::of([value]))?;
    Ok(root)
}

fn compare_dicts(old: Obj, args: Args) -> Result<Obj> {
    let new = args.one("new")?;
    let changes = Dict::new();
    let (old, new) = (old.expect_dict()?, new.expect_dict()?);
    let old_keys = Obj::Dict(old.clone()).to_vec()?;
    let new_keys = Obj::Dict(new.clone()).to_vec()?;
    let keys = compare::deduplicate([&new_keys[..], &old_keys].concat())?;
    // Salt loops over a set of both dicts' keys, so the result has the order of that set.
    for key in arrange(keys, [&new_keys, &old_keys], |[new, old]| {
        SetTable::default().with_keys(&new).copy().with_keys(&old)
    })? {
        let change = match (old.get(&key)?, new.get(&key)?) {
            (Some(old), Some(new)) if compare::is_equal(&old, &new)? => continue,
            (Some(old), None) => [("new", "".into()), ("old", old)],
            (old, new) => [("old", old.unwrap_or("".into())), ("new", new.unwrap_or_default())],
        };
        changes.insert(key, Obj::record(change)?)?;
    }
    Ok(Obj::Dict(changes))
}

fn from_entries(entries: &Obj) -> Result<Obj> {
    let dict = Dict::new();
    for entry in entries.to_vec()? {
        let fields = Dict::new();
        update(&fields, Args::of((!entry.is_none()).then_some(entry)))?;
        let fields = fields.pairs()?;
        let field = |name: &str| {
            let has_name =
                |(key, _): &&(Obj, Obj)| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case(name));
            fields.iter().rfind(has_name).map(|(_, value)| value.clone()).unwrap_or_default()
        };
        let key = if field("key").is_truthy()? { field("key") } else { field("name") };
        if key.is_truthy()? {
            dict.insert(key, field("value"))?;
        }
    }
    Ok(Obj::Dict(dict))
}

/// Returns a copy with every string encoded as bytes. Salt's `json_decode_*` filters do this too, despite their
/// names.
fn encode_strings(value: &Obj) -> Result<Obj> {
    match value {
        Obj::Str(text) | Obj::Markup(text) => Obj::bytes(text.as_bytes()),
        Obj::Dict(dict) => budget::descend(|| {
            Obj::dict(
                dict.pairs()?.iter().map(|(key, value)| Ok((encode_strings(key)?, encode_strings(value)?))),
            )
        }),
        _ if value.is_list_or_tuple() => {
            budget::descend(|| Obj::collect(value.to_vec()?.iter().map(encode_strings)))
        }
        _ => Ok(value.clone()),
    }
}

/// Parses the lines of a table as the `mysql` client prints it. Returns a dict of the rows, keyed by `column`.
fn mysql_to_dict(lines: &Obj, column: &Obj) -> Result<Obj> {
    let rows = Dict::new();
    let mut headers: Vec<String> = Vec::new();
    for line in lines.to_vec()? {
        if !line.is_truthy()? || line.expect_str()?.starts_with('+') {
            continue;
        }
        let cells: Vec<_> = line.expect_str()?.split('|').map(|cell| cell.trim().to_owned()).collect();
        if headers.len() < 2 {
            headers = cells;
            continue;
        }
        let cell = |at: usize| cells.get(at).ok_or_else(|| error!("a row has fewer cells than the header"));
        let row = Obj::dict((1..headers.len() - 1).map(|at| {
            Ok((headers[at].as_str().into(), super::numbers::to_num(&cell(at)?.as_str().into())?))
        }))?;
        rows.insert(
            row.expect_dict()?.get(column)?.ok_or_else(|| error!("the table has no such column"))?,
            row,
        )?;
    }
    Ok(Obj::Dict(rows))
}
