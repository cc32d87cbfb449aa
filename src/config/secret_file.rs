//! A credential that is kept in a file of its own, as Kubernetes and systemd provide them.

use std::path::{Path, PathBuf};

use super::files::resolve;
use super::keys::Keys;
use super::{Access, privilege};
use crate::value::{Diagnostic, FileName, decode_text};

#[derive(Clone)]
pub struct SecretFile {
    /// The key under `pillard:` that names it.
    key: String,
    path: PathBuf,
}

impl SecretFile {
    pub(super) fn named_by(keys: Keys, key: &str, folder: &Path) -> Result<Option<Self>, Diagnostic> {
        Ok(keys.text(key)?.map(|path| Self { key: key.into(), path: resolve(folder, &path) }))
    }

    /// The file is read each time, so that a new secret counts at once.
    pub fn read(&self) -> Result<String, Diagnostic> {
        let name = FileName::standalone(&self.path);
        let bytes = privilege::read_at(&self.path, |path| std::fs::read(path)).map_err(|error| {
            Diagnostic::in_file(&name, format!("cannot be read: {error}; correct `{}`", self.key))
        })?;
        let text = decode_text(&bytes).map_err(|error| error.in_file(&name))?;
        // A password may itself begin with `#`, so a file with no other line is taken whole.
        Ok(Access::secret_lines(&text).next().map_or(text.trim(), |(_, secret)| secret).to_owned())
    }
}
