//! Reads the remotes of a `git` ext_pillar.
//!
//! Each is a line `BRANCH URL` with optional settings of its own, which override the `git_pillar_*` options. A user
//! and password are taken out of the URL here, so that it can be shown in messages.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::files::resolve;
use super::keys::Keys;
use super::release::SaltRelease;
use crate::value::{Diagnostic, Entry, Map, Origin, Value};

/// One line under `git:`: a branch of a repository, and where it belongs.
#[derive(Debug)]
pub struct GitRemote {
    pub endpoint: Arc<Endpoint>,
    /// A branch, a tag or a commit, or `__env__` for the one that a minion asks for.
    pub branch: String,
    /// Whether a name that is no branch or tag may be the start of a commit's id.
    pub allows_commits: bool,
    /// The branch that is the environment `base`.
    pub base: String,
    /// The environment that the remote serves, in place of the one that follows from the branch's name.
    pub env: Option<String>,
    /// The branch to use if the selected one does not exist.
    pub fallback: Option<String>,
    /// For an `__env__` remote, the one branch that serves every environment.
    pub all_saltenvs: Option<String>,
    pub root: String,
    pub mountpoint: String,
    pub update_interval: Duration,
    pub origin: Option<Origin>,
}

/// A repository, and how to reach it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// The URL, without the user and password of an http(s) URL, so that it is safe to show.
    pub url: String,
    pub user: Option<String>,
    pub password: Option<String>,
    pub private_key: Option<PathBuf>,
    pub passphrase: Option<String>,
    pub verifies_tls: bool,
    pub proxy: Option<String>,
    pub refspecs: Vec<String>,
}

/// Shows only the URL, since the other fields may hold secrets.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

/// The options that `git_pillar_NAME` sets for all remotes, and that a remote may override.
const SHARED_OPTIONS: &str = "base env root fallback ssl_verify refspecs proxy depth ref_types update_interval \
    disable_saltenv_mapping user password insecure_auth pubkey privkey passphrase";
/// The options that can be set only on a remote.
const PER_REMOTE_OPTIONS: &str = "name mountpoint all_saltenvs";

pub(super) fn read_remotes(
    entry: &Entry,
    options: &Map,
    folder: &Path,
    release: SaltRelease,
) -> Result<Vec<GitRemote>, Diagnostic> {
    let malformed = || {
        Diagnostic::at(entry.origin.as_ref(), "`git` is not a list of remotes; write `- BRANCH URL` below it")
    };
    let mut remotes = Vec::new();
    let mut names = Vec::new();
    for item in entry.value.one_or_many() {
        let (line, per_remote, origin) = match (item, item.as_map().and_then(|map| map.entries().next())) {
            (Value::Str(line), _) => (line, Map::default(), &entry.origin),
            (_, Some((Value::Str(line), per_remote))) => {
                (line, per_remote_options(per_remote)?, &per_remote.origin)
            }
            _ => return Err(malformed()),
        };
        let name = per_remote.field("name").map_or_else(|| line.to_string(), Value::to_string);
        if names.contains(&name) {
            return Err(Diagnostic::at(
                origin.as_ref(),
                "a git remote is listed twice; give each its own `name`",
            ));
        }
        names.push(name);
        remotes.push(
            GitRemote::read(line, &per_remote, options, folder, origin, release)
                .map_err(|error| error.or_at(origin.as_ref()))?,
        );
    }
    Ok(remotes)
}

/// The options of one remote, which Salt has as a list of mappings with one key each.
fn per_remote_options(entry: &Entry) -> Result<Map, Diagnostic> {
    let malformed = || {
        Diagnostic::at(
            entry.origin.as_ref(),
            "this remote's options are not a list; write each as `- root: pillar`",
        )
    };
    let mut per_remote = Map::default();
    for item in entry.value.one_or_many() {
        per_remote.update(item.as_map().ok_or_else(malformed)?);
    }
    let known = || SHARED_OPTIONS.split(' ').chain(PER_REMOTE_OPTIONS.split(' '));
    let unknown = per_remote.keys().map(Value::to_string).find(|key| !known().any(|name| name == key));
    match unknown {
        Some(key) => Err(Keys::new(&per_remote).error(
            &key,
            &format!("is not an option of a git remote; they are {}", known().collect::<Vec<_>>().join(", ")),
        )),
        None => Ok(per_remote),
    }
}

impl GitRemote {
    fn read(
        line: &str,
        per_remote: &Map,
        options: &Map,
        folder: &Path,
        origin: &Option<Origin>,
        release: SaltRelease,
    ) -> Result<Self, Diagnostic> {
        let mut merged = Map::default();
        for name in SHARED_OPTIONS.split(' ').chain(["branch"]) {
            if let Some(entry) = options.entry(&format!("git_pillar_{name}")) {
                merged.insert_entry(name.into(), entry.clone());
            }
        }
        merged.update(per_remote);
        let keys = Keys::new(&merged);
        let (branch, url) = match line.trim().split_once(char::is_whitespace) {
            Some((branch, url)) => (branch.to_owned(), url.trim()),
            None => (keys.text("branch")?.unwrap_or_else(|| "master".into()), line.trim()),
        };
        if per_remote.field("base").is_some() && branch != "__env__" {
            return Err(
                keys.error("base", "is for `__env__` remotes only; use `git_pillar_base`, or `env: base`")
            );
        }
        let seconds = keys
            .get("update_interval")
            .to_string()
            .parse::<f64>()
            .ok()
            .filter(|seconds| *seconds > 0.0)
            .map(|seconds| seconds.clamp(0.05, 1e9));
        let path = |key| {
            Ok::<_, Diagnostic>(
                keys.text(key)?
                    .unwrap_or_default()
                    .trim_start_matches("salt://")
                    .trim_matches('/')
                    .to_owned(),
            )
        };
        Ok(Self {
            endpoint: Arc::new(Endpoint::read(url, keys, folder)?),
            branch,
            allows_commits: release.checks_out_commits()
                && keys
                    .names("ref_types")?
                    .iter()
                    .any(|listed| listed.split(',').any(|it| it.trim() == "sha")),
            base: keys.text("base")?.unwrap_or_else(|| "master".into()),
            env: keys.text("env")?,
            fallback: keys.text("fallback")?,
            all_saltenvs: keys.text("all_saltenvs")?,
            root: path("root")?,
            mountpoint: path("mountpoint")?,
            update_interval: Duration::from_secs_f64(seconds.ok_or_else(|| {
                keys.error("update_interval", "is not a number of seconds above 0; correct it")
            })?),
            origin: origin.clone(),
        })
    }

    /// Whether this is an `__env__` remote, whose branch depends on the requested environment.
    pub fn follows_the_environment(&self) -> bool {
        self.branch == "__env__"
    }
}

impl Endpoint {
    fn read(url: &str, keys: Keys, folder: &Path) -> Result<Self, Diagnostic> {
        let mut user = keys.text("user")?;
        let mut password = keys.text("password")?;
        if url.to_lowercase().starts_with("http://") && password.is_some() && !keys.is_on("insecure_auth") {
            return Err(
                keys.error("password", "would go over http in clear; use https, or set `insecure_auth`")
            );
        }
        let (url, login) = if url.contains(':') {
            without_login(url)?
        } else {
            (resolve(folder, url).display().to_string(), None)
        };
        if let Some(login) = login {
            let decoded = |text| Some(percent_decode_str(text).decode_utf8_lossy().into_owned());
            match login.split_once(':') {
                Some((name, secret)) => {
                    user = decoded(name);
                    password = decoded(secret);
                }
                None => user = decoded(login),
            }
        }
        Ok(Self {
            url,
            user,
            password,
            private_key: keys.text("privkey")?.map(|path| resolve(folder, &path)),
            passphrase: keys.text("passphrase")?,
            verifies_tls: keys.is_on("ssl_verify"),
            proxy: keys.text("proxy")?,
            refspecs: keys
                .names("refspecs")?
                .iter()
                .flat_map(|listed| listed.split(','))
                .map(|refspec| refspec.trim().into())
                .collect(),
        })
    }
}

/// Takes `user:password` out of an http(s) URL. A password anywhere else is refused, and not shown.
fn without_login(url: &str) -> Result<(String, Option<&str>), Diagnostic> {
    let Some((scheme, rest)) = url.split_once("://") else { return Ok((url.to_owned(), None)) };
    let scheme = scheme.to_lowercase();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let is_http = scheme == "http" || scheme == "https";
    match authority.rsplit_once('@') {
        _ if path.contains('@') && (is_http || authority.contains(':')) => Err(Diagnostic::new(
            "a git URL has an `@` after a `/`; percent-encode its password, or use the option `password`",
        )),
        Some((login, host)) if is_http => Ok((format!("{scheme}://{host}{path}"), Some(login))),
        Some((login, _)) if login.contains(':') => {
            Err(Diagnostic::new("only an http or https URL can hold a password; for ssh, use `privkey`"))
        }
        _ => Ok((format!("{scheme}://{rest}"), None)),
    }
}
