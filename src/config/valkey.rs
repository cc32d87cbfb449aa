//! Reads the URL and the password of the Valkey that replicas share. Each is given in the configuration or in a file.

use std::path::Path;

use super::SecretFile;
use super::keys::Keys;
use crate::value::Diagnostic;

#[derive(Clone)]
pub struct ValkeyAccess {
    url: Secret,
    /// A password that is given apart from the URL, where it might have to be escaped.
    password: Option<Secret>,
}

/// A secret in a file is read only when a server needs it, so that other commands work for a user who may not read
/// it.
#[derive(Clone)]
enum Secret {
    Inline(String),
    InFile(SecretFile),
}

impl ValkeyAccess {
    pub(super) fn read(keys: Keys, folder: &Path) -> Result<Option<Self>, Diagnostic> {
        match (Secret::read(keys, "valkey", folder)?, Secret::read(keys, "valkey_password", folder)?) {
            (None, Some(_)) => {
                Err(keys.error("valkey_password", "is set, but `valkey` is not; give its URL"))
            }
            (url, password) => Ok(url.map(|url| Self { url, password })),
        }
    }

    pub fn url(&self) -> Result<String, Diagnostic> {
        self.url.reveal()
    }

    pub fn password(&self) -> Result<Option<String>, Diagnostic> {
        self.password.as_ref().map(Secret::reveal).transpose()
    }
}

impl Secret {
    fn read(keys: Keys, key: &str, folder: &Path) -> Result<Option<Self>, Diagnostic> {
        let file_key = format!("{key}_file");
        match (keys.text(key)?, SecretFile::named_by(keys, &file_key, folder)?) {
            (Some(_), Some(_)) => Err(keys.error(key, &format!("and `{file_key}` are both set; remove one"))),
            (Some(text), None) => Ok(Some(Self::Inline(text))),
            (None, Some(file)) => Ok(Some(Self::InFile(file))),
            // A URL that a deployment tool failed to fill in must not leave each replica on its own.
            (None, None) => match [key, &file_key].into_iter().find(|key| keys.has(key)) {
                Some(key) => Err(keys.error(key, "is empty; give it a value, or remove it")),
                None => Ok(None),
            },
        }
    }

    fn reveal(&self) -> Result<String, Diagnostic> {
        match self {
            Self::Inline(text) => Ok(text.clone()),
            Self::InFile(file) => file.read(),
        }
    }
}
