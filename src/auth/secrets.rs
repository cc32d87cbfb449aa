//! The values of `token_secret`. The first signs, and all are accepted.

use crate::config::Access;
use crate::source::AccessFiles;
use crate::value::{Diagnostic, Fingerprint, decode_text};

/// Whoever holds one token can try guesses at the secret without asking the server.
const STRONG_LEN: usize = 32;

pub struct Secrets {
    all: Vec<String>,
    digest_key: Option<[u8; 32]>,
}

impl Secrets {
    /// The key's come before the file's. A file that is unusable adds none, and is the error.
    pub fn load(access: &Access, files: &AccessFiles) -> (Self, Option<Diagnostic>) {
        let in_file = access.token_secret_file.iter().try_fold(Vec::new(), |_, path| {
            let file = files.get(path, "token_secret_file")?;
            let text = decode_text(&file.bytes).map_err(|error| error.in_file(&file.name))?;
            let lines: Vec<_> =
                text.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect();
            if lines.is_empty() {
                return Err(Diagnostic::in_file(
                    &file.name,
                    "there is no secret in it; write one, as with `openssl rand -hex 32`",
                ));
            }
            Ok(lines)
        });
        let all: Vec<_> = access.token_secrets.iter().chain(in_file.iter().flatten()).cloned().collect();
        let digest_key =
            all.first().map(|secret| blake3::derive_key("pillard digests, version 1", secret.as_bytes()));
        (Self { all, digest_key }, in_file.err())
    }

    pub fn all(&self) -> &[String] {
        &self.all
    }

    pub fn weakness(&self) -> Option<Diagnostic> {
        let cause = "a `token_secret` has fewer than 32 characters, so a minion could guess it from its token; \
                     rotate to one from `openssl rand -hex 32`";
        self.all.iter().any(|secret| secret.len() < STRONG_LEN).then(|| Diagnostic::new(cause))
    }

    /// A hash of secrets as it may be shown: of no use for testing a guess at them, given a `token_secret`.
    pub fn disguise(&self, hash: Fingerprint) -> Fingerprint {
        self.digest_key.map_or(hash, |key| hash.keyed(&key))
    }
}
