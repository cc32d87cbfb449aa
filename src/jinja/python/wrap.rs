//! Python's `textwrap`, for the `wordwrap` filter. The text is split into chunks, and each line takes as many as fit.

use super::{Result, budget, fail};
use crate::value::python::is_space;

pub struct TextWrapper {
    pub width: i64,
    pub breaks_long_words: bool,
    pub breaks_at_hyphens: bool,
}

impl TextWrapper {
    pub fn wrap(&self, text: &str) -> Result<Vec<String>> {
        let Ok(width @ 1..) = usize::try_from(self.width) else { fail!("the width must be at least 1") };
        budget::spend_on_items(text.len() / 4)?;
        let chars: Vec<char> = text.chars().collect();
        let is_blank = |chunk: &mut &[char]| chunk.iter().all(|&c| is_space(c));
        let mut chunks = self.chunks(&chars);
        let mut lines = Vec::new();
        chunks.reverse();
        while !chunks.is_empty() {
            // Whitespace is dropped at the start of each line but the first.
            if !lines.is_empty() {
                chunks.pop_if(is_blank);
            }
            let mut line = Vec::new();
            let mut room = width;
            while let Some(chunk) = chunks.pop_if(|chunk| chunk.len() <= room) {
                room -= chunk.len();
                line.push(chunk);
            }
            match chunks.last_mut().filter(|chunk| chunk.len() > width) {
                Some(long) if self.breaks_long_words => {
                    let hyphen = long[..room].iter().rposition(|&c| c == '-');
                    let hyphen =
                        hyphen.filter(|&at| self.breaks_at_hyphens && long[..at].iter().any(|&c| c != '-'));
                    line.extend(long.split_off(..hyphen.map_or(room, |at| at + 1)));
                }
                Some(_) if line.is_empty() => line.extend(chunks.pop()),
                _ => {}
            }
            line.pop_if(is_blank);
            if !line.is_empty() {
                lines.push(line.concat().into_iter().collect());
            }
        }
        Ok(lines)
    }

    /// Splits text into runs of whitespace, dashes, and words or their hyphenated parts. This follows the regular
    /// expression `wordsep_re` of `textwrap`.
    fn chunks<'a>(&self, text: &'a [char]) -> Vec<&'a [char]> {
        let char_matches = |at: Option<usize>, test: fn(char) -> bool| {
            at.and_then(|at| text.get(at)).is_some_and(|&c| test(c))
        };
        let is_blank = |c| matches!(c, ' ' | '\t'..='\r');
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let letter = |at| char_matches(at, |c| c.is_alphabetic() || c == '_');
        let hyphen = |at| char_matches(at, |c| c == '-');
        // If a dash of two or more hyphens between words starts at `at`, this gives its end.
        let dash_end = |at: usize| {
            if !char_matches(at.checked_sub(1), |c| c.is_alphanumeric() || "_!\"'&.,?".contains(c)) {
                return None;
            }
            let end = at + text[at..].iter().take_while(|&&c| c == '-').count();
            (end >= at + 2 && char_matches(Some(end), is_word)).then_some(end)
        };
        let follows_a_hyphen = |at: usize| {
            let back = |count| at.checked_sub(count);
            hyphen(back(1))
                && letter(back(2))
                && (letter(back(3)) || hyphen(back(3)) && letter(back(4)))
                && letter(Some(at))
                && (letter(Some(at + 1)) || hyphen(Some(at + 1)) && letter(Some(at + 2)))
        };
        let mut chunks = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let ends_at = |at: &usize| {
                is_blank(text[*at]) != is_blank(text[start])
                    || self.breaks_at_hyphens
                        && (*at > start + 1 && follows_a_hyphen(*at) || dash_end(*at).is_some())
            };
            let dash = dash_end(start).filter(|_| self.breaks_at_hyphens);
            let end = dash.or_else(|| (start + 1..text.len()).find(ends_at)).unwrap_or(text.len());
            chunks.push(&text[start..end]);
            start = end;
        }
        chunks
    }
}
