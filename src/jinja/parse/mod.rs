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
use crate::limits::with_commas;
use crate::value::{Confidential, Diagnostic, ErrorKind, FileName, ParseError, Text};

/// How deeply tags, brackets and operators may nest. Each is one level for all that it encloses or applies to, so the
/// `a` in `(a + b) | abs` is three levels deep. This bounds the height of the tree. Jinja2 gives up well before it.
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
    /// How many tags, brackets and operators are open at the current token.
    nesting: usize,
    /// The deepest level in what the innermost [`Parser::part`] has parsed so far.
    deepest: usize,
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
            deepest: 0,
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

    /// Parses the items inside brackets, which are separated by commas, up to and including `close`. A trailing comma
    /// is allowed.
    fn comma_separated<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.nested(|parser| {
            let mut items = Vec::new();
            while !parser.take(close) {
                items.push(item(parser)?);
                if !parser.is_at(close) && !parser.take(",") {
                    return Err(parser.expected(&format!("`,` or `{close}`")));
                }
            }
            Ok(items)
        })
    }

    /// Runs a rule one level deeper. This is for the inside of a tag or of brackets, and for what follows an operator.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_level(self.nesting + 1)?;
        self.nesting += 1;
        let parsed = budget::with_stack(|| self.part(rule));
        self.nesting -= 1;
        parsed
    }

    /// Runs a rule whose operators do not apply to anything before it, such as the rule for one item of a list.
    fn part<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let deepest_before = std::mem::replace(&mut self.deepest, self.nesting);
        let parsed = rule(self);
        self.deepest = self.deepest.max(deepest_before);
        parsed
    }

    /// Moves what has been parsed of the current part one level down, because it turns out to be the left operand of
    /// an operator. A chain such as `a + b + c` is parsed in a loop, but still makes a deep tree.
    fn nest_left_operand(&mut self) -> Result<()> {
        self.deepest += 1;
        self.check_level(self.deepest)
    }

    fn check_level(&self, level: usize) -> Result<()> {
        if level <= MAX_NESTING {
            return Ok(());
        }
        let cause = format!(
            "tags, brackets and operators nest or chain more than {} deep; split this up",
            with_commas(MAX_NESTING)
        );
        Err(self.error(&cause).with_kind(ErrorKind::LimitExceeded))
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
