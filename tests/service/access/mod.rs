//! Who may read what.

mod injection;
mod minion_keys;
mod own_user;
mod privacy;
mod routes;
mod tls;
mod tokens;

use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::support::{SECRET, Site};

/// Each minion's pillar holds a secret with its id in it.
fn site(own_keys: &str) -> Site {
    Site::with_sls("password: marker-of-{{ grains.id }}").configure(&format!("pillard: {{{own_keys}}}"))
}

fn site_with_secret() -> Site {
    site(&format!("token_secret: {SECRET}"))
}

fn signed(algorithm: Algorithm, key: &EncodingKey, claims: serde_json::Value) -> String {
    jsonwebtoken::encode(&Header::new(algorithm), &claims, key).unwrap()
}

fn in_seconds(seconds: i64) -> u64 {
    jsonwebtoken::get_current_timestamp().strict_add_signed(seconds)
}
