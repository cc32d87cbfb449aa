//! Runs statements by walking the syntax tree, and writes what they print to an [`Output`]. Loops, macros, imports
//! and inheritance have their own modules, which add methods to [`Frame`] as this one does.

use super::ast::{Expr, FilterCall, Stmt, StmtKind, Target};
use super::globals::Namespace;
use super::python::{Obj, Result, SeqKind, access, budget, fail, placeholder};
use super::{Frame, Output};

/// How a statement ended. `Break` and `Continue` are passed up to the enclosing loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Break,
    Continue,
}

impl Frame {
    /// Runs a template's outermost statements. Those after an `extends` still run, but their output is discarded.
    pub(super) fn execute_top_level(&self, body: &[Stmt], output: &mut Output) -> Result<()> {
        let mut discarded = Output::default();
        for statement in body.chunks(1) {
            let is_silent = self.run.inheritance.borrow().has_parent();
            self.execute(statement, if is_silent { &mut discarded } else { output })?;
        }
        Ok(())
    }

    pub(super) fn execute(&self, body: &[Stmt], output: &mut Output) -> Result<Flow> {
        for statement in body {
            let flow =
                budget::spend(1).and_then(|()| budget::with_stack(|| self.execute_one(statement, output)));
            match flow.map_err(self.locate_error(statement.line))? {
                Flow::Next => {}
                interrupted => return Ok(interrupted),
            }
        }
        Ok(Flow::Next)
    }

    /// Runs `body` and returns its output as a string.
    pub(super) fn capture(&self, body: &[Stmt]) -> Result<Obj> {
        let mut output = Output::default();
        budget::descend(|| self.execute(body, &mut output))?;
        output.to_obj()
    }

    fn execute_one(&self, statement: &Stmt, output: &mut Output) -> Result<Flow> {
        let file = &self.run.file;
        let line = statement.line;
        match &statement.kind {
            StmtKind::Text(text) => output.write_text(text, file, line)?,
            StmtKind::LongText(text) => output.write_long_text(text, file, line)?,
            StmtKind::Print(value) => output.write_value(&self.evaluate(value)?, file, line)?,
            StmtKind::Do(value) => drop(self.evaluate(value)?),
            StmtKind::If { branches, otherwise } => {
                return self.execute(self.first_true_branch(branches)?.unwrap_or(otherwise), output);
            }
            StmtKind::For(definition) => {
                let iterable = self.evaluate(&definition.iterable)?;
                let run = |output: &mut Output| self.run_loop(definition, &iterable, 0, output);
                // Only the `else` can end in a `break` or a `continue` that is meant for an enclosing loop.
                if !definition.otherwise.is_empty() {
                    return run(output);
                }
                self.run_or_repeat(definition, &iterable, output, |output| run(output).map(drop))?;
            }
            StmtKind::Break => return Ok(Flow::Break),
            StmtKind::Continue => return Ok(Flow::Continue),
            StmtKind::Set(target, value) => self.assign(target, self.evaluate(value)?)?,
            StmtKind::Capture { target, filters, body } => {
                match (self.capture_filtered(body, filters)?, target) {
                    (Ok(value), Some(target)) => self.assign(target, value)?,
                    (Ok(value), None) => output.write_value(&value, file, line)?,
                    (Err(interrupted), _) => return Ok(interrupted),
                }
            }
            StmtKind::With(bindings, body) => {
                let inner = self.inner();
                // The values are evaluated in the outer scope, so one binding does not see another.
                for (target, value) in bindings {
                    inner.assign(target, self.evaluate(value)?)?;
                }
                return inner.execute(body, output);
            }
            StmtKind::Macro(definition) => {
                self.scope.set(definition.name.clone(), self.define_macro(definition))
            }
            StmtKind::CallBlock { callee, args, caller } => {
                let callee = self.evaluate(callee)?;
                let mut args = self.arguments(args)?;
                args.named.push(("caller".into(), self.define_macro(caller)));
                output.write_value(&callee.call(args)?, file, line)?;
            }
            StmtKind::Include { template, ignore_missing, with_context } => {
                self.include(&self.evaluate(template)?, *ignore_missing, *with_context, output)?;
            }
            StmtKind::Import { template, with_context, imported } => {
                self.import(&self.evaluate(template)?, *with_context, imported)?
            }
            StmtKind::Extends(template) => self.extend(&self.evaluate(template)?)?,
            StmtKind::Block(block) => self.execute_block(block, output)?,
            StmtKind::Group(body) => return self.execute(body, output),
        }
        Ok(Flow::Next)
    }

    fn first_true_branch<'a>(&self, branches: &'a [(Expr, Vec<Stmt>)]) -> Result<Option<&'a Vec<Stmt>>> {
        for (condition, body) in branches {
            if self.is_true(condition)? {
                return Ok(Some(body));
            }
        }
        Ok(None)
    }

    /// Runs `body` and applies the filters to its output. The inner `Err` is a `break` or `continue` that left the
    /// body early.
    fn capture_filtered(&self, body: &[Stmt], filters: &[FilterCall]) -> Result<Result<Obj, Flow>> {
        let mut output = Output::default();
        let flow = self.inner().execute(body, &mut output)?;
        if flow != Flow::Next {
            return Ok(Err(flow));
        }
        let mut value = output.to_obj()?;
        for call in filters {
            value = self.apply_filter(call, value)?;
        }
        Ok(Ok(value))
    }

    pub(super) fn assign(&self, target: &Target, value: Obj) -> Result<()> {
        match target {
            Target::Name(name) => self.scope.set(name.clone(), value),
            Target::Namespace(name, attribute) => {
                match self.scope.get(name).as_ref().and_then(Obj::downcast::<Namespace>) {
                    Some(namespace) => namespace.set(attribute, value)?,
                    None => fail!(
                        "`set` with a dot needs a `namespace()`; for a dict, write `{{% do NAME.update(...) %}}`"
                    ),
                }
            }
            Target::Unpack(targets) if placeholder::is_placeholder(&value) => {
                for (at, target) in targets.iter().enumerate() {
                    budget::with_stack(|| self.assign(target, access::item(&value, &at.into())?))?;
                }
            }
            // A loop over a dict's items gets here for each one, so a tuple is not copied first.
            Target::Unpack(targets)
                if let Some(tuple) = value.as_seq(SeqKind::Tuple).filter(|it| it.len() == targets.len()) =>
            {
                for (target, item) in targets.iter().zip(tuple.items().iter()) {
                    budget::with_stack(|| self.assign(target, item.clone()))?;
                }
            }
            Target::Unpack(targets) => {
                let items = value.to_vec()?;
                if items.len() != targets.len() {
                    fail!("{} values cannot be unpacked into {} names", items.len(), targets.len());
                }
                for (target, item) in targets.iter().zip(items) {
                    budget::with_stack(|| self.assign(target, item))?;
                }
            }
        }
        Ok(())
    }
}
