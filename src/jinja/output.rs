//! The text that a template renders, with a source map.
//!
//! YAML is parsed after rendering, so its line numbers are those of the output. The map leads from each of those
//! lines back to the template and line that wrote it, for errors and for `explain`.

use std::sync::Arc;

use super::python::{Obj, Result, budget, print};
use crate::value::{FileName, Origin};

#[derive(Default)]
pub struct Output {
    pub text: String,
    /// For each line of the text, where its first non-whitespace character came from: an index into `files`, and a
    /// line.
    origins: Vec<Option<(u32, u32)>>,
    /// `origins` holds indexes into this. All threads share a file's name, so cloning its `Arc` for each line would
    /// be slow.
    files: Vec<Arc<FileName>>,
    tracks_origins: bool,
}

impl Output {
    pub fn with_origins() -> Self {
        Self { origins: vec![None], tracks_origins: true, ..Self::default() }
    }

    pub fn of_text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn has_origins(&self) -> bool {
        self.tracks_origins
    }

    /// Appends a template's literal text, which begins on `line` of `file`.
    pub fn write_text(&mut self, text: &str, file: &Arc<FileName>, line: u32) -> Result<()> {
        let start = self.text.len();
        self.text.push_str(text);
        budget::check_text(self.text.len())?;
        budget::spend(text.len() / 16)?;
        self.note_origins(start, file, |nth| line + nth)
    }

    /// Appends the value of an expression. All its lines are attributed to the line of the expression.
    pub fn write_value(&mut self, value: &Obj, file: &Arc<FileName>, line: u32) -> Result<()> {
        let start = self.text.len();
        print::output(value, &mut self.text)?;
        self.note_origins(start, file, |_| line)
    }

    fn note_origins(
        &mut self,
        start: usize,
        file: &Arc<FileName>,
        line_of: impl Fn(u32) -> u32,
    ) -> Result<()> {
        if !self.tracks_origins {
            return Ok(());
        }
        if self.files.last().is_none_or(|last| !Arc::ptr_eq(last, file)) {
            self.files.push(file.clone());
        }
        let written = &self.text.as_bytes()[start..];
        let mut next = 0;
        for (nth, end) in (0..).zip(memchr::memchr_iter(b'\n', written).chain([written.len()])) {
            let line = &written[next..end];
            next = end + 1;
            if nth > 0 {
                budget::check_items(self.origins.len())?;
                self.origins.push(None);
            }
            if let Some(origin @ None) =
                self.origins.last_mut().filter(|_| !line.trim_ascii_start().is_empty())
            {
                *origin = Some((self.files.len() as u32 - 1, line_of(nth)));
            }
        }
        Ok(())
    }

    /// Returns where a line of the text, counted from 1, came from. A blank line gets the origin of the last line
    /// before it that has one.
    pub fn origin(&self, line: u32) -> Option<Origin> {
        let &(file, line) =
            self.origins[..self.origins.len().min(line as usize)].iter().rev().flatten().next()?;
        Some(self.files[file as usize].line(line))
    }
}
