//! The functions `salt['environ.*']`. They read pillard's environment variables, which do not change while it runs,
//! so they do not make a pillar volatile.

use super::Function;
use crate::compiler::render::context::TemplateContext;
use crate::jinja::python::{Obj, Result, compare};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "get" => |context, args| {
            let ([name], [default]) = args.bind_keeping_none(["key"], ["default"])?;
            let Some(name) = name.as_str() else { return Ok(false.into()) };
            Ok(variable(context, name)?.or(default).unwrap_or("".into()))
        },
        "has_value" => |context, args| {
            let ([name], [wanted]) = args.bind(["key"], ["value"])?;
            let Some(name) = name.as_str() else { return Ok(false.into()) };
            match (variable(context, name)?, wanted) {
                (Some(value), Some(wanted)) => compare::is_equal(&value, &wanted).map(Obj::Bool),
                (value, _) => Ok(value.is_some().into()),
            }
        },
        "item" => |context, args| {
            let ([names], [default]) = args.bind_keeping_none(["keys"], ["default"])?;
            let names =
                if names.is_list() { names.to_vec()? } else { Vec::from_iter(names.as_str().map(Obj::from)) };
            let pair = |name: Obj| -> Result<_> {
                let value = variable(context, name.expect_str()?)?.or(default.clone());
                Ok((name, value.unwrap_or("".into())))
            };
            Obj::dict(names.into_iter().map(pair))
        },
        "items" => |context, args| {
            args.none()?;
            let variables = &context.inputs.process_environment()?.variables;
            Obj::record(variables.iter().map(|(name, value)| (name.as_str(), value.as_str().into())))
        },
        _ => return None,
    })
}

fn variable(context: &TemplateContext, name: &str) -> Result<Option<Obj>> {
    Ok(context.inputs.process_environment()?.variables.get(name).map(|value| value.as_str().into()))
}
