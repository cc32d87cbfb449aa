//! Addresses, globs, paths and regular expressions in Python's dialects, which targets and templates are written in.

pub mod address;
pub mod glob;
pub mod path;
mod python_syntax;
pub mod regex;
