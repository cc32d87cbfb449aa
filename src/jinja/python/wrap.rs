//! Fills lines as Python's `textwrap` does.

use super::{Result, budget, fail};
use crate::value::python::is_space;

pub struct Wrapper {
    pub width: i64,
    pub breaks_long_words: bool,
    pub breaks_at_hyphens: bool,
}

impl Wrapper {
    pub fn wrap(&self, text: &str) -> Result<Vec<String>> {
        let Ok(width @ 1..) = usize::try_from(self.width) else { fail!("the width must be at least 1") };
        budget::make_items(text.len() / 4)?;
        let chars: Vec<char> = text.chars().collect();
        let is_blank = |chunk: &mut &[char]| chunk.iter().all(|&c| is_space(c));
        let (mut chunks, mut lines) = (self.chunks(&chars), Vec::new());
        chunks.reverse();
        while !chunks.is_empty() {
            chunks.pop_if(|chunk| !lines.is_empty() && is_blank(chunk));
            let (mut line, mut room) = (Vec::new(), width);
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
            lines.extend((!line.is_empty()).then(|| line.concat().into_iter().collect()));
        }
        Ok(lines)
    }

    /// Runs of blanks, dashes, and words or their hyphenated parts.
    fn chunks<'a>(&self, text: &'a [char]) -> Vec<&'a [char]> {
        let is = |at: Option<usize>, test: fn(char) -> bool| {
            at.and_then(|at| text.get(at)).is_some_and(|&c| test(c))
        };
        let is_blank = |c| matches!(c, ' ' | '\t'..='\r');
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let letter = |at| is(at, |c| c.is_alphabetic() || c == '_');
        let hyphen = |at| is(at, |c| c == '-');
        // The end of a dash of two or more hyphens between words that starts here.
        let dash_end = |at: usize| {
            is(at.checked_sub(1), |c| c.is_alphanumeric() || "_!\"'&.,?".contains(c)).then_some(())?;
            let end = at + text[at..].iter().take_while(|&&c| c == '-').count();
            (end >= at + 2 && is(Some(end), is_word)).then_some(end)
        };
        let follows_a_hyphen = |at: usize| {
            let back = |count| at.checked_sub(count);
            hyphen(back(1))
                && letter(back(2))
                && (letter(back(3)) || hyphen(back(3)) && letter(back(4)))
                && letter(Some(at))
                && (letter(Some(at + 1)) || hyphen(Some(at + 1)) && letter(Some(at + 2)))
        };
        let (mut chunks, mut start) = (Vec::new(), 0);
        while start < text.len() {
            let ends_at = |at: &usize| {
                is_blank(text[*at]) != is_blank(text[start])
                    || self.breaks_at_hyphens
                        && (*at > start + 1 && follows_a_hyphen(*at) || dash_end(*at).is_some())
            };
            let dash = dash_end(start).filter(|_| self.breaks_at_hyphens);
            let end = dash.or_else(|| (start + 1..text.len()).find(ends_at)).unwrap_or(text.len());
            chunks.push(&text[std::mem::replace(&mut start, end)..end]);
        }
        chunks
    }
}
