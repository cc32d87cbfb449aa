//! The variables of a render, as a chain of scopes.
//!
//! Each iteration of a loop, each call of a macro and each `with` gets a new scope inside the enclosing one. An
//! assignment always goes to the innermost scope, which is why a `set` inside a loop is not seen after it.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::Itertools;

use super::python::budget::Cyclic;
use super::python::{Obj, budget};
use crate::value::Text;

#[derive(Default)]
pub struct Scope {
    variables: RefCell<Vec<Variable>>,
    outer: Option<Rc<Scope>>,
    /// Whether this is the outermost scope of a template or a block.
    is_top_level: bool,
}

#[derive(Clone)]
struct Variable {
    name: Text,
    value: Obj,
    /// In Jinja2, a template does not export the names that it has imported itself.
    is_imported: bool,
}

impl Scope {
    pub fn inner(self: &Rc<Self>) -> Rc<Self> {
        Rc::new(Self { variables: RefCell::default(), outer: Some(self.clone()), is_top_level: false })
    }

    /// The scope of a template or a block that runs with this one as its context.
    pub fn top_level(self: &Rc<Self>) -> Rc<Self> {
        Rc::new(Self { variables: RefCell::default(), outer: Some(self.clone()), is_top_level: true })
    }

    /// Replaces an inner scope with an empty one, which is the same allocation if nothing else holds it.
    pub fn reset(this: &mut Rc<Self>) {
        match &this.outer {
            Some(outer) if Rc::strong_count(this) > 1 => *this = outer.inner(),
            _ => this.variables.borrow_mut().clear(),
        }
    }

    /// Like [`Scope::get`], but stops at the top level of the current template or block, and so finds no global.
    pub fn get_local(&self, name: &str) -> Option<Obj> {
        self.chain().take_while_inclusive(|scope| !scope.is_top_level).find_map(|scope| scope.find(name))
    }

    pub fn get(&self, name: &str) -> Option<Obj> {
        self.chain().find_map(|scope| scope.find(name))
    }

    pub fn exported(&self, name: &str) -> Option<Obj> {
        let variables = self.variables.borrow();
        let variable = variables.iter().find(|variable| variable.name == name)?;
        (!variable.is_imported).then(|| variable.value.clone())
    }

    pub fn set(&self, name: impl Into<Text>, value: Obj) {
        self.put(name.into(), value, false);
    }

    pub fn set_imported(&self, name: &str, value: Obj) {
        self.put(name.into(), value, true);
    }

    /// Copies all the visible variables into one new scope, which later assignments do not affect.
    pub fn flattened(&self) -> Rc<Self> {
        // Shadowed variables are copied too. That does no harm, since a look-up finds the innermost first.
        let variables: Vec<_> = self.chain().flat_map(|scope| scope.variables.borrow().clone()).collect();
        Rc::new(Self { variables: variables.into(), outer: None, is_top_level: false })
    }

    /// Breaks any cycle through this scope or one around it when the render ends.
    pub fn clear_at_end(self: &Rc<Self>) {
        for scope in std::iter::successors(Some(self), |scope| scope.outer.as_ref()) {
            budget::clear_at_end(scope);
        }
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.outer.as_deref())
    }

    fn find(&self, name: &str) -> Option<Obj> {
        self.variables.borrow().iter().find(|variable| variable.name == name).map(|it| it.value.clone())
    }

    fn put(&self, name: Text, value: Obj, is_imported: bool) {
        let mut variables = self.variables.borrow_mut();
        match variables.iter_mut().find(|existing| existing.name == name) {
            Some(existing) => (existing.value, existing.is_imported) = (value, is_imported),
            None => variables.push(Variable { name, value, is_imported }),
        }
    }
}

impl Cyclic for Scope {
    fn clear(&self) {
        drop(self.variables.take());
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // Dropping recurses through the values and the outer scopes, which could overflow the stack.
        budget::with_stack(|| drop((self.variables.take(), self.outer.take())));
    }
}
