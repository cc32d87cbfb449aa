//! Reads and writes YAML 1.1 as Salt does.
//!
//! libyaml parses and emits, as it does for Salt, so both accept the same syntax. `load` builds a tree from its
//! events, and `scalar` decides each scalar's type by PyYAML's rules with Salt's changes. `simple` is a fast path
//! that reads the commonest documents without libyaml, and skips the `constants` of a template that it has read before.
//! `lints` warns of values that are easy to get wrong.

mod constants;
mod dump;
mod libyaml;
mod lints;
mod load;
mod scalar;
mod simple;
mod timestamp;

pub use constants::{Constant, Runs};
pub use dump::{Layout, double_quoted, dump};
pub use lints::lints;
pub use load::{load, load_plain, load_rendered, load_with_text_keys, load_yamlex};
pub use scalar::{as_typed_text, plain_text, resolve_plain, typed_text};
pub use timestamp::parse_timestamp;

/// Returns advice on fixing a syntax error, given libyaml's description of the `problem` and the text of the line.
fn hint(problem: &str, line: &str) -> &'static str {
    match problem {
        _ if line.trim_start_matches(' ').starts_with('\t') => "a tab indents this line, so use spaces",
        _ if line.contains('\u{a0}') => "this line has a no-break space, so retype its blanks",
        _ if problem.contains("control characters") => "remove it, or write it as an escape in double quotes",
        _ if problem.contains("escape") => "double the backslash, or use single quotes",
        _ if problem.contains("end of stream") || problem.contains("','") => "close the quote or bracket",
        _ if problem.contains("cannot start any token") => {
            "quote a value that begins with a sign such as @, % or `"
        }
        _ => "check the indentation, and quote a value that holds `: `",
    }
}
