//! One version of the secrets, the revoked tokens and the certificate, and the checking of tokens against it.
//!
//! Checking a signature is too slow to do for each request, so tokens that have passed are cached. The cache
//! belongs to one [`Credentials`], and a change of the files makes a new one. So a secret that is removed, or a
//! token that is revoked, cannot live on in the cache.
//!
//! A minion's key is not among those files. A cached token that a minion has signed is therefore trusted only while
//! the folder of keys has had no event. After one, the key is read again and compared.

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
use crate::service::EtagOf;
use crate::service::grains::{AcceptedKey, KeyDigest};
use crate::sources::AccessFiles;
use crate::value::Diagnostic;

const MAX_TOKEN_BYTES: usize = 4096;
const MAX_CACHE_BYTES: u64 = 64 << 20;

/// The longest lifetime of a token that a minion signs itself. It can make a new one at any time.
const MAX_MINION_TOKEN_SECONDS: u64 = 24 * 3600;

pub struct Credentials {
    pub secrets: Secrets,
    pub tls: Option<Arc<ServerConfig>>,
    /// What is wrong with the files and the secrets. The faulty ones are not in use.
    pub problems: Vec<Diagnostic>,
    pub(super) files: Arc<AccessFiles>,
    revoked: HashSet<String>,
    /// The list of revoked tokens is there but cannot be read, so it may name any token.
    are_revocations_unknown: bool,
    /// The file of secrets is there but cannot be read, so a token that matches none may still be good.
    are_secrets_unknown: bool,
    minion_keys: Option<PathBuf>,
    /// The tokens whose signatures have been checked. This is not a moka cache, whose look-ups cost more.
    verified_tokens: Cache<Box<[u8]>, VerifiedToken, BySize>,
}

/// What is known about a token whose signature is good.
#[derive(Clone)]
pub struct VerifiedToken {
    pub caller: Arc<Caller>,
    /// The last second in which the token is valid, counted from 1970.
    pub expires: u64,
    key: Option<SigningKey>,
}

impl VerifiedToken {
    /// The key that signed the token, if a minion did.
    pub fn minion_key(&self) -> Option<KeyDigest> {
        self.key.map(|key| key.digest)
    }
}

/// The minion's key that a token was checked with.
#[derive(Clone, Copy)]
struct SigningKey {
    digest: KeyDigest,
    /// How many events the folder of keys had had when the key was read. `None` if that count could miss a change
    /// to the key.
    key_events: Option<u64>,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Box<[u8]>, VerifiedToken> for BySize {
    fn weight(&self, token: &Box<[u8]>, _: &VerifiedToken) -> u64 {
        256 + token.len() as u64
    }
}

impl Credentials {
    /// Gives the ETag of a body from its hash, as these credentials key it.
    pub fn etag_of(self: &Arc<Self>) -> EtagOf {
        let credentials = self.clone();
        Arc::new(move |hash| credentials.secrets.keyed_hash(hash))
    }

    /// Returns the credentials, and an error for each file that is unusable. The revocations and the certificate
    /// then stay as in `last`. The secrets do not, because removing a secret must invalidate its tokens.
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
        let are_revocations_unknown = matches!(listed, Some(Err(_)))
            && access.revoked_tokens.as_ref().is_some_and(|path| !files.is_absent(path));
        let (revoked, mistakes) = match listed {
            None => Default::default(),
            Some(Ok(parsed)) => parsed,
            Some(Err(error)) => {
                errors.push(error);
                (last.map(|last| last.revoked.clone()).unwrap_or_default(), Vec::new())
            }
        };
        let tls = match access.tls.as_ref().map(|tls| certificate::load(tls, files)).transpose() {
            Ok(tls) => tls,
            Err(error) => {
                errors.push(error);
                last.and_then(|last| last.tls.clone())
            }
        };
        let credentials = Self {
            problems: errors.iter().cloned().chain(mistakes).collect(),
            secrets,
            tls,
            files: files.clone(),
            revoked,
            are_revocations_unknown,
            are_secrets_unknown: (access.token_secret_file.as_ref())
                .is_some_and(|path| !files.is_absent(path) && files.get(path, "token_secret_file").is_err()),
            minion_keys: access.minion_keys.clone(),
            verified_tokens: Cache::with_weighter(100_000, MAX_CACHE_BYTES, BySize),
        };
        (credentials, errors)
    }

    /// Checks a token. `key_events` is the number of events in the folder of minions' keys, or `None` if some may
    /// have been missed.
    pub fn identify(&self, token: &[u8], key_events: Option<u64>) -> Result<VerifiedToken, Rejection> {
        let verified = match self.verified_tokens.get(token) {
            Some(verified)
                if verified
                    .key
                    .is_none_or(|key| key.key_events.is_some() && key.key_events == key_events) =>
            {
                verified
            }
            earlier => {
                let verified = self.verify(token, earlier, key_events)?;
                self.verified_tokens.insert(token.into(), verified.clone());
                verified
            }
        };
        if get_current_timestamp() > verified.expires { Err(Rejection::Expired) } else { Ok(verified) }
    }

    /// Checks all but the expiry. `earlier` is what the cache had for the token, if its key may have changed since.
    fn verify(
        &self,
        token: &[u8],
        earlier: Option<VerifiedToken>,
        key_events: Option<u64>,
    ) -> Result<VerifiedToken, Rejection> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Rejection::Invalid);
        }
        let (claims, key) = match Claims::unverified(token) {
            Some((Algorithm::HS256, _)) => (self.verify_with_secrets(token)?, None),
            Some((Algorithm::RS256, unverified)) => {
                let key = self.accepted_key(&unverified.name).ok_or(Rejection::Invalid)?;
                let signing_key =
                    SigningKey { digest: key.digest(), key_events: key_events.filter(|_| !key.is_linked) };
                // If this very token has passed with the same key, its signature need not be checked again.
                let has_passed = earlier
                    .and_then(|verified| verified.key)
                    .is_some_and(|key| key.digest == signing_key.digest);
                let claims = if has_passed { unverified } else { verify_with_minion_key(token, &key)? };
                (claims, Some(signing_key))
            }
            _ => return Err(Rejection::Invalid),
        };
        if claims.id.as_ref().is_some_and(|id| self.revoked.contains(id)) {
            return Err(Rejection::Revoked);
        }
        if claims.id.is_some() && self.are_revocations_unknown {
            return Err(Rejection::MayBeRevoked);
        }
        Ok(VerifiedToken { caller: claims.caller().into(), expires: claims.expires, key })
    }

    fn verify_with_secrets(&self, token: &[u8]) -> Result<Claims, Rejection> {
        let keys = self.secrets.all().iter().flat_map(|secret| DecodingKey::from_secret(secret.as_bytes()));
        let mut results = keys.map(|key| Claims::verified(token, Algorithm::HS256, &key));
        let otherwise = if self.are_secrets_unknown { Rejection::SecretsUnknown } else { Rejection::Invalid };
        results.find(|result| !matches!(result, Err(Rejection::Invalid))).unwrap_or(Err(otherwise))
    }

    fn accepted_key(&self, id: &str) -> Option<AcceptedKey> {
        AcceptedKey::read(self.minion_keys.as_ref()?, &id.parse().ok()?).ok()
    }
}

fn verify_with_minion_key(token: &[u8], key: &AcceptedKey) -> Result<Claims, Rejection> {
    let key = DecodingKey::from_rsa_pem(&key.pem).map_err(|_| Rejection::Invalid)?;
    let claims = Claims::verified(token, Algorithm::RS256, &key)?;
    if claims.role != Role::Minion || claims.expires > get_current_timestamp() + MAX_MINION_TOKEN_SECONDS {
        return Err(Rejection::RoleOrLifetimeNotAllowed);
    }
    Ok(claims)
}
