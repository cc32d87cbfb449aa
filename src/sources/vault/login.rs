//! The master's own token: logging in, and renewing the token before it ends.
//!
//! Nothing here predicts when the token stops working. Whoever finds it refused calls [`Login::forget`], and the next
//! use logs in again.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use super::server::{Reply, Server, TIMEOUT, Token};
use super::settings::{Connection, Method, Renewal};
use crate::config::SecretFile;
use crate::sources::outcomes::unavailable;
use crate::value::{Diagnostic, ErrorKind};

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// The files that take the place of the secrets in the option `vault`.
#[derive(Clone)]
pub(super) struct CredentialFiles {
    pub token: Option<SecretFile>,
    pub secret_id: Option<SecretFile>,
}

pub(super) struct Login {
    files: CredentialFiles,
    current: Mutex<Option<LoggedIn>>,
}

#[derive(Clone)]
struct LoggedIn {
    token: Token,
    /// The token or the secret id that was logged in with.
    secret: Option<String>,
    renew_at: Option<Instant>,
}

impl Login {
    pub fn new(files: CredentialFiles) -> Self {
        Self { files, current: Mutex::default() }
    }

    pub fn token(&self, server: &Server, connection: &Connection) -> Result<Token, Diagnostic> {
        let secret = self.secret(connection)?;
        let mut current = self.current.try_lock_for(TIMEOUT).ok_or_else(|| server.too_slow())?;
        match &*current {
            Some(logged_in) if logged_in.secret == secret => Ok(logged_in.token.clone()),
            _ => Ok(current.insert(log_in(server, &connection.method, secret)?).token.clone()),
        }
    }

    /// Drops a token that Vault has refused, unless another thread has replaced it already.
    pub fn forget(&self, token: &Token) {
        if let Some(mut current) = self.current.try_lock_for(TIMEOUT) {
            current.take_if(|logged_in| logged_in.token == *token);
        }
    }

    /// Renews the token once half of its time has passed.
    pub fn renew(&self, server: &Server, connection: &Connection) {
        let Renewal::By(increment) = connection.renewal else { return };
        let Some(LoggedIn { token, secret, renew_at }) = self.current.lock().clone() else { return };
        // A new token in the file has to be renewed from now on, even if no read needs it yet.
        if self.secret(connection).is_ok_and(|now| now != secret) {
            _ = self.token(server, connection);
            return;
        }
        if renew_at.is_none_or(|due| Instant::now() < due) {
            return;
        }
        let reply = server.post(Some(&token), "auth/token/renew-self", &json!({"increment": increment}));
        let next = match reply {
            Ok(reply) if reply.is_ok() => renewal_time(&reply, "auth:renewable", "auth:lease_duration"),
            Ok(_) => None,
            Err(_) => Some(Instant::now() + RETRY_INTERVAL),
        };
        if let Some(logged_in) = self.current.lock().as_mut().filter(|logged_in| logged_in.token == token) {
            logged_in.renew_at = next;
        }
    }

    fn secret(&self, connection: &Connection) -> Result<Option<String>, Diagnostic> {
        let (file, configured) = match &connection.method {
            Method::Token(token) => (&self.files.token, token),
            Method::AppRole { secret_id, .. } => (&self.files.secret_id, secret_id),
        };
        let Some(file) = file else { return Ok(configured.clone()) };
        file.read().map(Some).map_err(|error| unavailable(format!("the credential for Vault in {error}")))
    }
}

fn log_in(server: &Server, method: &Method, secret: Option<String>) -> Result<LoggedIn, Diagnostic> {
    let (token, renew_at) = match (method, &secret) {
        (Method::Token(_), None) => {
            let cause = "`vault:auth:token` is missing; set it, or `vault_token_file` under `pillard:`";
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::Config));
        }
        (Method::Token(_), Some(token)) => {
            let token = Token::new(token)?;
            let reply = server.get(&token, "auth/token/lookup-self", &[])?;
            if !reply.is_ok() {
                return Err(
                    server.unavailable("refuses the master's token, which may have expired; replace it")
                );
            }
            (token, renewal_time(&reply, "data:renewable", "data:ttl"))
        }
        (Method::AppRole { mount, role_id, .. }, secret_id) => {
            let credentials = json!({"role_id": role_id, "secret_id": secret_id});
            let reply =
                server.post(None, &format!("auth/{}/login", mount.trim_matches('/')), &credentials)?;
            if !reply.is_ok() {
                return Err(
                    server.unavailable("refuses the master's AppRole; check its `role_id` and `secret_id`")
                );
            }
            let token = Token::new(reply.text("auth:client_token"))?;
            (token, renewal_time(&reply, "auth:renewable", "auth:lease_duration"))
        }
    };
    Ok(LoggedIn { token, secret, renew_at })
}

/// When to renew a token, given the keys at which `reply` says whether it can be renewed and how long it lasts.
fn renewal_time(reply: &Reply, is_renewable: &str, seconds: &str) -> Option<Instant> {
    let seconds = reply.number(seconds);
    let can_be_renewed = seconds > 0 && reply.get(is_renewable)?.is_truthy();
    can_be_renewed.then(|| Instant::now() + Duration::from_secs(seconds.into()) / 2)
}
