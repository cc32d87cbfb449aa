//! Parses expressions by recursive descent, with one method for each level of precedence, from the lowest to the
//! highest.

use super::{Parser, Result};
use crate::jinja::ast::{CallArgs, Comparison, Expr, ExprKind, FilterCall};
use crate::jinja::lexer::Token;
use crate::jinja::python::operators::Operator;
use crate::jinja::{filters, predicates};
use crate::value::{Diagnostic, ParseError, Text, Value};

type Rule<'s> = fn(&mut Parser<'s>) -> Result<Expr>;

const COMPARISONS: [(&[&str], Comparison); 8] = [
    (&["=="], Comparison::Equal),
    (&["!="], Comparison::NotEqual),
    (&["<"], Comparison::Less),
    (&["<="], Comparison::LessOrEqual),
    (&[">"], Comparison::Greater),
    (&[">="], Comparison::GreaterOrEqual),
    (&["in"], Comparison::In),
    (&["not", "in"], Comparison::NotIn),
];

fn expr_at(line: u32, kind: ExprKind) -> Expr {
    Expr { line, kind: Box::new(kind) }
}

impl<'s> Parser<'s> {
    /// Parses one `item`, or a tuple of them without parentheses, as in `a, b`.
    pub(super) fn bare_tuple(&mut self, item: Rule<'s>) -> Result<Expr> {
        let first = self.part(item)?;
        if !self.is_at(",") {
            return Ok(first);
        }
        let line = first.line;
        let mut items = vec![first];
        while self.take(",")
            && !matches!(self.peek(), Token::VariableEnd | Token::BlockEnd | Token::Symbol(")"))
        {
            items.push(self.part(item)?);
        }
        Ok(expr_at(line, ExprKind::Tuple(items)))
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.part(|parser| {
            let unknown_before = parser.unknown_names.len();
            let mut value = parser.disjunction()?;
            while parser.take("if") {
                parser.nest_left_operand()?;
                let condition = parser.nested(Self::disjunction)?;
                let otherwise =
                    if parser.take("else") { Some(parser.nested(Self::expression)?) } else { None };
                value = expr_at(value.line, ExprKind::Conditional { value, condition, otherwise });
                // In an inline `if`, as in the tag, Jinja2 reports an unknown filter or test only when it is reached.
                parser.unknown_names.truncate(unknown_before);
            }
            Ok(value)
        })
    }

    pub(super) fn disjunction(&mut self) -> Result<Expr> {
        self.left_associative(Self::conjunction, &[("or", ())], |(), a, b| ExprKind::Or(a, b))
    }

    fn conjunction(&mut self) -> Result<Expr> {
        self.left_associative(Self::negation, &[("and", ())], |(), a, b| ExprKind::And(a, b))
    }

    fn negation(&mut self) -> Result<Expr> {
        let line = self.line();
        if self.take("not") {
            Ok(expr_at(line, ExprKind::Not(self.nested(Self::negation)?)))
        } else {
            self.comparison()
        }
    }

    fn comparison(&mut self) -> Result<Expr> {
        let first = self.sum()?;
        let mut rest = Vec::new();
        while let Some((_, comparison)) = COMPARISONS.iter().find(|(words, _)| self.take_all(words)) {
            // The operands of `a < b < c` are all on one level.
            if rest.is_empty() {
                self.nest_left_operand()?;
            }
            rest.push((*comparison, self.nested(Self::sum)?));
        }
        Ok(if rest.is_empty() { first } else { expr_at(first.line, ExprKind::Compare(first, rest)) })
    }

    fn sum(&mut self) -> Result<Expr> {
        self.left_associative(
            Self::concatenation,
            &[("+", Operator::Add), ("-", Operator::Subtract)],
            ExprKind::Arithmetic,
        )
    }

    fn concatenation(&mut self) -> Result<Expr> {
        let first = self.product()?;
        if !self.is_at("~") {
            return Ok(first);
        }
        self.nest_left_operand()?;
        let line = first.line;
        let mut parts = vec![first];
        while self.take("~") {
            parts.push(self.nested(Self::product)?);
        }
        Ok(expr_at(line, ExprKind::Concat(parts)))
    }

    fn product(&mut self) -> Result<Expr> {
        let operators = [
            ("*", Operator::Multiply),
            ("/", Operator::Divide),
            ("//", Operator::FloorDivide),
            ("%", Operator::Modulo),
        ];
        self.left_associative(Self::power, &operators, ExprKind::Arithmetic)
    }

    /// Unlike Python's, Jinja's powers group from the left.
    fn power(&mut self) -> Result<Expr> {
        self.left_associative(Self::filtered, &[("**", Operator::Power)], ExprKind::Arithmetic)
    }

    /// Parses operands with left-associative `operators` between them. `join` makes the node for each operator.
    fn left_associative<T: Copy>(
        &mut self,
        operand: Rule<'s>,
        operators: &[(&str, T)],
        join: fn(T, Expr, Expr) -> ExprKind,
    ) -> Result<Expr> {
        let mut left = operand(self)?;
        while let Some((_, operator)) = operators.iter().find(|(word, _)| self.take(word)) {
            self.nest_left_operand()?;
            left = expr_at(left.line, join(*operator, left, self.nested(operand)?));
        }
        Ok(left)
    }

    fn filtered(&mut self) -> Result<Expr> {
        let mut value = self.signed()?;
        while matches!(self.peek(), Token::Symbol("|" | "(") | Token::Name("is")) {
            self.nest_left_operand()?;
            let line = self.line();
            value = if self.take("|") {
                expr_at(line, ExprKind::Filter(value, self.filter_call()?))
            } else if self.is_at("(") {
                expr_at(line, ExprKind::Call(value, self.arguments()?))
            } else {
                self.test(value)?
            };
        }
        Ok(value)
    }

    fn signed(&mut self) -> Result<Expr> {
        let line = self.line();
        let value = if self.take("-") {
            expr_at(line, ExprKind::Negative(self.nested(Self::signed)?))
        } else if self.take("+") {
            expr_at(line, ExprKind::Positive(self.nested(Self::signed)?))
        } else {
            self.primary()?
        };
        self.postfix(value)
    }

    fn postfix(&mut self, mut value: Expr) -> Result<Expr> {
        while matches!(self.peek(), Token::Symbol("(" | "[" | ".")) {
            self.nest_left_operand()?;
            let line = self.line();
            let kind = if self.is_at("(") {
                ExprKind::Call(value, self.arguments()?)
            } else if self.take("[") {
                self.nested(|parser| parser.subscript(value))?
            } else {
                self.attribute(value)?
            };
            value = expr_at(line, kind);
        }
        Ok(value)
    }

    /// Parses `.name`, or `.0`, which is an index.
    fn attribute(&mut self, value: Expr) -> Result<ExprKind> {
        let line = self.line();
        self.expect(".")?;
        let Token::Literal(index @ Value::Int(_)) = self.peek().clone() else {
            return Ok(ExprKind::Attribute(value, self.name()?));
        };
        self.advance();
        Ok(ExprKind::Item(value, expr_at(line, ExprKind::Constant(index))))
    }

    fn subscript(&mut self, value: Expr) -> Result<ExprKind> {
        let bound = |parser: &mut Self| {
            if parser.is_at(":") || parser.is_at("]") {
                return Ok(None);
            }
            parser.bare_tuple(Self::expression).map(Some)
        };
        let start = bound(self)?;
        let kind = match (self.take(":"), start) {
            (true, start) => ExprKind::Slice(
                value,
                [start, bound(self)?, if self.take(":") { bound(self)? } else { None }],
            ),
            (false, Some(key)) => ExprKind::Item(value, key),
            (false, None) => return Err(self.expected("a key or an index")),
        };
        self.expect("]")?;
        Ok(kind)
    }

    fn primary(&mut self) -> Result<Expr> {
        let line = self.line();
        let kind = match self.advance() {
            Token::Name("true" | "True") => ExprKind::Constant(Value::Bool(true)),
            Token::Name("false" | "False") => ExprKind::Constant(Value::Bool(false)),
            Token::Name("none" | "None") => ExprKind::Constant(Value::Null),
            Token::Name(name) => {
                self.special_names.varargs |= name == "varargs";
                self.special_names.kwargs |= name == "kwargs";
                self.special_names.caller |= name == "caller";
                self.needs_loop_variable |= name == "loop";
                self.scopes.read(name, self.at - 1);
                if self.early_reads.contains(&(self.at - 1)) {
                    ExprKind::LocalName(name.into())
                } else {
                    ExprKind::Name(name.into())
                }
            }
            Token::Literal(Value::Str(first)) => {
                // Adjacent strings are joined, as in Python.
                let mut joined = first.to_string();
                while let Token::Literal(Value::Str(more)) = self.peek() {
                    joined.push_str(more);
                    self.advance();
                }
                ExprKind::Constant(joined.as_str().into())
            }
            Token::Literal(number) => ExprKind::Constant(number),
            Token::Symbol("(") if self.take(")") => self.nested(|_| Ok(ExprKind::Tuple(Vec::new())))?,
            Token::Symbol("(") => {
                let inner = self.nested(|parser| parser.bare_tuple(Self::expression))?;
                self.expect(")")?;
                return Ok(inner);
            }
            Token::Symbol("[") => ExprKind::List(self.comma_separated("]", Self::expression)?),
            Token::Symbol("{") => ExprKind::Dict(self.comma_separated("}", |parser| {
                let key = parser.expression()?;
                parser.expect(":")?;
                Ok((key, parser.expression()?))
            })?),
            _ => {
                self.at -= 1;
                return Err(self.expected("a value"));
            }
        };
        Ok(expr_at(line, super::constants::fold(kind, self.nesting)))
    }

    fn arguments(&mut self) -> Result<CallArgs> {
        let mut args = CallArgs::default();
        self.expect("(")?;
        self.comma_separated(")", |parser| {
            let is_named = matches!(parser.peek(), Token::Name(_)) && parser.is_ahead(1, "=");
            if args.star_kwargs.is_none() && parser.take("**") {
                args.star_kwargs = Some(parser.expression()?);
            } else if args.star_kwargs.is_none() && args.star_args.is_none() && parser.take("*") {
                args.star_args = Some(parser.expression()?);
            } else if args.star_kwargs.is_none() && is_named {
                let name = parser.name()?;
                if args.named.iter().any(|(earlier, _)| *earlier == name) {
                    return Err(parser.error("an argument is given twice; remove one"));
                }
                parser.advance();
                args.named.push((name, parser.expression()?));
            } else if args.star_kwargs.is_none() && args.star_args.is_none() && args.named.is_empty() {
                args.positional.push(parser.expression()?);
            } else {
                return Err(parser.error("these arguments are out of order; put those without a name first"));
            }
            Ok(())
        })?;
        Ok(args)
    }

    pub(super) fn filter_call(&mut self) -> Result<FilterCall> {
        let name = self.dotted_name()?;
        let filter = filters::find_in_dialect(&name, self.host);
        if filter.is_none() {
            self.note_unknown(*filters::missing(&name, self.host));
        }
        Ok(FilterCall {
            name,
            filter,
            args: if self.is_at("(") { self.arguments()? } else { CallArgs::default() },
        })
    }

    fn test(&mut self, value: Expr) -> Result<Expr> {
        let line = self.line();
        self.expect("is")?;
        let is_negated = self.take("not");
        let name = self.dotted_name()?;
        let predicate = predicates::find(&name);
        if predicate.is_none() {
            self.note_unknown(*predicates::missing(&name));
        }
        let args = match self.peek() {
            Token::Symbol("(") => self.arguments()?,
            Token::Name("is") => return Err(self.error("tests cannot be chained; join them with `and`")),
            Token::Name("else" | "or" | "and") => CallArgs::default(),
            Token::Name(_) | Token::Literal(_) | Token::Symbol("[" | "{") => {
                let only = self.nested(|parser| {
                    let value = parser.primary()?;
                    parser.postfix(value)
                })?;
                CallArgs { positional: vec![only], ..CallArgs::default() }
            }
            _ => CallArgs::default(),
        };
        let test = expr_at(line, ExprKind::Test { value, name, predicate, args });
        Ok(if is_negated { expr_at(line, ExprKind::Not(test)) } else { test })
    }

    fn dotted_name(&mut self) -> Result<Text> {
        let mut name = self.name()?.to_string();
        while self.take(".") {
            name = name + "." + &self.name()?;
        }
        Ok(name.into())
    }

    /// Records an unknown filter or test, to be reported when the whole template has been parsed. Inside an `if` it
    /// is not recorded, and fails only if it is reached.
    fn note_unknown(&mut self, error: Diagnostic) {
        if !self.is_conditional {
            self.unknown_names.push(ParseError { line: self.line(), cause: error.cause, kind: error.kind });
        }
    }
}
