//! Reads pillard's own keys into a [`ServiceConfig`]. Most fields have the name of their key, whose meaning is in the
//! list in `own_keys.rs`.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use super::access::Access;
use super::files::resolve;
use super::keys::Keys;
use super::own_keys::Task;
use super::release::SaltRelease;
use super::valkey::ValkeyAccess;
use super::{SecretFile, Site, own_keys};
use crate::value::{Diagnostic, Entry, FileName, decode_text};

#[derive(Clone)]
pub struct ServiceConfig {
    pub salt_release: SaltRelease,
    pub listen: Listen,
    pub cache_dir: PathBuf,
    /// Where commands find the reports that a server has stored. It may differ from `cache_dir`, since a server that
    /// systemd starts has another default than a command in a shell.
    pub servers_cache_dir: PathBuf,
    pub inventory: Option<PathBuf>,
    pub inventory_complete: bool,
    pub trusted_grains: Vec<String>,
    pub multiline_grains: Vec<String>,
    pub required_grains: Vec<String>,
    pub volatile_ttl: Duration,
    pub volatile_poll_interval: Duration,
    pub poll_interval: Duration,
    pub access: Access,
    /// How long requests are still taken after SIGTERM.
    pub shutdown_delay: Duration,
    pub git_verify: bool,
    pub git_max_staleness: Option<Duration>,
    pub python: Option<Python>,
    pub valkey: Option<ValkeyAccess>,
    pub vault_token: Option<SecretFile>,
    pub vault_secret_id: Option<SecretFile>,
    pub postgres_password: Option<SecretFile>,
    pub mine_masters: Vec<String>,
    /// Whether the files are those of a branch under review, and so are not trusted. A command sets this, and no key
    /// does.
    pub is_reviewing: bool,
    /// The options that templates may read even in a review.
    pub review_options: Vec<String>,
    webhook_secrets: Vec<String>,
    webhook_secret_file: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Python {
    /// A path, or a name to look up in `PATH`.
    pub program: PathBuf,
    pub max_workers: usize,
    /// The longest that one call may take.
    pub timeout: Duration,
}

impl ServiceConfig {
    pub(super) fn read(
        section: Option<&Entry>,
        folder: &Path,
        site: &Site,
        task: Task,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Diagnostic> {
        let own = own_keys::gather(section, task, variable)?;
        let keys = Keys::new(&own);
        let path = |key| Ok::<_, Diagnostic>(keys.text(key)?.map(|path| resolve(folder, &path)));
        let cache_dir = path("cache_dir")?;
        Ok(Self {
            salt_release: SaltRelease::read(keys)?,
            listen: match keys.text("listen")?.map(|address| address.parse()) {
                None => Listen::Tcp((Ipv4Addr::LOCALHOST, 8476).into()),
                Some(Ok(Listen::Unix(socket))) => Listen::Unix(folder.join(socket)),
                Some(parsed) => {
                    parsed.map_err(|cause: String| keys.error("listen", &format!("is wrong: {cause}")))?
                }
            },
            servers_cache_dir: (cache_dir.clone())
                .or_else(|| site.systemd_cache_dir())
                .unwrap_or_else(|| site.default_cache_dir()),
            cache_dir: cache_dir.unwrap_or_else(|| site.default_cache_dir()),
            inventory: path("inventory")?,
            inventory_complete: keys.is_on("inventory_complete"),
            trusted_grains: keys.names("trusted_grains")?,
            multiline_grains: keys.names("multiline_grains")?,
            required_grains: keys.names("required_grains")?,
            volatile_ttl: duration(keys, "volatile_ttl")?.unwrap_or_default(),
            volatile_poll_interval: interval(keys, "volatile_poll_interval", Duration::from_secs(300))?,
            poll_interval: interval(keys, "poll_interval", Duration::from_secs(30))?,
            access: Access::read(keys, folder)?,
            shutdown_delay: duration(keys, "shutdown_delay")?.unwrap_or(Duration::from_secs(1)),
            git_verify: keys.is_on("git_verify"),
            git_max_staleness: match keys.get("git_max_staleness").as_str() {
                Some("never") => None,
                _ => Some(duration(keys, "git_max_staleness")?.unwrap_or(Duration::from_secs(600))),
            },
            python: Python::read(keys, folder)?,
            valkey: ValkeyAccess::read(keys, folder)?,
            vault_token: SecretFile::named_by(keys, "vault_token_file", folder)?,
            vault_secret_id: SecretFile::named_by(keys, "vault_secret_id_file", folder)?,
            postgres_password: SecretFile::named_by(keys, "postgres_password_file", folder)?,
            mine_masters: master_names(keys)?,
            is_reviewing: false,
            review_options: keys.names("review_options")?,
            webhook_secrets: keys.names("webhook_secret")?,
            webhook_secret_file: path("webhook_secret_file")?,
        })
    }

    /// The secrets of `webhook_secret` and `webhook_secret_file`. The file is read each time, so that a new secret
    /// counts at once.
    pub fn webhook_secrets(&self) -> Result<Vec<String>, Diagnostic> {
        let mut secrets = self.webhook_secrets.clone();
        if let Some(path) = &self.webhook_secret_file {
            let name = FileName::standalone(path);
            let unreadable = |error| {
                Diagnostic::in_file(&name, format!("cannot be read: {error}; correct `webhook_secret_file`"))
            };
            let bytes = super::privilege::read_at(path, |path| std::fs::read(path)).map_err(unreadable)?;
            let text = decode_text(&bytes).map_err(|error| error.in_file(&name))?;
            secrets.extend(Access::secret_lines(&text).map(|(_, secret)| secret.to_owned()));
        }
        secrets.retain(|secret| !secret.is_empty());
        Ok(secrets)
    }
}

impl Python {
    pub(super) fn read(keys: Keys, folder: &Path) -> Result<Option<Self>, Diagnostic> {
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

fn master_names(keys: Keys) -> Result<Vec<String>, Diagnostic> {
    let names = keys.names("mine_masters")?;
    if names.iter().any(|name| name.is_empty() || name.contains([':', '/'])) {
        return Err(
            keys.error("mine_masters", "has a name that is empty or holds `:` or `/`; give host names")
        );
    }
    Ok(names)
}

fn interval(keys: Keys, key: &str, default: Duration) -> Result<Duration, Diagnostic> {
    match duration(keys, key)? {
        Some(Duration::ZERO) => {
            Err(keys.error(key, "is zero, which would poll without a pause; give `1s` or more"))
        }
        // A longer interval could overflow the clock, and is the same as never.
        given => Ok(given.unwrap_or(default).min(Duration::from_secs(u32::MAX.into()))),
    }
}

fn duration(keys: Keys, key: &str) -> Result<Option<Duration>, Diagnostic> {
    let parsed = keys.text(key)?.map(|text| humantime::parse_duration(&text)).transpose();
    parsed.map_err(|_| keys.error(key, "is not a duration; write it with a unit, as in `30s` or `5m`"))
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
