//! The audit log, which records who was given which pillar and who was refused. Each text in a line is quoted and
//! escaped, and no line has a pillar value or a token.

use std::net::IpAddr;
use std::time::Duration;

use itertools::Itertools;

use super::guard::AuthContext;
use crate::auth::Caller;
use crate::compiler::inputs::Environments;
use crate::http::transport::connections::Connection;
use crate::inspect::query::Group;
use crate::log_throttle::LogThrottle;
use crate::service::{ReadResult, Request};

/// Logs a pillar before its response is sent. A 304 contains no data, and so is not logged.
pub fn log_served_pillar(auth: &AuthContext, request: &Request, key: Option<&str>, result: &ReadResult) {
    let [pillarenv, saltenv] = request.environments.requested();
    tracing::info!(
        who = auth.caller.to_string(),
        token = auth.caller.token_id(),
        from = peer_address().map(|address| address.to_string()),
        minion = request.id.as_text().as_str(),
        pillarenv,
        saltenv,
        key,
        revision = auth.credentials.secrets.keyed_hash(result.revision()).to_string(),
        commit = joined(result.snapshot.commits(&request.environments)),
        "audit: gave a pillar"
    );
}

/// Logs one value of a query before it is sent. The line names the first of the minions that have it, and counts them.
pub fn log_shown_value(caller: &Caller, key: &str, environments: &Environments, group: &Group) {
    let [pillarenv, saltenv] = environments.requested();
    tracing::info!(
        who = caller.to_string(),
        token = caller.token_id(),
        from = peer_address().map(|address| address.to_string()),
        minion = group.minions.first(),
        minions = group.minions.len(),
        pillarenv,
        saltenv,
        key = group.keys.first().map_or(key, String::as_str),
        commit = joined(group.set_by.iter().filter_map(|place| place.commit.clone())),
        "audit: showed a value"
    );
}

/// A pillar has a commit for each git remote that it reads, and none if it reads only folders.
fn joined(commits: impl Iterator<Item = String>) -> Option<String> {
    Some(commits.unique().join(",")).filter(|joined| !joined.is_empty())
}

/// Logs refused requests. Each combination of caller, address and reason is logged once a minute, so that a flood of
/// requests cannot fill the disk.
pub struct RefusalLog(LogThrottle);

impl Default for RefusalLog {
    fn default() -> Self {
        Self(LogThrottle::once_every(Duration::from_secs(60)))
    }
}

impl RefusalLog {
    pub fn log(&self, caller: Option<&Caller>, path: &str, why: &str) {
        let who = caller.map(Caller::to_string);
        let from = peer_address();
        if !self.0.allows((&who, from, why)) {
            return;
        }
        let token = caller.and_then(Caller::token_id);
        let from = from.map(|address| address.to_string());
        tracing::warn!(who, token, from, path, why, "audit: refused a request");
    }
}

fn peer_address() -> Option<IpAddr> {
    Connection::with_current(|connection| connection.peer.address).flatten()
}
