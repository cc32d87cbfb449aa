//! The `for` statement and its `loop` variable.
//!
//! Items are fetched one at a time, as in Jinja2, so a loop sees changes to its list and reads a generator only as
//! far as it must. Attributes such as `loop.last` and `loop.length` fetch ahead when they are read.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::ast::{Expr, For, Stmt, StmtKind};
use super::execute::Flow;
use super::precheck::Precheck;
use super::python::scan::Scan;
use super::python::{Args, Iter, Obj, Object, Result, budget, compare, error, fail};
use super::{Frame, Output};

/// A loop whose condition accepts most items stops checking them in advance.
const MAX_FUTILE_PRECHECKS: usize = 16;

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
            items: RefCell::new(Items::of(iterable)?),
            prechecks_left: Cell::new(MAX_FUTILE_PRECHECKS),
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
        drop(state.items.replace(Items::Other(Box::new(std::iter::empty()))));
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
        let only_if = state.items.borrow().can_skip().then(|| only_if(&state.definition)).flatten();
        let mut iteration = self.inner();
        while let Some(item) = state.advance()? {
            iteration.reset();
            iteration.assign(&state.definition.target, item)?;
            if state.definition.has_loop_variable {
                iteration.scope.set("loop", Obj::Object(state.clone()));
            }
            match iteration.execute(&state.definition.body, output)? {
                Flow::Next => finished_an_iteration = true,
                Flow::Continue => {}
                Flow::Break => break,
            }
            if let Some((condition, blanks)) = &only_if {
                let skipped = state.skip_rejected(condition, self)?;
                finished_an_iteration |= skipped > 0;
                budget::check_text(blanks.len().saturating_mul(skipped))?;
                output.write_text(&blanks.repeat(skipped), &self.run.file, condition.line)?;
            }
        }
        Ok(finished_an_iteration)
    }
}

/// If a loop's body is one `if` without an `else`, this gives its condition and the white space around it, which is all
/// that an iteration writes when the condition is false.
fn only_if(definition: &For) -> Option<(&Expr, String)> {
    if definition.condition.is_some() || definition.has_loop_variable {
        return None;
    }
    let is_blank = |statement: &&Stmt| statement.kind.as_text().is_some_and(|it| it.trim_ascii().is_empty());
    let statement = definition.body.iter().filter(|it| !is_blank(it)).exactly_one().ok()?;
    let StmtKind::If { branches, otherwise } = &statement.kind else { return None };
    let ([(condition, _)], []) = (&branches[..], &otherwise[..]) else { return None };
    Some((condition, definition.body.iter().filter_map(|statement| statement.kind.as_text()).collect()))
}

enum Items {
    Scan(Scan),
    Other(Iter),
}

impl Items {
    fn of(iterable: &Obj) -> Result<Self> {
        iterable.scan()?.map_or_else(|| iterable.iterate().map(Self::Other), |scan| Ok(Self::Scan(scan)))
    }

    fn next(&mut self) -> Result<Option<Obj>> {
        budget::spend(2)?;
        match self {
            Self::Scan(scan) => scan.next().transpose(),
            Self::Other(items) => items.next().transpose(),
        }
    }

    fn can_skip(&self) -> bool {
        matches!(self, Self::Scan(scan) if scan.can_skip())
    }
}

/// The state of a running loop, which is also the value of `loop`.
struct Loop {
    /// The frame that encloses the loop, or `None` once the loop has ended.
    frame: RefCell<Option<Frame>>,
    definition: Arc<For>,
    items: RefCell<Items>,
    /// Each precheck uses one up, and each item that it skips adds one.
    prechecks_left: Cell<usize>,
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
        let next = || self.items.borrow_mut().next();
        let Some(condition) = &self.definition.condition else { return next() };
        let frame = self.frame()?.inner();
        budget::descend(|| {
            while let Some(item) = next()? {
                frame.assign(&self.definition.target, item.clone())?;
                if frame.is_true(condition)? {
                    return Ok(Some(item));
                }
                self.skip_rejected(condition, &frame)?;
            }
            Ok(None)
        })
    }

    /// Skips the next items for which `condition` is false for certain, and gives how many those were.
    fn skip_rejected(&self, condition: &Expr, frame: &Frame) -> Result<usize> {
        if self.prechecks_left.get() == 0 || !self.items.borrow().can_skip() {
            return Ok(0);
        }
        // The items are taken out meanwhile, since the condition may read this loop under another name.
        let mut items = self.items.replace(Items::Other(Box::new(std::iter::empty())));
        let skipped = match (Precheck::of(condition, &self.definition.target, frame), &mut items) {
            (Some(precheck), Items::Scan(scan)) => scan.skip_shared_while(|item| precheck.rejects(item))?,
            _ => 0,
        };
        self.items.replace(items);
        self.prechecks_left.update(|left| left + skipped - 1);
        Ok(skipped)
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
        output.to_obj()
    }
}
