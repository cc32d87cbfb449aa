//! The matchers that look at the minion's id: `glob`, `pcre` and `list`.

use std::sync::OnceLock;

use super::Candidate;
use crate::pattern::prefilter::Prefilter;
use crate::pattern::regex::{Flags, Regex, RegexError};
use crate::pattern::{glob, regex};
use crate::value::Text;

pub(super) enum IdPattern {
    Glob(Text, Prefilter),
    Regex(Box<LazyRegex>, Prefilter),
    /// The ids, with a comma before and after each.
    List(String),
}

/// A regular expression that is compiled only once some id has passed its prefilter.
pub(super) struct LazyRegex {
    pattern: Text,
    compiled: OnceLock<Regex>,
}

impl IdPattern {
    pub fn glob(pattern: Text) -> Self {
        let prefilter = glob::prefilter(&pattern);
        Self::Glob(pattern, prefilter)
    }

    pub fn regex(pattern: &str) -> Result<Self, RegexError> {
        let prefilter = regex::prefilter(pattern)?;
        Ok(Self::Regex(Box::new(LazyRegex { pattern: pattern.into(), compiled: OnceLock::new() }), prefilter))
    }

    pub fn list(ids: &str) -> Self {
        Self::List([",", ids, ","].concat())
    }

    pub fn matches(&self, minion: &Candidate) -> Result<bool, String> {
        Ok(match self {
            Self::Glob(_, prefilter) | Self::Regex(_, prefilter)
                if !prefilter.may_match(&minion.id_haystack) =>
            {
                false
            }
            Self::Glob(pattern, _) => glob::matches(pattern, minion.id),
            Self::Regex(regex, _) => regex.matches(minion.id)?,
            Self::List(ids) => ids.contains(&minion.id_in_list),
        })
    }

    /// `splits_globs` says that a glob with commas is several globs.
    pub fn matches_on_master(&self, id: &str, splits_globs: bool) -> Result<bool, String> {
        Ok(match self {
            Self::Glob(patterns, _) if splits_globs => patterns.split(',').any(|it| glob::matches(it, id)),
            Self::Glob(pattern, _) => glob::matches(pattern, id),
            Self::Regex(regex, _) => regex.matches(id)?,
            Self::List(ids) => ids.split(',').any(|listed| listed == id),
        })
    }
}

impl LazyRegex {
    fn matches(&self, id: &str) -> Result<bool, String> {
        let compile =
            || Regex::new(&self.pattern, Flags::ANCHORED).map(|it| self.compiled.get_or_init(|| it));
        let regex = self.compiled.get().map_or_else(compile, Ok);
        regex.and_then(|regex| regex.is_match(id)).map_err(|error| error.to_string())
    }
}
