//! Denies a branch under review what only trusted files may have: effects, paths outside the roots, options that may
//! hold credentials, and plaintexts.
//!
//! Each denial is listed with the volatile inputs, so a template cannot hide that it has asked.

use std::path::Path;

use super::Inputs;
use super::context::CompileContext;
use super::key::InputKey;
use crate::compiler::keys::system::Environment;
use crate::pattern::path;
use crate::tree::Tree;
use crate::value::{Diagnostic, ErrorKind, Value};

/// The refusal of something that only trusted files may have.
pub fn denied_in_review(what: &str) -> Diagnostic {
    Diagnostic::new(format!("{what} cannot be used in a review")).with_kind(ErrorKind::DeniedInReview)
}

impl CompileContext {
    pub fn is_under_review(&self) -> bool {
        self.grains.policy.is_reviewing
    }

    /// The tree of the root that `path` leads into, and the rest of the path. A review reads paths from the
    /// snapshot's roots and not from the disk, since those roots may hold another commit.
    pub(super) fn in_roots(&self, path: &str) -> Result<(&Tree, String), Diagnostic> {
        let start = self.view.ask(&Environment)?.working_directory.clone().unwrap_or_default();
        let absolute = path::normalize(&start.join(path).to_string_lossy());
        let found = self.files().roots.values().flatten().find_map(|root| {
            let top = path::normalize(root.path.to_str()?);
            let below = Path::new(&absolute).strip_prefix(top).ok()?;
            Some((&*root.tree, below.to_str()?.to_owned()))
        });
        found.ok_or_else(|| denied_in_review("a path outside the roots"))
    }

    /// In a review, refuses a key that reads an option which may hold a credential, unless `review_options` names it.
    pub(super) fn check_options(&self, key: &InputKey) -> Result<(), Diagnostic> {
        if !self.is_under_review() {
            return Ok(());
        }
        let config = &self.files().config;
        let allowed = &self.grains.policy.review_options;
        let is_denied = |name: &str| config.may_hold_credential(name) && allowed.iter().all(|it| it != name);
        let denied = match key {
            InputKey::Key(data, name) if data.is_options() => {
                Some(name.to_string()).filter(|name| is_denied(name))
            }
            InputKey::Whole(data) if data.is_options() => {
                config.written.keys().map(Value::to_string).find(|name| is_denied(name))
            }
            _ => None,
        };
        let Some(name) = denied else { return Ok(()) };
        Err(denied_in_review(&format!("the option `{name}`, unless `review_options` names it,")))
    }
}

impl Inputs {
    /// Fails in a review. Call it before anything that has effects or reveals something about the host.
    pub fn refuse_under_review(&self, what: &str) -> Result<(), Diagnostic> {
        if !self.context.is_under_review() {
            return Ok(());
        }
        self.note_volatile(what, None);
        Err(denied_in_review(what))
    }
}
