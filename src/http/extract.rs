//! Extractors and parsers for the parts of a request. Unlike axum's own, they reject a malformed part with a
//! [`Problem`].

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::HeaderName;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use super::problem::Problem;
use crate::service::Request;
use crate::service::grains::Digest;
use crate::value::MinionId;

static GRAINS_DIGEST: HeaderName = HeaderName::from_static("grains-digest");

/// The `{id}` in the path.
pub struct Id(pub MinionId);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        // The guard of a minion's routes has parsed the id already.
        if let Some(checked) = parts.extensions.remove() {
            return Ok(Self(checked));
        }
        let Path(id) = Path::<String>::from_request_parts(parts, state)
            .await
            .map_err(|_| Problem::bad_request("the minion id is not UTF-8 text"))?;
        id.parse().map(Self).map_err(Problem::bad_request)
    }
}

/// The query string.
pub struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Self::of(&parts.uri)
    }
}

impl<T: DeserializeOwned> Parameters<T> {
    pub fn of(uri: &Uri) -> Result<Self, Problem> {
        let Query(parameters) =
            Query::try_from_uri(uri).map_err(|rejection| Problem::bad_request(rejection.body_text()))?;
        Ok(Self(parameters))
    }
}

/// Makes the service's request for the grains report that the header `Grains-Digest` selects.
pub fn request_for(id: MinionId, headers: &HeaderMap) -> Result<Request, Problem> {
    let Some(digest) = headers.get(&GRAINS_DIGEST) else { return Ok(Request::latest(id)) };
    if digest == "latest" {
        return Ok(Request { needs_report: true, ..Request::latest(id) });
    }
    let if_malformed = "Grains-Digest is not 64 hex digits; send the SHA-256 of the bytes that were PUT";
    Ok(Request { digest: digest_in(headers, &GRAINS_DIGEST, if_malformed)?, ..Request::latest(id) })
}

/// Parses the header `name` as a SHA-256 digest in hex, if the request has it.
pub fn digest_in(
    headers: &HeaderMap,
    name: &HeaderName,
    if_malformed: &str,
) -> Result<Option<Digest>, Problem> {
    let parsed = headers.get(name).map(|digest| hex::FromHex::from_hex(digest.as_bytes())).transpose();
    parsed.map_err(|_| Problem::bad_request(if_malformed))
}

/// Deserializes a boolean parameter from any of its usual spellings. A name without a value means true.
pub fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    match String::deserialize(input)?.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" | "" => Ok(Some(true)),
        "false" | "0" | "no" | "off" => Ok(Some(false)),
        _ => Err(D::Error::custom("this is neither true nor false; write `true`, `false`, `1` or `0`")),
    }
}

/// Makes `/status/` mean `/status`. `/ui/` is left alone, because the page's relative links work only after the
/// browser has been redirected to `/ui`.
pub fn drop_trailing_slash(uri: &mut Uri) {
    let Some(path) = uri.path().strip_suffix('/').filter(|path| !["", "/ui"].contains(path)) else { return };
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    if let Ok(trimmed) = format!("{path}{query}").parse() {
        *uri = trimmed;
    }
}
