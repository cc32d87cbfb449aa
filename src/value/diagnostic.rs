//! Errors and warnings for operators.
//!
//! A [`Diagnostic`] has a place, a message and an [`ErrorKind`]. The message is for people: it says what is wrong
//! and, after a semicolon, what to do. Code that has to tell one error from another looks only at the kind.
//!
//! A message may quote a pillar's value, which must not reach a log or a client. Such a piece is wrapped in
//! [`Confidential`], which puts marker characters around it. Printing the diagnostic leaves the marked pieces out,
//! and only [`Diagnostic::with_values`] shows them.

use std::fmt;
use std::sync::Arc;

use super::{ErrorKind, FileName, Origin, ParseError};

/// An error or a warning, for operators. It prints without the values that it quotes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Diagnostic {
    pub file: Option<Arc<FileName>>,
    pub line: Option<u32>,
    /// What is wrong and, after a semicolon, what to do. Wrap each value in [`Confidential`].
    pub cause: String,
    pub kind: ErrorKind,
}

impl Diagnostic {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { file: None, line: None, cause: cause.into(), kind: ErrorKind::Other }
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the kind, unless the code that raised the error has set a more exact one.
    pub fn or_kind(self, kind: ErrorKind) -> Self {
        if self.kind == ErrorKind::Other { self.with_kind(kind) } else { self }
    }

    /// Rewrites the message, such as to say what was being done. The kind and the place stay.
    pub fn map_cause(self, rewrite: impl FnOnce(&str) -> String) -> Self {
        Self { cause: rewrite(&self.cause), ..self }
    }

    pub fn at(origin: Option<&Origin>, cause: impl Into<String>) -> Self {
        Self::new(cause).or_at(origin)
    }

    pub fn in_file(file: &Arc<FileName>, cause: impl Into<String>) -> Self {
        Self { file: Some(file.clone()), ..Self::new(cause) }
    }

    /// Sets the file and line, unless the diagnostic already has a file.
    pub fn or_at(self, origin: Option<&Origin>) -> Self {
        match (origin, &self.file) {
            (Some(origin), None) => Self { file: Some(origin.file.clone()), line: Some(origin.line), ..self },
            _ => self,
        }
    }

    pub fn cause_without_values(&self) -> String {
        without_values(&self.cause)
    }

    /// Drops the values, for an error that `pillard compile` would not show in full either.
    pub fn redacted(self) -> Self {
        Self { cause: without_values(&self.cause).replace(HIDDEN, "(hidden)"), ..self }
    }

    /// Shows `text` wherever the cause quotes it. The caller knows that it is not confidential.
    pub fn disclose(&mut self, text: &str) {
        self.cause = self.cause.replace(&Confidential(text).to_string(), text);
    }

    /// Shows each [`ConfidentialName`] that is known not to be a part of a value.
    pub fn disclose_names(&mut self, is_public: impl Fn(&str) -> bool) {
        let mut pieces = self.cause.split(NAME_START);
        let mut cause = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once(END) {
                Some((name, rest)) if is_public(name) => cause.extend([name, rest]),
                _ => {
                    cause.push(NAME_START);
                    cause.push_str(piece);
                }
            }
        }
        self.cause = cause;
    }

    /// The whole message, for the terminal of somebody who can read the files anyway.
    pub fn with_values(&self) -> String {
        Self { cause: self.cause.replace(MARKS, ""), ..self.clone() }.to_string()
    }

    /// `file:line`, as far as they are known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
    }
}

/// A piece of a cause that is, or may be, a pillar's value.
pub struct Confidential<T>(pub T);

/// A name from a template. It may be a piece of a value that only looks like Jinja, as in `abc{{def}}ghi`,
/// so it is hidden like one until [`Diagnostic::disclose_names`] shows it.
pub struct ConfidentialName<T>(pub T);

const HIDDEN: &str = "(hidden; `pillard compile` shows it)";

/// The markers are noncharacters, which Unicode reserves for a program's internal use.
const VALUE_START: char = '\u{fdd0}';
const END: char = '\u{fdd1}';
const NAME_START: char = '\u{fdd2}';
const MARKS: [char; 3] = [VALUE_START, END, NAME_START];

impl<T: fmt::Display> fmt::Display for Confidential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VALUE_START}{}{END}", self.0.to_string().replace(MARKS, ""))
    }
}

impl<T: fmt::Display> fmt::Display for ConfidentialName<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{NAME_START}{}{END}", self.0.to_string().replace(MARKS, ""))
    }
}

pub(super) fn without_values(cause: &str) -> String {
    let mut pieces = cause.split([VALUE_START, NAME_START]);
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        shown.push_str(HIDDEN);
        shown.push_str(piece.split_once(END).map_or("", |(_, rest)| rest));
    }
    // The notice has backticks of its own, so those that were around the value go.
    shown.replace(&format!("`{HIDDEN}`"), HIDDEN)
}

impl ParseError {
    pub fn in_file(self, file: &Arc<FileName>) -> Diagnostic {
        Diagnostic::at(Some(&file.line(self.line)), self.cause).with_kind(self.kind)
    }

    /// For a text that is no file of its own. `what` names it, as in "the response".
    pub fn in_text(self, what: &str) -> Diagnostic {
        Diagnostic::new(format!("line {} of {what}: {}", self.line, self.cause)).with_kind(self.kind)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some(place) => write!(f, "{place}: {}", self.cause_without_values()),
            None => f.write_str(&self.cause_without_values()),
        }
    }
}

impl std::error::Error for Diagnostic {}
