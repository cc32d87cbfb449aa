//! Jinja, in the dialect that Salt has.
//!
//! A template is split into tokens by `lexer`, and `parse` makes a syntax tree of them. That tree is cached, so a file
//! is parsed once for all minions. `execute` and `evaluate` then walk it. They work on the values of [`python`], which
//! behave as Python's do: lists and dicts change in place, and everything prints as Python prints it. Salt's
//! templates rely on that, which is why pillard has its own implementation of Jinja.
//!
//! This module knows nothing of pillar, and does no I/O. The caller gives it the variables, and through [`Host`] it
//! asks for other templates and for the filters that read files, the clock or the network.
#![forbid(clippy::disallowed_methods)]

mod ast;
mod evaluate;
mod execute;
pub mod filters;
pub mod globals;
mod host;
mod inheritance;
mod lexer;
mod literal;
mod loader;
mod loop_memo;
mod loops;
mod macros;
mod output;
mod parse;
mod precheck;
pub mod predicates;
mod public_names;
pub mod python;
mod scope;
mod syntax;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use self::ast::Template;
pub use self::host::Host;
use self::inheritance::Inheritance;
use self::loader::Loader;
pub use self::loader::Module;
pub use self::output::Output;
use self::python::{Error, Obj, Result};
use self::scope::Scope;
use self::syntax::Syntax;
use crate::tree::File;
use crate::value::{Diagnostic, FileName, Map, Text};

/// Renders `text`, which is the content of `file` or what an earlier renderer has made of it. `options` are Jinja's
/// syntax options from the master configuration.
pub fn render(
    text: &str,
    file: &File,
    options: &Map,
    host: Rc<dyn Host>,
    variables: Vec<(Text, Obj)>,
) -> Result<Output> {
    let (syntax, source) =
        if host.is_plain() { Syntax::plain(text) } else { Syntax::of_file(text, options) }?;
    let template = loader::parse_cached(&source, file, &syntax, &*host)?;
    let loader = Loader::new(host.clone(), syntax, variables);
    let mut output = Output::with_origins();
    if let Err(mut error) = Frame::run(&loader, template.clone(), &loader.globals(), &mut output) {
        template.public_names.disclose_in(&mut error);
        loader.disclose_names_in(&mut error);
        return Err(error);
    }
    // Jinja drops a file's last newline, and Salt puts it back.
    if text.ends_with('\n') && !host.is_plain() {
        output.end_line();
    }
    Ok(output)
}

/// The context in which a statement runs: the template being run, and the innermost scope.
#[derive(Clone)]
struct Frame {
    run: Rc<Run>,
    scope: Rc<Scope>,
}

/// What all the statements share during one run of one template.
struct Run {
    loader: Rc<Loader>,
    file: Arc<FileName>,
    /// The variables at the top level, which blocks see and importers get.
    top: Rc<Scope>,
    /// Shared with the templates that this one extends.
    inheritance: Rc<RefCell<Inheritance>>,
}

impl Frame {
    /// Runs a template and those that it extends, and gives the variables that they set.
    fn run(
        loader: &Rc<Loader>,
        template: Arc<Template>,
        outer: &Rc<Scope>,
        output: &mut Output,
    ) -> Result<Rc<Scope>> {
        let top = outer.top_level();
        let inheritance = Rc::new(RefCell::new(Inheritance::of(&template)));
        let mut next = Some(template);
        while let Some(template) = next {
            let run = Run {
                loader: loader.clone(),
                file: template.file.clone(),
                top: top.clone(),
                inheritance: inheritance.clone(),
            };
            let frame = Self { run: Rc::new(run), scope: top.clone() };
            frame.execute_top_level(&template.body, output)?;
            next = inheritance.borrow_mut().take_parent();
        }
        Ok(top)
    }

    /// Returns a frame with a new scope inside this one's.
    fn inner(&self) -> Self {
        Self { run: self.run.clone(), scope: self.scope.inner() }
    }

    /// Makes this frame as good as a new one from [`Frame::inner`]. It keeps its memory, unless a macro still needs the
    /// variables.
    fn reset(&mut self) {
        Scope::reset(&mut self.scope);
    }

    /// Returns a copy for a closure, such as a macro, to keep. The closure may be stored in the very scope that it
    /// keeps, so the scope is registered to be cleared when the render ends.
    fn captured(&self) -> Self {
        self.scope.clear_at_end();
        self.clone()
    }

    /// Returns a function that gives an error this line, unless a nested expression or statement has given it one.
    fn locate_error(&self, line: u32) -> impl FnOnce(Error) -> Error {
        move |error| Box::new(Diagnostic::or_at(*error, Some(&self.run.file.line(line))))
    }
}
