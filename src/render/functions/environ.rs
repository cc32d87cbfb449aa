//! `salt['environ.*']`: pillard's environment, which does not change while it runs.

use super::Function;
use crate::config::is_own_variable;
use crate::render::python::{Obj, Result, compare};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" => |_, args| {
            let ([name], [default]) = args.bind_keeping_none(["key"], ["default"])?;
            Ok(name.as_str().map_or(false.into(), |name| variable(name).or(default).unwrap_or("".into())))
        },
        "has_value" => |_, args| match args
            .bind(["key"], ["value"])
            .map(|([name], [wanted])| (name.as_str().and_then(variable), wanted))?
        {
            (Some(value), Some(wanted)) => compare::is_equal(&value, &wanted).map(Obj::Bool),
            (value, _) => Ok(value.is_some().into()),
        },
        "item" => |_, args| {
            let ([names], [default]) = args.bind_keeping_none(["keys"], ["default"])?;
            let names =
                if names.is_list() { names.to_vec()? } else { Vec::from_iter(names.as_str().map(Obj::from)) };
            let pair = |name: Obj| -> Result<_> {
                Ok((name.clone(), variable(name.expect_str()?).or(default.clone()).unwrap_or("".into())))
            };
            Obj::dict(names.into_iter().map(pair))
        },
        "items" => |_, args| {
            let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            args.none().and_then(|()| {
                Obj::dict(names.filter_map(|name| Some(Ok((name.as_str().into(), variable(&name)?)))))
            })
        },
        _ => return None,
    })
}

fn variable(name: &str) -> Option<Obj> {
    std::env::var_os(name).filter(|_| !is_own_variable(name)).map(|value| (*value.to_string_lossy()).into())
}
