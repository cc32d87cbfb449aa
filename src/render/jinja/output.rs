//! Rendered text that knows which template line wrote each of its own.

use std::sync::Arc;

use crate::render::python::{Obj, Result, budget, print};
use crate::value::{FileName, Origin};

#[derive(Default)]
pub struct Output {
    pub text: String,
    /// For each line so far, where its first character other than a blank came from.
    origins: Vec<Option<Origin>>,
    tracks_origins: bool,
}

impl Output {
    pub fn with_origins() -> Self {
        Self { text: String::new(), origins: vec![None], tracks_origins: true }
    }

    pub fn of_text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub fn has_origins(&self) -> bool {
        self.tracks_origins
    }

    /// A template's own text, which begins on `line`.
    pub fn write_text(&mut self, text: &str, file: &Arc<FileName>, line: u32) -> Result<()> {
        let start = self.text.len();
        self.text.push_str(text);
        budget::check_text(self.text.len())?;
        budget::spend(text.len() / 16)?;
        self.note_origins(start, |nth| file.line(line + nth))
    }

    pub fn write_value(&mut self, value: &Obj, file: &Arc<FileName>, line: u32) -> Result<()> {
        let start = self.text.len();
        print::output(value, &mut self.text)?;
        self.note_origins(start, |_| file.line(line))
    }

    fn note_origins(&mut self, start: usize, origin_of: impl Fn(u32) -> Origin) -> Result<()> {
        if !self.tracks_origins {
            return Ok(());
        }
        for (nth, line) in (0..).zip(self.text[start..].split('\n')) {
            if nth > 0 {
                budget::check_items(self.origins.len())?;
                self.origins.push(None);
            }
            if let Some(origin @ None) =
                self.origins.last_mut().filter(|_| !line.trim_ascii_start().is_empty())
            {
                *origin = Some(origin_of(nth));
            }
        }
        Ok(())
    }

    /// Where a line of the text, counted from 1, came from. A blank one goes with the last before it.
    pub fn origin(&self, line: u32) -> Option<Origin> {
        self.origins[..self.origins.len().min(line as usize)].iter().rev().flatten().next().cloned()
    }
}
