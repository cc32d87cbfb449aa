//! The values of `token_secret`. The first signs, and all are accepted.

use std::path::Path;

use crate::config::Access;
use crate::sources::AccessFiles;
use crate::value::{Diagnostic, Fingerprint, Origin, decode_text};

/// Whoever holds one token can try guesses at the secret without asking the server.
const MIN_CHARACTERS: usize = 32;

pub struct Secrets {
    all: Vec<String>,
    digest_key: Option<[u8; 32]>,
}

impl Secrets {
    /// The key's secrets come before the file's. A short secret and an unusable file add none, and are errors.
    pub fn load(access: &Access, files: &AccessFiles) -> (Self, Vec<Diagnostic>) {
        let mut listed: Vec<_> = access.token_secrets.iter().map(|secret| (secret.clone(), None)).collect();
        let mut errors = Vec::new();
        if let Some(path) = &access.token_secret_file {
            match read_file(path, files) {
                Ok(lines) => listed.extend(lines),
                Err(error) => errors.push(error),
            }
        }
        let mut all = Vec::new();
        for (secret, origin) in listed {
            if secret.chars().count() >= MIN_CHARACTERS {
                all.push(secret);
                continue;
            }
            let cause = "a `token_secret` has fewer than 32 characters, so a minion could guess it from its \
                         token; replace it with one from `openssl rand -hex 32`";
            errors.push(Diagnostic::at(origin.as_ref(), cause));
        }
        let digest_key =
            all.first().map(|secret| blake3::derive_key("pillard digests, version 1", secret.as_bytes()));
        (Self { all, digest_key }, errors)
    }

    pub fn all(&self) -> &[String] {
        &self.all
    }

    /// A hash of secrets as it may be shown: of no use for testing a guess at them, given a `token_secret`.
    pub fn keyed_hash(&self, hash: Fingerprint) -> Fingerprint {
        self.digest_key.map_or(hash, |key| hash.keyed(&key))
    }
}

fn read_file(path: &Path, files: &AccessFiles) -> Result<Vec<(String, Option<Origin>)>, Diagnostic> {
    let file = files.get(path, "token_secret_file")?;
    let text = decode_text(&file.bytes).map_err(|error| error.in_file(&file.name))?;
    let secrets: Vec<_> = Access::secret_lines(&text)
        .map(|(line, secret)| (secret.into(), Some(file.name.line(line))))
        .collect();
    if secrets.is_empty() {
        let cause = "there is no secret in it; write one, as with `openssl rand -hex 32`";
        return Err(Diagnostic::in_file(&file.name, cause));
    }
    Ok(secrets)
}
