//! Finds the variables that a loop may read from outside it.

use crate::jinja::ast::{CallArgs, Expr, ExprKind, FilterCall, For, Stmt, StmtKind, Target};
use crate::jinja::filters::AnyFilter;
use crate::jinja::python::budget;
use crate::value::Text;

const MAX_VARIABLES: usize = 64;

/// Gives `None` if more than variables could decide what the loop does, as with an `include` or a filter that reads a
/// file. A function or a macro has to come from a variable, and so is found when the variables are looked up.
pub(super) fn read_by(definition: &For) -> Option<Vec<Text>> {
    let mut finder = Finder::default();
    finder.of_loop(definition)?;
    // Two variables that were thawed from the same data may be one object or two, and the key does not say which.
    (!finder.sees_identity || finder.found.len() < 2).then_some(finder.found)
}

#[derive(Default)]
struct Finder {
    found: Vec<Text>,
    /// The variables of the enclosing loops, which hide any of the same name outside.
    bound: Vec<Text>,
    /// Whether the loop can tell one object from an equal one, as `sameas` and the anchors that YAML is given can.
    sees_identity: bool,
}

impl Finder {
    fn of_loop(&mut self, definition: &For) -> Option<()> {
        if definition.is_recursive || !is_made_of_names(&definition.target) {
            return None;
        }
        self.of_expression(&definition.iterable)?;
        let outer = self.bound.len();
        self.bound.extend(definition.target.names());
        self.of_expressions(&definition.condition)?;
        self.bound.extend(definition.has_loop_variable.then(|| "loop".into()));
        self.of_statements(&definition.body)?;
        self.bound.truncate(outer);
        self.of_statements(&definition.otherwise)
    }

    fn of_statements(&mut self, statements: &[Stmt]) -> Option<()> {
        statements.iter().try_for_each(|statement| budget::with_stack(|| self.of_statement(&statement.kind)))
    }

    fn of_statement(&mut self, statement: &StmtKind) -> Option<()> {
        match statement {
            StmtKind::Text(_) | StmtKind::LongText(_) | StmtKind::Break | StmtKind::Continue => Some(()),
            StmtKind::Print(value) | StmtKind::Do(value) => self.of_expression(value),
            StmtKind::Set(target, value) if is_made_of_names(target) => self.of_expression(value),
            StmtKind::For(definition) => self.of_loop(definition),
            StmtKind::If { branches, otherwise } => {
                for (condition, body) in branches {
                    self.of_expression(condition)?;
                    self.of_statements(body)?;
                }
                self.of_statements(otherwise)
            }
            _ => None,
        }
    }

    fn of_expressions<'a>(&mut self, expressions: impl IntoIterator<Item = &'a Expr>) -> Option<()> {
        expressions.into_iter().try_for_each(|expression| self.of_expression(expression))
    }

    fn of_expression(&mut self, expression: &Expr) -> Option<()> {
        if let ExprKind::Test { name, .. } | ExprKind::Filter(_, FilterCall { name, .. }) = &*expression.kind
        {
            self.sees_identity |= matches!(name.as_str(), "sameas" | "yaml" | "dict_to_sls_yaml_params");
        }
        budget::with_stack(|| match &*expression.kind {
            ExprKind::Constant(_) => Some(()),
            ExprKind::Name(name) => {
                if !self.bound.contains(name) && !self.found.contains(name) {
                    self.found.push(name.clone());
                }
                (self.found.len() <= MAX_VARIABLES).then_some(())
            }
            ExprKind::LocalName(_) => None,
            ExprKind::List(parts) | ExprKind::Tuple(parts) | ExprKind::Concat(parts) => {
                self.of_expressions(parts)
            }
            ExprKind::Dict(pairs) => self.of_expressions(pairs.iter().flat_map(|(key, value)| [key, value])),
            ExprKind::Attribute(value, _)
            | ExprKind::Not(value)
            | ExprKind::Negative(value)
            | ExprKind::Positive(value) => self.of_expression(value),
            ExprKind::Item(a, b)
            | ExprKind::Arithmetic(_, a, b)
            | ExprKind::And(a, b)
            | ExprKind::Or(a, b) => self.of_expressions([a, b]),
            ExprKind::Slice(value, bounds) => self.of_expressions(bounds.iter().flatten().chain([value])),
            ExprKind::Compare(first, rest) => {
                self.of_expressions(rest.iter().map(|(_, it)| it).chain([first]))
            }
            ExprKind::Conditional { value, condition, otherwise } => {
                self.of_expressions(otherwise.iter().chain([value, condition]))
            }
            ExprKind::Call(value, args)
            | ExprKind::Test { value, args, .. }
            | ExprKind::Filter(value, FilterCall { filter: Some(AnyFilter::Pure(_)), args, .. }) => {
                self.of_expressions(arguments(args).chain([value]))
            }
            ExprKind::Filter(..) => None,
        })
    }
}

fn arguments(args: &CallArgs) -> impl Iterator<Item = &Expr> {
    let named = args.named.iter().map(|(_, value)| value);
    args.positional.iter().chain(named).chain(&args.star_args).chain(&args.star_kwargs)
}

fn is_made_of_names(target: &Target) -> bool {
    match target {
        Target::Name(_) => true,
        Target::Unpack(targets) => budget::with_stack(|| targets.iter().all(is_made_of_names)),
        Target::Namespace(..) => false,
    }
}
