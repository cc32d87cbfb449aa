//! Reads a path with the token for a minion's rights.
//!
//! A read is one request, made with a token and a mount that are remembered. Either can go out of date, and Vault
//! then answers 403 or 404, just as it does for a denial or a missing secret. Taking one for the other would silently
//! drop secrets from a pillar. So the first time that a path gets such an answer, the token and the mount are checked.
//! While the answer stays the same after that, it is believed. The exception is a server that sends the same error
//! for a denial and for an invalid token. There the token is checked after each denial.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use http::StatusCode;
use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;

use super::login::{CredentialFiles, Login};
use super::mounts::{Engine, Mount};
use super::server::{Reply, Server, TIMEOUT, Token};
use super::settings::{Connection, Rights, TokenSpec};
use super::tokens::MinionToken;
use super::{Operation, Request};
use crate::compiler::inputs::python::needs_python;
use crate::value::{Confidential, Diagnostic, ErrorKind, Fingerprint, Map, Value};

const MAX_TOKENS: usize = 250_000;
const MAX_MISSES_PER_TOKEN: usize = 10_000;

pub(super) struct Session {
    pub connection: Arc<Connection>,
    server: Server,
    login: Login,
    /// By the fingerprint of their [`Rights`].
    token_states: Cache<Fingerprint, Arc<TokenState>>,
    /// Mounts are the same for everybody, so what one minion has found out saves the others a request.
    mounts: RwLock<Vec<Mount>>,
    /// The [`status_and_errors`] with which this server refuses an invalid token.
    reply_to_invalid_token: OnceLock<Fingerprint>,
}

/// The token that minions with the same rights share, and what has been checked with it.
#[derive(Default)]
struct TokenState {
    token: Mutex<Option<MinionToken>>,
    /// For each operation on a path, the 403 or 404 that has been checked. A new token starts this afresh.
    checked_misses: Mutex<HashMap<Fingerprint, Fingerprint>>,
}

/// One request, and what it is made with.
struct Attempt<'a> {
    session: &'a Session,
    request: &'a Request,
    state: Arc<TokenState>,
    /// The token of the last request, and whether it was created during this attempt.
    last_token: Option<(Token, bool)>,
    mount: Option<Mount>,
    is_mount_fresh: bool,
}

impl Session {
    pub fn new(connection: Arc<Connection>, files: CredentialFiles) -> Result<Self, Diagnostic> {
        Ok(Self {
            server: Server::new(&connection)?,
            connection,
            login: Login::new(files),
            token_states: Cache::new(MAX_TOKENS),
            mounts: RwLock::default(),
            reply_to_invalid_token: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.server.name
    }

    pub fn renew(&self) {
        self.login.renew(&self.server, &self.connection);
    }

    pub fn answer(&self, request: &Request) -> Result<Value, Diagnostic> {
        let rights = Fingerprint::of(&request.rights);
        let Ok(state) = self.token_states.get_or_insert_with(&rights, || Ok::<_, Infallible>(Arc::default()));
        let mount = self.mounts.read().iter().find(|mount| mount.holds(&request.path)).cloned();
        let mut attempt =
            Attempt { session: self, request, state, last_token: None, mount, is_mount_fresh: false };
        let reply = attempt.checked_reply()?;
        attempt.interpret(&reply)
    }

    /// Whether a token that has ended would get this very reply.
    fn could_mean_invalid_token(&self, reply: &Reply) -> Result<bool, Diagnostic> {
        if !reply.is_denied() {
            return Ok(false);
        }
        if self.reply_to_invalid_token.get().is_none() {
            let refusal = self.server.get(&Token::new("not-a-token")?, "auth/token/lookup-self", &[])?;
            _ = self.reply_to_invalid_token.set(status_and_errors(&refusal));
        }
        Ok(self.reply_to_invalid_token.get() == Some(&status_and_errors(reply)))
    }

    fn master_token(&self) -> Result<Token, Diagnostic> {
        self.login.token(&self.server, &self.connection)
    }

    fn create_token(&self, spec: &TokenSpec) -> Result<MinionToken, Diagnostic> {
        // The master's token may have ended, so it gets a second try after a new login.
        for _ in 0..2 {
            let master = self.master_token()?;
            match MinionToken::create(&self.server, &master, spec)? {
                Some(token) => return Ok(token),
                None => self.login.forget(&master),
            }
        }
        Err(self
            .server
            .unavailable("does not let the master create tokens; allow `auth/token/create` in its policy"))
    }
}

/// A fingerprint by which two refusals can be compared.
fn status_and_errors(reply: &Reply) -> Fingerprint {
    // Vault puts `1 error occurred: *` before some errors and not before others.
    Fingerprint::of((reply.status, reply.errors().replace("1 error occurred: * ", "")))
}

impl Attempt<'_> {
    fn checked_reply(&mut self) -> Result<Reply, Diagnostic> {
        let asked = Fingerprint::of((self.request.operation, &self.request.path));
        let mut reply = self.ask()?;
        if reply.is_ok() {
            self.state.checked_misses.lock().remove(&asked);
            return Ok(reply);
        }
        let is_checked = self.state.checked_misses.lock().get(&asked) == Some(&status_and_errors(&reply));
        let must_check_token =
            self.session.could_mean_invalid_token(&reply)? || reply.is_denied() && !is_checked;
        if must_check_token && self.drop_token_if_ended()? {
            reply = self.ask()?;
        } else if is_checked {
            return Ok(reply);
        }
        if !reply.is_ok() && !self.is_mount_fresh {
            let remembered = self.mount.clone();
            // If the token may not see the mount, the remembered one stays.
            _ = self.fetch_mount()?;
            if self.mount != remembered {
                reply = self.ask()?;
            }
        }
        let mut misses = self.state.checked_misses.lock();
        if !reply.is_ok() && misses.len() < MAX_MISSES_PER_TOKEN {
            misses.insert(asked, status_and_errors(&reply));
        }
        Ok(reply)
    }

    fn ask(&mut self) -> Result<Reply, Diagnostic> {
        let mount = match self.mount.clone() {
            Some(mount) => mount,
            None => match self.fetch_mount()? {
                Ok(mount) => mount,
                Err(denial) => return Ok(denial),
            },
        };
        let query = match (self.request.operation, &mount.engine) {
            (_, Engine::Other(engine)) => return Err(needs_python(format!("Vault's engine `{engine}`"))),
            (Operation::List, _) => vec![("list", "true".into())],
            (Operation::Read { version: Some(version) }, Engine::KeyValue2) => {
                vec![("version", version.to_string())]
            }
            (Operation::Read { version: Some(1..) }, Engine::KeyValue1) => {
                let cause = "this mount has no versions; leave `version` out";
                return Err(Diagnostic::new(cause).with_kind(ErrorKind::TemplateRuntime));
            }
            (Operation::Read { .. }, _) => Vec::new(),
        };
        self.get(&mount.api_path(&self.request.path, self.request.operation), &query)
    }

    /// Asks which mount has the path. Vault denies that to a token which may read nothing in the mount.
    fn fetch_mount(&mut self) -> Result<Result<Mount, Reply>, Diagnostic> {
        let path = &self.request.path;
        let reply = self.get(&format!("sys/internal/ui/mounts/{path}"), &[])?;
        self.is_mount_fresh = true;
        if reply.is_denied() {
            return Ok(Err(reply));
        }
        if !reply.is_ok() {
            let problem = format!("answered {} when asked for a mount; check `vault:server`", reply.status);
            return Err(self.session.server.unavailable(&problem));
        }
        let mount = Mount::of(path, &reply);
        let mut mounts = self.session.mounts.write();
        mounts.retain(|other| !other.holds(path));
        mounts.push(mount.clone());
        self.mount = Some(mount.clone());
        Ok(Ok(mount))
    }

    /// After a 403, checks whether the token still works, and drops it if not.
    fn drop_token_if_ended(&mut self) -> Result<bool, Diagnostic> {
        let Some((token, false)) = self.last_token.clone() else { return Ok(false) };
        if self.session.server.get(&token, "auth/token/lookup-self", &[])?.is_ok() {
            return Ok(false);
        }
        self.session.login.forget(&token);
        if let Some(mut kept) = self.state.token.try_lock_for(TIMEOUT) {
            kept.take_if(|kept| kept.is(&token));
        }
        Ok(true)
    }

    fn get(&mut self, path: &str, query: &[(&str, String)]) -> Result<Reply, Diagnostic> {
        let (token, is_new) = self.token()?;
        let was_new = self.last_token.as_ref().is_some_and(|(last, is_new)| *is_new && *last == token);
        let reply = self.session.server.get(&token, path, query);
        self.last_token = Some((token, is_new || was_new));
        reply
    }

    /// The token for the next request, and whether it has just been created.
    fn token(&self) -> Result<(Token, bool), Diagnostic> {
        let Rights::Minion(spec) = &self.request.rights else {
            return Ok((self.session.master_token()?, false));
        };
        let mut kept =
            self.state.token.try_lock_for(TIMEOUT).ok_or_else(|| self.session.server.too_slow())?;
        if let Some(token) = kept.as_mut().filter(|token| token.is_usable()) {
            return Ok((token.use_once(), false));
        }
        let token = kept.insert(self.session.create_token(spec)?).use_once();
        self.state.checked_misses.lock().clear();
        Ok((token, true))
    }

    /// The answer has the secret under `data` for both versions, and under `metadata` what version 2 knows of it.
    fn interpret(&self, reply: &Reply) -> Result<Value, Diagnostic> {
        let data = reply.get("data").cloned().unwrap_or_else(Value::empty_map);
        let is_wrapped = self.mount.as_ref().is_some_and(|mount| mount.engine == Engine::KeyValue2)
            && self.request.operation != Operation::List;
        match reply.status {
            StatusCode::OK if is_wrapped => Ok(data),
            StatusCode::OK => Ok(Map::from_iter([("data", data)]).into()),
            StatusCode::NOT_FOUND => Ok(Value::Null),
            StatusCode::FORBIDDEN => {
                Err(Diagnostic::new("Vault denies it").with_kind(ErrorKind::AccessDenied))
            }
            status => {
                Err(Diagnostic::new(format!("Vault answered {status}: {}", Confidential(reply.errors())))
                    .with_kind(ErrorKind::LookupFailed))
            }
        }
    }
}
