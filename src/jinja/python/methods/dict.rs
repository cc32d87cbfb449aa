//! The methods of Python's `dict`.

use std::rc::Rc;

use crate::jinja::python::budget::Cyclic;
use crate::jinja::python::{Args, Dict, Obj, Result, ViewKind, error, fail, placeholder, print};
use crate::value::Confidential;

type Method = fn(&Rc<Dict>, Args) -> Result<Obj>;

/// Whether a dict or an `OrderedDict` has a method of that name.
pub fn has_method(name: &str) -> bool {
    method(name).is_some() || name == "move_to_end"
}

pub(super) fn method(name: &str) -> Option<Method> {
    Some(match name {
        "keys" => |dict, args| args.none().map(|()| Obj::View(ViewKind::Keys, dict.clone())),
        "values" => |dict, args| args.none().map(|()| Obj::View(ViewKind::Values, dict.clone())),
        "items" => |dict, args| args.none().map(|()| Obj::View(ViewKind::Items, dict.clone())),
        "get" => |dict, args| {
            placeholder::call_or_derive("get", args, |args| {
                let ([key], [default]) = args.bind(["key"], ["default"])?;
                Ok(dict.get(&key)?.or(default).unwrap_or_default())
            })
        },
        "copy" => |dict, args| {
            args.none()?;
            dict.shallow_copy().map(Obj::Dict)
        },
        "fromkeys" => |_, args| from_keys(args),
        "update" => |dict, args| update(dict, args).map(|()| Obj::None),
        "setdefault" => {
            |dict, args| placeholder::call_or_derive("setdefault", args, |args| set_default(dict, args))
        }
        "pop" => |dict, args| {
            let ([key], [default]) = args.bind_keeping_none(["key"], ["default"])?;
            match dict.remove(&key)?.or(default) {
                Some(value) => Ok(value),
                None => fail!("the dict has no key {}; pass a default too", Confidential(print::repr(&key)?)),
            }
        },
        "popitem" => |dict, args| {
            args.none()?;
            let (key, value) = dict.remove_last()?.ok_or_else(|| error!("the dict is empty"))?;
            Obj::tuple(vec![key, value])
        },
        "clear" => |dict, args| {
            args.none()?;
            dict.clear();
            Ok(Obj::None)
        },
        _ => return None,
    })
}

fn set_default(dict: &Rc<Dict>, args: Args) -> Result<Obj> {
    let ([key], [default]) = args.bind(["key"], ["default"])?;
    if let Some(existing) = dict.get(&key)? {
        return Ok(existing);
    }
    let value = default.unwrap_or_default();
    dict.insert(key, value.clone())?;
    Ok(value)
}

/// Python's `dict.update`. Like `dict(...)`, it takes a dict or a sequence of pairs, and then keyword arguments.
pub fn update(dict: &Rc<Dict>, args: Args) -> Result<()> {
    let ([], [source]) = Args::of(args.positional).bind_keeping_none([], ["pairs"])?;
    let pairs = match &source {
        None => Vec::new(),
        Some(Obj::Dict(other)) => other.pairs()?,
        Some(unknown) if placeholder::is_placeholder(unknown) => {
            let earlier = dict.unknown_keys()?;
            let all = Obj::list(earlier.into_iter().chain([unknown.clone()]).collect())?;
            vec![(placeholder::UNKNOWN_KEYS.into(), all)]
        }
        Some(pairs) => pairs.defined()?.to_vec()?.iter().map(pair).collect::<Result<_>>()?,
    };
    let keywords = args.named.into_iter().map(|(name, value)| (Obj::Str(name), value));
    for (key, value) in pairs.into_iter().chain(keywords) {
        dict.insert(key, value)?;
    }
    Ok(())
}

fn pair(item: &Obj) -> Result<(Obj, Obj)> {
    let [key, value] =
        item.to_vec()?.try_into().map_err(|_| error!("each item must be a key and a value"))?;
    Ok((key, value))
}

pub fn from_keys(args: Args) -> Result<Obj> {
    let ([keys], [value]) = args.bind(["iterable"], ["value"])?;
    let value = value.unwrap_or_default();
    Dict::from_pairs(keys.to_vec()?.into_iter().map(|key| (key, value.clone()))).map(Obj::Dict)
}
