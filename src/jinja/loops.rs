//! `for`, and the `loop` variable.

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
            ahead: RefCell::default(),
            turns: Cell::new(0),
            recent: RefCell::default(),
            last_changed: RefCell::default(),
            depth,
        });
        let finished_a_turn = self.run_turns(&state, output);
        // A template can store `loop` in a value that the loop itself holds.
        drop((state.frame.take(), state.ahead.take(), state.recent.take(), state.last_changed.take()));
        drop(state.items.replace(Box::new(std::iter::empty())));
        // As in Jinja2, a turn that ends in `break` or `continue` does not count against `else`.
        if finished_a_turn? { Ok(Flow::Next) } else { self.inner().execute(&definition.otherwise, output) }
    }

    fn run_turns(&self, state: &Rc<Loop>, output: &mut Output) -> Result<bool> {
        let mut finished_a_turn = false;
        while let Some(item) = state.advance()? {
            let turn = self.inner();
            turn.assign(&state.definition.target, item)?;
            if state.definition.has_loop_variable {
                turn.scope.set("loop", Obj::Object(state.clone()));
            }
            match turn.execute(&state.definition.body, output)? {
                Flow::Next => finished_a_turn = true,
                Flow::Continue => {}
                Flow::Break => break,
            }
        }
        Ok(finished_a_turn)
    }
}

struct Loop {
    /// Around the loop, until it ends.
    frame: RefCell<Option<Frame>>,
    definition: Arc<For>,
    items: RefCell<Iter>,
    /// Items that were fetched early, for `loop.last` and the like.
    ahead: RefCell<VecDeque<Obj>>,
    turns: Cell<usize>,
    /// The previous item and the current one.
    recent: RefCell<[Option<Obj>; 2]>,
    last_changed: RefCell<Option<Obj>>,
    depth: usize,
}

impl Loop {
    fn advance(&self) -> Result<Option<Obj>> {
        let early = self.ahead.borrow_mut().pop_front();
        let item = if early.is_some() { early } else { self.fetch()? };
        self.turns.update(|turns| turns + 1);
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

    /// How many turns follow this one, counting no further than `most`.
    fn turns_left(&self, most: usize) -> Result<usize> {
        while self.ahead.borrow().len() < most
            && let Some(item) = self.fetch()?
        {
            self.ahead.borrow_mut().push_back(item);
        }
        Ok(self.ahead.borrow().len())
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
        self.frame()?;
        let index = self.turns.get().saturating_sub(1);
        Ok(Some(match name {
            "index0" => index.into(),
            "index" => (index + 1).into(),
            "first" => (index == 0).into(),
            "last" => (self.turns_left(1)? == 0).into(),
            "length" => (index + 1 + self.turns_left(usize::MAX)?).into(),
            "revindex0" => self.turns_left(usize::MAX)?.into(),
            "revindex" => (self.turns_left(usize::MAX)? + 1).into(),
            "depth0" => self.depth.into(),
            "depth" => (self.depth + 1).into(),
            "previtem" => return Ok(self.recent.borrow()[0].clone()),
            "nextitem" => return self.turns_left(1).map(|_| self.ahead.borrow().front().cloned()),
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
        let (iterable, frame, mut output) = (args.one("iterable")?, self.frame()?, Output::default());
        budget::descend(|| frame.run_loop(&self.definition, &iterable, self.depth + 1, &mut output))?;
        Obj::text(output.text)
    }
}
