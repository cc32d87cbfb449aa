//! Parses statements: text, `{{ ... }}`, Jinja2's tags, and Salt's `import_*`, `load_*` and `profile`.
//!
//! Several tags share one kind of statement. For example, a block `set`, `filter` and `load_yaml` all become
//! [`StmtKind::Capture`].

use std::mem::replace;
use std::sync::Arc;

use super::{Parser, Result};
use crate::jinja::ast::{
    Block, CallArgs, Expr, ExprKind, FilterCall, For, Imported, Macro, SpecialNames, Stmt, StmtKind,
};
use crate::jinja::filters;
use crate::jinja::lexer::Token;
use crate::value::python::is_space;
use crate::value::{ConfidentialName, ErrorKind, ParseError, Text, Value};

/// The name and line of a tag that has a body. They are needed for the error if it is never closed.
#[derive(Clone, Copy)]
pub(super) struct OpeningTag<'s> {
    tag: &'s str,
    line: u32,
}

impl<'s> Parser<'s> {
    /// Parses statements up to one of the tags in `ends`. Consumes that tag's name, and returns it with the
    /// statements.
    pub(super) fn statements(
        &mut self,
        opener: Option<OpeningTag>,
        ends: &[&str],
    ) -> Result<(Vec<Stmt>, &'s str)> {
        let unclosed = |opener: OpeningTag| {
            format!("`{}` on line {} needs its `{}`", opener.tag, opener.line, ends[ends.len() - 1])
        };
        let mut body = Vec::new();
        loop {
            let line = self.line();
            let kind = match (self.advance(), opener) {
                (Token::Text(text), _) => StmtKind::text(text),
                (Token::VariableStart, _) => {
                    let value = self.bare_tuple(Self::expression)?;
                    self.expect_token(&Token::VariableEnd, "the end of the expression")?;
                    StmtKind::Print(value)
                }
                (Token::BlockStart, _) => {
                    let &Token::Name(tag) = self.peek() else {
                        return Err(self.expected("the name of a tag"));
                    };
                    self.advance();
                    if ends.contains(&tag) {
                        return Ok((body, tag));
                    }
                    let Some(kind) = self.nested(|parser| parser.tag(OpeningTag { tag, line }))? else {
                        // A tag such as `endfor` or `else` that is out of place most likely means that an inner tag
                        // is still open.
                        let hint = opener
                            .filter(|_| tag.starts_with('e'))
                            .map_or_else(|| "check its spelling".into(), unclosed);
                        return Err(self.error(&format!(
                            "the tag `{}` is unknown or out of place; {hint}",
                            ConfidentialName(tag)
                        )));
                    };
                    self.expect_token(&Token::BlockEnd, "the end of the tag")?;
                    kind
                }
                (_, None) => return Ok((body, "")),
                (_, Some(opener)) => {
                    return Err(ParseError { line: opener.line, ..self.error(&unclosed(opener)) });
                }
            };
            body.push(Stmt { line, kind });
        }
    }

    /// Parses the rest of a tag whose name has been consumed. Returns `None` if no such tag can stand here.
    fn tag(&mut self, opener: OpeningTag<'s>) -> Result<Option<StmtKind>> {
        let is_conditional = match opener.tag {
            "if" => true,
            "for" | "macro" | "call" | "with" | "filter" | "block" => false,
            _ => self.is_conditional,
        };
        let was_conditional = replace(&mut self.is_conditional, is_conditional);
        let kind = match opener.tag {
            "if" => {
                self.scopes.open_if();
                let conditional = self.conditional(opener)?;
                self.scopes.close_if();
                conditional
            }
            "for" => self.for_loop(opener)?,
            "break" | "continue" if self.host.is_plain() => {
                return Err(
                    self.error("Salt has no `break` or `continue` in a stack's files; use `for ... if`")
                );
            }
            "break" if self.is_in_loop => StmtKind::Break,
            "continue" if self.is_in_loop => StmtKind::Continue,
            "set" => self.assignment(opener)?,
            "do" => StmtKind::Do(self.bare_tuple(Self::expression)?),
            "print" => self.print()?,
            "with" => self.with(opener)?,
            "filter" => {
                let filters = [self.filter_call()?].into_iter().chain(self.more_filters()?).collect();
                StmtKind::Capture { target: None, filters, body: self.scoped_body(opener, "endfilter")? }
            }
            "macro" => {
                let name = self.assignable_name()?;
                let definition = self.in_scope(Vec::new(), |parser| {
                    let parameters = parser.parameters()?;
                    parser.macro_body(opener, name, parameters, "endmacro")
                })?;
                self.scopes.assign(&definition.name, self.at);
                StmtKind::Macro(definition)
            }
            "call" => self.call_block(opener)?,
            "include" => {
                let template = self.expression()?;
                let ignore_missing = self.take_all(&["ignore", "missing"]);
                StmtKind::Include {
                    template,
                    ignore_missing,
                    with_context: self.context_modifier().unwrap_or(true),
                }
            }
            "import" | "import_yaml" | "import_json" | "import_text" => self.import(opener.tag)?,
            "from" => self.import_names()?,
            "extends" if !self.scopes.is_top_level() => {
                return Err(
                    self.error("`extends` cannot stand inside another tag than `if`; move it to the top")
                );
            }
            "extends" => StmtKind::Extends(self.expression()?),
            "block" => self.block(opener)?,
            "load_yaml" | "load_json" | "load_text" => {
                self.expect("as")?;
                let target = self.target(false)?;
                let body = self.scoped_body(opener, "endload")?;
                self.note_assignment(&target)?;
                StmtKind::Capture {
                    target: Some(target),
                    filters: vec![filter_without_arguments(opener.tag)],
                    body,
                }
            }
            "profile" => {
                self.expect("as")?;
                self.expression()?;
                StmtKind::Group(self.body(opener, "endprofile")?)
            }
            "autoescape" => match *self.expression()?.kind {
                ExprKind::Constant(Value::Bool(false)) => {
                    StmtKind::With(Vec::new(), self.scoped_body(opener, "endautoescape")?)
                }
                _ => {
                    return Err(ParseError {
                        line: opener.line,
                        cause: "pillard does not support `autoescape`; use `| e`".into(),
                        kind: ErrorKind::Unsupported,
                    });
                }
            },
            _ => return Ok(None),
        };
        self.is_conditional = was_conditional;
        Ok(Some(kind))
    }

    fn body(&mut self, opener: OpeningTag, end: &str) -> Result<Vec<Stmt>> {
        self.body_until(opener, &[end]).map(|(body, _)| body)
    }

    fn scoped_body(&mut self, opener: OpeningTag, end: &str) -> Result<Vec<Stmt>> {
        self.in_scope(Vec::new(), |parser| parser.body(opener, end))
    }

    fn body_until(&mut self, opener: OpeningTag, ends: &[&str]) -> Result<(Vec<Stmt>, &'s str)> {
        // Jinja2 allows a colon at the end of a tag that has a body, as in Python.
        self.take(":");
        self.expect_token(&Token::BlockEnd, "the end of the tag")?;
        self.statements(Some(opener), ends)
    }

    fn conditional(&mut self, opener: OpeningTag) -> Result<StmtKind> {
        let mut branches = Vec::new();
        loop {
            let condition = self.bare_tuple(Self::disjunction)?;
            let (body, end) = self.body_until(opener, &["elif", "else", "endif"])?;
            branches.push((condition, body));
            match end {
                "elif" => {}
                "else" => return Ok(StmtKind::If { branches, otherwise: self.body(opener, "endif")? }),
                _ => return Ok(StmtKind::If { branches, otherwise: Vec::new() }),
            }
        }
    }

    fn print(&mut self) -> Result<StmtKind> {
        let mut values = Vec::new();
        while self.peek() != &Token::BlockEnd && (values.is_empty() || self.take(",")) {
            values.push(Stmt { line: self.line(), kind: StmtKind::Print(self.expression()?) });
        }
        Ok(StmtKind::Group(values))
    }

    fn for_loop(&mut self, opener: OpeningTag) -> Result<StmtKind> {
        let was_inside_for = replace(&mut self.is_inside_for, true);
        let target = self.target(false)?;
        self.refuse_assigning_loop(&target)?;
        self.expect("in")?;
        let iterable = self.bare_tuple(Self::disjunction)?;
        let condition =
            if self.take("if") { Some(self.in_scope(target.names(), Self::expression)?) } else { None };
        let is_recursive = self.take("recursive");
        let was_in_loop = replace(&mut self.is_in_loop, true);
        let outer_needs_loop_variable = replace(&mut self.needs_loop_variable, false);
        let (body, end) =
            self.in_scope(target.names(), |parser| parser.body_until(opener, &["else", "endfor"]))?;
        let has_loop_variable = self.needs_loop_variable || is_recursive;
        self.needs_loop_variable |= outer_needs_loop_variable;
        self.is_in_loop = was_in_loop;
        let otherwise = if end == "else" { self.scoped_body(opener, "endfor")? } else { Vec::new() };
        self.is_inside_for = was_inside_for;
        let definition = For {
            target,
            iterable,
            condition,
            is_recursive,
            has_loop_variable,
            body,
            otherwise,
            memo: Default::default(),
        };
        Ok(StmtKind::For(Arc::new(definition)))
    }

    fn assignment(&mut self, opener: OpeningTag) -> Result<StmtKind> {
        let target = self.target(true)?;
        if self.take("=") {
            let value = self.bare_tuple(Self::expression)?;
            self.note_assignment(&target)?;
            return Ok(StmtKind::Set(target, value));
        }
        if self.is_at("[") {
            return Err(self.error("`set` cannot assign to an item; write `{% do d.update({key: value}) %}`"));
        }
        let filters = self.more_filters()?;
        let body = self.scoped_body(opener, "endset")?;
        self.note_assignment(&target)?;
        Ok(StmtKind::Capture { target: Some(target), filters, body })
    }

    fn more_filters(&mut self) -> Result<Vec<FilterCall>> {
        let mut filters = Vec::new();
        while self.take("|") {
            filters.push(self.filter_call()?);
        }
        Ok(filters)
    }

    fn with(&mut self, opener: OpeningTag) -> Result<StmtKind> {
        let mut bindings = Vec::new();
        while self.peek() != &Token::BlockEnd && (bindings.is_empty() || self.take(",")) {
            let target = self.target(false)?;
            self.expect("=")?;
            bindings.push((target, self.expression()?));
        }
        let names = bindings.iter().flat_map(|(target, _)| target.names()).collect();
        let body = self.in_scope(names, |parser| parser.body(opener, "endwith"))?;
        Ok(StmtKind::With(bindings, body))
    }

    fn macro_body(
        &mut self,
        opener: OpeningTag,
        name: Text,
        parameters: Vec<(Text, Option<Expr>)>,
        end: &str,
    ) -> Result<Arc<Macro>> {
        let outer = std::mem::take(&mut self.special_names);
        let was_in_loop = replace(&mut self.is_in_loop, false);
        let names = parameters.iter().map(|(name, _)| name.clone()).collect();
        let body = self.in_scope(names, |parser| parser.body(opener, end))?;
        let inner = self.special_names;
        self.is_in_loop = was_in_loop;
        self.special_names = SpecialNames {
            varargs: outer.varargs || inner.varargs,
            kwargs: outer.kwargs || inner.kwargs,
            caller: outer.caller || inner.caller,
        };
        let is_free = |name: &str| parameters.iter().all(|(parameter, _)| parameter != name);
        let uses = SpecialNames {
            varargs: inner.varargs && is_free("varargs"),
            kwargs: inner.kwargs && is_free("kwargs"),
            caller: inner.caller && is_free("caller"),
        };
        if inner.caller && parameters.iter().any(|(name, default)| name == "caller" && default.is_none()) {
            let cause = "a parameter named `caller` needs a default; give it one, or rename it";
            return Err(ParseError { line: opener.line, ..self.error(cause) });
        }
        Ok(Arc::new(Macro { name, parameters, uses, body }))
    }

    fn call_block(&mut self, opener: OpeningTag) -> Result<StmtKind> {
        let parameters = if self.is_at("(") { self.parameters()? } else { Vec::new() };
        let ExprKind::Call(callee, args) = *self.expression()?.kind else {
            return Err(self.error("`call` needs a call; write `{% call name() %}`"));
        };
        Ok(StmtKind::CallBlock {
            callee,
            args,
            caller: self.macro_body(opener, "caller".into(), parameters, "endcall")?,
        })
    }

    /// Parses an optional `with context` or `without context`.
    fn context_modifier(&mut self) -> Option<bool> {
        if self.take_all(&["with", "context"]) {
            return Some(true);
        }
        if self.take_all(&["without", "context"]) {
            return Some(false);
        }
        None
    }

    fn import(&mut self, tag: &str) -> Result<StmtKind> {
        let template = self.expression()?;
        self.expect("as")?;
        let name = self.assignable_name()?;
        self.scopes.assign(&name, self.at);
        let imported = match tag.strip_prefix("import_") {
            Some(format) => Imported::Loaded(name, filter_without_arguments(&format!("load_{format}"))),
            None => Imported::Module(name),
        };
        Ok(StmtKind::Import { template, with_context: self.context_modifier().unwrap_or(false), imported })
    }

    fn import_names(&mut self) -> Result<StmtKind> {
        let template = self.expression()?;
        self.expect("import")?;
        let mut names = Vec::new();
        let with_context = loop {
            if let Some(with_context) = self.context_modifier() {
                break with_context;
            }
            let name = self.assignable_name()?;
            if name.starts_with('_') {
                return Err(self.error("a name that begins with `_` cannot be imported; rename it"));
            }
            let alias = if self.take("as") { self.assignable_name()? } else { name.clone() };
            self.scopes.assign(&alias, self.at);
            names.push((name, alias));
            if !self.take(",") {
                break self.context_modifier().unwrap_or(false);
            }
        };
        Ok(StmtKind::Import { template, with_context, imported: Imported::Names(names) })
    }

    fn block(&mut self, opener: OpeningTag) -> Result<StmtKind> {
        let name = self.name()?;
        let is_scoped = self.take("scoped");
        let is_required = self.take("required");
        let was_in_loop = replace(&mut self.is_in_loop, false);
        let needs_loop_variable = self.needs_loop_variable;
        let opened = self.scopes.open_block();
        let body = self.body(opener, "endblock")?;
        self.scopes.close(opened);
        self.needs_loop_variable = needs_loop_variable || is_scoped;
        self.is_in_loop = was_in_loop;
        let is_blank =
            |statement: &Stmt| statement.kind.as_text().is_some_and(|text| text.chars().all(is_space));
        if is_required && !body.iter().all(is_blank) {
            let cause =
                "a `required` block can hold only blanks and comments; empty it, or remove `required`";
            return Err(ParseError { line: opener.line, ..self.error(cause) });
        }
        // `endblock` may repeat the block's name.
        self.take(&name);
        if self.blocks.iter().any(|block| block.name == name) {
            return Err(
                self.error(&format!("the block `{}` is defined twice; rename one", ConfidentialName(name)))
            );
        }
        let block = Arc::new(Block { name, is_scoped, is_required, body });
        self.blocks.push(block.clone());
        Ok(StmtKind::Block(block))
    }
}

fn filter_without_arguments(name: &str) -> FilterCall {
    FilterCall { name: name.into(), filter: filters::find(name), args: CallArgs::default() }
}
