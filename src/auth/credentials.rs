//! One state of the secrets, the revocations and the certificate, and the tokens found good under it.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use jsonwebtoken::{Algorithm, DecodingKey, get_current_timestamp};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tokio_rustls::rustls::ServerConfig;

use super::token::Claims;
use super::{Caller, Rejection, Role, Secrets, certificate, revocation};
use crate::config::Access;
use crate::service::grains::{AcceptedKey, KeyDigest};
use crate::sources::AccessFiles;
use crate::value::Diagnostic;

const MAX_TOKEN_BYTES: usize = 4096;
const MAX_REMEMBERED_BYTES: u64 = 64 << 20;

/// Of a token that a minion signs. It can make another at any time.
const MAX_OWN_LIFETIME_SECONDS: u64 = 24 * 3600;

pub struct Credentials {
    pub secrets: Secrets,
    pub tls: Option<Arc<ServerConfig>>,
    /// Files and secrets that are not in force.
    pub problems: Vec<Diagnostic>,
    pub(super) files: Arc<AccessFiles>,
    revoked: HashSet<String>,
    /// The list of revoked tokens is there but cannot be read, so it may name any token.
    is_revoked_unknown: bool,
    /// The file of secrets is there but cannot be read, so a token that matches none may still be good.
    are_secrets_unknown: bool,
    minion_keys: Option<PathBuf>,
    /// Spares a token that comes again the check of its signature. Not moka, whose look-up costs more.
    proofs: Cache<Box<[u8]>, Proof, BySize>,
}

#[derive(Clone)]
pub struct Proof {
    pub caller: Arc<Caller>,
    /// The last second since 1970 in which it counts.
    pub expires: u64,
    key: Option<KeySeen>,
}

impl Proof {
    /// The key that signed the token, if a minion did.
    pub fn minion_key(&self) -> Option<KeyDigest> {
        self.key.map(|key| key.digest)
    }
}

/// The minion's key that a token was checked with.
#[derive(Clone, Copy)]
struct KeySeen {
    digest: KeyDigest,
    /// The count of its folder's events, if that tells of each change to it.
    at: Option<u64>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Box<[u8]>, Proof> for BySize {
    fn weight(&self, token: &Box<[u8]>, _: &Proof) -> u64 {
        256 + token.len() as u64
    }
}

impl Credentials {
    /// Also gives the errors of unusable files. In their place the `last` revocations and certificate
    /// stay, but not the last secrets: taking a secret away must end its tokens.
    pub(super) fn load(
        access: &Access,
        files: &Arc<AccessFiles>,
        last: Option<&Self>,
    ) -> (Self, Vec<Diagnostic>) {
        let (secrets, mut errors) = Secrets::load(access, files);
        let listed = access
            .revoked_tokens
            .as_ref()
            .map(|path| revocation::parse(&*files.get(path, "revoked_tokens")?));
        let is_revoked_unknown = matches!(listed, Some(Err(_)))
            && access.revoked_tokens.as_ref().is_some_and(|path| !files.is_absent(path));
        let (revoked, mistakes) = listed.unwrap_or(Ok(Default::default())).unwrap_or_else(|error| {
            errors.push(error);
            (last.map(|last| last.revoked.clone()).unwrap_or_default(), Vec::new())
        });
        let tls = access.tls.as_ref().map(|tls| certificate::load(tls, files)).transpose().unwrap_or_else(
            |error| {
                errors.push(error);
                last?.tls.clone()
            },
        );
        let credentials = Self {
            problems: errors.iter().cloned().chain(mistakes).collect(),
            secrets,
            tls,
            files: files.clone(),
            revoked,
            is_revoked_unknown,
            are_secrets_unknown: (access.token_secret_file.as_ref())
                .is_some_and(|path| !files.is_absent(path) && files.get(path, "token_secret_file").is_err()),
            minion_keys: access.minion_keys.clone(),
            proofs: Cache::with_weighter(100_000, MAX_REMEMBERED_BYTES, BySize),
        };
        (credentials, errors)
    }

    /// `key_events` counts what has happened in the folder of minion keys, if that is known for now.
    pub fn identify(&self, token: &[u8], key_events: Option<u64>) -> Result<Proof, Rejection> {
        let proof = match self.proofs.get(token) {
            Some(proof) if proof.key.is_none_or(|key| key.at.is_some() && key.at == key_events) => proof,
            earlier => {
                let proof = self.prove(token, earlier, key_events)?;
                self.proofs.insert(token.into(), proof.clone());
                proof
            }
        };
        if get_current_timestamp() > proof.expires { Err(Rejection::Expired) } else { Ok(proof) }
    }

    fn prove(
        &self,
        token: &[u8],
        earlier: Option<Proof>,
        key_events: Option<u64>,
    ) -> Result<Proof, Rejection> {
        let said = (token.len() <= MAX_TOKEN_BYTES).then(|| Claims::unverified(token)).flatten();
        let (claims, key) = match said {
            Some((Algorithm::HS256, _)) => (self.signed_by_a_secret(token)?, None),
            Some((Algorithm::RS256, said)) => {
                let key = self.accepted_key(&said.name).ok_or(Rejection::Invalid)?;
                let seen = KeySeen { digest: key.digest(), at: key_events.filter(|_| !key.is_linked) };
                let is_proven =
                    earlier.and_then(|proof| proof.key).is_some_and(|it| it.digest == seen.digest);
                (if is_proven { said } else { signed_by_minion(token, &key)? }, Some(seen))
            }
            _ => return Err(Rejection::Invalid),
        };
        if claims.id.as_ref().is_some_and(|id| self.revoked.contains(id)) {
            return Err(Rejection::Revoked);
        }
        if claims.id.is_some() && self.is_revoked_unknown {
            return Err(Rejection::MayBeRevoked);
        }
        Ok(Proof { caller: claims.caller().into(), expires: claims.expires, key })
    }

    fn signed_by_a_secret(&self, token: &[u8]) -> Result<Claims, Rejection> {
        let keys = self.secrets.all().iter().flat_map(|secret| DecodingKey::from_secret(secret.as_bytes()));
        let mut verdicts = keys.map(|key| Claims::verified(token, Algorithm::HS256, &key));
        let otherwise = if self.are_secrets_unknown { Rejection::SecretsUnknown } else { Rejection::Invalid };
        verdicts.find(|verdict| !matches!(verdict, Err(Rejection::Invalid))).unwrap_or(Err(otherwise))
    }

    fn accepted_key(&self, id: &str) -> Option<AcceptedKey> {
        AcceptedKey::read(self.minion_keys.as_ref()?, &id.parse().ok()?).ok()
    }
}

fn signed_by_minion(token: &[u8], key: &AcceptedKey) -> Result<Claims, Rejection> {
    let key = DecodingKey::from_rsa_pem(&key.pem).map_err(|_| Rejection::Invalid)?;
    let claims = Claims::verified(token, Algorithm::RS256, &key)?;
    if claims.role != Role::Minion || claims.expires > get_current_timestamp() + MAX_OWN_LIFETIME_SECONDS {
        return Err(Rejection::Overreaching);
    }
    Ok(claims)
}
