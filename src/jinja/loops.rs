//! The `for` statement and its `loop` variable.
//!
//! Items are fetched one at a time, as in Jinja2, so a loop sees changes to its list and reads a generator only as
//! far as it must. Attributes such as `loop.last` and `loop.length` fetch ahead when they are read.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::ast::For;
use super::execute::Flow;
use super::python::{Args, Iter, Obj, Object, Result, budget, compare, error, fail};
use super::{Frame, Output};

impl Frame {
    pub(super) fn run_loop(
        &self,
        definition: &Arc<For>,
        iterable: &Obj,
        depth: usize,
        output: &mut Output,
    ) -> Result<Flow> {
        let state = Rc::new(Loop {
            frame: RefCell::new(Some(self.clone())),
            definition: definition.clone(),
            items: RefCell::new(iterable.iterate()?),
            lookahead: RefCell::default(),
            iterations: Cell::new(0),
            recent: RefCell::default(),
            last_changed: RefCell::default(),
            depth,
        });
        let finished_an_iteration = self.run_iterations(&state, output);
        // A template can store `loop` in a value that the loop itself holds. Emptying the state breaks that reference
        // cycle.
        state.frame.take();
        state.lookahead.take();
        state.recent.take();
        state.last_changed.take();
        drop(state.items.replace(Box::new(std::iter::empty())));
        // As in Jinja2, `else` runs unless some iteration has reached the end of the body. One that ends in `break`
        // or `continue` does not count.
        if finished_an_iteration? {
            Ok(Flow::Next)
        } else {
            self.inner().execute(&definition.otherwise, output)
        }
    }

    /// Returns whether any iteration reached the end of the body.
    fn run_iterations(&self, state: &Rc<Loop>, output: &mut Output) -> Result<bool> {
        let mut finished_an_iteration = false;
        while let Some(item) = state.advance()? {
            let iteration = self.inner();
            iteration.assign(&state.definition.target, item)?;
            if state.definition.has_loop_variable {
                iteration.scope.set("loop", Obj::Object(state.clone()));
            }
            match iteration.execute(&state.definition.body, output)? {
                Flow::Next => finished_an_iteration = true,
                Flow::Continue => {}
                Flow::Break => break,
            }
        }
        Ok(finished_an_iteration)
    }
}

/// The state of a running loop, which is also the value of `loop`.
struct Loop {
    /// The frame that encloses the loop, or `None` once the loop has ended.
    frame: RefCell<Option<Frame>>,
    definition: Arc<For>,
    items: RefCell<Iter>,
    /// Items that were fetched early, for `loop.last` and the like.
    lookahead: RefCell<VecDeque<Obj>>,
    iterations: Cell<usize>,
    /// The previous item and the current one.
    recent: RefCell<[Option<Obj>; 2]>,
    /// The arguments of the last call of `loop.changed`.
    last_changed: RefCell<Option<Obj>>,
    depth: usize,
}

impl Loop {
    fn advance(&self) -> Result<Option<Obj>> {
        let prefetched = self.lookahead.borrow_mut().pop_front();
        let item = if prefetched.is_some() { prefetched } else { self.fetch()? };
        self.iterations.update(|iterations| iterations + 1);
        let [_, current] = self.recent.take();
        self.recent.replace([current, item.clone()]);
        Ok(item)
    }

    /// The next item that passes the loop's `if`.
    fn fetch(&self) -> Result<Option<Obj>> {
        loop {
            budget::spend(2)?;
            let Some(item) = self.items.borrow_mut().next().transpose()? else { return Ok(None) };
            let Some(condition) = &self.definition.condition else { return Ok(Some(item)) };
            let frame = self.frame()?.inner();
            frame.assign(&self.definition.target, item.clone())?;
            if budget::descend(|| frame.is_true(condition))? {
                return Ok(Some(item));
            }
        }
    }

    /// Returns how many items follow the current one. It fetches ahead only until it has `limit` of them.
    fn remaining(&self, limit: usize) -> Result<usize> {
        while self.lookahead.borrow().len() < limit
            && let Some(item) = self.fetch()?
        {
            self.lookahead.borrow_mut().push_back(item);
        }
        Ok(self.lookahead.borrow().len())
    }

    fn frame(&self) -> Result<Frame> {
        self.frame
            .borrow()
            .clone()
            .ok_or_else(|| error!("this loop has ended; store the value that you need from `loop` instead"))
    }

    fn changed(&self, args: Args) -> Result<Obj> {
        let value = Obj::tuple(args.all_positional()?)?;
        let last = self.last_changed.replace(Some(value.clone()));
        Ok(Obj::Bool(!last.map_or(Ok(false), |last| compare::is_equal(&last, &value))?))
    }
}

impl Object for Loop {
    fn kind(&self) -> &'static str {
        "`loop`"
    }

    fn attribute(self: Rc<Self>, name: &str) -> Result<Option<Obj>> {
        // This fails if the loop has ended.
        self.frame()?;
        let index = self.iterations.get().saturating_sub(1);
        Ok(Some(match name {
            "index0" => index.into(),
            "index" => (index + 1).into(),
            "first" => (index == 0).into(),
            "last" => (self.remaining(1)? == 0).into(),
            "length" => (index + 1 + self.remaining(usize::MAX)?).into(),
            "revindex0" => self.remaining(usize::MAX)?.into(),
            "revindex" => (self.remaining(usize::MAX)? + 1).into(),
            "depth0" => self.depth.into(),
            "depth" => (self.depth + 1).into(),
            "previtem" => return Ok(self.recent.borrow()[0].clone()),
            "nextitem" => return self.remaining(1).map(|_| self.lookahead.borrow().front().cloned()),
            "changed" => Obj::function(move |args| self.changed(args)),
            "cycle" => Obj::function(move |args| {
                let choices = args.all_positional()?;
                let at = index
                    .checked_rem(choices.len())
                    .ok_or_else(|| error!("`loop.cycle` needs values to cycle through"))?;
                Ok(choices[at].clone())
            }),
            _ => return Ok(None),
        }))
    }

    fn is_callable(&self) -> bool {
        true
    }

    fn call(self: Rc<Self>, args: Args) -> Result<Obj> {
        if !self.definition.is_recursive {
            fail!("`loop(...)` needs a recursive loop; add `recursive` to the `for` tag");
        }
        let iterable = args.one("iterable")?;
        let frame = self.frame()?;
        let mut output = Output::default();
        budget::descend(|| frame.run_loop(&self.definition, &iterable, self.depth + 1, &mut output))?;
        Obj::text(output.text)
    }
}
