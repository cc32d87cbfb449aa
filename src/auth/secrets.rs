//! The secrets that tokens are signed with. The first signs new tokens and all are accepted, so a secret can be
//! replaced without invalidating every token at once.

use std::path::Path;

use crate::config::Access;
use crate::sources::AccessFiles;
use crate::value::{Diagnostic, Fingerprint, Origin, decode_text};

/// A secret has to be long, because whoever holds one token can test guesses at it without asking the server.
const MIN_CHARACTERS: usize = 32;

pub struct Secrets {
    all: Vec<String>,
    digest_key: Option<[u8; 32]>,
}

impl Secrets {
    /// The secrets of `token_secret` come before those of `token_secret_file`. A secret that is too short and a file
    /// that is unusable are left out, and returned as errors.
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

    /// Makes a hash of secret data safe to show, by keying it with the first secret. A plain hash would let anyone
    /// test guesses at the data. Without a secret, the hash is returned as it is.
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
