//! Vault and OpenBao, read as `saltext.vault` reads them for a minion's pillar.
//!
//! The master's token only creates tokens. Each secret is read with a token that has the minion's policies, so Vault
//! decides who gets what, as under Salt. Vault has no exact way to tell that a secret or a policy has changed, so each
//! read of a pillar reads its secrets again. What is kept, in memory alone, is the tokens and the kind of each mount.
//!
//! | Module | Its job |
//! |---|---|
//! | `functions` | `vault.read_secret`, `vault.list_secrets`, the sdb driver and the external pillar |
//! | `settings`, `patterns` | The option `vault`, and the `{minion}` patterns in it |
//! | `session` | Reads a path with the right token, and tells a denial from a token that has ended |
//! | `login`, `tokens` | The master's token, and those that it creates |
//! | `mounts` | Where a path is in version 1 and 2 of the key-value engine |
//! | `server` | The HTTP requests |

mod functions;
mod login;
mod mounts;
mod patterns;
mod server;
mod session;
mod settings;
mod tokens;

use std::sync::Arc;

use parking_lot::Mutex;

use self::login::CredentialFiles;
use self::session::Session;
use self::settings::{Connection, Rights};
use super::outcomes::Outcomes;
use super::{Health, Snapshot, Source, SourceView};
use crate::compiler::functions::Function;
use crate::compiler::{ExtPillarFunction, Key, SdbDriver};
use crate::config::ServiceConfig;
use crate::value::{Diagnostic, Fingerprint, Value};

/// The answer is the `data` of Vault's response, or null if the path does not exist.
#[derive(Hash)]
pub struct Request {
    connection: Arc<Connection>,
    rights: Rights,
    operation: Operation,
    /// Without a slash at either end.
    path: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Read { version: Option<i64> },
    List,
}

impl Key for Request {
    type Answer = Value;

    fn subject(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of((&self.connection, self.operation, &self.path)))
    }
}

pub struct Vault {
    /// The session of the configuration that was last used.
    session: Mutex<Option<Arc<Session>>>,
    files: CredentialFiles,
    outcomes: Outcomes,
}

impl Vault {
    pub fn new(config: &ServiceConfig) -> Self {
        let files =
            CredentialFiles { token: config.vault_token.clone(), secret_id: config.vault_secret_id.clone() };
        Self { session: Mutex::default(), files, outcomes: Outcomes::default() }
    }

    fn session(&self, connection: &Arc<Connection>) -> Result<Arc<Session>, Diagnostic> {
        let mut current = self.session.lock();
        match &*current {
            Some(session) if session.connection == *connection => Ok(session.clone()),
            _ => Ok(current.insert(Arc::new(Session::new(connection.clone(), self.files.clone())?)).clone()),
        }
    }
}

impl Source for Vault {
    type Key = Request;
    const NAME: &'static str = "Vault";
    const FUNCTIONS: &'static [(&'static str, Function)] =
        &[("vault.read_secret", functions::read_secret), ("vault.list_secrets", functions::list_secrets)];
    const REQUIRED_OPTION: Option<&'static str> = Some("vault");
    const SDB_DRIVERS: &'static [(&'static str, SdbDriver)] = &[("vault", functions::sdb_get)];
    const EXT_PILLARS: &'static [(&'static str, ExtPillarFunction)] = &[("vault", functions::ext_pillar)];

    fn answer(&self, request: &Request, _: &SourceView) -> Result<Value, Diagnostic> {
        let session = self.session(&request.connection)?;
        let answer = session.answer(request);
        self.outcomes.note(session.name(), &answer);
        answer
    }

    fn renew(&self) {
        let session = self.session.lock().clone();
        session.inspect(|session| session.renew());
    }

    fn health(&self, _: &Snapshot) -> Vec<Health> {
        self.outcomes.health("vault")
    }
}
