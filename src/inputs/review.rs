//! What a branch under review may not have: effects, paths outside the roots, credentials and plaintexts.
//!
//! Whatever is withheld is noted as volatile, so a template cannot hide that it has asked.

use std::path::Path;

use super::Inputs;
use super::question::{Answer, Question};
use super::world::World;
use crate::pattern::path;
use crate::source::{Tree, what_is_withheld, withheld};
use crate::value::{Diagnostic, Value};

impl World {
    pub fn is_under_review(&self) -> bool {
        self.grains.policy.is_reviewing
    }

    /// Paths are looked up in the snapshot's roots, which may be those of another commit.
    pub(super) fn in_roots(&self, path: &str) -> Result<(&Tree, String), Diagnostic> {
        let absolute = std::path::absolute(path).map(|path| path::normalize(&path.to_string_lossy()));
        let found = self.snapshot.roots.values().flatten().find_map(|root| {
            let top = path::normalize(root.path.to_str()?);
            let below = Path::new(absolute.as_ref().ok()?).strip_prefix(top).ok()?;
            Some((&*root.tree, below.to_str()?.to_owned()))
        });
        found.ok_or_else(|| withheld("a path outside the roots"))
    }

    pub(super) fn check_options(&self, question: &Question) -> Result<(), Diagnostic> {
        let (config, allowed) = (&self.snapshot.config, &self.grains.policy.review_options);
        let is_hidden = |name: &str| config.may_hold_credential(name) && allowed.iter().all(|it| it != name);
        let hidden = match question {
            _ if !self.is_under_review() => None,
            Question::Key(data, name) if data.is_options() => {
                Some(name.to_string()).filter(|name| is_hidden(name))
            }
            Question::Whole(data) if data.is_options() => {
                config.written.keys().map(Value::to_string).find(|name| is_hidden(name))
            }
            _ => None,
        };
        hidden.map_or(Ok(()), |name| {
            Err(withheld(&format!("the option `{name}`, unless `review_options` names it,")))
        })
    }
}

impl Inputs {
    /// For a look at the host that is harmless otherwise.
    pub fn refuse_under_review(&self, what: &str) -> Result<(), Diagnostic> {
        if !self.world.is_under_review() {
            return Ok(());
        }
        self.note_volatile(what, None);
        Err(withheld(what))
    }

    pub(super) fn note_if_withheld(&self, answer: &Result<Answer, Diagnostic>) {
        if let Some(what) = answer.as_ref().err().and_then(what_is_withheld) {
            self.note_volatile(what, None);
        }
    }
}
