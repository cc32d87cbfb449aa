//! Parts of a request, with a problem for each that is malformed.

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use serde::de::DeserializeOwned;

use super::problem::Problem;
use crate::fleet::{Digest, MinionId};

/// The `{id}` in the path.
pub struct Id(pub MinionId);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        if let Some(checked) = parts.extensions.remove() {
            return Ok(Self(checked));
        }
        let Path(id) = Path::<String>::from_request_parts(parts, state)
            .await
            .map_err(|_| Problem::bad_request("the minion id is not UTF-8 text"))?;
        id.parse().map(Self).map_err(Problem::bad_request)
    }
}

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

pub fn grains_digest(headers: &HeaderMap) -> Result<Option<Digest>, Problem> {
    let parsed =
        headers.get("grains-digest").map(|digest| hex::FromHex::from_hex(digest.as_bytes())).transpose();
    parsed.map_err(|_| {
        Problem::bad_request(
            "Grains-Digest is not 64 hex digits; send the SHA-256 of the bytes that were PUT",
        )
    })
}
