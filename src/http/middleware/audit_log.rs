//! The audit log, which records who was given which pillar and who was refused. Each text in a line is quoted and
//! escaped, and no line has a pillar value or a token.

use std::net::IpAddr;
use std::time::Duration;

use crate::auth::Caller;
use crate::http::transport::connections::Connection;
use crate::log_throttle::LogThrottle;
use crate::service::Request;

/// Logs a pillar before its response is sent. A 304 contains no data, and so is not logged.
pub fn log_served_pillar(caller: &Caller, request: &Request, key: Option<&str>) {
    let [pillarenv, saltenv] = request.environments.requested();
    tracing::info!(
        who = caller.to_string(),
        token = caller.token_id(),
        from = peer_address().map(|address| address.to_string()),
        minion = request.id.as_text().as_str(),
        pillarenv,
        saltenv,
        key,
        "audit: gave a pillar"
    );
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
