//! Reads the URL and the password of the Valkey that replicas share. Each is given in the configuration or in a file.

use std::path::{Path, PathBuf};

use super::Access;
use super::files::resolve;
use super::keys::Keys;
use crate::value::{Diagnostic, FileName, decode_text};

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
    InFile(PathBuf),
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
        self.url.reveal("valkey_file")
    }

    pub fn password(&self) -> Result<Option<String>, Diagnostic> {
        self.password.as_ref().map(|password| password.reveal("valkey_password_file")).transpose()
    }
}

impl Secret {
    fn read(keys: Keys, key: &str, folder: &Path) -> Result<Option<Self>, Diagnostic> {
        let file_key = format!("{key}_file");
        match (keys.text(key)?, keys.text(&file_key)?) {
            (Some(_), Some(_)) => Err(keys.error(key, &format!("and `{file_key}` are both set; remove one"))),
            (Some(text), None) => Ok(Some(Self::Inline(text))),
            (None, Some(path)) => Ok(Some(Self::InFile(resolve(folder, &path)))),
            // A URL that a deployment tool failed to fill in must not leave each replica on its own.
            (None, None) => match [key, &file_key].into_iter().find(|key| keys.has(key)) {
                Some(key) => Err(keys.error(key, "is empty; give it a value, or remove it")),
                None => Ok(None),
            },
        }
    }

    fn reveal(&self, file_key: &str) -> Result<String, Diagnostic> {
        let path = match self {
            Self::Inline(text) => return Ok(text.clone()),
            Self::InFile(path) => path,
        };
        let name = FileName::standalone(path);
        let bytes = std::fs::read(path).map_err(|error| {
            Diagnostic::in_file(&name, format!("cannot be read: {error}; correct `{file_key}`"))
        })?;
        let text = decode_text(&bytes).map_err(|error| error.in_file(&name))?;
        // A password may itself begin with `#`, so a file with no other line is taken whole.
        Ok(Access::secret_lines(&text).next().map_or(text.trim(), |(_, secret)| secret).to_owned())
    }
}
