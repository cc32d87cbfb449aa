//! Salt's look-up of a key path such as `a:b:0`, on a template's own values.

use super::{Args, Obj, Optional, Result, access, fail};
use crate::value::lookup;

/// Like [`lookup::find`], but returns the object itself and not a copy, so that a change to it shows in `root`.
pub fn traverse(root: &Obj, key: &Obj, delimiter: &str) -> Result<Option<Obj>> {
    let steps = match key.defined()?.as_str() {
        Some(_) if delimiter.is_empty() => fail!("the delimiter is empty"),
        Some(path) => path.split(delimiter).map(Obj::from).collect(),
        None if key.as_int().is_some() => vec![key.clone()],
        None => key.to_vec()?,
    };
    let mut found = root.clone();
    for name in steps {
        let Some(next) = step(found.defined()?, &name)? else { return Ok(None) };
        found = next;
    }
    Ok(Some(found))
}

/// [`traverse`], as a template calls it.
pub fn traverse_function(args: Args) -> Result<Obj> {
    let ([data, key], [default, delimiter]) = args.bind(["data", "key"], ["default", "delimiter"])?;
    Ok(traverse(&data, &key, delimiter.str_or(":")?)?.or(default).unwrap_or_default())
}

fn step(parent: &Obj, name: &Obj) -> Result<Option<Obj>> {
    if parent.is_list() {
        let key = name.as_str().map_or(name.clone(), |name| Obj::thaw(&lookup::list_key(name)));
        // In a list, Salt first looks for a dict that has the key, and only then uses the key as an index.
        for item in parent.to_vec()? {
            if let Obj::Dict(dict) = item
                && let Some(embedded) = dict.get(&key)?
            {
                return Ok(Some(embedded));
            }
        }
        return access::own_item(parent, &key);
    }
    match (access::own_item(parent, name)?, name.as_str().and_then(lookup::typed_key)) {
        (None, Some(typed)) if matches!(parent, Obj::Dict(_)) => access::own_item(parent, &Obj::thaw(&typed)),
        (found, _) => Ok(found),
    }
}
