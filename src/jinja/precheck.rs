//! Tries a loop's condition on the items of imported data where they lie, so that those which it rejects are skipped.
//!
//! This is what makes `for name, host in hosts.items() if host.rack == me.rack` cheap on a map of all hosts. A
//! [`Precheck`] knows only the commonest conditions, and has no effects. Whenever it cannot tell, as where the
//! condition would fail, the item goes the ordinary way. So it never decides what a template gives.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use super::Frame;
use super::ast::{CallArgs, Comparison, Expr, ExprKind, Target};
use super::python::scan::{Reached, SharedItem, are_equal, is_dict_attribute, is_in};
use super::python::{Dict, Obj};
use crate::value::{Map, Text, Value};

/// A condition of more parts is not checked in advance. This bounds the recursion.
const MAX_PARTS: usize = 64;

/// A condition, for one stretch of items during which the template runs nothing else.
pub(super) struct Precheck<'a> {
    frame: &'a Frame,
    /// Whether each item is unpacked into a key and a value, which fails for anything but a pair.
    needs_pairs: bool,
    test: Test<'a>,
}

enum Test<'a> {
    IsTruthy(Operand<'a>),
    IsDefined(Operand<'a>),
    Equals(Operand<'a>, Operand<'a>),
    IsIn(Operand<'a>, Operand<'a>),
    /// `startswith` or `endswith`.
    HasAffix(Operand<'a>, Operand<'a>, fn(&str, &str) -> bool),
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
}

enum Operand<'a> {
    Constant(&'a Value),
    /// An expression that is the same for all items. It is evaluated when it is first reached, as it would be anyway.
    Outer(&'a Expr, OnceCell<Option<Value>>),
    /// A path of keys and indexes from a root.
    Path(Root<'a>, Vec<Value>),
    /// `dict.get(key, default)`, as the path to the key and the default.
    Get(Box<Self>, Box<Self>),
}

enum Root<'a> {
    Item,
    /// `hosts[name]`: a dict that is the same for all items, and the key in it.
    Entry(&'a Expr, OnceCell<Option<(Rc<Dict>, Arc<Map>)>>, Box<Operand<'a>>),
}

impl<'a> Precheck<'a> {
    /// `frame` encloses the loop, which assigns each item to `target`.
    pub fn of(condition: &'a Expr, target: &'a Target, frame: &'a Frame) -> Option<Self> {
        let needs_pairs = match target {
            Target::Name(_) => false,
            Target::Unpack(targets) if matches!(targets[..], [Target::Name(_), Target::Name(_)]) => true,
            _ => return None,
        };
        let test = Reader { target, parts_left: MAX_PARTS }.test(condition)?;
        Some(Self { frame, needs_pairs, test })
    }

    pub fn rejects(&self, item: SharedItem) -> bool {
        (!self.needs_pairs || matches!(item, SharedItem::Pair(..)))
            && self.outcome(&self.test, item) == Some(false)
    }

    fn outcome(&self, test: &Test, item: SharedItem) -> Option<bool> {
        match test {
            Test::IsTruthy(operand) => Some(self.value(operand, item)?.is_truthy()),
            Test::IsDefined(operand) => Some(matches!(self.reach(operand, item)?, Reached::Value(_))),
            Test::Equals(a, b) => are_equal(self.value(a, item)?, self.value(b, item)?),
            Test::IsIn(a, b) => is_in(self.value(a, item)?, self.value(b, item)?),
            Test::HasAffix(a, b, has) => {
                Some(has(self.value(a, item)?.as_str()?, self.value(b, item)?.as_str()?))
            }
            Test::Not(inner) => Some(!self.outcome(inner, item)?),
            Test::And(both) => Some(self.outcome(&both[0], item)? && self.outcome(&both[1], item)?),
            Test::Or(both) => Some(self.outcome(&both[0], item)? || self.outcome(&both[1], item)?),
        }
    }

    fn value<'v>(&self, operand: &'v Operand, item: SharedItem<'v>) -> Option<&'v Value> {
        if let Reached::Value(value) = self.reach(operand, item)? { Some(value) } else { None }
    }

    fn reach<'v>(&self, operand: &'v Operand, item: SharedItem<'v>) -> Option<Reached<'v>> {
        match operand {
            Operand::Constant(value) => Some(Reached::Value(value)),
            Operand::Outer(expression, value) => {
                value.get_or_init(|| self.evaluate(expression)?.to_comparable()).as_ref().map(Reached::Value)
            }
            Operand::Path(Root::Item, path) => item.follow(path),
            Operand::Path(Root::Entry(expression, dict, key), path) => {
                let (dict, map) = dict.get_or_init(|| self.shared_dict(expression)).as_ref()?;
                let index = map.index_of(self.value(key, item).filter(|key| key.as_str().is_some())?)?;
                let (_, value) = map.at(index).filter(|(_, value)| dict.is_unchanged_at(index, value))?;
                SharedItem::Value(value).follow(path)
            }
            Operand::Get(path, default) => {
                let (found, default) = (self.reach(path, item)?, self.value(default, item)?);
                Some(if let Reached::MissingKey = found { Reached::Value(default) } else { found })
            }
        }
    }

    fn shared_dict(&self, expression: &Expr) -> Option<(Rc<Dict>, Arc<Map>)> {
        // Asking a lazy dict for all its keys would make the render depend on them.
        let dict = self.evaluate(expression)?.expect_dict().ok().filter(|dict| !dict.is_partial())?.clone();
        Some((dict.clone(), dict.shared_keys().ok()??))
    }

    /// Of the objects that have a method `get`, only a dict's is known to have no effect.
    fn evaluate(&self, expression: &Expr) -> Option<Obj> {
        if let Some((dict, "get", _)) = method_call(expression) {
            self.frame.evaluate(dict).ok()?.expect_dict().ok()?;
        }
        self.frame.evaluate(expression).ok()
    }
}

/// Turns a condition into a [`Test`], or gives `None` if it is not of a known form.
struct Reader<'a> {
    target: &'a Target,
    parts_left: usize,
}

impl<'a> Reader<'a> {
    fn test(&mut self, condition: &'a Expr) -> Option<Test<'a>> {
        self.parts_left = self.parts_left.checked_sub(1)?;
        let not = |test| Test::Not(Box::new(test));
        Some(match (&*condition.kind, method_call(condition)) {
            (ExprKind::Not(inner), _) => not(self.test(inner)?),
            (ExprKind::And(a, b), _) => Test::And(Box::new([self.test(a)?, self.test(b)?])),
            (ExprKind::Or(a, b), _) => Test::Or(Box::new([self.test(a)?, self.test(b)?])),
            (ExprKind::Compare(a, rest), _) => {
                let [(comparison, b)] = &rest[..] else { return None };
                let (a, b) = (self.operand(a)?, self.operand(b)?);
                match comparison {
                    Comparison::Equal => Test::Equals(a, b),
                    Comparison::NotEqual => not(Test::Equals(a, b)),
                    Comparison::In => Test::IsIn(a, b),
                    Comparison::NotIn => not(Test::IsIn(a, b)),
                    _ => return None,
                }
            }
            (ExprKind::Test { value, name, args, .. }, _) => match (name.as_str(), positional(args)?) {
                ("defined", []) => Test::IsDefined(self.operand(value)?),
                ("undefined", []) => not(Test::IsDefined(self.operand(value)?)),
                _ => return None,
            },
            (_, Some((text, "startswith", [affix]))) => {
                Test::HasAffix(self.operand(text)?, self.operand(affix)?, |text, affix| {
                    text.starts_with(affix)
                })
            }
            (_, Some((text, "endswith", [affix]))) => {
                Test::HasAffix(self.operand(text)?, self.operand(affix)?, |text, affix| text.ends_with(affix))
            }
            _ => Test::IsTruthy(self.operand(condition)?),
        })
    }

    fn operand(&mut self, expression: &'a Expr) -> Option<Operand<'a>> {
        self.parts_left = self.parts_left.checked_sub(1)?;
        let is_outer = |parts: &[Expr]| parts.iter().all(|part| self.is_outer(part, MAX_PARTS));
        match (&*expression.kind, method_call(expression)) {
            (ExprKind::Constant(value), _) => Some(Operand::Constant(value)),
            (_, Some((dict, "get", arguments))) if self.is_outer(dict, MAX_PARTS) && is_outer(arguments) => {
                Some(Operand::Outer(expression, OnceCell::new()))
            }
            (_, Some((dict, "get", [key, default @ ..]))) => {
                // Unlike a subscript, `get` takes no index of a list.
                let key = constant(key).filter(|key| key.as_str().is_some())?;
                let default = match default {
                    [] => Operand::Constant(&Value::Null),
                    [default] => Operand::Constant(constant(default)?),
                    _ => return None,
                };
                Some(Operand::Get(Box::new(self.step(dict, key.clone())?), Box::new(default)))
            }
            _ if self.is_outer(expression, MAX_PARTS) => Some(Operand::Outer(expression, OnceCell::new())),
            (ExprKind::Name(name), _) => Some(Operand::Path(Root::Item, self.path_of(name)?)),
            (ExprKind::Attribute(value, name), _) => self.step(value, Value::Str(name.clone())),
            (ExprKind::Item(dict, key), _) if self.is_outer(dict, MAX_PARTS) => Some(Operand::Path(
                Root::Entry(dict, OnceCell::new(), Box::new(self.operand(key)?)),
                Vec::new(),
            )),
            (ExprKind::Item(value, key), _) => self.step(
                value,
                constant(key).filter(|key| matches!(key, Value::Str(_) | Value::Int(_)))?.clone(),
            ),
            _ => None,
        }
    }

    /// The path to `parent`, with one more step.
    fn step(&mut self, parent: &'a Expr, step: Value) -> Option<Operand<'a>> {
        let Operand::Path(root, mut path) = self.operand(parent)? else { return None };
        path.push(Some(step).filter(|step| !is_dict_attribute(step))?);
        Some(Operand::Path(root, path))
    }

    /// The path from an item to the loop's variable of that name.
    fn path_of(&self, name: &Text) -> Option<Vec<Value>> {
        match self.target {
            Target::Name(only) if only == name => Some(Vec::new()),
            Target::Unpack(targets) => {
                let at = targets.iter().rposition(|it| matches!(it, Target::Name(own) if own == name))?;
                Some(vec![Value::Int(at as i64)])
            }
            _ => None,
        }
    }

    /// Whether an expression has no effect, and reads none of the loop's variables.
    fn is_outer(&self, expression: &Expr, depth_left: usize) -> bool {
        let is_outer = |part: &Expr| depth_left > 0 && self.is_outer(part, depth_left - 1);
        match &*expression.kind {
            ExprKind::Constant(_) => true,
            ExprKind::Name(name) => name != "loop" && self.path_of(name).is_none(),
            ExprKind::Attribute(value, _) => is_outer(value),
            ExprKind::Item(value, key) => is_outer(value) && is_outer(key),
            ExprKind::List(parts) | ExprKind::Tuple(parts) | ExprKind::Concat(parts) => {
                parts.iter().all(is_outer)
            }
            _ => false,
        }
    }
}

fn constant(expression: &Expr) -> Option<&Value> {
    if let ExprKind::Constant(value) = &*expression.kind { Some(value) } else { None }
}

/// The receiver, the name and the arguments of a call such as `a.b(c)`.
fn method_call(expression: &Expr) -> Option<(&Expr, &str, &[Expr])> {
    let ExprKind::Call(callee, args) = &*expression.kind else { return None };
    let ExprKind::Attribute(receiver, name) = &*callee.kind else { return None };
    Some((receiver, name, positional(args)?))
}

/// The arguments, if all are positional.
fn positional(args: &CallArgs) -> Option<&[Expr]> {
    (args.named.is_empty() && args.star_args.is_none() && args.star_kwargs.is_none())
        .then_some(&args.positional)
}
