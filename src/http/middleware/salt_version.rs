//! The header `Salt-Version`, by which a master makes sure that it gets the answers of its own release.

use axum::http::{HeaderMap, HeaderName};

use crate::config::SaltRelease;
use crate::http::problem::{Code, Problem};

const SALT_VERSION: HeaderName = HeaderName::from_static("salt-version");

/// A request without the header passes.
pub fn check(headers: &HeaderMap, configured: SaltRelease) -> Result<(), Problem> {
    let Some(version) = headers.get(SALT_VERSION) else { return Ok(()) };
    let Some(major) = version.to_str().ok().and_then(SaltRelease::major_in) else {
        return Err(Problem::bad_request("Salt-Version is not a version of Salt; send one such as `3008.7`"));
    };
    let cure = match SaltRelease::from_major(major) {
        Some(release) if release == configured => return Ok(()),
        Some(release) => format!("set `salt_version: {release}` under `pillard:`, and restart pillard"),
        None => format!("Salt {major} is not supported, so run the master on {}", SaltRelease::SUPPORTED),
    };
    let detail =
        format!("the master runs Salt {major}, and pillard gives the answers of Salt {configured}; {cure}");
    Err(Problem::new(Code::SaltVersionMismatch, detail))
}
