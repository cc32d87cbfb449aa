//! Variables. A loop's turn, a macro's call and a `with` each get a scope inside the one around them.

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
    /// What a file imports, it does not pass on to those that import it.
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

    /// Like [`Scope::get`], but without the context.
    pub fn get_local(&self, name: &str) -> Option<Obj> {
        let mut own_scopes = self.chain().take_while_inclusive(|scope| !scope.is_top_level);
        own_scopes.find_map(|scope| scope.find(name).map(|variable| variable.value))
    }

    pub fn get(&self, name: &str) -> Option<Obj> {
        self.chain().find_map(|scope| scope.find(name).map(|variable| variable.value))
    }

    pub fn exported(&self, name: &str) -> Option<Obj> {
        self.find(name).filter(|variable| !variable.is_imported).map(|variable| variable.value)
    }

    pub fn set(&self, name: &str, value: Obj) {
        self.put(Variable { name: name.into(), value, is_imported: false });
    }

    pub fn set_imported(&self, name: &str, value: Obj) {
        self.put(Variable { name: name.into(), value, is_imported: true });
    }

    /// All the variables in sight, as they are now.
    pub fn flattened(&self) -> Rc<Self> {
        // A look-up takes the first of a name, which is the innermost.
        let variables: Vec<_> = self.chain().flat_map(|scope| scope.variables.borrow().clone()).collect();
        Rc::new(Self { variables: variables.into(), outer: None, is_top_level: false })
    }

    /// Breaks any cycle through this scope or one around it when the render ends.
    pub fn clear_at_end(self: &Rc<Self>) {
        std::iter::successors(Some(self), |scope| scope.outer.as_ref()).for_each(budget::clear_at_end);
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.outer.as_deref())
    }

    fn find(&self, name: &str) -> Option<Variable> {
        self.variables.borrow().iter().find(|variable| variable.name == name).cloned()
    }

    fn put(&self, variable: Variable) {
        let mut variables = self.variables.borrow_mut();
        match variables.iter_mut().find(|held| held.name == variable.name) {
            Some(held) => *held = variable,
            None => variables.push(variable),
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
        budget::with_stack(|| drop((self.variables.take(), self.outer.take())));
    }
}
