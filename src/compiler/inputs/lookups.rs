//! Asks the sources that can safely be asked again, such as Vault or a database.
//!
//! The answer is a dependency like a file: each read of the pillar asks again, and compiles only if it differs. A
//! review asks no source. Its callers give a [placeholder] instead, so that the rest of the pillar can be compared.

use std::hash::Hash;
use std::sync::Arc;

use super::key::InputKey;
use super::{Data, Inputs, LookupUse};
use crate::compiler::{Key, LookupKey};
use crate::jinja::python::placeholder;
use crate::value::{Diagnostic, Value};

impl Inputs {
    /// Asks a source, and records the answer. `source` is its name in messages.
    pub fn look_up<K: Key<Answer = Value> + Hash>(
        &self,
        source: &'static str,
        key: K,
    ) -> Result<Value, Diagnostic> {
        self.refuse_under_review(source)?;
        let key = InputKey::Lookup(Arc::new(LookupKey::new(source, key)));
        Ok(self.ask(key).0?.into_value().unwrap_or_default())
    }

    /// Whether a function should give a placeholder, since [`Inputs::look_up`] would refuse.
    pub fn is_under_review(&self) -> bool {
        self.context.is_under_review()
    }

    /// Whether placeholders stand for the answers of some look-ups in this compile.
    pub fn uses_placeholders(&self) -> bool {
        self.is_under_review() || self.is_without_secrets()
    }

    /// Tells `explain` that a value has come from a source. `origin` gives a name for what was asked, which must hold no
    /// credential, and the value. It is called only if there is a trace.
    pub fn note_origin(&self, origin: impl FnOnce() -> (String, Value)) {
        self.with_trace(|trace| {
            let (name, value) = origin();
            let here = self.state.borrow().recording.diagnostic_here("");
            trace.lookups.push(LookupUse { name, file: here.file, line: here.line, value });
        });
    }

    /// In a review, marks the minion as skipped if a target reads a part of the pillar that a look-up would have set.
    /// A matcher cannot return that error itself. `found` is what the matcher was given.
    pub(super) fn note_match_of_unknown_pillar(&self, found: Option<&Value>) {
        if !self.is_under_review() {
            return;
        }
        let is_unknown = match found {
            Some(found) => placeholder::is_in(&found.to_string()),
            None => self.accumulated(Data::Pillar).field(placeholder::UNKNOWN_KEYS).is_some(),
        };
        if is_unknown {
            self.note_source_error(&placeholder::value_unknown());
        }
    }
}
