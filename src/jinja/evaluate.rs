//! Evaluates expressions by walking the syntax tree. Each expression spends a step of the render's budget, and gives
//! its line to any error that has none yet.

use std::cmp::Ordering;

use super::ast::{CallArgs, Comparison, Expr, ExprKind, FilterCall};
use super::python::methods::in_call;
use super::python::{Args, Dict, Error, Obj, Result, access, budget, compare, operators, placeholder, print};
use super::{Frame, filters, globals, predicates};
use crate::value::ConfidentialName;
use crate::value::python::Repr;

impl Frame {
    pub(super) fn evaluate(&self, expression: &Expr) -> Result<Obj> {
        budget::spend(1).map_err(self.locate_error(expression.line))?;
        budget::with_stack(|| self.evaluate_kind(&expression.kind))
            .map(placeholder::recognize)
            .map_err(self.locate_error(expression.line))
    }

    pub(super) fn is_true(&self, condition: &Expr) -> Result<bool> {
        self.evaluate(condition)?.is_truthy().map_err(self.locate_error(condition.line))
    }

    fn evaluate_kind(&self, kind: &ExprKind) -> Result<Obj> {
        match kind {
            ExprKind::Constant(value) => Ok(Obj::thaw(value)),
            ExprKind::Name(name) => self.look_up(name),
            ExprKind::LocalName(name) => Ok(self.scope.get_local(name).unwrap_or_else(|| undefined(name))),
            ExprKind::List(items) => Obj::list(self.evaluate_all(items)?),
            ExprKind::Tuple(items) => Obj::tuple(self.evaluate_all(items)?),
            ExprKind::Dict(pairs) => {
                let pairs = pairs.iter().map(|(key, value)| Ok((self.evaluate(key)?, self.evaluate(value)?)));
                Dict::from_pairs(pairs.collect::<Result<Vec<_>>>()?).map(Obj::Dict)
            }
            ExprKind::Attribute(value, name) => access::attribute(&self.evaluate(value)?, name),
            ExprKind::Item(value, key) => access::subscript(
                &self.evaluate(value)?,
                &self.evaluate(key)?,
                matches!(*key.kind, ExprKind::Constant(_)),
            ),
            ExprKind::Slice(value, [start, stop, step]) => {
                let bound =
                    |bound: &Option<Expr>| bound.as_ref().map_or(Ok(Obj::None), |bound| self.evaluate(bound));
                access::slice(&self.evaluate(value)?, &[bound(start)?, bound(stop)?, bound(step)?])
            }
            ExprKind::Call(callee, args) => self
                .evaluate(callee)?
                .call(self.arguments(args)?)
                .map_err(|error| disclose_literal_arguments(error, args)),
            ExprKind::Filter(value, call) => self.apply_filter(call, self.evaluate(value)?),
            ExprKind::Test { value, name, predicate, args } => {
                let predicate = predicate.ok_or_else(|| predicates::missing(name))?;
                let value = self.evaluate(value)?;
                let args = self.arguments(args)?;
                if let Some(result) = value.delegate("test", name, &|| args.clone().after(value.clone())) {
                    return result;
                }
                if !matches!(name.as_str(), "defined" | "undefined" | "none" | "string" | "mapping") {
                    placeholder::require_known(&value)?;
                }
                predicate
                    .apply(&*self.run.loader.host, &value, args)
                    .map(Obj::Bool)
                    .map_err(|error| in_call(name, error))
            }
            ExprKind::Not(value) => Ok(Obj::Bool(!self.is_true(value)?)),
            ExprKind::Negative(value) => operators::negate(&self.evaluate(value)?),
            // Negating twice refuses what is not a number and turns a boolean into an integer, as Python's `+` does.
            ExprKind::Positive(value) => operators::negate(&operators::negate(&self.evaluate(value)?)?),
            ExprKind::Arithmetic(operator, a, b) => operator.apply(&self.evaluate(a)?, &self.evaluate(b)?),
            ExprKind::Concat(parts) => {
                let texts = self.evaluate_all(parts)?.iter().map(print::text).collect::<Result<Vec<_>>>()?;
                budget::check_text(texts.iter().map(|text| text.len()).sum())?;
                Obj::text(texts.concat())
            }
            ExprKind::Compare(first, rest) => self.compare(first, rest).map(Obj::Bool),
            ExprKind::And(a, b) => {
                let left = self.evaluate(a)?;
                if left.is_truthy()? { self.evaluate(b) } else { Ok(left) }
            }
            ExprKind::Or(a, b) => {
                let left = self.evaluate(a)?;
                if placeholder::is_placeholder(&left) {
                    let derived = self
                        .evaluate(b)
                        .and_then(|right| placeholder::of_call("or", &Args::of([left, right])));
                    return derived.map_err(|_| placeholder::value_unknown());
                }
                if left.is_truthy()? { Ok(left) } else { self.evaluate(b) }
            }
            ExprKind::Conditional { value, condition, otherwise } => {
                if self.is_true(condition)? {
                    return self.evaluate(value);
                }
                match otherwise {
                    Some(otherwise) => self.evaluate(otherwise),
                    // Jinja2 gives a plain `Undefined` here, even if the environment uses `StrictUndefined`.
                    None => Ok(Obj::lenient_undefined("an inline `if` was false and has no `else`")),
                }
            }
        }
    }

    fn evaluate_all(&self, expressions: &[Expr]) -> Result<Vec<Obj>> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    fn look_up(&self, name: &str) -> Result<Obj> {
        let found = match self.scope.get(name) {
            None if name == "self" => Some(self.blocks()),
            None => self.run.loader.host.late_variable(name)?.or_else(|| globals::find(name)),
            found => found,
        };
        Ok(found.unwrap_or_else(|| undefined(name)))
    }

    pub(super) fn apply_filter(&self, call: &FilterCall, value: Obj) -> Result<Obj> {
        let host = &self.run.loader.host;
        let filter = call.filter.ok_or_else(|| filters::missing(&call.name, &**host))?;
        filter.apply(&call.name, host, value, self.arguments(&call.args)?)
    }

    pub(super) fn arguments(&self, call_args: &CallArgs) -> Result<Args> {
        let mut args = Args::of(self.evaluate_all(&call_args.positional)?);
        if let Some(items) = &call_args.star_args {
            args.positional.extend(self.evaluate(items)?.to_vec()?);
        }
        for (name, value) in &call_args.named {
            args.named.push((name.clone(), self.evaluate(value)?));
        }
        if let Some(pairs) = &call_args.star_kwargs {
            for (name, value) in self.evaluate(pairs)?.expect_dict()?.pairs()? {
                args.named.push((name.expect_str()?.into(), value));
            }
        }
        Ok(args)
    }

    /// Evaluates a chain such as `a < b < c`. As in Python, it stops at the first comparison that is false.
    fn compare(&self, first: &Expr, rest: &[(Comparison, Expr)]) -> Result<bool> {
        let mut left = self.evaluate(first)?;
        for (comparison, right) in rest {
            let right = self.evaluate(right)?;
            if placeholder::are_in_use() {
                [&left, &right].into_iter().try_for_each(placeholder::require_known)?;
            }
            let is_ordered = |test: fn(Ordering) -> bool| {
                compare::order(&left, &right).map(|order| order.is_some_and(test))
            };
            let holds = match comparison {
                Comparison::Equal => compare::is_equal(&left, &right)?,
                Comparison::NotEqual => !compare::is_equal(&left, &right)?,
                Comparison::Less => is_ordered(Ordering::is_lt)?,
                Comparison::LessOrEqual => is_ordered(Ordering::is_le)?,
                Comparison::Greater => is_ordered(Ordering::is_gt)?,
                Comparison::GreaterOrEqual => is_ordered(Ordering::is_ge)?,
                Comparison::In => compare::contains(&right, &left)?,
                Comparison::NotIn => !compare::contains(&right, &left)?,
            };
            if !holds {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }
}

fn undefined(name: &str) -> Obj {
    Obj::undefined(format!("`{}` is undefined", ConfidentialName(name)))
}

/// Lets a failed call's error show the arguments that are literals in the template, such as the message of `raise`.
/// Other values stay hidden, because they may be secrets.
fn disclose_literal_arguments(mut error: Error, args: &CallArgs) -> Error {
    for argument in &args.positional {
        if let ExprKind::Constant(literal) = &*argument.kind {
            error.disclose(&literal.to_string());
            error.disclose(&Repr(literal).to_string());
        }
    }
    error
}
