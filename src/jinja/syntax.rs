//! Jinja's syntax options, such as its delimiters and `trim_blocks`. They come from `jinja_sls_env` or `jinja_env` in
//! the master configuration, and a file's `#jinja2:` header overrides them.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::lexer::TagKind;
use crate::value::{Diagnostic, ErrorKind, ExactHash, Fingerprint, Map, Value, json};

pub struct Syntax {
    pub block: Delimiters,
    pub variable: Delimiters,
    pub comment: Delimiters,
    /// What opens each kind of tag, in the order in which Jinja2 tries them. No opener is empty.
    pub openers: Vec<(TagKind, String)>,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
    /// Identifies the options and the dialect, as a part of the key under which a parsed template is cached.
    pub fingerprint: Fingerprint,
}

pub struct Delimiters {
    pub start: String,
    pub end: String,
}

/// The text to parse, which is a file's text without its `#jinja2:` header.
pub struct TemplateSource<'a> {
    pub text: Cow<'a, str>,
    /// The line on which the header was. The lexer adds it back, so that errors name the file's own lines.
    pub removed_line: Option<u32>,
}

impl Syntax {
    pub fn of_file<'a>(text: &'a str, configured: &Map) -> Result<(Self, TemplateSource<'a>), Diagnostic> {
        let (header, source) = split_header(text)
            .unwrap_or((Value::Null, TemplateSource { text: text.into(), removed_line: None }));
        let options = configured.iter().chain(header.as_map().into_iter().flat_map(|header| header.iter()));
        let options: Map = options
            .map(|(name, value)| (Value::Str(name.to_string().to_lowercase().into()), value.clone()))
            .collect();
        Ok((Self::new(options, false)?, source))
    }

    pub fn plain(text: &str) -> Result<(Self, TemplateSource<'_>), Diagnostic> {
        Ok((Self::new(Map::default(), true)?, TemplateSource { text: text.into(), removed_line: None }))
    }

    fn new(options: Map, is_plain: bool) -> Result<Self, Diagnostic> {
        let text =
            |name, default: &str| options.field(name).and_then(Value::as_str).unwrap_or(default).to_owned();
        let is_on = |name| options.field(name).is_some_and(Value::is_truthy);
        if text("newline_sequence", "\n") != "\n" {
            let cause = "pillard does not support Jinja's option `newline_sequence`; remove it";
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Unsupported));
        }
        let block =
            Delimiters { start: text("block_start_string", "{%"), end: text("block_end_string", "%}") };
        let variable =
            Delimiters { start: text("variable_start_string", "{{"), end: text("variable_end_string", "}}") };
        let comment =
            Delimiters { start: text("comment_start_string", "{#"), end: text("comment_end_string", "#}") };
        let is_empty =
            [&block, &variable, &comment].iter().any(|pair| pair.start.is_empty() || pair.end.is_empty());
        if is_empty || block.start == variable.start || variable.start == comment.start {
            return Err(Diagnostic::new("Jinja's delimiters are empty or clash; make each one distinct")
                .with_kind(ErrorKind::TemplateSyntax));
        }
        let mut openers = vec![
            (TagKind::Variable, variable.start.clone()),
            (TagKind::LineStatement, text("line_statement_prefix", "")),
            (TagKind::LineComment, text("line_comment_prefix", "")),
            (TagKind::Comment, comment.start.clone()),
            (TagKind::Block, block.start.clone()),
        ];
        openers.retain(|(_, opener)| !opener.is_empty());
        openers.sort_by_key(|(_, opener)| Reverse(opener.len()));
        Ok(Self {
            block,
            variable,
            comment,
            openers,
            trim_blocks: is_on("trim_blocks"),
            lstrip_blocks: is_on("lstrip_blocks"),
            keep_trailing_newline: is_on("keep_trailing_newline"),
            fingerprint: Fingerprint::of((ExactHash(&options.into()), is_plain)),
        })
    }
}

/// Returns the options of the `#jinja2:` header, and the text without it. The header is the first line, or the one
/// after a renderer's shebang. If it holds no JSON object, it is an ordinary comment.
fn split_header(text: &str) -> Option<(Value, TemplateSource<'_>)> {
    let has_shebang = text.starts_with("#!") && !text.starts_with("#!/");
    let (before, rest) = text.split_at(if has_shebang { text.find('\n')? + 1 } else { 0 });
    let rest = rest.strip_prefix("#jinja2:")?;
    let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
    let options = json::load(line, &|_| None).ok().filter(|options| options.as_map().is_some())?;
    Some((
        options,
        TemplateSource {
            text: [before, after].concat().into(),
            removed_line: Some(1 + u32::from(has_shebang)),
        },
    ))
}
