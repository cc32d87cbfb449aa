//! Parses the targets of assignments, and the parameters of macros.

use itertools::Itertools;

use super::{Parser, Result};
use crate::jinja::ast::{Expr, Target};
use crate::jinja::lexer::Token;
use crate::value::Text;

impl Parser<'_> {
    /// Parses a name, or a tuple of them to unpack into. `allows_namespace` also permits `ns.count`, as only `set`
    /// does.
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
            self.expect(")")?;
            return Ok(inner);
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

    /// Records that the target's names are assigned here. Call it after parsing the value, because Jinja2 looks at
    /// the value first, so that `set x = x` reads the outer `x`.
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
            let default = if self.take("=") { Some(self.expression()?) } else { None };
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
