//! Keeps text that comes from the minion (its id, its environments and its reported grains) from being evaluated.
//!
//! Before a text is used as a shell command, a template or a path, it is searched for those of the minion's values
//! that hold metacharacters of that use. Values are not traced through a template, so one is recognised only where it
//! appears unchanged, apart from its case.

use super::Inputs;
use super::grains::any_text;
use super::key::{Data, InputKey};
use crate::value::{Diagnostic, ErrorKind};

/// The way in which a text is about to be used.
#[derive(Clone, Copy)]
pub enum Sink {
    ShellCommand,
    Template,
    Path,
}

impl Sink {
    fn has_metacharacters(self, value: &str) -> bool {
        match self {
            Self::ShellCommand => value.contains(['`', '$', ';', '|', '&', '<', '>', '\'', '"', '\\', '\n']),
            Self::Template => ["{{", "{%", "#!", "#jinja2:"].iter().any(|marker| value.contains(marker)),
            Self::Path => value.split('/').any(|step| step == ".."),
        }
    }

    /// Whether `value` appears in `text` at a place where its metacharacters take effect.
    fn is_exposed_in(self, text: &str, value: &str) -> bool {
        match self {
            // Single quotes, as `quote` adds them, leave a shell nothing to act on.
            Self::ShellCommand if !value.contains('\'') => outside_single_quotes(text).contains(value),
            _ => text.contains(value),
        }
    }

    /// The end of the error message: what would happen, and what to do instead.
    fn explanation(self) -> &'static str {
        match self {
            Self::ShellCommand => "a shell would run part of it; pass it through `| quote`",
            Self::Template => "it would be rendered as a template; pass it as a variable instead",
            Self::Path => "its `..` would lead out of the folder; choose the file from a fixed list",
        }
    }
}

impl Inputs {
    /// Refuses `text` if it holds a value from the minion that `sink` would evaluate. Only the grains that the
    /// compile has read are searched for.
    pub fn check_injection(&self, text: &str, sink: Sink) -> Result<(), Diagnostic> {
        if !sink.has_metacharacters(text) {
            return Ok(());
        }
        let text = text.to_lowercase();
        let is_injected =
            |value: &str| sink.has_metacharacters(value) && sink.is_exposed_in(&text, &value.to_lowercase());
        let source = if is_injected(&self.context.grains.id) {
            Some("the minion's id".into())
        } else if self.environments().requested().into_iter().flatten().any(is_injected) {
            Some("the environment that the minion asked for".into())
        } else {
            let mut claimed = self.context.grains.claimed().filter(|(name, _)| self.has_read_grain(name));
            claimed
                .find(|(_, value)| any_text(value, &is_injected))
                .map(|(name, _)| format!("the reported grain {name:?}"))
        };
        let Some(source) = source else { return Ok(()) };
        // This failure must stay out of the memo, since another minion may have the same value from the inventory.
        self.state.borrow_mut().recording.reads = None;
        Err(Diagnostic::new(format!("{source} is refused here, since {}", sink.explanation()))
            .with_kind(ErrorKind::InjectionRefused))
    }

    fn has_read_grain(&self, name: &str) -> bool {
        let reads = &self.state.borrow().compile_reads;
        [Data::Grains, Data::FunctionGrains, Data::MatchedGrains].into_iter().any(|data| {
            reads.contains_key(&InputKey::Key(data, name.into()))
                || reads.contains_key(&InputKey::Whole(data))
        })
    }
}

/// The command without the text between its single quotes. Inside double quotes, a single quote has no meaning.
fn outside_single_quotes(command: &str) -> String {
    let mut open_quote = None;
    let mut is_escaped = false;
    let is_outside = |c: &char| {
        let was_inside = open_quote == Some('\'');
        match (open_quote, *c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => open_quote = Some(*c),
            (Some(quote), c) if c == quote => open_quote = None,
            _ => {}
        }
        !was_inside || open_quote.is_none()
    };
    command.chars().filter(is_outside).collect()
}
