//! A message about a place in a file.

use std::fmt;
use std::sync::Arc;

use super::{FileName, Origin, ParseError};

/// An error or a warning, for operators. It prints without the values that it quotes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Diagnostic {
    pub file: Option<Arc<FileName>>,
    pub line: Option<u32>,
    /// What is wrong and, after a semicolon, what to do. Wrap each value in [`Confidential`].
    pub cause: String,
}

impl Diagnostic {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { file: None, line: None, cause: cause.into() }
    }

    pub fn at(origin: Option<&Origin>, cause: impl Into<String>) -> Self {
        Self::new(cause).or_at(origin)
    }

    pub fn in_file(file: &Arc<FileName>, cause: impl Into<String>) -> Self {
        Self { file: Some(file.clone()), ..Self::new(cause) }
    }

    /// Places a message that has no place yet.
    pub fn or_at(self, origin: Option<&Origin>) -> Self {
        match (origin, &self.file) {
            (Some(origin), None) => Self { file: Some(origin.file.clone()), line: Some(origin.line), ..self },
            _ => self,
        }
    }

    pub fn cause_without_values(&self) -> String {
        let mut pieces = self.cause.split(VALUE_START);
        let before_any = pieces.next().unwrap_or_default();
        let after_each =
            pieces.flat_map(|piece| [HIDDEN, piece.split_once(VALUE_END).map_or("", |(_, rest)| rest)]);
        [before_any].into_iter().chain(after_each).collect()
    }

    /// Says that this text, if the cause quotes it, is not a value after all.
    pub fn disclose(&mut self, text: &str) {
        self.cause = self.cause.replace(&Confidential(text).to_string(), text);
    }

    /// The whole message, for the terminal of somebody who can read the files anyway.
    pub fn with_values(&self) -> String {
        Self { cause: self.cause.replace([VALUE_START, VALUE_END], ""), ..self.clone() }.to_string()
    }

    /// `file:line`, as far as they are known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
    }
}

/// A piece of a cause that is, or may be, a pillar's value.
pub struct Confidential<T>(pub T);

const HIDDEN: &str = "(hidden; `pillard compile` shows it)";

/// Unicode keeps these two for a program's own use.
const VALUE_START: char = '\u{fdd0}';
const VALUE_END: char = '\u{fdd1}';

impl<T: fmt::Display> fmt::Display for Confidential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VALUE_START}{}{VALUE_END}", self.0.to_string().replace([VALUE_START, VALUE_END], ""))
    }
}

impl ParseError {
    pub fn in_file(self, file: &Arc<FileName>) -> Diagnostic {
        Diagnostic { file: Some(file.clone()), line: Some(self.line), cause: self.cause }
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
