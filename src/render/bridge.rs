//! A template's calls into Python, and the values that cross.

use std::rc::Rc;

use super::context::Context;
use super::python::budget::{self, Cyclic};
use super::python::{Args, Dict, Obj, Object, Result, SeqKind, fail};
use crate::inputs::Inputs;
use crate::inputs::python::{Request, wire};
use crate::value::{Text, Value};

/// `None` if the Salt that `python` runs has a module or a `module.function`, and else why it has not.
pub fn why_absent(context: &Context, name: &str) -> Result<Option<String>> {
    let what = &format!("`salt['{name}']`");
    let reason =
        context.inputs.ask_python(Request { what, operation: "why_absent", arguments: vec![name.into()] })?;
    Ok(reason.as_str().map(Into::into))
}

pub fn call_function(context: &Context, name: &str, args: Args) -> Result<Obj> {
    context.keep_changes()?;
    Bridge { inputs: context.inputs.clone(), what: format!("`salt['{name}']`").into() }
        .call(name.into(), args)
}

pub fn call_filter(context: &Context, name: &str, args: Args) -> Result<Obj> {
    let bridge = Bridge { inputs: context.inputs.clone(), what: format!("the filter `{name}`").into() };
    bridge.call(bridge.ask("filter", vec![name.into()])?, args)
}

#[derive(Clone)]
struct Bridge {
    inputs: Rc<Inputs>,
    /// The call that all this began with.
    what: Text,
}

impl Bridge {
    fn ask(&self, operation: &str, arguments: Vec<Value>) -> Result<Value> {
        Ok(self.inputs.ask_python(Request { what: &self.what, operation, arguments })?)
    }

    fn call(&self, function: Value, args: Args) -> Result<Obj> {
        let given: Vec<_> =
            args.positional.iter().chain(args.named.iter().map(|(_, value)| value)).cloned().collect();
        let sent = given.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let (positional, named) = sent.split_at(args.positional.len());
        let named =
            args.named.iter().zip(named).flat_map(|((name, _), value)| [name.as_str().into(), value.clone()]);
        let reply = self.ask(
            "call",
            vec![function, wire::tagged("list", positional.to_vec()), wire::tagged("dict", named)],
        )?;
        let Some((_, [result, afterwards])) = wire::untag(&reply) else {
            fail!("Python's answer is malformed")
        };
        let afterwards = wire::untag(afterwards).map_or(&[][..], |(_, items)| items);
        for ((argument, before), after) in given.iter().zip(&sent).zip(afterwards) {
            if !before.is_identical(after) {
                assign(argument, &self.decode(after)?)?;
            }
        }
        self.decode(result)
    }

    fn decode(&self, wired: &Value) -> Result<Obj> {
        let all = |items: &[Value]| items.iter().map(|item| self.decode(item)).collect::<Result<Vec<_>>>();
        match wire::untag(wired) {
            Some(("list", items)) => Obj::list(all(items)?),
            Some(("tuple", items)) => Obj::tuple(all(items)?),
            Some(("set", items)) => Obj::seq(SeqKind::Set, all(items)?),
            Some(("dict", items)) => Dict::from_pairs(
                all(items)?.as_chunks().0.iter().map(|[key, value]| (key.clone(), value.clone())),
            )
            .map(Obj::Dict),
            Some(("object", [_, _, Value::Str(text), ..])) => {
                Ok(Obj::object(Remote { bridge: self.clone(), handle: wired.clone(), text: text.clone() }))
            }
            _ => Obj::thaw(&wire::decode(wired)?),
        }
    }
}

fn encode(value: &Obj) -> Result<Value> {
    let tagged =
        |tag, items: Vec<Obj>| Ok(wire::tagged(tag, items.iter().map(encode).collect::<Result<Vec<_>>>()?));
    budget::spend(value.as_str().map_or(0, str::len) / 4)?;
    budget::descend(|| match (value, value.scalar(), value.downcast::<Remote>()) {
        (_, Some(scalar), _) => Ok(wire::encode(&scalar)),
        (.., Some(remote)) => Ok(remote.handle.clone()),
        (Obj::Dict(dict), ..) => {
            tagged("dict", dict.pairs()?.into_iter().flat_map(<[Obj; 2]>::from).collect())
        }
        (Obj::Seq(seq), ..) if seq.kind.family() == SeqKind::Tuple => tagged("tuple", value.to_vec()?),
        (Obj::Seq(seq), ..) if seq.kind == SeqKind::Set => tagged("set", value.to_vec()?),
        (Obj::Seq(_) | Obj::View(..), ..) => tagged("list", value.to_vec()?),
        _ => Err(value.unexpected("plain data to give to Python")),
    })
}

/// Repeats in the template's own list or dict what Python did to its copy.
fn assign(original: &Obj, changed: &Obj) -> Result<bool> {
    match (original, changed) {
        (Obj::Dict(dict), Obj::Dict(changed)) => {
            let mut pairs = changed.pairs()?;
            for (key, value) in &mut pairs {
                if let Some(held) = dict.get(key)?
                    && assign(&held, value)?
                {
                    *value = held;
                }
            }
            dict.clear();
            pairs.into_iter().try_for_each(|(key, value)| dict.insert(key, value)).map(|()| true)
        }
        (Obj::Seq(list), _) if original.is_list() && changed.is_list() => {
            let items = changed.to_vec()?;
            list.change(|held| *held = items.into()).map(|()| true)
        }
        _ => Ok(false),
    }
}

/// An object that stays in the worker, such as a date.
struct Remote {
    bridge: Bridge,
    handle: Value,
    text: Text,
}

impl Object for Remote {
    fn kind(&self) -> &'static str {
        "a Python object"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        let found = self.bridge.ask("attribute", vec![self.handle.clone(), name.into()])?;
        Ok(self.bridge.decode(&found)?.to_vec()?.pop())
    }

    fn call(self: Rc<Self>, args: Args) -> Result<Obj> {
        self.bridge.call(self.handle.clone(), args)
    }

    fn delegate(&self, kind: &str, name: &str, args: &dyn Fn() -> Args) -> Option<Result<Obj>> {
        Some(self.bridge.ask(kind, vec![name.into()]).and_then(|function| self.bridge.call(function, args())))
    }

    fn as_plain_data(&self) -> Option<Result<Obj>> {
        wire::untag(&self.handle)?.1.get(3).map(|plain| self.bridge.decode(plain))
    }

    fn text(&self) -> Result<Text> {
        Ok(self.text.clone())
    }
}
