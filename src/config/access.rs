//! Reads those of pillard's own keys that configure authentication and HTTPS, and refuses combinations that could
//! switch either off by mistake.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::files::resolve;
use super::keys::Keys;
use super::{Config, privilege};
use crate::pattern::glob;
use crate::value::{Diagnostic, FileName, Value};

#[derive(Clone)]
pub struct Access {
    pub token_secrets: Vec<String>,
    pub token_secret_file: Option<PathBuf>,
    pub revoked_tokens: Option<PathBuf>,
    pub minion_keys: Option<PathBuf>,
    /// The folder of the keys that stored grains reports are tied to: `minion_keys`, or else the one in the master's
    /// `pki_dir`.
    pub accepted_keys: Option<PathBuf>,
    /// Why the folder in `pki_dir` is not used for that, although it may exist.
    pub unfollowed_keys: Option<Diagnostic>,
    /// Whether `auth: none` is set, which lets in everyone who can connect.
    pub is_auth_none: bool,
    /// Whether `tls: none` is set, which allows tokens over plain HTTP beyond loopback.
    pub is_tls_none: bool,
    /// The `Host` values that are accepted besides loopback's names, while authentication is off.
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
            accepted_keys: path("minion_keys")?,
            unfollowed_keys: None,
            is_auth_none: is_set_to_none(keys, "auth", "for tokens, set `token_secret` instead")?,
            is_tls_none: is_set_to_none(keys, "tls", "for HTTPS, set `tls_cert` and `tls_key` instead")?,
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
        if access.is_auth_none && access.needs_tokens() {
            return Err(
                keys.error("auth", "is `none`, but `token_secret` or `minion_keys` turns it on; remove one")
            );
        }
        if access.is_tls_none && access.tls.is_some() {
            return Err(keys.error("tls", "is `none`, but `tls_cert` turns it on; remove one"));
        }
        Ok(access)
    }

    /// Without `minion_keys`, a server on the master's host still watches the keys in `pki_dir`, if it may list them.
    /// They then tie each grains report to its minion's key, but authenticate nobody.
    pub fn follow_the_masters_keys(&mut self, config: &Config) {
        if self.accepted_keys.is_some() || config.file.is_none() {
            return;
        }
        let Some(pki_dir) = config.options.field("pki_dir").and_then(Value::as_str) else { return };
        let folder = config.settings.resolve(pki_dir).join("minions");
        match privilege::read_at(&folder, Path::read_dir) {
            // The master makes the folder at its first start, which may come after pillard's.
            Err(error) if error.kind() != ErrorKind::NotFound => {
                let cause = format!(
                    "cannot be read: {error}, so a minion's grains outlive its key until the master names \
                    a new one; run pillard as the master's user"
                );
                self.unfollowed_keys = Some(Diagnostic::in_file(&FileName::standalone(&folder), cause));
            }
            _ => self.accepted_keys = Some(folder),
        }
    }

    /// The numbered lines of a file of secrets, without blank lines and comments.
    pub fn secret_lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    }

    /// Whether only the server's own user and root are let in.
    pub fn is_for_own_user(&self) -> bool {
        !self.needs_tokens() && !self.is_auth_none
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
        let tls_files = self.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]);
        self.token_secret_file.iter().chain(&self.revoked_tokens).chain(tls_files)
    }
}

/// Reads a key whose only value is `none`.
fn is_set_to_none(keys: Keys, key: &str, hint: &str) -> Result<bool, Diagnostic> {
    match keys.get(key) {
        Value::Null => Ok(false),
        value if value.as_str() == Some("none") => Ok(true),
        _ => Err(keys.error(key, &format!("can only be `none`; {hint}"))),
    }
}
