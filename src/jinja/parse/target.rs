//! The names that a tag assigns to, and a macro's parameters.

use itertools::Itertools;

use super::{Parser, Result};
use crate::jinja::ast::{Expr, Target};
use crate::jinja::lexer::Token;
use crate::value::Text;

impl Parser<'_> {
    /// Only `set` `allows_namespace`, as in `ns.count`.
    pub(super) fn target(&mut self, allows_namespace: bool) -> Result<Target> {
        let first = self.single_target(allows_namespace)?;
        if !self.is_at(",") {
            return Ok(first);
        }
        let mut targets = vec![first];
        while self.take(",") && !self.is_at(")") && !self.is_at("in") {
            targets.push(self.single_target(allows_namespace)?);
        }
        Ok(Target::Unpack(targets))
    }

    fn single_target(&mut self, allows_namespace: bool) -> Result<Target> {
        if self.take("(") {
            let inner = self.nested(|parser| parser.target(false))?;
            return self.expect(")").map(|()| inner);
        }
        let name = self.assignable_name()?;
        if allows_namespace && self.take(".") {
            self.scopes.read(&name, self.at);
            return Ok(Target::Namespace(name, self.name()?));
        }
        Ok(Target::Name(name))
    }

    pub(super) fn assignable_name(&mut self) -> Result<Text> {
        if matches!(self.peek(), Token::Name("true" | "false" | "none" | "True" | "False" | "None")) {
            return Err(self.expected("a name to assign to"));
        }
        self.name()
    }

    /// Call it after the value is parsed, which Jinja2 reads first.
    pub(super) fn note_assignment(&mut self, target: &Target) -> Result<()> {
        for name in target.names() {
            self.scopes.assign(&name, self.at);
        }
        self.refuse_assigning_loop(target)
    }

    pub(super) fn refuse_assigning_loop(&self, target: &Target) -> Result<()> {
        if self.is_inside_for && target.names().iter().any(|name| name == "loop") {
            return Err(self.error("`loop` cannot be assigned in a loop; choose another name"));
        }
        Ok(())
    }

    pub(super) fn parameters(&mut self) -> Result<Vec<(Text, Option<Expr>)>> {
        self.expect("(")?;
        let mut parameters = Vec::new();
        while !self.take(")") {
            if !parameters.is_empty() {
                self.expect(",")?;
            }
            let name = self.assignable_name()?;
            let default = self.take("=").then(|| self.expression()).transpose()?;
            parameters.push((name, default));
        }
        if !parameters.is_sorted_by_key(|(_, default)| default.is_some()) {
            return Err(self.error("a parameter without a default follows one with a default; reorder them"));
        }
        if !parameters.iter().map(|(name, _)| name).all_unique() {
            return Err(self.error("two parameters have one name; rename one"));
        }
        Ok(parameters)
    }
}
