//! `/masters/{name}/cache` takes a master's mine, cached grains and accepted keys, for a pillard that cannot read them
//! from the master's disk. The Salt extension's cache driver is its client.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::http::app::App;
use crate::http::middleware::guard::AuthContext;
use crate::http::problem::{Code, Problem};
use crate::limits::with_commas;
use crate::service::{CacheState, ReceiveError};
use crate::sources::mine::ReceivedEntry;

const MAX_BODY_BYTES: usize = 32 << 20;
/// Valkey's script takes each entry as two arguments, and a Lua function has at most 8,000.
const MAX_ENTRIES: usize = 1000;

#[derive(Serialize, ToSchema)]
pub struct MasterCache {
    /// A random name, which changes whenever pillard may have lost entries.
    epoch: String,
    /// Whether the master has sent all its entries in this epoch. Until then the mine is refused.
    complete: bool,
    /// Only for `GET`: the SHA-256 of each entry's data, in hex.
    #[serde(skip_serializing_if = "Option::is_none")]
    digests: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MasterCacheChanges {
    /// By their names: `mine/ID`, `grains/ID`, or `keys` for the list of accepted minions.
    #[serde(default)]
    entries: BTreeMap<String, MasterCacheEntry>,
    /// The names of the entries to delete. With `entries`, there may be 1,000.
    #[serde(default)]
    deleted: Vec<String>,
    /// Says that with these, pillard has been sent all that differed from the digests of this epoch.
    complete_in: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MasterCacheEntry {
    /// When the master wrote it, in milliseconds since 1970. Of several masters' entries, the latest counts.
    written: u64,
    /// MessagePack, in Base64.
    data: String,
}

/// Show what pillard holds of a master's cache
#[utoipa::path(get, path = "/masters/{name}/cache", tag = "mine",
    params(("name" = String, Path, description = "One of `mine_masters`.")),
    responses(
        (status = 200, description = "The digests.", body = MasterCache),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: this replica is cut off from Valkey", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn get_master_cache(
    State(app): State<Arc<App>>,
    _: AuthContext,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<MasterCache>, Problem> {
    let (state, digests) = app.service.cache_digests(&master_name(name)?).await?;
    Ok(Json(MasterCache { digests: Some(digests), ..state.into() }))
}

/// Send writes to a master's cache
///
/// Every read that starts after the answer sees them, on every replica.
#[utoipa::path(patch, path = "/masters/{name}/cache", tag = "mine",
    params(("name" = String, Path, description = "One of `mine_masters`.")),
    request_body = MasterCacheChanges,
    responses(
        (status = 200, description = "The entries are in force.", body = MasterCache),
        (status = 400, description = "`bad-request`", body = Problem, content_type = "application/problem+json"),
        (status = 413, description = "`too-large`", body = Problem, content_type = "application/problem+json"),
        (status = 503, description = "`source-unavailable`: the entries cannot be shared", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn patch_master_cache(
    State(app): State<Arc<App>>,
    _: AuthContext,
    name: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Json<MasterCache>, Problem> {
    let name = master_name(name)?;
    let if_too_large = format!(
        "a request has at most {} MiB and {} entries; send them in parts",
        MAX_BODY_BYTES >> 20,
        with_commas(MAX_ENTRIES)
    );
    let upload = app.report_uploads.read(request, MAX_BODY_BYTES, &if_too_large).await?;
    // The parser's own message could quote a value.
    let changes: MasterCacheChanges = serde_json::from_slice(&upload).map_err(|error| {
        Problem::bad_request(format!("the body is wrong at column {}; see /openapi.json", error.column()))
    })?;
    if changes.entries.len() + changes.deleted.len() > MAX_ENTRIES {
        return Err(Problem::new(Code::TooLarge, if_too_large));
    }
    let written = changes.entries.iter().map(|(entry, it)| (entry, Some((it.written, it.data.as_str()))));
    let deleted = changes.deleted.iter().map(|entry| (entry, None));
    let entries = deleted.chain(written).map(|(entry, content)| ReceivedEntry::new(&name, entry, content));
    let mut entries = entries.collect::<Result<Vec<_>, _>>().map_err(Problem::bad_request)?;
    entries.extend(changes.complete_in.map(|epoch| ReceivedEntry::complete_in(&name, &epoch)));
    Ok(Json(app.service.receive_cache_entries(&name, entries).await?.into()))
}

fn master_name(name: Result<Path<String>, PathRejection>) -> Result<String, Problem> {
    name.map(|Path(name)| name)
        .map_err(|_| Problem::bad_request("the master's name is not UTF-8; correct it"))
}

impl From<CacheState> for MasterCache {
    fn from(state: CacheState) -> Self {
        Self { epoch: state.epoch, complete: state.is_complete, digests: None }
    }
}

impl From<ReceiveError> for Problem {
    fn from(error: ReceiveError) -> Self {
        match error {
            ReceiveError::UnknownMaster => Self::bad_request(error),
            ReceiveError::Unshared(_) => Self::new(Code::SourceUnavailable, error),
            ReceiveError::NotAttempted(error) => error.into(),
        }
    }
}
