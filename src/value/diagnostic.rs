//! A message about a place in a file.

use std::fmt;
use std::sync::Arc;

use super::{FileName, Origin, ParseError};

/// An error or a warning. The cause may quote values, so it is for operators and never for logs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Diagnostic {
    pub file: Option<Arc<FileName>>,
    pub line: Option<u32>,
    /// What is wrong and, after a semicolon, what to do.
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

    /// `file:line`, as far as they are known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}")))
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
            Some(place) => write!(f, "{place}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Diagnostic {}
