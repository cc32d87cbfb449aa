//! Checks that the sender of a webhook knows the secret. Each forge shows that in its own way, with the secret itself
//! or with an HMAC of the body. Every comparison takes constant time.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// How far the timestamp of a GitLab signature may be from this host's clock. It limits how long a hook can be
/// replayed.
const MAX_SKEW_SECONDS: u64 = 300;

#[derive(Clone, Copy)]
pub enum Forge {
    GitLab,
    GitHub,
    Gitea,
    Bitbucket,
    /// Any program that can send a request, such as a CI job.
    Plain,
}

impl Forge {
    /// Whether the hook has `secret` as its token, or is signed with it. `json` is the body, or the payload inside it
    /// if the body is a form.
    pub fn authenticates(self, secret: &str, headers: &HeaderMap, body: &[u8], json: &[u8]) -> bool {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let is_hex_signature = |signature: &str, message| {
            hex::decode(signature)
                .is_ok_and(|signature| is_valid_hmac(&signature, secret.as_bytes(), &[message]))
        };
        let has_hub_signature = |name| {
            let signature = header(name).and_then(|value| value.strip_prefix("sha256="));
            signature.is_some_and(|signature| is_hex_signature(signature, body))
        };
        // BLAKE3's hashes compare in constant time, and hide the secret's length.
        let is_secret = |token: &[u8]| blake3::hash(token) == blake3::hash(secret.as_bytes());
        match self {
            Self::GitLab => {
                headers.get("x-gitlab-token").is_some_and(|token| is_secret(token.as_bytes()))
                    || has_gitlab_signature(secret, header, body) == Some(true)
            }
            Self::GitHub => has_hub_signature("x-hub-signature-256"),
            Self::Bitbucket => has_hub_signature("x-hub-signature"),
            Self::Plain => headers
                .get(AUTHORIZATION)
                .and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()))
                .is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case(b"Bearer ") && is_secret(token)),
            Self::Gitea => {
                let signature = header("x-gitea-signature").or(header("x-forgejo-signature"));
                signature.is_some_and(|signature| {
                    is_hex_signature(signature, json) || is_hex_signature(signature, body)
                })
            }
        }
    }
}

/// Checks the header `webhook-signature`, which GitLab makes with a signing token. Returns `None` if the secret is
/// not such a token, or if a header is missing or malformed.
fn has_gitlab_signature<'a>(
    secret: &str,
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> Option<bool> {
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    let id = header("webhook-id")?;
    let time = header("webhook-timestamp")?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs();
    let is_recent = now.abs_diff(time.parse().ok()?) <= MAX_SKEW_SECONDS;
    // Each check hashes the whole body, so only the first few signatures are tried.
    let listed = header("webhook-signature")?.split(' ').take(8);
    let mut signatures =
        listed.filter_map(|signature| BASE64_STANDARD.decode(signature.strip_prefix("v1,")?).ok());
    let message = [id.as_bytes(), b".", time.as_bytes(), b".", body];
    Some(is_recent && signatures.any(|signature| is_valid_hmac(&signature, &key, &message)))
}

/// Whether `signature` is the HMAC-SHA256 of the parts of `message`, one after the other.
fn is_valid_hmac(signature: &[u8], key: &[u8], message: &[&[u8]]) -> bool {
    Hmac::<Sha256>::new_from_slice(key)
        .is_ok_and(|mac| message.iter().fold(mac, Mac::chain_update).verify_slice(signature).is_ok())
}
