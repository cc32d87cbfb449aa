//! Lists pillard's own keys, and gathers their values from the `pillard:` sections and the `PILLARD_*` variables.
//!
//! [`KEYS`] is the one list of them. It decides which keys are accepted and how a variable is parsed, and the table
//! in `docs/reference/configuration.md` is generated from it. `service.rs` turns the gathered values into typed fields.

use std::ffi::OsStr;
use std::process::Command;

use super::keys::Keys;
use super::sdb::holds_address;
use crate::value::{Diagnostic, Entry, Map, Value, suggest, yaml};

const VARIABLE_PREFIX: &str = "PILLARD_";

/// pillard's own variables may hold secrets, so templates and programs do not see them.
pub fn is_own_variable(name: impl AsRef<OsStr>) -> bool {
    name.as_ref().as_encoded_bytes().starts_with(VARIABLE_PREFIX.as_bytes())
}

/// Removes the `PILLARD_*` variables from the environment of a program.
pub fn hide_own_variables(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if is_own_variable(&name) {
            command.env_remove(name);
        }
    }
}

/// What pillard was started for. Only the keys that the task uses need values for their sdb addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Serve,
    /// Any command that compiles pillars without a server.
    Compile,
    SignToken,
    RevokeToken,
}

impl Task {
    pub(super) fn uses(self, key: &str) -> bool {
        const SERVER_ONLY_KEYS: &str = "allowed_hosts auth listen poll_interval required_grains revoked_tokens \
            shutdown_delay tls tls_cert tls_key token_secret token_secret_file volatile_poll_interval \
            webhook_secret webhook_secret_file";
        let is_among = |names: &str| names.split(' ').any(|name| name == key);
        match self {
            Self::Serve => true,
            Self::Compile => !is_among(SERVER_ONLY_KEYS),
            // These use `python` too, since their other keys may hold sdb addresses that only Python can look up.
            Self::SignToken => is_among("token_secret token_secret_file python python_timeout"),
            Self::RevokeToken => is_among("revoked_tokens python python_timeout"),
        }
    }
}

/// The type of a key's value, which decides how its variable is parsed.
#[derive(Clone, Copy)]
enum KeyType {
    Text,
    Path,
    /// A path, unless it is a bare name.
    Program,
    Flag,
    Names,
    /// One secret or a list. Unlike for `Names`, a comma in a variable is part of the secret.
    Secrets,
}

/// Each key's name and type, and for the manual its default and its meaning.
#[rustfmt::skip]
const KEYS: &[(&str, KeyType, &str, &str)] = &[
    ("salt_version", KeyType::Text, "`3008`",
        "The [release of Salt](salt-compatibility.md#releases) whose results pillard reproduces: `3006`, `3007` or `3008`. A patch number is ignored"),
    ("listen", KeyType::Text, "`127.0.0.1:8476`",
        "The address to listen on, or `unix:PATH` for a socket with mode 0660. Any address other than loopback needs [authentication and TLS](../guides/authentication.md), or `auth: none`"),
    ("cache_dir", KeyType::Path, "a directory for each site under `~/.cache/pillard`",
        "The directory for git mirrors and grains reports. It has mode 0700 and must be writable. You can delete it at any time, and pillard rebuilds anything in it that is damaged"),
    ("inventory", KeyType::Path, "none",
        "The [inventory](#the-inventory) file. pillard watches it for changes"),
    ("inventory_complete", KeyType::Flag, "`false`",
        "If true, the inventory has [all the grains](#a-complete-inventory) of the minions that it lists, so they need not send a report"),
    ("trusted_grains", KeyType::Names, "none",
        "Grains that pillard takes only from the inventory, so that no minion can claim them for itself"),
    ("required_grains", KeyType::Names, "none",
        "Grains that every report must contain. pillard rejects a report that lacks one, and keeps the previous report"),
    ("multiline_grains", KeyType::Names, "none",
        "Reported grains that templates may read even if they [contain a line break](#grains-with-line-breaks)"),
    ("volatile_ttl", KeyType::Text, "`0s`",
        "How long pillard reuses the result of a [volatile input](../guides/gpg-and-python.md#volatile-inputs), such as a command"),
    ("volatile_poll_interval", KeyType::Text, "`5m`",
        "How often pillard runs commands, Python and other volatile inputs again while a client [waits for a change](http.md#waiting-for-a-change)"),
    ("poll_interval", KeyType::Text, "`30s`",
        "How often pillard polls [Vault](../guides/vault.md), [PostgreSQL and HTTP servers](../guides/sources.md) while a client waits for a change"),
    ("vault_token_file", KeyType::Path, "none",
        "A file that contains the master's token for [Vault](../guides/vault.md), instead of `vault:auth:token`. An edit takes effect at once"),
    ("vault_secret_id_file", KeyType::Path, "none",
        "A file that contains the AppRole secret id, instead of `vault:auth:secret_id`. An edit takes effect at once"),
    ("postgres_password_file", KeyType::Path, "none",
        "A file that contains the PostgreSQL password, instead of `postgres:pass`. An edit takes effect at once"),
    ("mine_masters", KeyType::Names, "none",
        "The masters that [send their mine](../guides/sources.md#away-from-the-master) to pillard. If none are listed, pillard reads the mine from the master's `cachedir`"),
    ("python", KeyType::Program, "none",
        "A Python interpreter that has Salt installed. pillard uses it for [whatever is not native](../guides/gpg-and-python.md#python)"),
    ("python_workers", KeyType::Text, "`8`",
        "The maximum number of Python processes that run at once"),
    ("python_timeout", KeyType::Text, "`30s`",
        "The timeout for one call into Python"),
    ("webhook_secret", KeyType::Secrets, "none",
        "The secret that authenticates [webhooks](../guides/git.md), or a list of secrets. GitLab's `whsec_` signing tokens work too. Without a secret, pillard rejects every request to `/hooks/*`"),
    ("webhook_secret_file", KeyType::Path, "none",
        "A file with one webhook secret on each line. Lines that start with `#` are comments. An edit takes effect at once"),
    ("git_verify", KeyType::Flag, "`false`",
        "If true, pillard checks the git remotes before every read, as if the read had [`verify=true`](http.md#reading-a-pillar)"),
    ("git_max_staleness", KeyType::Text, "`10m`",
        "How long pillard serves from its mirror of a git remote that it cannot reach. After that, the reads that need the remote fail. With `never`, it serves from the mirror indefinitely"),
    ("token_secret", KeyType::Secrets, "none",
        "The secret that signs and verifies [tokens](../guides/authentication.md), at least 32 characters long. Setting it turns authentication on. If it is a list, the first secret signs and all are accepted"),
    ("token_secret_file", KeyType::Path, "none",
        "A file with one token secret on each line, as an alternative to `token_secret`. Lines that start with `#` are comments. pillard watches it for changes"),
    ("revoked_tokens", KeyType::Path, "none",
        "A file with the id of one revoked token on each line. A `#` starts a comment. pillard watches it for changes"),
    ("minion_keys", KeyType::Path, "none",
        "Salt's directory of accepted minion keys. A minion can then sign its own tokens with its Salt key. Setting it turns authentication on"),
    ("minion_envs", KeyType::Names, "`['*']`",
        "Globs for the values of `pillarenv` and `saltenv` that a minion may ask for"),
    ("tls_cert", KeyType::Path, "none",
        "A PEM file with the certificate chain for HTTPS. pillard watches it for changes"),
    ("tls_key", KeyType::Path, "none",
        "The certificate's private key, without a passphrase. pillard watches it for changes"),
    ("tls", KeyType::Text, "not set",
        "Set it to `none` to allow tokens over plain HTTP on an address other than loopback, for example behind a proxy that terminates TLS"),
    ("auth", KeyType::Text, "not set",
        "Set it to `none` to let in everyone who can connect. Otherwise, a server without `token_secret` or `minion_keys` lets in only its own user and root"),
    ("allowed_hosts", KeyType::Names, "none",
        "Values of the `Host` header to accept in addition to loopback names. It applies only while authentication is off"),
    ("valkey", KeyType::Text, "none",
        "The `redis://` or `rediss://` URL of the Valkey or Redis server that [replicas](../guides/replicas.md) share"),
    ("valkey_file", KeyType::Path, "none",
        "A file that contains the Valkey URL, as an alternative to `valkey`"),
    ("valkey_password", KeyType::Text, "none",
        "The password for Valkey, if it is not in the URL"),
    ("valkey_password_file", KeyType::Path, "none",
        "A file that contains the password for Valkey, as an alternative to `valkey_password`"),
    ("review_options", KeyType::Names, "none",
        "Further master options that templates may read in an [untrusted branch](../guides/inspecting.md#a-branch-under-review-is-not-trusted), as under `pillard diff`"),
    ("shutdown_delay", KeyType::Text, "`1s`",
        "How long the server keeps accepting requests after [SIGTERM](commands.md#stopping-the-server)"),
];

/// Adds one file's `pillard:` section to those of the files before it.
///
/// Salt lets a later file replace a whole section. Here that would let a drop-in with one key turn
/// authentication off, so the keys are joined, and two different values for one key are an error.
pub(super) fn join_section(joined: &mut Map, section: &Entry) -> Result<(), Diagnostic> {
    let keys = match &section.value {
        Value::Null => return Ok(()),
        Value::Map(keys) => keys,
        _ => {
            let cause = "`pillard` is not a mapping; indent its keys below it";
            return Err(Diagnostic::at(section.origin.as_ref(), cause));
        }
    };
    for (key, entry) in keys.entries() {
        let key = key.to_string();
        if let Some(earlier) = joined.entry(key.as_str()).filter(|earlier| earlier.value != entry.value) {
            let place = Diagnostic::at(earlier.origin.as_ref(), "").place().unwrap_or_default();
            let cause =
                format!("`{key}` under `pillard:` has another value at {place}; remove one of the two");
            return Err(Diagnostic::at(entry.origin.as_ref(), cause));
        }
    }
    joined.update(keys);
    Ok(())
}

/// Whether a variable replaces the value that the section has for this key.
pub(super) fn is_overridden(key: &str, variable: impl Fn(&str) -> Option<String>) -> bool {
    variable(&variable_name(key)).is_some_and(|text| !text.is_empty())
}

fn variable_name(key: &str) -> String {
    format!("{VARIABLE_PREFIX}{}", key.to_uppercase())
}

/// The keys of the section, overridden by the `PILLARD_*` variables. An unknown key is an error.
pub(super) fn gather(
    section: Option<&Entry>,
    task: Task,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Map, Diagnostic> {
    let mut own =
        section.and_then(|entry| entry.value.as_map()).map(|keys| (**keys).clone()).unwrap_or_default();
    for &(key, key_type, ..) in KEYS {
        let name = variable_name(key);
        // An empty variable counts as not set. For `token_secret` and `valkey`, that could turn authentication or
        // replication off by mistake. So there the empty value is kept and refused later, unless the section has the
        // key.
        let is_set = |text: &String| {
            !text.is_empty() || ["token_secret", "valkey"].contains(&key) && !Keys::new(&own).has(key)
        };
        if let Some(text) = variable(&name).filter(is_set) {
            let value =
                from_variable(&text, key_type).map_err(|cause| Diagnostic::new(format!("{name} {cause}")))?;
            own.insert(key, value);
        }
    }
    // A key that the task does not use may still hold an sdb address, which must never be taken for its value. Keys
    // are checked against each other, so all unused keys are then removed together.
    let names = || KEYS.iter().map(|(key, ..)| *key);
    if names().any(|key| own.field(key).is_some_and(holds_address) && !task.uses(key)) {
        for key in names().filter(|key| !task.uses(key)) {
            own.remove(key);
        }
    }
    let keys = Keys::new(&own);
    for key in own.keys() {
        check(keys, &key.to_string())?;
    }
    Ok(own)
}

fn check(keys: Keys, key: &str) -> Result<(), Diagnostic> {
    match KEYS.iter().find(|(name, ..)| *name == key) {
        Some((_, KeyType::Flag, ..)) if !matches!(keys.get(key), Value::Bool(_)) => {
            Err(keys.wrong_type(key, "true or false"))
        }
        Some(_) => Ok(()),
        None => {
            let known: Vec<_> = KEYS.iter().map(|(name, ..)| *name).collect();
            let hint = match suggest::closest(key, &known) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("they are {}", known.join(", ")),
            };
            Err(keys.error(key, &format!("is not one of pillard's keys; {hint}")))
        }
    }
}

fn from_variable(text: &str, key_type: KeyType) -> Result<Value, String> {
    match key_type {
        KeyType::Secrets if text.starts_with('[') => {
            Ok(yaml::load(text, &|_| None).unwrap_or_else(|_| text.into()))
        }
        KeyType::Text | KeyType::Secrets => Ok(text.into()),
        KeyType::Program if !text.contains('/') => Ok(text.into()),
        KeyType::Path | KeyType::Program => match std::path::absolute(text) {
            Ok(path) => Ok((*path.to_string_lossy()).into()),
            Err(error) => Err(format!("is not a usable path: {error}")),
        },
        KeyType::Flag => match yaml::resolve_plain(text) {
            Ok(flag @ (Value::Bool(_) | Value::Int(0 | 1))) => Ok(Value::Bool(flag.is_truthy())),
            _ => Err("is neither true nor false; set it to one of them".into()),
        },
        KeyType::Names if text.starts_with('[') => yaml::load(text, &|_| None).map_err(|error| error.cause),
        KeyType::Names => Ok(text.split(',').map(|name| name.trim().into()).collect::<Vec<_>>().into()),
    }
}

#[test]
fn the_docs_list_each_key() {
    let rows =
        KEYS.iter().map(|(name, _, default, meaning)| format!("| `{name}` | {default} | {meaning} |\n"));
    let table = format!("| Key | Default | Meaning |\n|---|---|---|\n{}", rows.collect::<String>());
    crate::generated_docs::check("reference/configuration.md", &table);
}
