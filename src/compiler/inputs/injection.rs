//! Keeps a minion's own words (its id, its environments and its reported grains) from being run.
//!
//! Text is not traced through a template. A word is recognised where it turns up unchanged, but for its case.

use super::Inputs;
use super::grains::any_text;
use super::key::{Data, InputKey};
use crate::value::{Diagnostic, ErrorKind};

/// What a text is about to become.
#[derive(Clone, Copy)]
pub enum Sink {
    ShellCommand,
    Template,
    Path,
}

impl Sink {
    fn has_metacharacters(self, word: &str) -> bool {
        match self {
            Self::ShellCommand => word.contains(['`', '$', ';', '|', '&', '<', '>', '\'', '"', '\\', '\n']),
            Self::Template => ["{{", "{%", "#!", "#jinja2:"].iter().any(|sign| word.contains(sign)),
            Self::Path => word.split('/').any(|step| step == ".."),
        }
    }

    fn holds(self, text: &str, word: &str) -> bool {
        match self {
            // Single quotes, as `quote` adds them, leave a shell nothing to act on.
            Self::ShellCommand if !word.contains('\'') => outside_single_quotes(text).contains(word),
            _ => text.contains(word),
        }
    }

    fn complaint(self) -> &'static str {
        match self {
            Self::ShellCommand => "a shell would run part of it; pass it through `| quote`",
            Self::Template => "it would be rendered as a template; pass it as a variable instead",
            Self::Path => "its `..` would lead out of the folder; choose the file from a fixed list",
        }
    }
}

impl Inputs {
    /// Refuses `text` if the minion has had a hand in what it does.
    pub fn check_injection(&self, text: &str, as_what: Sink) -> Result<(), Diagnostic> {
        if !as_what.has_metacharacters(text) {
            return Ok(());
        }
        let text = text.to_lowercase();
        let steers =
            |word: &str| as_what.has_metacharacters(word) && as_what.holds(&text, &word.to_lowercase());
        let culprit = if steers(&self.context.grains.id) {
            Some("the minion's id".into())
        } else if self.environments().as_asked().into_iter().flatten().any(steers) {
            Some("the environment that the minion asked for".into())
        } else {
            let mut claimed = self.context.grains.claimed().filter(|(name, _)| self.has_read_grain(name));
            claimed
                .find(|(_, value)| any_text(value, &steers))
                .map(|(name, _)| format!("the reported grain {name:?}"))
        };
        let Some(culprit) = culprit else { return Ok(()) };
        // Another minion may have the same value from the inventory.
        self.state.borrow_mut().render.reads = None;
        Err(Diagnostic::new(format!("{culprit} is refused here, since {}", as_what.complaint()))
            .with_kind(ErrorKind::InjectionRefused))
    }

    fn has_read_grain(&self, name: &str) -> bool {
        let reads = &self.state.borrow().of_compile;
        [Data::Grains, Data::FunctionGrains, Data::MatchedGrains].into_iter().any(|data| {
            reads.contains_key(&InputKey::Key(data, name.into()))
                || reads.contains_key(&InputKey::Whole(data))
        })
    }
}

/// The command with what its single quotes hold left out. Inside double quotes they are mere letters.
fn outside_single_quotes(command: &str) -> String {
    let (mut open, mut is_escaped) = (None, false);
    let is_outside = |c: &char| {
        let was_inside = open == Some('\'');
        match (open, *c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => open = Some(*c),
            (Some(quote), c) if c == quote => open = None,
            _ => {}
        }
        !was_inside || open.is_none()
    };
    command.chars().filter(is_outside).collect()
}
