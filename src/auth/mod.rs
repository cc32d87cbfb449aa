//! Authentication and authorisation: who is making a request, and what they may do.
//!
//! A request carries a bearer token, which is a JWT (`token`). It is signed either with one of the server's secrets
//! (`secrets`), or by a minion with its own Salt key, which is checked against the key that the master has accepted.
//! The server stores no tokens, only the ids of revoked ones (`revocation`). A good token gives a [`Caller`], whose
//! [`Role`] decides what it may do.
//!
//! The files with the secrets, the revocations and the TLS certificate are part of each snapshot. So an edit of
//! them passes the same read barrier as an edit of the pillar, and applies to the very next request.

mod caller;
mod certificate;
mod credentials;
pub mod revocation;
mod secrets;
pub mod token;

use std::path::Path;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use self::caller::{Caller, Role};
pub use self::credentials::Credentials;
pub use self::secrets::Secrets;
pub use self::token::Rejection;
use crate::config::Access;
use crate::sources::Snapshot;
use crate::value::{Diagnostic, FileName};

/// Keeps the credentials in step with the files that they come from.
pub struct CredentialStore {
    access: Access,
    current: ArcSwap<Credentials>,
    /// The generation of the snapshot that they were last loaded from.
    loaded_at: Mutex<u64>,
}

impl CredentialStore {
    /// Fails on any file that is unusable, since there is no last good one yet.
    pub fn open(access: &Access, snapshot: &Snapshot) -> Result<Self, Diagnostic> {
        let (credentials, errors) = Credentials::load(access, &snapshot.access_files, None);
        if let Some(error) = errors.into_iter().next() {
            return Err(error);
        }
        if let Some(folder) = &access.minion_keys {
            check_key_folder(folder)?;
        }
        log_new_problems(&credentials, &[]);
        Ok(Self {
            access: access.clone(),
            current: ArcSwap::from_pointee(credentials),
            loaded_at: snapshot.generation.into(),
        })
    }

    /// The credentials, without a check for changes. This is for a site that keeps none of them in a file.
    pub fn current(&self) -> Arc<Credentials> {
        self.current.load_full()
    }

    /// The credentials as of this snapshot, or of a later one.
    pub fn at(&self, snapshot: &Snapshot) -> Arc<Credentials> {
        let last = self.current.load_full();
        if Arc::ptr_eq(&last.files, &snapshot.access_files) {
            return last;
        }
        let mut loaded_at = self.loaded_at.lock();
        if snapshot.generation > *loaded_at {
            let last = self.current.load_full();
            let (credentials, _) = Credentials::load(&self.access, &snapshot.access_files, Some(&last));
            log_new_problems(&credentials, &last.problems);
            self.current.store(Arc::new(credentials));
            *loaded_at = snapshot.generation;
        }
        self.current.load_full()
    }
}

fn check_key_folder(folder: &Path) -> Result<(), Diagnostic> {
    crate::config::privilege::read_at(folder, Path::read_dir).map(drop).map_err(|error| {
        let cause =
            format!("cannot be read: {error}; correct `minion_keys`, or run pillard as the master's user");
        Diagnostic::in_file(&FileName::standalone(folder), cause)
    })
}

fn log_new_problems(credentials: &Credentials, logged: &[Diagnostic]) {
    for problem in credentials.problems.iter().filter(|problem| !logged.contains(problem)) {
        tracing::warn!(problem = problem.to_string(), "the credentials need attention");
    }
}
