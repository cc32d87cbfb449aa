//! Reads the master's option `vault`, in its current form and in the legacy one.

use std::sync::Arc;

use reqwest::Url;

use super::patterns;
use crate::compiler::inputs::python::needs_python;
use crate::compiler::inputs::{Data, Inputs};
use crate::sources::http::client;
use crate::sources::tls::Trust;
use crate::value::{Diagnostic, ErrorKind, Map, Origin, Value, lookup};

/// Salt makes a token for each request, so an edit of a token role counts at once there. This bounds the delay here.
const MAX_TOKEN_SECONDS: u64 = 3600;

/// How to reach Vault, and to log in as the master.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Connection {
    pub url: Url,
    pub namespace: Option<String>,
    pub trust: Trust,
    pub method: Method,
    pub renewal: Renewal,
}

/// A secret that is `None` here may be in a file that pillard's own keys name.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Method {
    Token(Option<String>),
    AppRole { mount: String, role_id: String, secret_id: Option<String> },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Renewal {
    Never,
    /// By this many seconds, or by Vault's default.
    By(Option<u64>),
}

#[derive(Hash)]
pub(super) enum Rights {
    Master,
    Minion(TokenSpec),
}

/// The token to create for a minion. Minions for whom this is equal share one.
#[derive(Hash)]
pub(super) struct TokenSpec {
    pub role: Option<String>,
    /// Sorted, and never empty, since Vault would then give the token the master's policies.
    pub policies: Vec<String>,
    pub no_default_policy: bool,
    pub seconds: u64,
    /// For Vault's audit log, if the policies are this minion's alone.
    pub minion: Option<String>,
}

pub(super) struct Settings<'a> {
    inputs: &'a Inputs,
    option: Arc<Map>,
}

impl<'a> Settings<'a> {
    pub fn read(inputs: &'a Inputs) -> Result<Self, Diagnostic> {
        match inputs.key(Data::FunctionOptions, "vault")? {
            Some(Value::Map(option)) => Ok(Self { inputs, option }),
            _ => Err(mistake(None, "the configuration has no mapping `vault`; add it, as the master has it")),
        }
    }

    pub fn connection(&self) -> Result<Connection, Diagnostic> {
        let url = self.text(&["url", "server:url"]).and_then(|url| client::parse_url(&url));
        let increment = "auth:token_lifecycle:renew_increment";
        Ok(Connection {
            url: url.ok_or_else(|| self.mistake("server:url", "is not a URL; write `https://HOST:8200`"))?,
            namespace: self.text(&["namespace", "server:namespace"]),
            trust: self.trust()?,
            method: self.method()?,
            renewal: match self.get(&[increment]) {
                Some(Value::Bool(false)) => Renewal::Never,
                _ => Renewal::By(self.seconds(&[increment])?),
            },
        })
    }

    /// The token that Salt would create for the minion. There is none if no policy is assigned to it.
    pub fn token_spec(&self) -> Result<Option<TokenSpec>, Diagnostic> {
        if let Some(other) = self.text(&["issue:type"]).filter(|kind| kind != "token") {
            return Err(needs_python(format!("`vault:issue:type: {other}`")));
        }
        let id = self.inputs.recorded_id();
        let patterns = self.policy_patterns()?;
        let mut policies = Vec::new();
        for pattern in &patterns {
            let names = patterns::expand(pattern, |name, path| self.value_for_policy(name, path))?;
            policies
                .extend(names.iter().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()));
        }
        policies.sort();
        policies.dedup();
        let limits = [&["auth:ttl", "issue:token:params:explicit_max_ttl"][..], &["issue:token:params:ttl"]];
        let mut seconds = MAX_TOKEN_SECONDS;
        for names in limits {
            seconds = seconds.min(self.seconds(names)?.filter(|limit| *limit > 0).unwrap_or(seconds));
        }
        Ok((!policies.is_empty()).then(|| TokenSpec {
            role: self.text(&["role_name", "issue:token:role_name"]),
            policies,
            no_default_policy: self
                .get(&["issue:token:params:no_default_policy"])
                .is_some_and(Value::is_truthy),
            seconds,
            minion: patterns.iter().any(|pattern| pattern.contains("{minion}")).then(|| id.to_owned()),
        }))
    }

    fn policy_patterns(&self) -> Result<Vec<String>, Diagnostic> {
        let legacy = self.get(&["policies"]).filter(|policies| policies.as_map().is_none());
        match legacy.or(self.get(&["policies:assign"])) {
            None => Ok(vec!["saltstack/minions".into(), "saltstack/{minion}".into()]),
            Some(Value::List(patterns)) => Ok(patterns.items.iter().map(Value::to_string).collect()),
            Some(_) => Err(self.mistake("policies:assign", "is not a list; put `- ` before each policy")),
        }
    }

    fn value_for_policy(&self, name: &str, path: &[Value]) -> Result<Option<Value>, Diagnostic> {
        match (name, path) {
            ("minion", []) => Ok(Some(self.inputs.id().into())),
            ("grains", [grain, rest @ ..]) => {
                let grain = self.inputs.original_grain(&grain.to_string())?;
                Ok(grain.and_then(|grain| lookup::by_keys(&grain, rest).cloned()))
            }
            ("pillar", [_, ..]) => self.inputs.pillar_without_secrets(path),
            ("grains" | "pillar", []) => Err(needs_python(format!("the policy pattern `{{{name}}}`"))),
            _ => Ok(None),
        }
    }

    fn method(&self) -> Result<Method, Diagnostic> {
        let secret = |name: &str| match self.get(&[name]) {
            Some(Value::Map(_)) => Err(needs_python(format!("a mapping as `vault:{name}`"))),
            _ => Ok(self.text(&[name])),
        };
        match self.text(&["auth:method"]).as_deref() {
            None | Some("token") => Ok(Method::Token(secret("auth:token")?)),
            Some("approle") => Ok(Method::AppRole {
                mount: self.text(&["auth:approle_mount"]).unwrap_or_else(|| "approle".into()),
                role_id: secret("auth:role_id")?.ok_or_else(|| {
                    self.mistake("auth:role_id", "is missing; the method `approle` needs it")
                })?,
                secret_id: secret("auth:secret_id")?,
            }),
            Some("wrapped_token") => Err(self
                .mistake(
                    "auth:method",
                    "is `wrapped_token`, which only one process can unwrap; use `token` or `approle`",
                )
                .with_kind(ErrorKind::Unsupported)),
            Some(_) => Err(self.mistake("auth:method", "is not a method; use `token` or `approle`")),
        }
    }

    fn trust(&self) -> Result<Trust, Diagnostic> {
        Ok(match self.get(&["verify", "server:verify"]) {
            Some(Value::Bool(false)) => Trust::Anyone,
            Some(Value::Str(pem)) if pem.trim_start().starts_with("-----BEGIN CERTIFICATE") => {
                Trust::Authorities(pem.as_bytes().into())
            }
            Some(Value::Str(path)) if path != "default" => {
                Trust::Authorities(self.inputs.configured_file(path, "vault:server:verify")?)
            }
            _ => Trust::System,
        })
    }

    /// The first of these settings that is set. Callers name the legacy one first, since it wins in Salt.
    fn get(&self, names: &[&str]) -> Option<&Value> {
        let find = |name: &&str| lookup::find_placed(&self.option, &Vec::from_iter(name.split(':')));
        names.iter().filter_map(find).map(|(value, _)| value).find(|value| !matches!(value, Value::Null))
    }

    fn text(&self, names: &[&str]) -> Option<String> {
        self.get(names).filter(|value| value.is_truthy()).map(Value::to_string)
    }

    /// A number of seconds, or a time such as `90m`.
    fn seconds(&self, names: &[&str]) -> Result<Option<u64>, Diagnostic> {
        let Some(text) = self.text(names) else { return Ok(None) };
        let parsed = text.parse().ok().or_else(|| Some(humantime::parse_duration(&text).ok()?.as_secs()));
        let last_name = names.last().unwrap_or(&"");
        parsed
            .map(Some)
            .ok_or_else(|| self.mistake(last_name, "is not a time; write seconds, or as in `30m`"))
    }

    /// An error at the line of the setting, or of the nearest key above it.
    fn mistake(&self, name: &str, problem: &str) -> Diagnostic {
        let steps: Vec<_> = name.split(':').collect();
        let origin =
            (1..=steps.len()).rev().find_map(|len| lookup::find_placed(&self.option, &steps[..len])?.1);
        mistake(origin, &format!("`vault:{name}` {problem}"))
    }
}

fn mistake(origin: Option<&Origin>, cause: &str) -> Diagnostic {
    Diagnostic::at(origin, cause).with_kind(ErrorKind::Config)
}
