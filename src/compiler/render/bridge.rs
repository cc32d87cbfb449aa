//! Passes a template's calls to the Python worker, and converts the values in both directions.
//!
//! Lists and dicts are sent with labels. When one comes back changed, the template's own object is changed in place,
//! as it would be in Salt. An object that is not plain data, such as a date, stays in the worker, and the template
//! gets a [`PythonObject`] that forwards each use of it.

use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::context::TemplateContext;
use crate::compiler::inputs::Inputs;
use crate::compiler::inputs::python::{Request, wire};
use crate::jinja::python::budget::Cyclic;
use crate::jinja::python::{Args, Dict, Obj, Object, Result, SeqKind, budget, fail};
use crate::value::{Text, Value};

/// Why the worker's Salt lacks a module or a `module.function`, or `None` if it has it.
pub fn why_absent(context: &TemplateContext, name: &str) -> Result<Option<String>> {
    let what = &format!("`salt['{name}']`");
    let reason =
        context.inputs.ask_python(Request { what, operation: "why_absent", arguments: vec![name.into()] })?;
    Ok(reason.as_str().map(Into::into))
}

/// Calls `salt[name]` in Python, after passing on the template's changes so that Python sees them.
pub fn call_function(context: &TemplateContext, name: &str, args: Args) -> Result<Obj> {
    context.write_back_changes()?;
    Bridge { inputs: context.inputs.clone(), what: format!("`salt['{name}']`").into() }
        .call(name.into(), args)
}

pub fn call_filter(context: &TemplateContext, name: &str, args: Args) -> Result<Obj> {
    let bridge = Bridge { inputs: context.inputs.clone(), what: format!("the filter `{name}`").into() };
    bridge.call(bridge.ask("filter", vec![name.into()])?, args)
}

#[derive(Clone)]
struct Bridge {
    inputs: Rc<Inputs>,
    /// The name, for messages, of the function or filter that the template called.
    what: Text,
}

impl Bridge {
    fn ask(&self, operation: &str, arguments: Vec<Value>) -> Result<Value> {
        Ok(self.inputs.ask_python(Request { what: &self.what, operation, arguments })?)
    }

    fn call(&self, function: Value, args: Args) -> Result<Obj> {
        let mut exchange = Exchange::new(self);
        let positional = exchange.encode_all(&args.positional)?;
        let mut named = Vec::new();
        for (name, value) in &args.named {
            named.extend([name.as_str().into(), exchange.encode(value)?]);
        }
        let reply =
            self.ask("call", vec![function, wire::tagged("list", positional), wire::tagged("dict", named)])?;
        let Some((_, [result, arguments])) = wire::untag(&reply) else {
            fail!(PythonFailed, "Python's answer is malformed")
        };
        // Decoding the arguments applies Python's changes of them to the template's own lists and dicts.
        exchange.decode(arguments)?;
        exchange.decode(result)
    }

    fn decode(&self, encoded: &Value) -> Result<Obj> {
        Exchange::new(self).decode(encoded)
    }
}

/// The values of one request and its reply. A list or dict that goes to Python and comes back is the same object.
struct Exchange<'a> {
    bridge: &'a Bridge,
    /// The label of each list and dict that was sent, by its address.
    labels: HashMap<usize, usize>,
    /// Each list and dict by its label, and its content as Python was last known to have it.
    objects: HashMap<usize, (Obj, Value)>,
}

impl<'a> Exchange<'a> {
    fn new(bridge: &'a Bridge) -> Self {
        Self { bridge, labels: HashMap::default(), objects: HashMap::default() }
    }

    fn encode_all(&mut self, values: &[Obj]) -> Result<Vec<Value>> {
        values.iter().map(|value| self.encode(value)).collect()
    }

    fn encode(&mut self, value: &Obj) -> Result<Value> {
        budget::spend(value.as_str().map_or(0, str::len) / 4)?;
        if let Obj::Markup(text) = value {
            return Ok(wire::tagged("markup", [Value::Str(text.clone())]));
        }
        if let Some(scalar) = value.scalar() {
            return Ok(wire::encode(&scalar));
        }
        if let Some(object) = value.downcast::<PythonObject>() {
            return Ok(object.handle.clone());
        }
        let (tag, parts) = match value {
            Obj::Dict(dict) => {
                let tag = if dict.is_ordered.get() { "odict" } else { "dict" };
                (tag, dict.pairs()?.into_iter().flat_map(<[Obj; 2]>::from).collect())
            }
            Obj::Seq(seq) if seq.kind.family() == SeqKind::Tuple => ("tuple", value.to_vec()?),
            Obj::Seq(seq) if seq.kind == SeqKind::Set => ("set", value.to_vec()?),
            Obj::Seq(_) | Obj::View(..) => ("list", value.to_vec()?),
            _ => return Err(value.unexpected("plain data to give to Python")),
        };
        let parts = budget::descend(|| self.encode_all(&parts))?;
        let Some(address) = value.address().filter(|_| value.is_list() || matches!(value, Obj::Dict(_)))
        else {
            return Ok(wire::tagged(tag, parts));
        };
        let next_label = self.labels.len();
        let label = *self.labels.entry(address).or_insert(next_label);
        let encoded = wire::tagged(&format!("{tag} {label}"), parts);
        self.objects.insert(label, (value.clone(), encoded.clone()));
        Ok(encoded)
    }

    fn decode(&mut self, encoded: &Value) -> Result<Obj> {
        let Some(label) = wire::label(encoded) else { return self.decode_content(encoded) };
        let value = match self.objects.get(&label).cloned() {
            Some((known, before)) if before.is_identical(encoded) => return Ok(known),
            Some((known, _)) => {
                replace_content(&known, &self.decode_content(encoded)?)?;
                known
            }
            None => self.decode_content(encoded)?,
        };
        self.objects.insert(label, (value.clone(), encoded.clone()));
        Ok(value)
    }

    fn decode_content(&mut self, encoded: &Value) -> Result<Obj> {
        let mut decode_all =
            |items: &[Value]| items.iter().map(|item| self.decode(item)).collect::<Result<Vec<_>>>();
        match wire::untag(encoded) {
            Some(("list", items)) => Obj::list(decode_all(items)?),
            Some(("tuple", items)) => Obj::tuple(decode_all(items)?),
            Some(("set", items)) => Obj::seq(SeqKind::Set, decode_all(items)?),
            Some(("markup", [Value::Str(text)])) => Ok(Obj::Markup(text.clone())),
            Some((tag @ ("dict" | "odict"), items)) => {
                let dict = Dict::from_pairs(decode_all(items)?.into_iter().tuples())?;
                dict.is_ordered.set(tag == "odict");
                Ok(Obj::Dict(dict))
            }
            Some(("object", [_, _, Value::Str(text), ..])) => Ok(Obj::object(PythonObject {
                bridge: self.bridge.clone(),
                handle: encoded.clone(),
                text: text.clone(),
            })),
            _ => Ok(Obj::thaw(&wire::decode(encoded)?)),
        }
    }
}

/// Gives `original` the items of `changed` in place, so that every reference to it sees them.
fn replace_content(original: &Obj, changed: &Obj) -> Result<()> {
    match original {
        Obj::Dict(dict) => {
            dict.clear();
            for (key, value) in changed.expect_dict()?.pairs()? {
                dict.insert(key, value)?;
            }
            Ok(())
        }
        Obj::Seq(list) => {
            let items = changed.to_vec()?;
            list.change(|held| *held = items.into())
        }
        _ => fail!(PythonFailed, "Python's answer is malformed"),
    }
}

/// A handle to an object that stays in the worker, such as a date.
struct PythonObject {
    bridge: Bridge,
    handle: Value,
    text: Text,
}

impl Object for PythonObject {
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
