//! The audit trail. Each text in a line is quoted and escaped, and none is a value or a token.

use std::net::IpAddr;
use std::time::Duration;

use crate::auth::Caller;
use crate::http::transport::connections::Connection;
use crate::log_throttle::LogThrottle;
use crate::service::Request;

/// Written before the answer leaves. A 304 gives nothing, and so has no line.
pub fn gave_pillar(caller: &Caller, request: &Request, key: Option<&str>) {
    let [pillarenv, saltenv] = request.environments.as_asked();
    tracing::info!(
        who = caller.to_string(),
        token = caller.token_id(),
        from = peer().map(|address| address.to_string()),
        minion = request.id.as_text().as_str(),
        pillarenv,
        saltenv,
        key,
        "audit: gave a pillar"
    );
}

/// Says each kind of refusal once a minute for each address, so that a flood cannot fill the disk.
pub struct Refusals(LogThrottle);

impl Default for Refusals {
    fn default() -> Self {
        Self(LogThrottle::once_every(Duration::from_secs(60)))
    }
}

impl Refusals {
    pub fn log(&self, caller: Option<&Caller>, path: &str, why: &str) {
        let (who, from) = (caller.map(Caller::to_string), peer());
        if self.0.allows((&who, from, why)) {
            let (token, from) = (caller.and_then(Caller::token_id), from.map(|address| address.to_string()));
            tracing::warn!(who, token, from, path, why, "audit: refused a request");
        }
    }
}

fn peer() -> Option<IpAddr> {
    Connection::with_current(|connection| connection.peer.address).flatten()
}
