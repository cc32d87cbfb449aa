//! Addresses, globs, paths and regular expressions, by Python's rules.
//!
//! Targets and templates are written for Salt, which uses `ipaddress`, `fnmatch`, `os.path` and `re`. Rust's
//! libraries differ from those in details, and such a detail can decide which minion gets a secret. So each module
//! here either implements Python's rules or adapts a crate to them.

pub mod address;
pub mod glob;
pub mod path;
pub mod prefilter;
mod python_syntax;
pub mod regex;
