//! Where a client gets its bearer token: from the environment, from a file, or by signing one with a minion's key.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::auth::Role;
use crate::auth::token::Claims;
use crate::value::{MinionId, decode_text};

/// The lifetime of a token that the client signs itself. It is longer than a long poll, with room for clock skew.
const OWN_TOKEN_LIFETIME: Duration = Duration::from_secs(15 * 60);

pub enum Identity {
    Anonymous,
    Token(String),
    TokenFile(PathBuf),
    /// A minion, and its private Salt key.
    MinionKey(MinionId, PathBuf),
}

impl Identity {
    pub const VARIABLE: &str = "PILLARD_TOKEN";

    pub(super) fn token(&self) -> Result<Option<String>, String> {
        Ok(Some(match self {
            Self::Anonymous => return Ok(None),
            Self::Token(text) => {
                one_token(text).ok_or("PILLARD_TOKEN is not one token; get one from `pillard token`")?
            }
            Self::TokenFile(path) => {
                let text = decode_text(&read(path, "--token-file")?).unwrap_or_default();
                one_token(&text).ok_or_else(|| {
                    format!("{}: it does not hold one token; get one from `pillard token`", path.display())
                })?
            }
            Self::MinionKey(id, path) => {
                let claims = Claims::new(Role::Minion, id.as_text(), OWN_TOKEN_LIFETIME)
                    .map_err(|error| error.to_string())?;
                let key = read(path, "--minion-key")?;
                claims.signed_by_minion(&key).map_err(|_| {
                    format!("{}: it is not a private RSA key; give the minion's minion.pem", path.display())
                })?
            }
        }))
    }
}

fn one_token(text: &str) -> Option<String> {
    let token = text.trim();
    (!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.into())
}

fn read(path: &Path, option: &str) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("{}: cannot be read: {error}; check {option}", path.display()))
}
