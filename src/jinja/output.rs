//! The text that a template renders, with a source map.
//!
//! YAML is parsed after rendering, so its line numbers are those of the output. The map leads from each of those
//! lines back to the template and line that wrote it, for errors and for `explain`.
//!
//! Writing a long piece of literal text into an empty output copies nothing. So importing a data file that has no tags
//! costs the same at any size, and its text is recognized as one that has been parsed before.

use std::sync::Arc;

use super::ast::LongText;
use super::python::{Obj, Result, budget, print};
use crate::value::yaml::{Constant, Runs};
use crate::value::{FileName, Origin, PARSED_BYTES_PER_BYTE, SharedText, Text};

#[derive(Default)]
pub struct Output {
    /// The whole text, until more is written. `written` is empty meanwhile.
    shared: Option<Arc<SharedText>>,
    written: String,
    source_map: Option<SourceMap>,
}

#[derive(Default)]
struct SourceMap {
    /// In the order of the output.
    spans: Vec<Span>,
    /// `spans` hold indexes into this. All threads share a file's name, so cloning its `Arc` for each span would be
    /// slow.
    files: Vec<Arc<FileName>>,
    constants: Vec<Constant>,
    /// How many lines of the output have ended.
    ended_lines: u32,
    /// Whether the line that has not ended has more than white space.
    has_content: bool,
}

/// What one statement has written from one template, to be written again by other renders.
pub(super) struct Fragment {
    text: String,
    spans: Vec<Span>,
    line_ends: u32,
    ends_in_content: bool,
    runs: Arc<Runs>,
}

/// The lines of the output whose first character, after any white space, came from one write.
#[derive(Clone, Copy)]
struct Span {
    first: u32,
    last: u32,
    file: u32,
    /// The template's line for `first`.
    line: u32,
    writer: Writer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    /// Each line of the output is a line of the template.
    Literal,
    /// All the lines are attributed to the line of the expression.
    Expression,
}

impl Output {
    pub fn with_origins() -> Self {
        Self { source_map: Some(SourceMap::default()), ..Self::default() }
    }

    pub fn of_text(text: String) -> Self {
        Self { written: text, ..Self::default() }
    }

    pub fn of_shared(text: &Arc<SharedText>) -> Self {
        Self { shared: Some(text.clone()), ..Self::default() }
    }

    pub fn as_str(&self) -> &str {
        self.shared.as_deref().map_or(&self.written, |shared| shared)
    }

    pub fn to_text(&self) -> Text {
        self.shared.as_ref().map_or_else(|| self.written.as_str().into(), |shared| shared.to_text())
    }

    /// The text as a template's value, which counts against its budget.
    pub fn to_obj(&self) -> Result<Obj> {
        budget::spend_on_text(self.as_str().len())?;
        Ok(Obj::Str(self.to_text()))
    }

    /// Replaces the text, and keeps the origins of its lines.
    pub fn replace_text(&mut self, text: String) {
        self.shared = None;
        self.written = text;
        if let Some(map) = &mut self.source_map {
            map.constants.clear();
        }
    }

    pub fn has_origins(&self) -> bool {
        self.source_map.is_some()
    }

    /// The parts of the text that are long pieces of a template's literal text.
    pub fn constants(&self) -> &[Constant] {
        self.source_map.as_ref().map_or(&[], |map| &map.constants)
    }

    pub(super) fn end_line(&mut self) {
        self.buffer().push('\n');
    }

    /// Appends a template's literal text, which begins on `line` of `file`.
    pub(super) fn write_text(&mut self, text: &str, file: &Arc<FileName>, line: u32) -> Result<()> {
        self.buffer().push_str(text);
        self.spend_on(text)?;
        let Some(map) = &mut self.source_map else { return Ok(()) };
        map.note(text, count_lines(text), file, line, Writer::Literal)
    }

    pub(super) fn write_long_text(&mut self, long: &LongText, file: &Arc<FileName>, line: u32) -> Result<()> {
        let start = self.as_str().len();
        match start {
            0 => self.shared = Some(long.text.clone()),
            _ => self.buffer().push_str(&long.text),
        }
        self.spend_on(&long.text)?;
        let Some(map) = &mut self.source_map else { return Ok(()) };
        map.constants.push(Constant { range: start..start + long.text.len(), runs: long.runs.clone() });
        map.note(&long.text, long.line_ends, file, line, Writer::Literal)
    }

    /// Appends the value of an expression.
    pub(super) fn write_value(&mut self, value: &Obj, file: &Arc<FileName>, line: u32) -> Result<()> {
        let start = self.buffer().len();
        print::output(value, &mut self.written)?;
        let Some(map) = &mut self.source_map else { return Ok(()) };
        let text = &self.written[start..];
        map.note(text, count_lines(text), file, line, Writer::Expression)
    }

    pub(super) fn into_fragment(self) -> Fragment {
        let text = self.as_str().to_owned();
        let SourceMap { spans, ended_lines, has_content, .. } = self.source_map.unwrap_or_default();
        Fragment { text, spans, line_ends: ended_lines, ends_in_content: has_content, runs: Arc::default() }
    }

    /// Appends a fragment of the template `file`. Its steps were spent when it was made.
    pub(super) fn write_fragment(&mut self, fragment: &Fragment, file: &Arc<FileName>) -> Result<()> {
        let start = self.buffer().len();
        self.written.push_str(&fragment.text);
        budget::check_text(self.written.len())?;
        let Some(map) = &mut self.source_map else { return Ok(()) };
        map.constants.push(Constant { range: start..self.written.len(), runs: fragment.runs.clone() });
        map.note_fragment(fragment, file)
    }

    /// Returns where a line of the text, counted from 1, came from. A blank line may get the origin of the last line
    /// before it that is not blank.
    pub fn origin(&self, line: u32) -> Option<Origin> {
        let SourceMap { spans, files, .. } = self.source_map.as_ref()?;
        let span = spans[..spans.partition_point(|span| span.first <= line)].last()?;
        let further = if span.writer == Writer::Literal { line.min(span.last) - span.first } else { 0 };
        Some(files[span.file as usize].line(span.line + further))
    }

    fn buffer(&mut self) -> &mut String {
        if let Some(shared) = self.shared.take() {
            // More is about to be written, and the spare room saves copying a long text a second time.
            self.written.reserve(shared.len() + 1024);
            self.written.push_str(&shared);
        }
        &mut self.written
    }

    fn spend_on(&self, new_text: &str) -> Result<()> {
        budget::check_text(self.as_str().len())?;
        budget::spend(new_text.len() / 16)
    }
}

impl Fragment {
    /// About the memory that it takes once its YAML has been read too.
    pub fn weight(&self) -> usize {
        self.text.len() * PARSED_BYTES_PER_BYTE + size_of_val(&self.spans[..])
    }
}

impl SourceMap {
    fn note_fragment(&mut self, fragment: &Fragment, file: &Arc<FileName>) -> Result<()> {
        let (file, before, has_content) = (self.index_of(file), self.ended_lines, self.has_content);
        self.spans.extend(fragment.spans.iter().filter_map(|span| {
            // The fragment's first line goes on with the current one, which has its origin if it has content.
            let skipped = u32::from(has_content && span.first == 1);
            let line = if span.writer == Writer::Literal { span.line + skipped } else { span.line };
            let (first, last) = (before + span.first + skipped, before + span.last);
            (first <= last).then_some(Span { first, last, file, line, ..*span })
        }));
        self.has_content = fragment.ends_in_content || has_content && fragment.line_ends == 0;
        self.ended_lines += fragment.line_ends;
        budget::check_items(self.spans.len())
    }

    fn index_of(&mut self, file: &Arc<FileName>) -> u32 {
        if self.files.last().is_none_or(|last| !Arc::ptr_eq(last, file)) {
            self.files.push(file.clone());
        }
        self.files.len() as u32 - 1
    }

    /// Notes that `text`, in which `line_ends` lines end, has been written from `line` of `file`.
    fn note(
        &mut self,
        text: &str,
        line_ends: u32,
        file: &Arc<FileName>,
        line: u32,
        writer: Writer,
    ) -> Result<()> {
        if self.has_content && line_ends == 0 {
            return Ok(());
        }
        let first = self.ended_lines + 1;
        self.ended_lines += line_ends;
        // A line that has content already has its origin too.
        let unclaimed = if self.has_content { text.trim_start_matches(|c| c != '\n') } else { text };
        let from_content = unclaimed.trim_ascii_start();
        if from_content.is_empty() {
            self.has_content = false;
            return Ok(());
        }
        let before = count_lines(&text[..text.len() - from_content.len()]);
        let after = count_lines(&text[text.trim_ascii_end().len()..]);
        self.has_content = after == 0;
        let file = self.index_of(file);
        self.spans.push(Span {
            first: first + before,
            last: first + line_ends - after,
            file,
            line: if writer == Writer::Literal { line + before } else { line },
            writer,
        });
        budget::check_items(self.spans.len())
    }
}

/// How many lines end in `text`.
pub(super) fn count_lines(text: &str) -> u32 {
    text.bytes().filter(|&byte| byte == b'\n').count() as u32
}
