//! Template inheritance: `extends`, `block`, `super()` and `self`.
//!
//! `extends` only notes the parent. The rest of the child runs without printing, and then the parent runs. Each
//! `block` that is reached then renders the definition from the most derived template that has one.

use std::rc::Rc;
use std::sync::Arc;

use super::ast::{Block, Template};
use super::python::{Obj, Object, Result, budget, fail};
use super::scope::Scope;
use super::{Frame, Output, Run};
use crate::value::{FileName, Text};

const MAX_ANCESTORS: usize = 100;

pub struct Inheritance {
    /// The template being rendered, followed by its parent, its grandparent and so on.
    chain: Vec<Arc<Template>>,
    /// The template to run when the current one ends. `extends` sets it.
    parent: Option<Arc<Template>>,
}

impl Inheritance {
    pub fn of(template: &Arc<Template>) -> Self {
        Self { chain: vec![template.clone()], parent: None }
    }

    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    pub fn take_parent(&mut self) -> Option<Arc<Template>> {
        self.parent.take()
    }

    /// Finds a block's definition. Level 0 is the most derived, level 1 is the one that its `super()` renders, and so
    /// on.
    fn block(&self, name: &str, level: usize) -> Option<(Arc<Block>, Arc<FileName>)> {
        let in_template = |template: &Arc<Template>| {
            let block = template.blocks.iter().find(|block| block.name == name)?;
            Some((block.clone(), template.file.clone()))
        };
        self.chain.iter().filter_map(in_template).nth(level)
    }
}

impl Frame {
    pub(super) fn extend(&self, name: &Obj) -> Result<()> {
        let parent = self.run.loader.require(name.expect_str()?)?;
        let mut inheritance = self.run.inheritance.borrow_mut();
        if inheritance.has_parent() {
            fail!("a template can extend only one other; remove this `extends`");
        }
        if inheritance.chain.len() > MAX_ANCESTORS {
            fail!(
                LimitExceeded,
                "`extends` chains more than {MAX_ANCESTORS} deep; look for a template that extends itself"
            );
        }
        inheritance.chain.push(parent.clone());
        inheritance.parent = Some(parent);
        Ok(())
    }

    pub(super) fn execute_block(&self, block: &Block, output: &mut Output) -> Result<()> {
        if self.run.inheritance.borrow().has_parent() {
            return Ok(());
        }
        self.run_block(&block.name, 0, if block.is_scoped { &self.scope } else { &self.run.top }, output)
    }

    /// The variable `self`, whose attributes render blocks again.
    pub(super) fn blocks(&self) -> Obj {
        Obj::object(Blocks(self.captured()))
    }

    fn run_block(&self, name: &Text, level: usize, outer: &Rc<Scope>, output: &mut Output) -> Result<()> {
        let Some((block, file)) = self.run.inheritance.borrow().block(name, level) else {
            fail!("the block `{name}` overrides none; remove `super()`");
        };
        if block.is_required && level == 0 {
            fail!("the block `{name}` is required; define it in the template that extends this one");
        }
        let Run { loader, top, inheritance, .. } = &*self.run;
        let run = Run { loader: loader.clone(), file, top: top.clone(), inheritance: inheritance.clone() };
        let frame = Self { run: Rc::new(run), scope: outer.top_level() };
        frame.scope.set("super", self.block_function(name, level + 1, outer));
        budget::descend(|| frame.execute(&block.body, output)).map(drop)
    }

    fn block_function(&self, name: &Text, level: usize, outer: &Rc<Scope>) -> Obj {
        let frame = self.captured();
        let name = name.clone();
        let outer = outer.clone();
        Obj::function(move |args| {
            let mut output = Output::default();
            args.none()?;
            frame.run_block(&name, level, &outer, &mut output)?;
            output.to_obj()
        })
    }
}

/// The value of the variable `self`.
struct Blocks(Frame);

impl Object for Blocks {
    fn kind(&self) -> &'static str {
        "`self`"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        let exists = self.0.run.inheritance.borrow().block(name, 0).is_some();
        Ok(exists.then(|| self.0.block_function(&name.into(), 0, &self.0.run.top)))
    }
}
