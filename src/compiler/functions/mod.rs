//! `salt['module.function']`, a file for each module. To add one, add an arm to that file's `find`.
//!
//! A function that meets an option it lacks refuses with `needs_python`. Where there is Python, the
//! whole call then goes there, so it must not have had any effect yet.

mod cmd;
mod config;
pub mod cp;
mod data;
mod defaults;
mod environ;
pub mod file;
mod find;
mod grains;
mod hashutil;
pub mod http;
mod matching;
mod network;
mod pillar;
pub mod random;
pub(super) mod rng;
mod slsutil;
mod trivial;

use std::rc::Rc;

use super::inputs::Data;
use super::inputs::python::needs_python;
use super::render::bridge;
use super::render::context::Context;
use crate::config::catalog;
use crate::jinja::python::methods::in_call;
use crate::jinja::python::{Args, Error, Obj, Object, Result, budget, fail};
use crate::value::ErrorKind;

pub type Function = fn(&Context, Args) -> Result<Obj>;

pub(super) fn find(name: &str) -> Option<Function> {
    let (module, function) = name.split_once('.')?;
    match module {
        "cmd" => cmd::find(function),
        "config" => config::find(function),
        "cp" => cp::find(function),
        "defaults" => defaults::find(function),
        "environ" => environ::find(function),
        "file" => file::find(function),
        "grains" => grains::find(function),
        "hashutil" => hashutil::find(function),
        "http" => (function == "query").then_some(http::query),
        "match" => matching::find(function),
        "network" | "dnsutil" => network::find(name),
        "pillar" => pillar::find(function),
        "random" => random::find(function),
        "slsutil" => slsutil::find(function),
        _ => trivial::find(name),
    }
}

/// The error for a use of a native function that only Python can serve.
fn beyond_native(what: impl std::fmt::Display) -> Error {
    needs_python(what).into()
}

/// Refuses, as needing Python, the keywords other than `known`, unless they are off.
fn only_options(args: &mut Args, known: &[&str]) -> Result<()> {
    match args.take_all_but(known).iter().find(|(_, value)| !matches!(value, Obj::None | Obj::Bool(false))) {
        Some((name, _)) => Err(beyond_native(format!("the option `{name}`"))),
        None => Ok(()),
    }
}

/// The variable `salt`, or one module of it, as in `salt.grains`.
pub struct Salt {
    context: Rc<Context>,
    /// Empty, or the module's name and a dot.
    prefix: String,
}

impl Salt {
    pub fn new(context: Rc<Context>) -> Self {
        Self { context, prefix: String::new() }
    }

    fn function(&self, name: &str) -> Result<Option<Obj>> {
        let (name, context) = (format!("{}{name}", self.prefix), self.context.clone());
        let native = find(&name).or_else(|| context.inputs.view().function(&name));
        let native = native.filter(|_| !context.inputs.modules().defines("modules", &name));
        if self.is_hidden(&name) || native.is_none() && !(name.contains('.') && self.has(&name)?) {
            return Ok(None);
        }
        Ok(Some(Obj::function(move |args| {
            budget::check_meter()?;
            if name.starts_with("environ.") {
                context.inputs.refuse_under_review(&name)?;
            }
            if name.starts_with("cmd.") {
                cmd::check_injection(&context, &args).map_err(|error| in_call(&name, error))?;
            }
            let for_python = context.inputs.has_python().then(|| args.clone());
            match (native.map(|native| native(&context, args)), for_python) {
                (Some(Err(error)), Some(args)) if error.kind == ErrorKind::NeedsPython => {
                    bridge::call_function(&context, &name, args)
                }
                (Some(result), _) => result.map_err(|error| in_call(&name, error)),
                (None, args) => bridge::call_function(&context, &name, args.unwrap_or_default()),
            }
        })))
    }

    fn is_hidden(&self, name: &str) -> bool {
        self.context.inputs.settings().hides(name)
    }

    /// Whether Salt has a module or a `module.function`. Python is asked only where the list leaves doubt.
    fn has(&self, name: &str) -> Result<bool> {
        let (inputs, modules) = (&self.context.inputs, self.context.inputs.modules());
        let is_defined = modules.defines("modules", name) || modules.has_module("modules", name);
        let decides_itself =
            is_defined && modules.decides_whether_to_load(name.split('.').next().unwrap_or(name));
        if catalog::conditions(inputs.release(), name).any(str::is_empty) || is_defined && !decides_itself {
            return Ok(true);
        }
        if inputs.has_python() || is_defined {
            return bridge::why_absent(&self.context, name).map(|reason| reason.is_none());
        }
        let holds = |(grain, value)| {
            inputs.for_matching(Data::Grains, Some(grain)).is_some_and(|held| held.as_str() == Some(value))
        };
        Ok(catalog::conditions(inputs.release(), name)
            .filter_map(|condition| condition.split_once(':'))
            .any(holds))
    }

    fn missing(&self, name: &str) -> Obj {
        let kind = if name.contains('.') || !self.prefix.is_empty() { "function" } else { "module" };
        let hint = match bridge::why_absent(&self.context, &format!("{}{name}", self.prefix)) {
            Err(error) if error.kind == ErrorKind::NeedsPython => {
                " (one from an extension or `_modules` needs `python` under `pillard:`)".into()
            }
            Ok(Some(reason)) if !reason.is_empty() => format!(" ({reason})"),
            _ => String::new(),
        };
        Obj::undefined(format!("Salt has no {kind} `{}{name}`{hint}", self.prefix))
    }
}

impl Object for Salt {
    fn kind(&self) -> &'static str {
        "`salt`"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        Ok(Some(match name {
            _ if name.contains('.') || !self.prefix.is_empty() => {
                self.function(name)?.unwrap_or_else(|| self.missing(name))
            }
            "get" => Obj::function(move |args| {
                let ([name], [default]) = args.bind(["key"], ["default"])?;
                Ok(self.function(name.expect_str()?)?.or(default).unwrap_or_default())
            }),
            "keys" | "values" | "items" => {
                fail!(Unsupported, "pillard cannot list Salt's functions; ask for one, as in `'a.b' in salt`")
            }
            _ if self.is_hidden(name) || !self.has(name)? => self.missing(name),
            module => Obj::object(Self { context: self.context.clone(), prefix: format!("{module}.") }),
        }))
    }

    fn contains(self: Rc<Self>, name: &Obj) -> Result<bool> {
        Ok(self.function(name.expect_str()?)?.is_some())
    }
}
