//! pillard's keys for who may read what, and for HTTPS.

use std::path::{Path, PathBuf};

use super::files::resolve;
use super::keys::Keys;
use crate::pattern::glob;
use crate::value::Diagnostic;

#[derive(Clone)]
pub struct Access {
    pub token_secrets: Vec<String>,
    pub token_secret_file: Option<PathBuf>,
    pub revoked_tokens: Option<PathBuf>,
    pub minion_keys: Option<PathBuf>,
    /// `auth: none`
    pub is_declared_open: bool,
    /// Besides loopback's names.
    pub allowed_hosts: Vec<String>,
    pub tls: Option<Tls>,
    minion_envs: Vec<String>,
}

#[derive(Clone)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Access {
    pub(super) fn read(keys: Keys, folder: &Path) -> Result<Self, Diagnostic> {
        // A secret that a deployment tool failed to fill in must not switch authentication off.
        for key in
            ["token_secret", "token_secret_file", "revoked_tokens", "minion_keys", "tls_cert", "tls_key"]
        {
            let names = keys.names(key)?;
            if keys.has(key) && (names.is_empty() || names.iter().any(|name| name.trim().is_empty())) {
                return Err(keys.error(key, "is empty; give it a value, or remove it"));
            }
        }
        let path = |key| Ok::<_, Diagnostic>(keys.text(key)?.map(|path| resolve(folder, &path)));
        let access = Self {
            token_secrets: keys.names("token_secret")?,
            token_secret_file: path("token_secret_file")?,
            revoked_tokens: path("revoked_tokens")?,
            minion_keys: path("minion_keys")?,
            is_declared_open: match keys.text("auth")?.as_deref() {
                None => false,
                Some("none") => true,
                Some(_) => {
                    return Err(
                        keys.error("auth", "can only be `none`; for tokens, set `token_secret` instead")
                    );
                }
            },
            allowed_hosts: keys.names("allowed_hosts")?,
            tls: match (path("tls_cert")?, path("tls_key")?) {
                (Some(certificate), Some(key)) => Some(Tls { certificate, key }),
                (None, None) => None,
                (Some(_), None) => return Err(keys.error("tls_cert", "has no key; set `tls_key` too")),
                (None, Some(_)) => {
                    return Err(keys.error("tls_key", "has no certificate; set `tls_cert` too"));
                }
            },
            minion_envs: if keys.has("minion_envs") { keys.names("minion_envs")? } else { vec!["*".into()] },
        };
        if access.is_declared_open && access.needs_tokens() {
            return Err(
                keys.error("auth", "is `none`, but `token_secret` or `minion_keys` turns it on; remove one")
            );
        }
        Ok(access)
    }

    /// Whether authentication is on.
    pub fn needs_tokens(&self) -> bool {
        !self.token_secrets.is_empty() || self.token_secret_file.is_some() || self.minion_keys.is_some()
    }

    pub fn lets_minions_ask_for(&self, env: &str) -> bool {
        self.minion_envs.iter().any(|pattern| glob::matches(pattern, env))
    }

    /// The files whose edits count while the service runs.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let of_tls = self.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]);
        self.token_secret_file.iter().chain(&self.revoked_tokens).chain(of_tls)
    }
}
