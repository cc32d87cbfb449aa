//! Signs and verifies tokens. They are JWTs: HS256 with a `token_secret`, or RS256 with a minion's own Salt key.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, get_current_timestamp};
use serde::{Deserialize, Serialize};

use super::{Caller, Role};

const VERSION: u32 = 1;

/// A token may leave `aud` out, but one that is meant for another service is refused.
const AUDIENCE: &str = "pillard";

pub const ID_BYTES: usize = 12;

#[derive(Debug, Serialize, Deserialize)]
pub struct Claims {
    #[serde(default = "first_version")]
    v: u32,
    #[serde(default)]
    pub role: Role,
    #[serde(rename = "sub")]
    pub name: String,
    #[serde(rename = "jti", default)]
    pub id: Option<String>,
    /// In seconds since 1970.
    #[serde(rename = "exp", deserialize_with = "whole_seconds")]
    pub expires: u64,
}

fn first_version() -> u32 {
    1
}

/// A JWT's times may have a fraction.
fn whole_seconds<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    f64::deserialize(input).map(|seconds| seconds as u64)
}

/// Why a request's token is not accepted. A reason that concerns its claims is given only if its signature is good,
/// so that a forged token reveals nothing about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Rejection {
    #[error("the request has no token; send `Authorization: Bearer TOKEN`, with one from `pillard token`")]
    Missing,
    #[error(
        "the token is not signed by a `token_secret`, nor by an accepted minion's key; get a new one from `pillard token`"
    )]
    Invalid,
    #[error("the token has expired; get a new one from `pillard token`, or check the clocks")]
    Expired,
    #[error("the token has been revoked; get a new one from `pillard token`")]
    Revoked,
    #[error(
        "the list of revoked tokens cannot be read, so no token is accepted; the server's log has the cause"
    )]
    MayBeRevoked,
    #[error(
        "the file of secrets cannot be read, so the token cannot be checked; the server's log has the cause"
    )]
    SecretsUnknown,
    #[error("the token is from a later release of pillard; upgrade this server")]
    LaterVersion,
    #[error(
        "a token that a minion signs is for that minion, and for a day at most; correct its `role` or `exp`"
    )]
    RoleOrLifetimeNotAllowed,
}

impl Claims {
    pub fn new(role: Role, name: &str, lifetime: Duration) -> Result<Self, getrandom::Error> {
        let mut id = [0; ID_BYTES];
        getrandom::fill(&mut id)?;
        let expires = get_current_timestamp().saturating_add(lifetime.as_secs());
        Ok(Self { v: VERSION, role, name: name.into(), id: Some(hex::encode(id)), expires })
    }

    pub fn signed(&self, secret: &str) -> jsonwebtoken::errors::Result<String> {
        jsonwebtoken::encode(
            &Header::new(Algorithm::HS256),
            self,
            &EncodingKey::from_secret(secret.as_bytes())?,
        )
    }

    pub fn signed_by_minion(&self, private_pem: &[u8]) -> jsonwebtoken::errors::Result<String> {
        jsonwebtoken::encode(&Header::new(Algorithm::RS256), self, &EncodingKey::from_rsa_pem(private_pem)?)
    }

    /// Decodes a token without checking its signature. The result is only good for finding its key or its id.
    pub fn unverified(token: &[u8]) -> Option<(Algorithm, Self)> {
        jsonwebtoken::dangerous::insecure_decode(token).ok().map(|data| (data.header.alg, data.claims))
    }

    /// Checks the signature, but not the expiry. The result is cached, so the caller has to check that on each use.
    pub(super) fn verified(token: &[u8], algorithm: Algorithm, key: &DecodingKey) -> Result<Self, Rejection> {
        let mut rules = Validation::new(algorithm);
        rules.set_audience(&[AUDIENCE]);
        rules.validate_exp = false;
        rules.validate_nbf = true;
        match jsonwebtoken::decode::<Self>(token, key, &rules) {
            Ok(data) if data.claims.v == VERSION => Ok(data.claims),
            Ok(_) => Err(Rejection::LaterVersion),
            Err(error) if *error.kind() == ErrorKind::ImmatureSignature => Err(Rejection::Expired),
            Err(_) => Err(Rejection::Invalid),
        }
    }

    pub fn caller(&self) -> Caller {
        Caller::Authenticated {
            role: self.role,
            name: self.name.as_str().into(),
            token_id: self.id.as_deref().map(Into::into),
        }
    }
}
