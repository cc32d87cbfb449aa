//! Creates the tokens that minions read with.
//!
//! These are batch tokens where Vault allows that, since it does not have to store one. Salt's own tokens are good for
//! one request. pillard's have no such limit, because they never leave its memory.

use std::time::{Duration, Instant};

use http::StatusCode;
use serde_json::json;

use super::server::{Reply, Server, Token};
use super::settings::TokenSpec;
use crate::value::{Diagnostic, ErrorKind};

pub(super) struct MinionToken {
    token: Token,
    replace_at: Instant,
    /// A token role may limit the uses, whatever was asked for.
    uses_left: Option<u32>,
}

impl MinionToken {
    /// Creates a token with the master's. It gives `None` if Vault does not let `master` do that.
    pub fn create(server: &Server, master: &Token, spec: &TokenSpec) -> Result<Option<Self>, Diagnostic> {
        let started = Instant::now();
        let mut reply = request(server, master, spec, "batch")?;
        // A role that sets a period, a maximum time or a type of its own rules batch tokens out.
        if reply.status == StatusCode::BAD_REQUEST {
            reply = request(server, master, spec, "service")?;
        }
        if reply.is_denied() {
            return Ok(None);
        }
        if !reply.is_ok() {
            let cause = format!(
                "Vault creates no token with this minion's policies: {}; check `vault:policies` and the token role",
                reply.errors()
            );
            return Err(Diagnostic::new(cause).with_kind(ErrorKind::LookupFailed));
        }
        let granted = Some(u64::from(reply.number("auth:lease_duration"))).filter(|seconds| *seconds > 0);
        let lifetime = Duration::from_secs(granted.unwrap_or(spec.seconds).min(spec.seconds));
        Ok(Some(Self {
            token: Token::new(reply.text("auth:client_token"))?,
            replace_at: started + lifetime * 9 / 10,
            uses_left: Some(reply.number("auth:num_uses")).filter(|uses| *uses > 0),
        }))
    }

    pub fn is_usable(&self) -> bool {
        self.uses_left != Some(0) && Instant::now() < self.replace_at
    }

    /// The token, for one request.
    pub fn use_once(&mut self) -> Token {
        self.uses_left = self.uses_left.map(|uses| uses.saturating_sub(1));
        self.token.clone()
    }

    pub fn is(&self, token: &Token) -> bool {
        self.token == *token
    }
}

fn request(server: &Server, master: &Token, spec: &TokenSpec, kind: &str) -> Result<Reply, Diagnostic> {
    let path =
        spec.role.as_ref().map_or("auth/token/create".into(), |role| format!("auth/token/create/{role}"));
    let body = json!({
        "type": kind,
        "policies": spec.policies,
        "no_default_policy": spec.no_default_policy,
        "ttl": format!("{}s", spec.seconds),
        "renewable": false,
        "display_name": "pillard",
        "meta": spec.minion.as_ref().map(|id| json!({"saltstack-minion": id})),
    });
    server.post(Some(master), &path, &body)
}
