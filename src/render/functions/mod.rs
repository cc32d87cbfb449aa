//! `salt['module.function']`, a file for each module. To add one, add an arm to that file's `find`.

mod data;
mod grains;
mod pillar;

use std::rc::Rc;

pub use self::data::traverse;
use super::context::Context;
use super::python::methods::in_call;
use super::python::{Args, Obj, Object, Result, error};

type Function = fn(&Context, Args) -> Result<Obj>;

fn find(name: &str) -> Option<Function> {
    match name.split_once('.')? {
        ("grains", function) => grains::find(function),
        ("pillar", function) => pillar::find(function),
        _ => None,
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

    /// Even asking whether a function exists is refused: "no" could quietly change the pillar.
    fn function(&self, name: &str) -> Result<Obj> {
        let name = format!("{}{name}", self.prefix);
        let function = find(&name).ok_or_else(|| {
            error!("pillard does not support `salt['{name}']`; compute the value another way")
        })?;
        let context = self.context.clone();
        Ok(Obj::function(move |args| function(&context, args).map_err(|error| in_call(&name, error))))
    }
}

impl Object for Salt {
    fn kind(&self) -> &'static str {
        "`salt`"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        Ok(Some(match name {
            _ if name.contains('.') || !self.prefix.is_empty() => self.function(name)?,
            "get" => {
                Obj::function(move |args| self.function(args.bind(["key"], ["default"])?.0[0].expect_str()?))
            }
            module => Obj::object(Self { context: self.context.clone(), prefix: format!("{module}.") }),
        }))
    }

    fn contains(self: Rc<Self>, name: &Obj) -> Result<bool> {
        self.function(name.expect_str()?).map(|_| true)
    }
}
