//! A recursive descent parser for Jinja2's grammar, with Salt's extra tags.
//!
//! This file has the parser's state and its helpers for reading tokens. The rules are in `statement`, `expression`
//! and `target`.
//!
//! Jinja2 compiles a template to Python, and decides some things at that stage: whether a filter exists, whether a
//! loop gets the variable `loop`, and which scope a name belongs to. pillard has no such stage, so the parser decides
//! them and stores the answers in the tree.

mod constants;
mod expression;
mod scopes;
mod statement;
mod target;

use std::sync::Arc;

use foldhash::HashSet;

use self::scopes::Scopes;
use super::Host;
use super::ast::{Block, SpecialNames, Stmt, Template};
use super::lexer::{Token, syntax_error, tokenize};
use super::public_names::PublicNames;
use super::python::budget;
use super::syntax::{Syntax, TemplateSource};
use crate::value::{Confidential, Diagnostic, ErrorKind, FileName, ParseError, Text};

/// How deeply tags, brackets and chains of operators may nest. Jinja2 gives up well before this.
const MAX_NESTING: usize = 1000;

type Result<T> = std::result::Result<T, ParseError>;

pub fn parse(
    source: &TemplateSource,
    file: &Arc<FileName>,
    syntax: &Syntax,
    host: &dyn Host,
) -> std::result::Result<Template, Diagnostic> {
    let tokenized = tokenize(source, syntax).map_err(|error| error.in_file(file))?;
    let public_names = PublicNames::of(&source.text, &tokenized);
    let mut parser = Parser::new(tokenized.tokens, host);
    match parser.whole_template() {
        Ok(body) => Ok(Template { file: file.clone(), body, blocks: parser.blocks, public_names }),
        Err(error) => {
            let mut error = error.in_file(file);
            public_names.disclose_in(&mut error);
            Err(error)
        }
    }
}

struct Parser<'s> {
    tokens: Vec<(Token<'s>, u32)>,
    at: usize,
    nesting: usize,
    blocks: Vec<Arc<Block>>,
    /// Which of `varargs`, `kwargs` and `caller` the macro being parsed has mentioned so far.
    special_names: SpecialNames,
    /// The host decides which filters exist.
    host: &'s dyn Host,
    /// Whether `break` and `continue` have a loop to leave.
    is_in_loop: bool,
    /// Whether any `for` is open, even around a macro.
    is_inside_for: bool,
    /// Whether the loop being parsed needs the variable `loop`.
    needs_loop_variable: bool,
    scopes: Scopes,
    /// What [`Scopes::early_reads`] found in the first pass.
    early_reads: HashSet<usize>,
    /// Whether the parser is directly inside an `if`, where Jinja2 accepts an unknown filter or test until it is
    /// reached.
    is_conditional: bool,
    /// An error for each unknown filter or test outside an `if`.
    unknown_names: Vec<ParseError>,
}

impl<'s> Parser<'s> {
    fn new(tokens: Vec<(Token<'s>, u32)>, host: &'s dyn Host) -> Self {
        Self {
            tokens,
            host,
            at: 0,
            nesting: 0,
            blocks: Vec::new(),
            special_names: SpecialNames::default(),
            is_in_loop: false,
            is_inside_for: false,
            needs_loop_variable: false,
            scopes: Scopes::default(),
            early_reads: HashSet::default(),
            is_conditional: false,
            unknown_names: Vec::new(),
        }
    }

    fn whole_template(&mut self) -> Result<Vec<Stmt>> {
        let (body, _) = self.statements(None, &[])?;
        if let Some(unknown) = self.unknown_names.drain(..).next() {
            return Err(unknown);
        }
        let early_reads = self.scopes.early_reads();
        if early_reads == self.early_reads {
            return Ok(body);
        }
        // That a read comes before its variable's assignment is known only once the assignment has been parsed. The
        // few templates with such reads are therefore parsed a second time.
        let tokens = std::mem::take(&mut self.tokens);
        *self = Self { early_reads, ..Self::new(tokens, self.host) };
        self.whole_template()
    }

    /// Runs a rule in a scope of its own, which starts with the `parameters`.
    fn in_scope<T>(&mut self, parameters: Vec<Text>, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let opened = self.scopes.open(parameters);
        let parsed = rule(self);
        self.scopes.close(opened);
        parsed
    }

    fn peek(&self) -> &Token<'s> {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &Token<'s> {
        self.tokens.get(self.at + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn line(&self) -> u32 {
        self.tokens.get(self.at).or(self.tokens.last()).map_or(1, |(_, line)| *line)
    }

    fn advance(&mut self) -> Token<'s> {
        let token = self.peek().clone();
        self.at += 1;
        token
    }

    fn is_at(&self, word: &str) -> bool {
        self.is_ahead(0, word)
    }

    /// Whether the token `ahead` places from the current one is the name or symbol `word`.
    fn is_ahead(&self, ahead: usize, word: &str) -> bool {
        matches!(self.peek_at(ahead), Token::Name(found) | Token::Symbol(found) if *found == word)
    }

    fn take(&mut self, word: &str) -> bool {
        self.take_all(&[word])
    }

    /// Consumes the next tokens if they are exactly `words`, and says whether they were.
    fn take_all(&mut self, words: &[&str]) -> bool {
        let is_found = words.iter().enumerate().all(|(ahead, word)| self.is_ahead(ahead, word));
        if is_found {
            self.at += words.len();
        }
        is_found
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    fn expect_token(&mut self, token: &Token, description: &str) -> Result<()> {
        if self.peek() != token {
            return Err(self.expected(description));
        }
        self.at += 1;
        Ok(())
    }

    fn name(&mut self) -> Result<Text> {
        let &Token::Name(name) = self.peek() else { return Err(self.expected("a name")) };
        self.at += 1;
        Ok(name.into())
    }

    /// Parses items separated by commas, up to and including `close`. A trailing comma is allowed.
    fn comma_separated<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.is_at(close) && !self.take(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// Runs a rule one level deeper, and then restores the nesting count, including what the rule has added to it.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.nesting;
        self.deepen()?;
        let parsed = budget::with_stack(|| rule(self));
        self.nesting = outer;
        parsed
    }

    /// Counts one more level of the tree. A chain such as `a + b + c` is parsed in a loop, but still makes a deep
    /// tree.
    fn deepen(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            Err(self
                .error("this nests or chains more than 1,000 deep; split it up")
                .with_kind(ErrorKind::LimitExceeded))
        } else {
            Ok(())
        }
    }

    fn error(&self, cause: &str) -> ParseError {
        syntax_error(self.line(), format!("invalid Jinja: {cause}"))
    }

    fn expected(&self, wanted: &str) -> ParseError {
        let found = match self.peek() {
            // The token is hidden: a quote inside a password ends its string early, and the next token is then a part
            // of the password.
            Token::Name(word) | Token::Symbol(word) => &format!("`{}`", Confidential(word)),
            Token::Literal(value) => value.kind(),
            Token::VariableEnd | Token::BlockEnd => "the end of the tag",
            Token::End => "the end of the file",
            Token::Text(_) | Token::VariableStart | Token::BlockStart => "text",
        };
        self.error(&format!("expected {wanted}, but found {found}"))
    }
}
