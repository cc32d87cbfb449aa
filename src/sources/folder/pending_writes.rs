//! Which reads have to wait for a file that is being saved.

use std::time::Duration;

use super::{WatchedPath, watch_target};
use crate::compiler::Dependencies;
use crate::compiler::inputs::InputKey;
use crate::sources::Snapshot;
use crate::tree::is_within;
use crate::value::{Diagnostic, FileName};

/// The longest that a read waits for a save or a checkout to end.
pub const PENDING_WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// How soon a read that waits looks at the disk again. It has to look, since the end of a checkout sends no event.
pub const RECHECK_INTERVAL: Duration = Duration::from_millis(2);

impl WatchedPath {
    /// Whether a change here could change the answer to one of the dependencies.
    pub fn may_affect(&self, dependencies: &Dependencies, snapshot: &Snapshot) -> bool {
        let is_in_roots_of = |env: &str| {
            !self.target.scope.is_on_demand()
                && snapshot.files().roots_of(env).iter().any(|root| root.path == self.target.path)
        };
        let is_affected = |key: &InputKey| match key {
            InputKey::File { env, path } => is_within(path, &self.path) && is_in_roots_of(env),
            InputKey::SlsNames { env, pattern } => self.may_hold_sls(pattern) && is_in_roots_of(env),
            InputKey::Path(path, query) => watch_target(path, *query).is_some_and(|it| it == *self.target),
            InputKey::CustomModules => self.is_in_module_folder(snapshot),
            InputKey::GpgKeys => self.is_in_gpg_key_folder(snapshot),
            InputKey::Key(..) | InputKey::Whole(_) | InputKey::Lookup(_) | InputKey::AllFiles => false,
        };
        self.target.scope.is_configuration()
            || self.may_define_functions(snapshot)
            || dependencies.keys_outside_git().any(is_affected)
    }

    pub fn is_in_gpg_key_folder(&self, snapshot: &Snapshot) -> bool {
        let folder = std::path::absolute(&snapshot.config.settings.decryption.key_folder);
        self.target.scope.is_on_demand() && folder.is_ok_and(|folder| self.target.path.starts_with(folder))
    }

    /// The error for a read that has waited for this path for too long.
    pub fn still_being_saved(&self) -> Diagnostic {
        let cause = format!(
            "still being saved after {} s; let the writer or the checkout finish",
            PENDING_WRITE_TIMEOUT.as_secs()
        );
        Diagnostic::in_file(&FileName::standalone(&self.full_path()), cause)
    }

    /// A site's own module can replace any native function, so every pillar depends on the names that it defines.
    fn may_define_functions(&self, snapshot: &Snapshot) -> bool {
        let may_be_module = self.path.ends_with(".py") || !self.path.contains('.');
        may_be_module && self.is_in_module_folder(snapshot)
    }

    fn is_in_module_folder(&self, snapshot: &Snapshot) -> bool {
        snapshot.modules.folders().any(|(path, _)| *path == self.target.path)
    }
}
