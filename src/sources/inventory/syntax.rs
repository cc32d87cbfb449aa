//! Tells JSON from YAML by the content, since a report has no file name and a pipe has no useful one.

use std::ops::Range;
use std::sync::Arc;

use jiter::Jiter;

use crate::value::{Diagnostic, FileName, borrow_text, line_at};

/// Whether text that begins with `{`, and is not JSON, may be YAML in flow style.
///
/// YAML accepts much that is only broken JSON, and gives it another meaning: `{role:db}`, which is what a shell
/// leaves of `{"role":"db"}`, has the one key `role:db`.
#[derive(Clone, Copy)]
pub(super) enum FlowYaml {
    /// Only if the name ends as a YAML file's does.
    ByName,
    /// Also if the name does not end in `.json` and the first key is not in double quotes.
    ByNameOrFirstKey,
}

impl FlowYaml {
    fn is_allowed(self, after_brace: &str, name: &FileName) -> bool {
        if [".yaml", ".yml", ".sls"].iter().any(|ending| name.path.ends_with(ending)) {
            return true;
        }
        match self {
            Self::ByName => false,
            Self::ByNameOrFirstKey => {
                !name.path.ends_with(".json") && !after_brace.trim_start().starts_with('"')
            }
        }
    }
}

/// Decodes `bytes`, and passes the text to `read_json` or `read_yaml`, whichever fits it.
pub(super) fn parse<T>(
    bytes: &[u8],
    name: &Arc<FileName>,
    flow_yaml: FlowYaml,
    read_json: impl FnOnce(&str) -> Result<T, Diagnostic>,
    read_yaml: impl FnOnce(&str) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    // This obeys a byte order mark, so it also decodes the UTF-16 that PowerShell's `>` writes.
    let (decoded, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let offset = decoded.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        let origin = name.line(line_at(decoded.as_bytes(), offset));
        return Err(Diagnostic::at(Some(&origin), "this is not UTF-8 text; save the file as UTF-8"));
    }
    let text = borrow_text(decoded.as_bytes()).map_err(|error| error.in_file(name))?;
    let Some(after_brace) = text.trim_start().strip_prefix('{') else {
        return read_yaml(&text).map_err(|error| {
            nested_output(&text, name).or_else(|| text_before_json(&text, name)).unwrap_or(error)
        });
    };
    match read_json(&text) {
        Err(_) if flow_yaml.is_allowed(after_brace, name) && json_objects(&text).len() < 2 => {
            read_yaml(&text)
        }
        result => result,
    }
}

/// The error for what Salt prints without `--out`, which has a line of dashes above each mapping.
fn nested_output(text: &str, name: &Arc<FileName>) -> Option<Diagnostic> {
    // With --force-color, escape sequences stand around the dashes.
    let is_dashes = |line: &str| {
        line.contains("----------")
            && anstream::adapter::strip_str(line).to_string().ends_with("    ----------")
    };
    let index = text.lines().position(is_dashes)?;
    let cause = "this is Salt's default `nested` output, which has lost the values' types; \
        run the command again with --out=json";
    Some(Diagnostic::at(Some(&name.line(index as u32 + 1)), cause))
}

/// The error for JSON below a comment, a log line or a code fence, which would otherwise be reported as bad YAML.
fn text_before_json(text: &str, name: &Arc<FileName>) -> Option<Diagnostic> {
    let start = text.find("\n{")? + 1;
    json_objects(&text[start..]).first()?;
    let line = line_at(text.as_bytes(), start);
    let cause =
        format!("other text stands before the JSON that begins on line {line}; leave nothing but the JSON");
    Some(Diagnostic::at(Some(&name.line(1)), cause))
}

/// The byte ranges of the well-formed JSON objects that follow one another at the start of `text`.
pub(super) fn json_objects(text: &str) -> Vec<Range<usize>> {
    let mut objects = Vec::new();
    let mut rest = text.trim_ascii_start();
    while rest.starts_with('{') {
        let mut jiter = Jiter::new(rest.as_bytes()).with_allow_inf_nan();
        if jiter.next_skip().is_err() {
            break;
        }
        let start = text.len() - rest.len();
        let end = start + jiter.current_index();
        objects.push(start..end);
        rest = text[end..].trim_ascii_start();
    }
    objects
}

/// Joins the JSON objects that `salt` prints one after another into one, so that equal grains are stored once.
///
/// Line numbers are preserved, both for keys and for a syntax error, which is left for the JSON reader to report.
pub(super) fn join_json_objects(text: &str) -> String {
    let mut joined = String::from("{");
    let mut separator = "";
    let mut done = 0;
    for object in json_objects(text) {
        joined.push_str(&text[done..object.start]);
        let members = &text[object.start + 1..object.end - 1];
        if !members.trim_ascii().is_empty() {
            joined.push_str(separator);
            separator = ",";
        }
        joined.push_str(members);
        done = object.end;
    }
    let rest = &text[done..];
    match rest.split_once('{').filter(|(before, _)| before.trim_ascii().is_empty()) {
        Some((blanks, broken_object)) => joined.extend([blanks, separator, broken_object]),
        None => joined.extend(["}", rest]),
    }
    joined
}
