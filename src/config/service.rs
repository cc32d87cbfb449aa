//! pillard's own keys, under `pillard:` or in `PILLARD_*` variables.

use std::ffi::OsStr;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;
use std::time::Duration;

use super::access::Access;
use super::files::resolve;
use super::keys::Keys;
use super::valkey::ValkeyAccess;
use crate::value::{Diagnostic, Entry, FileName, Map, Value, decode_text, suggest, yaml};

const VARIABLE_PREFIX: &str = "PILLARD_";

/// pillard's own variables may hold secrets, so templates and programs do not see them.
pub fn is_own_variable(name: impl AsRef<OsStr>) -> bool {
    name.as_ref().as_encoded_bytes().starts_with(VARIABLE_PREFIX.as_bytes())
}

pub fn hide_own_variables(command: &mut Command) {
    std::env::vars_os()
        .filter(|(name, _)| is_own_variable(name))
        .for_each(|(name, _)| _ = command.env_remove(name));
}

#[derive(Clone)]
pub struct ServiceConfig {
    pub listen: Listen,
    pub cache_dir: PathBuf,
    pub inventory: Option<PathBuf>,
    pub inventory_complete: bool,
    pub trusted_grains: Vec<String>,
    pub multiline_grains: Vec<String>,
    pub required_grains: Vec<String>,
    pub volatile_ttl: Duration,
    pub access: Access,
    /// How long requests are still taken after SIGTERM.
    pub shutdown_delay: Duration,
    pub git_verify: bool,
    pub git_max_staleness: Option<Duration>,
    pub python: Option<Python>,
    pub valkey: Option<ValkeyAccess>,
    /// The files are not trusted, as on a branch under review. No key sets this: a command does.
    pub is_reviewing: bool,
    /// Options that templates may read even then.
    pub review_options: Vec<String>,
    webhook_secrets: Vec<String>,
    webhook_secret_file: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Python {
    /// A path, or a name to look up in `PATH`.
    pub program: PathBuf,
    pub max_workers: usize,
    /// For each call.
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Path,
    /// A path, unless it is a bare name.
    Program,
    Flag,
    Names,
    /// One or a list. In a variable, a comma is part of the secret.
    Secrets,
}

const KEYS: &[(&str, Kind)] = &[
    ("listen", Kind::Text),
    ("cache_dir", Kind::Path),
    ("inventory", Kind::Path),
    ("inventory_complete", Kind::Flag),
    ("trusted_grains", Kind::Names),
    ("multiline_grains", Kind::Names),
    ("required_grains", Kind::Names),
    ("volatile_ttl", Kind::Text),
    ("allowed_hosts", Kind::Names),
    ("auth", Kind::Text),
    ("webhook_secret", Kind::Secrets),
    ("webhook_secret_file", Kind::Path),
    ("git_verify", Kind::Flag),
    ("git_max_staleness", Kind::Text),
    ("python", Kind::Program),
    ("python_workers", Kind::Text),
    ("python_timeout", Kind::Text),
    ("minion_envs", Kind::Names),
    ("token_secret", Kind::Secrets),
    ("token_secret_file", Kind::Path),
    ("revoked_tokens", Kind::Path),
    ("minion_keys", Kind::Path),
    ("tls_cert", Kind::Path),
    ("tls_key", Kind::Path),
    ("shutdown_delay", Kind::Text),
    ("review_options", Kind::Names),
    ("valkey", Kind::Text),
    ("valkey_file", Kind::Path),
    ("valkey_password", Kind::Text),
    ("valkey_password_file", Kind::Path),
];

impl ServiceConfig {
    pub(super) fn read(
        section: Option<&Entry>,
        folder: &Path,
        default_cache_dir: PathBuf,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Diagnostic> {
        let mut own = match section.map(|entry| (&entry.value, entry.origin.as_ref())) {
            None | Some((Value::Null, _)) => Map::default(),
            Some((Value::Map(map), _)) => (**map).clone(),
            Some((_, origin)) => {
                return Err(Diagnostic::at(origin, "`pillard` is not a mapping; indent its keys below it"));
            }
        };
        for &(key, kind) in KEYS {
            let name = format!("{VARIABLE_PREFIX}{}", key.to_uppercase());
            // An empty variable is none, unless that could leave authentication off, or a replica alone, by mistake.
            let counts = |text: &String| {
                !text.is_empty() || ["token_secret", "valkey"].contains(&key) && !Keys::new(&own).has(key)
            };
            if let Some(text) = variable(&name).filter(counts) {
                let value =
                    from_variable(&text, kind).map_err(|cause| Diagnostic::new(format!("{name} {cause}")))?;
                own.insert(key, value);
            }
        }
        let keys = Keys::new(&own);
        own.keys().try_for_each(|key| check(keys, &key.to_string()))?;
        let path = |key| Ok::<_, Diagnostic>(keys.text(key)?.map(|path| resolve(folder, &path)));
        Ok(Self {
            listen: match keys.text("listen")?.map(|address| address.parse()) {
                None => Listen::Tcp((Ipv4Addr::LOCALHOST, 8476).into()),
                Some(Ok(Listen::Unix(socket))) => Listen::Unix(folder.join(socket)),
                Some(parsed) => {
                    parsed.map_err(|cause: String| keys.error("listen", &format!("is wrong: {cause}")))?
                }
            },
            cache_dir: path("cache_dir")?.unwrap_or(default_cache_dir),
            inventory: path("inventory")?,
            inventory_complete: keys.is_on("inventory_complete"),
            trusted_grains: keys.names("trusted_grains")?,
            multiline_grains: keys.names("multiline_grains")?,
            required_grains: keys.names("required_grains")?,
            volatile_ttl: duration(keys, "volatile_ttl")?.unwrap_or_default(),
            access: Access::read(keys, folder)?,
            shutdown_delay: duration(keys, "shutdown_delay")?.unwrap_or(Duration::from_secs(1)),
            git_verify: keys.is_on("git_verify"),
            git_max_staleness: match keys.get("git_max_staleness").as_str() {
                Some("never") => None,
                _ => duration(keys, "git_max_staleness")?,
            },
            python: Python::read(keys, folder)?,
            valkey: ValkeyAccess::read(keys, folder)?,
            is_reviewing: false,
            review_options: keys.names("review_options")?,
            webhook_secrets: keys.names("webhook_secret")?,
            webhook_secret_file: path("webhook_secret_file")?,
        })
    }

    /// The file, which has a secret on each line, is read each time so that a new secret counts at once.
    pub fn webhook_secrets(&self) -> Result<Vec<String>, Diagnostic> {
        let mut secrets = self.webhook_secrets.clone();
        if let Some(path) = &self.webhook_secret_file {
            let name = FileName::standalone(path);
            let unreadable = |error| {
                Diagnostic::in_file(&name, format!("cannot be read: {error}; correct `webhook_secret_file`"))
            };
            let text = decode_text(&std::fs::read(path).map_err(unreadable)?)
                .map_err(|error| error.in_file(&name))?;
            secrets.extend(text.lines().map(|line| line.trim().to_owned()));
        }
        secrets.retain(|secret| !secret.is_empty());
        Ok(secrets)
    }
}

impl Python {
    fn read(keys: Keys, folder: &Path) -> Result<Option<Self>, Diagnostic> {
        let max_workers =
            keys.text("python_workers")?.map_or(Ok(NonZero::new(8)), |count| count.parse().map(NonZero::new));
        let max_workers = max_workers
            .ok()
            .flatten()
            .ok_or_else(|| keys.wrong_type("python_workers", "a number above 0"))?;
        let timeout = duration(keys, "python_timeout")?.unwrap_or(Duration::from_secs(30));
        if timeout.is_zero() {
            return Err(keys.error("python_timeout", "is zero; give Python some time, as in `30s`"));
        }
        Ok(keys.text("python")?.map(|program| Self {
            program: if program.contains('/') { resolve(folder, &program) } else { program.into() },
            max_workers: max_workers.get(),
            timeout,
        }))
    }
}

fn duration(keys: Keys, key: &str) -> Result<Option<Duration>, Diagnostic> {
    let parsed = keys.text(key)?.map(|text| humantime::parse_duration(&text)).transpose();
    parsed.map_err(|_| keys.error(key, "is not a duration; write it with a unit, as in `30s` or `5m`"))
}

fn check(keys: Keys, key: &str) -> Result<(), Diagnostic> {
    match KEYS.iter().find(|(name, _)| *name == key) {
        Some((_, Kind::Flag)) if !matches!(keys.get(key), Value::Bool(_)) => {
            Err(keys.wrong_type(key, "true or false"))
        }
        Some(_) => Ok(()),
        None => {
            let known: Vec<_> = KEYS.iter().map(|(name, _)| *name).collect();
            let cure = match suggest::closest(key, &known) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("they are {}", known.join(", ")),
            };
            Err(keys.error(key, &format!("is not one of pillard's keys; {cure}")))
        }
    }
}

fn from_variable(text: &str, kind: Kind) -> Result<Value, String> {
    match kind {
        Kind::Secrets if text.starts_with('[') => {
            Ok(yaml::load(text, &|_| None).unwrap_or_else(|_| text.into()))
        }
        Kind::Text | Kind::Secrets => Ok(text.into()),
        Kind::Program if !text.contains('/') => Ok(text.into()),
        Kind::Path | Kind::Program => match std::path::absolute(text) {
            Ok(path) => Ok((*path.to_string_lossy()).into()),
            Err(error) => Err(format!("is not a usable path: {error}")),
        },
        Kind::Flag => match yaml::resolve_plain(text) {
            Ok(flag @ (Value::Bool(_) | Value::Int(0 | 1))) => Ok(Value::Bool(flag.is_truthy())),
            _ => Err("is neither true nor false; set it to one of them".into()),
        },
        Kind::Names if text.starts_with('[') => yaml::load(text, &|_| None).map_err(|error| error.cause),
        Kind::Names => Ok(text.split(',').map(|name| name.trim().into()).collect::<Vec<_>>().into()),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listen {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Listen {
    pub fn is_beyond_loopback(&self) -> bool {
        matches!(self, Self::Tcp(address) if !address.ip().to_canonical().is_loopback())
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Unix(path.into()));
        }
        let address = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        address
            .map(Self::Tcp)
            .ok_or_else(|| format!("{text:?} is not an address; write `127.0.0.1:8476` or `unix:PATH`"))
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(f, "http://{address}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
