//! Checks the header `Salt-Version`. Salt's releases compile some pillars differently, so a master sends its version
//! and is refused if pillard is configured for another major release.

use axum::http::{HeaderMap, HeaderName};

use crate::config::SaltRelease;
use crate::http::problem::{Code, Problem};

pub const SALT_VERSION: HeaderName = HeaderName::from_static("salt-version");

/// A request without the header passes.
pub fn check(headers: &HeaderMap, configured: SaltRelease) -> Result<(), Problem> {
    let Some(version) = headers.get(SALT_VERSION) else { return Ok(()) };
    let Some(major) = version.to_str().ok().and_then(SaltRelease::major_in) else {
        return Err(Problem::bad_request("Salt-Version is not a version of Salt; send one such as `3008.7`"));
    };
    let hint = match SaltRelease::from_major(major) {
        Some(release) if release == configured => return Ok(()),
        Some(release) => format!("set `salt_version: {release}` under `pillard:`, and restart pillard"),
        None => format!("Salt {major} is not supported, so run the master on {}", SaltRelease::SUPPORTED),
    };
    let detail =
        format!("the master runs Salt {major}, and pillard gives the answers of Salt {configured}; {hint}");
    Err(Problem::new(Code::SaltVersionMismatch, detail))
}
