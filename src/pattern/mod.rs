//! Globs and regular expressions in Python's dialects, which targets and templates are written in.

pub mod glob;
pub mod regex;
