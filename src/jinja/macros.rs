//! Macros, and how a call's arguments bind to their parameters. The body of a `call` block is a macro too, named
//! `caller`.

use std::rc::Rc;
use std::sync::Arc;

use super::python::{Args, Dict, Obj, Object, Result, fail};
use super::{Frame, ast};
use crate::value::ConfidentialName;

impl Frame {
    pub(super) fn define_macro(&self, definition: &Arc<ast::Macro>) -> Obj {
        Obj::object(Macro { definition: definition.clone(), frame: self.captured() })
    }
}

struct Macro {
    definition: Arc<ast::Macro>,
    /// The frame in which the macro was defined. A call sees those variables with the values that they have at the
    /// time of the call.
    frame: Frame,
}

impl Object for Macro {
    fn kind(&self) -> &'static str {
        "a macro"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        let ast::Macro { parameters, uses, .. } = &*self.definition;
        Ok(Some(match name {
            "name" => Obj::Str(self.definition.name.clone()),
            "arguments" => Obj::tuple(parameters.iter().map(|(name, _)| Obj::Str(name.clone())).collect())?,
            "catch_varargs" => uses.varargs.into(),
            "catch_kwargs" => uses.kwargs.into(),
            "caller" => uses.caller.into(),
            _ => return Ok(None),
        }))
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(self: Rc<Self>, mut args: Args) -> Result<Obj> {
        let ast::Macro { name: macro_name, parameters, uses, body } = &*self.definition;
        let frame = self.frame.inner();
        let mut positional = std::mem::take(&mut args.positional).into_iter();
        let mut defaulted = Vec::new();
        for (name, default) in parameters {
            if let Some(value) = positional.next().or_else(|| args.take(name)) {
                frame.scope.set(name.clone(), value);
                continue;
            }
            let missing = Obj::undefined(format!("the macro `{macro_name}` was called without `{name}`"));
            frame.scope.set(name.clone(), missing);
            if let Some(default) = default {
                defaulted.push((name, default));
            }
        }
        // A default sees every parameter that was given, even a later one.
        for (name, default) in defaulted {
            frame.scope.set(name.clone(), frame.evaluate(default)?);
        }
        if uses.caller {
            let missing =
                || Obj::undefined(format!("the macro `{macro_name}` has no `caller` outside a `call` block"));
            frame.scope.set("caller", args.take("caller").unwrap_or_else(missing));
        }
        if uses.kwargs {
            let pairs = args.named.into_iter().map(|(name, value)| (Obj::Str(name), value));
            frame.scope.set("kwargs", Obj::Dict(Dict::from_pairs(pairs)?));
        } else if let Some((name, _)) = args.named.first() {
            fail!(
                "the macro `{macro_name}` takes no argument `{}`, or was given it twice",
                ConfidentialName(name)
            );
        }
        if uses.varargs {
            frame.scope.set("varargs", Obj::tuple(positional.collect())?);
        } else if positional.next().is_some() {
            fail!("the macro `{macro_name}` takes at most {} arguments", parameters.len());
        }
        frame.capture(body)
    }
}
