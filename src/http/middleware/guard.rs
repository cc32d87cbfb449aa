//! The guard authenticates a request and checks its permissions, before anything else in it is looked at.
//!
//! [`admit`] is the only way to get an [`AuthContext`], and every handler that shows a value or an id takes one. So
//! if such a route is registered without a guard, it refuses everyone. The router calls `admit` through the layers
//! [`MinionGuard`], [`MasterGuard`] and [`OperatorGuard`].
//!
//! A server with tokens identifies the caller by the bearer token. A server without them checks which user opened the
//! connection, unless it has `auth: none`, and refuses requests that web pages have made.

use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::HeaderName;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;

use super::browsers;
use crate::auth::{Caller, Credentials, Rejection};
use crate::http::App;
use crate::http::extract::{Id, digest_in};
use crate::http::problem::{Code, Problem};
use crate::http::transport::connections::Connection;
use crate::service::Request;
use crate::service::grains::KeyDigest;
use crate::sources::Synced;
use crate::value::MinionId;

static MINION_KEY: HeaderName = HeaderName::from_static("minion-key");

/// Who sent a request that the guard has admitted, and the credentials that it was checked against.
#[derive(Clone)]
pub struct AuthContext {
    pub caller: Arc<Caller>,
    pub credentials: Arc<Credentials>,
    /// The minion's key, if that signed the token.
    pub signed_by: Option<KeyDigest>,
    /// What the disk's barrier gave, if the credentials needed it, so that a read passes it only once. It is weak,
    /// because a request that stays open must not keep an old snapshot in memory.
    pub synced: Weak<Synced>,
    /// The last second in which the token is valid, as Unix time. `None` on a server without tokens.
    expires: Option<u64>,
}

/// Who may use a route.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// This minion, a master or an operator.
    Minion(&'a MinionId),
    /// A master or an operator.
    Master,
    Operator,
}

/// Authenticates the caller, and checks that they are in `audience`. A request that stays open calls this again
/// before each answer, since its token may have expired or been revoked.
pub async fn admit(
    app: &App,
    headers: &HeaderMap,
    path: &str,
    audience: Audience<'_>,
) -> Result<AuthContext, Problem> {
    let auth = AuthContext::authenticate(headers, path, app).await?;
    let why = match audience {
        Audience::Minion(id) if !auth.caller.may_act_for(id) => {
            "this token is another minion's; use this minion's own, or a master's"
        }
        Audience::Master if auth.caller.is_minion() => {
            "only a master may do this; get a token from `pillard token --master NAME`"
        }
        Audience::Operator if !auth.caller.is_operator() => {
            "only an operator may do this; get a token from `pillard token --operator NAME`"
        }
        _ => return Ok(auth),
    };
    Err(auth.forbid(app, path, why))
}

/// The router's layer for [`Audience::Minion`], with the minion in the path.
pub struct MinionGuard;

/// The router's layer for [`Audience::Master`].
pub struct MasterGuard;

/// The router's layer for [`Audience::Operator`].
pub struct OperatorGuard;

impl FromRequestParts<Arc<App>> for MinionGuard {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let id = match Id::from_request_parts(parts, app).await {
            Ok(Id(id)) => id,
            Err(invalid_id) => {
                // An unauthenticated caller is refused as such, and is not told that the id is invalid.
                AuthContext::authenticate(&parts.headers, parts.uri.path(), app).await?;
                return Err(invalid_id);
            }
        };
        let auth = admit(app, &parts.headers, parts.uri.path(), Audience::Minion(&id)).await?;
        parts.extensions.insert::<MinionId>(id);
        parts.extensions.insert(auth);
        Ok(Self)
    }
}

impl FromRequestParts<Arc<App>> for MasterGuard {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let auth = admit(app, &parts.headers, parts.uri.path(), Audience::Master).await?;
        parts.extensions.insert(auth);
        Ok(Self)
    }
}

impl FromRequestParts<Arc<App>> for OperatorGuard {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let auth = admit(app, &parts.headers, parts.uri.path(), Audience::Operator).await?;
        parts.extensions.insert(auth);
        Ok(Self)
    }
}

impl<S: Sync> FromRequestParts<S> for AuthContext {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.remove().ok_or_else(|| Problem::new(Code::Forbidden, "this route admits nobody"))
    }
}

impl AuthContext {
    async fn authenticate(headers: &HeaderMap, path: &str, app: &App) -> Result<Self, Problem> {
        let refuse = |code, why: &str| {
            app.refusal_log.log(None, path, why);
            Problem::new(code, why)
        };
        let token = if app.access().needs_tokens() {
            let Some(token) = bearer_token(headers) else {
                return Err(refuse(Code::Unauthenticated, &Rejection::Missing.to_string()));
            };
            Some(token)
        } else {
            if app.access().is_for_own_user() && !is_own_user_or_root() {
                let why = "only pillard's own user and root are let in; ask as one of them, set `token_secret` \
                           under `pillard:`, or say `auth: none` there";
                return Err(refuse(Code::Forbidden, why));
            }
            browsers::check(headers, app.service.config()).map_err(|why| refuse(Code::Forbidden, why))?;
            None
        };
        let (credentials, synced) = app.credentials().await?;
        let key_events = synced.as_ref().and_then(|synced| synced.key_events);
        let verified = token.map(|token| credentials.identify(token, key_events)).transpose();
        let verified = verified.map_err(|rejection| match rejection {
            // The token may be good, but the server cannot tell, so the client should try again.
            Rejection::MayBeRevoked | Rejection::SecretsUnknown => {
                refuse(Code::SourceUnavailable, &rejection.to_string())
            }
            _ => refuse(Code::Unauthenticated, &rejection.to_string()),
        })?;
        let signed_by = verified.as_ref().and_then(|verified| verified.minion_key());
        let expires = verified.as_ref().map(|verified| verified.expires);
        let caller = verified.map_or_else(|| Caller::Anyone.into(), |verified| verified.caller);
        let synced = synced.as_ref().map_or_else(Weak::new, Arc::downgrade);
        Ok(Self { caller, credentials, signed_by, synced, expires })
    }

    /// How long the token stays valid. Without a token, there is no limit.
    pub fn time_left(&self) -> Duration {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        self.expires
            .map_or(Duration::MAX, |last| Duration::from_secs(last.saturating_add(1)).saturating_sub(now))
    }

    /// The digest in the header `Minion-Key`. It is ignored if a minion sends it, since a minion cannot vouch for its
    /// own key.
    pub fn key_at_master(&self, headers: &HeaderMap) -> Result<Option<KeyDigest>, Problem> {
        if self.caller.is_minion() {
            return Ok(None);
        }
        let if_malformed =
            "Minion-Key is not 64 hex digits; send the SHA-256 of the public key without its white space";
        digest_in(headers, &MINION_KEY, if_malformed)
    }

    /// Refuses a minion that asks for an environment which `minion_envs` does not allow.
    pub fn check_environments(&self, app: &App, request: &Request) -> Result<(), Problem> {
        let is_forbidden =
            |env| !self.caller.may_choose_any_environment() && !app.access().lets_minions_ask_for(env);
        if request.environments.requested().into_iter().flatten().any(is_forbidden) {
            let why = "a minion may not ask for this environment; add it to `minion_envs`";
            return Err(self.forbid(app, &pillar_path(&request.id), why));
        }
        Ok(())
    }

    fn forbid(&self, app: &App, path: &str, why: &str) -> Problem {
        app.refusal_log.log(Some(&self.caller), path, why);
        Problem::new(Code::Forbidden, why)
    }
}

/// The path that the audit log gives for a refusal where the request's own path is not at hand.
pub fn pillar_path(id: &MinionId) -> String {
    format!("/minions/{}/pillar", id.as_text())
}

/// Whether the connection comes from pillard's own user or from root, who can read the pillar files anyway.
fn is_own_user_or_root() -> bool {
    static OWN_UID: LazyLock<u32> = LazyLock::new(|| rustix::process::geteuid().as_raw());
    let uid = Connection::with_current(|connection| connection.peer.uid).flatten();
    uid == Some(0) || uid == Some(*OWN_UID)
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}
