//! One state of the secrets, the revocations and the certificate, and the tokens found good under it.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use jsonwebtoken::{Algorithm, DecodingKey, get_current_timestamp};
use moka::sync::Cache;
use tokio_rustls::rustls::ServerConfig;

use super::minion_keys::KeyFile;
use super::token::Claims;
use super::{Caller, Rejection, Role, Secrets, certificate, revocation};
use crate::config::Access;
use crate::source::AccessFiles;
use crate::value::Diagnostic;

const MAX_TOKEN_BYTES: usize = 4096;
const MAX_REMEMBERED_BYTES: u64 = 64 << 20;

/// Of a token that a minion signs. It can make another at any time.
const MAX_OWN_LIFETIME_SECONDS: u64 = 24 * 3600;

pub struct Credentials {
    pub secrets: Secrets,
    pub tls: Option<Arc<ServerConfig>>,
    /// Files that are not in force, and weak secrets.
    pub problems: Vec<Diagnostic>,
    pub(super) files: Arc<AccessFiles>,
    revoked: HashSet<String>,
    minion_keys: Option<PathBuf>,
    /// Spares a token that comes again the check of its signature.
    proofs: Cache<Vec<u8>, Arc<Proof>, foldhash::quality::RandomState>,
}

struct Proof {
    caller: Arc<Caller>,
    expires: u64,
    key: Option<KeyFile>,
}

impl Credentials {
    /// Also gives the errors of unusable files. In their place the `last` revocations and certificate
    /// stay, but not the last secrets: taking a secret away must end its tokens.
    pub(super) fn load(
        access: &Access,
        files: &Arc<AccessFiles>,
        last: Option<&Self>,
    ) -> (Self, Vec<Diagnostic>) {
        let (secrets, error) = Secrets::load(access, files);
        let mut errors = Vec::from_iter(error);
        let listed = access
            .revoked_tokens
            .as_ref()
            .map(|path| revocation::parse(&*files.get(path, "revoked_tokens")?));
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
        let proofs = Cache::builder()
            .max_capacity(MAX_REMEMBERED_BYTES)
            .weigher(|token: &Vec<u8>, _| 400 + token.len() as u32)
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        let credentials = Self {
            problems: errors.iter().cloned().chain(mistakes).chain(secrets.weakness()).collect(),
            secrets,
            tls,
            files: files.clone(),
            revoked,
            minion_keys: access.minion_keys.clone(),
            proofs: proofs.build_with_hasher(Default::default()),
        };
        (credentials, errors)
    }

    pub fn identify(&self, token: &[u8]) -> Result<Arc<Caller>, Rejection> {
        let proof = match self.proofs.get(token) {
            Some(proof) if proof.key.as_ref().is_none_or(KeyFile::is_unchanged) => proof,
            _ => {
                let proof = Arc::new(self.prove(token)?);
                self.proofs.insert(token.into(), proof.clone());
                proof
            }
        };
        if get_current_timestamp() > proof.expires {
            Err(Rejection::Expired)
        } else {
            Ok(proof.caller.clone())
        }
    }

    fn prove(&self, token: &[u8]) -> Result<Proof, Rejection> {
        let said = (token.len() <= MAX_TOKEN_BYTES).then(|| Claims::unverified(token)).flatten();
        let (claims, key) = match said {
            Some((Algorithm::HS256, _)) => (self.signed_by_a_secret(token)?, None),
            Some((Algorithm::RS256, said)) => {
                self.signed_by_minion(token, &said.name).map(|(claims, key)| (claims, Some(key)))?
            }
            _ => return Err(Rejection::Invalid),
        };
        if claims.id.as_ref().is_some_and(|id| self.revoked.contains(id)) {
            return Err(Rejection::Revoked);
        }
        Ok(Proof { caller: claims.caller().into(), expires: claims.expires, key })
    }

    fn signed_by_a_secret(&self, token: &[u8]) -> Result<Claims, Rejection> {
        let keys = self.secrets.all().iter().flat_map(|secret| DecodingKey::from_secret(secret.as_bytes()));
        let mut verdicts = keys.map(|key| Claims::verified(token, Algorithm::HS256, &key));
        verdicts
            .find(|verdict| !matches!(verdict, Err(Rejection::Invalid)))
            .unwrap_or(Err(Rejection::Invalid))
    }

    fn signed_by_minion(&self, token: &[u8], id: &str) -> Result<(Claims, KeyFile), Rejection> {
        let accepted = self
            .minion_keys
            .as_ref()
            .zip(id.parse().ok())
            .and_then(|(folder, id)| KeyFile::read(folder, &id));
        let (file, key) = accepted.ok_or(Rejection::Invalid)?;
        let claims = Claims::verified(token, Algorithm::RS256, &key)?;
        if claims.role != Role::Minion || claims.expires > get_current_timestamp() + MAX_OWN_LIFETIME_SECONDS
        {
            return Err(Rejection::Overreaching);
        }
        Ok((claims, file))
    }
}
