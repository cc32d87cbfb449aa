//! The variable `salt`, and the native implementations of `salt['module.function']`.
//!
//! Each of Salt's modules has a file here. To add a function, add an arm to that file's `find`. A function that is
//! not native, or that a custom module replaces, is called in Python.
//!
//! A native function need not cover every use. On an option that it lacks, it fails with [`python_required`]. If Python
//! is configured, the whole call is then repeated there, so the native function must not have had any effect yet.

mod cmd;
mod config;
pub mod cp;
pub mod data;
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
mod sdb;
mod slsutil;
mod trivial;

use std::rc::Rc;

use super::inputs::Data;
use super::inputs::python::needs_python;
use super::render::bridge;
use super::render::context::TemplateContext;
use crate::config::catalog;
use crate::jinja::python::methods::in_call;
use crate::jinja::python::{Args, Error, Obj, Object, Result, budget, fail, placeholder};
use crate::value::ErrorKind;

/// A native `salt['module.function']`.
pub type Function = fn(&TemplateContext, Args) -> Result<Obj>;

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
        "sdb" => (function == "get").then_some(sdb::get),
        "slsutil" => slsutil::find(function),
        _ => trivial::find(name),
    }
}

/// The error for a use of a native function that only Python can serve.
pub fn python_required(what: impl std::fmt::Display) -> Error {
    needs_python(what).into()
}

/// Removes the keyword arguments other than `known`, and fails as needing Python unless each is None or false.
fn require_native_options(args: &mut Args, known: &[&str]) -> Result<()> {
    match args.take_all_but(known).iter().find(|(_, value)| !matches!(value, Obj::None | Obj::Bool(false))) {
        Some((name, _)) => Err(python_required(format!("the option `{name}`"))),
        None => Ok(()),
    }
}

/// The variable `salt`, or one module of it, as in `salt.grains`.
pub struct Salt {
    context: Rc<TemplateContext>,
    /// This is empty for `salt` itself. For a module, it is the module's name and a dot.
    prefix: String,
}

impl Salt {
    pub fn new(context: Rc<TemplateContext>) -> Self {
        Self { context, prefix: String::new() }
    }

    /// The function as a callable object, or `None` if Salt has no such function or the configuration hides it.
    fn function(&self, name: &str) -> Result<Option<Obj>> {
        let name = format!("{}{name}", self.prefix);
        let context = self.context.clone();
        let of_sources = || context.inputs.view().functions().find(|(own, _)| *own == name).map(|it| it.1);
        let native = find(&name).or_else(of_sources);
        let native = native.filter(|_| !context.inputs.modules().defines("modules", &name));
        if self.is_hidden(&name) || native.is_none() && !(name.contains('.') && self.salt_has(&name)?) {
            return Ok(None);
        }
        Ok(Some(Obj::function(move |args| {
            budget::check_limits()?;
            if name.starts_with("environ.") {
                context.inputs.refuse_under_review(&name)?;
            }
            if name.starts_with("cmd.") {
                cmd::check_injection(&context, &args).map_err(|error| in_call(&name, error))?;
            }
            // The native function consumes the arguments, so a copy is kept in case Python has to take over.
            let python_args = context.inputs.has_python().then(|| args.clone());
            let call = |native: Function| match name.as_str() {
                // These change their first argument, which a placeholder for the result would not show.
                "defaults.merge" | "defaults.update" | "slsutil.update" => native(&context, args),
                _ => placeholder::call_or_derive(&name, args, |args| native(&context, args)),
            };
            match (native.map(call), python_args) {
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

    /// Whether Salt has a module or a `module.function`. Python is asked only if neither the catalog nor the text of
    /// the custom modules says for certain that it exists.
    fn salt_has(&self, name: &str) -> Result<bool> {
        let inputs = &self.context.inputs;
        let modules = inputs.modules();
        let is_defined = modules.defines("modules", name) || modules.has_module("modules", name);
        let has_virtual_condition =
            is_defined && modules.decides_whether_to_load(name.split('.').next().unwrap_or(name));
        let is_in_module =
            |function: &str| function.split_once('.').is_some_and(|(module, _)| module == name);
        if catalog::conditions(inputs.release(), name).any(str::is_empty)
            || inputs.view().functions().any(|(function, _)| is_in_module(function))
            || (is_defined && !has_virtual_condition)
        {
            return Ok(true);
        }
        if inputs.has_python() || is_defined {
            return bridge::why_absent(&self.context, name).map(|reason| reason.is_none());
        }
        let has_grain = |(grain, value)| {
            inputs.for_matching(Data::Grains, Some(grain)).is_some_and(|held| held.as_str() == Some(value))
        };
        Ok(catalog::conditions(inputs.release(), name)
            .filter_map(|condition| condition.split_once(':'))
            .any(has_grain))
    }

    /// The undefined value for a name that Salt lacks, which says why if the template uses it.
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
            _ if self.is_hidden(name) || !self.salt_has(name)? => self.missing(name),
            module => Obj::object(Self { context: self.context.clone(), prefix: format!("{module}.") }),
        }))
    }

    fn contains(self: Rc<Self>, name: &Obj) -> Result<bool> {
        Ok(self.function(name.expect_str()?)?.is_some())
    }
}
