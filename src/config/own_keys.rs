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
        "The [release of Salt](salt-compatibility.md#releases) whose answers pillard gives: `3006`, `3007` or `3008`. A patch number is ignored"),
    ("listen", KeyType::Text, "`127.0.0.1:8476`",
        "An address, or `unix:PATH` for a socket of mode 0660. Beyond loopback it needs [authentication and TLS](../design/security.md), or `auth: none`"),
    ("cache_dir", KeyType::Path, "one for each site under `~/.cache/pillard`",
        "Git mirrors and reported grains. Mode 0700. It must be writable. It can be deleted at any time, and what is damaged in it is rebuilt"),
    ("inventory", KeyType::Path, "none",
        "A file of declared grains. It is watched"),
    ("inventory_complete", KeyType::Flag, "`false`",
        "A listed minion has no other grains, unless a read [names a report](#the-inventory)"),
    ("trusted_grains", KeyType::Names, "none",
        "Grains that come from the inventory alone, so that no minion can claim them"),
    ("required_grains", KeyType::Names, "none",
        "A report that lacks one of these is refused, and the last one stays"),
    ("multiline_grains", KeyType::Names, "none",
        "Reported grains that templates may read although they hold a line break"),
    ("volatile_ttl", KeyType::Text, "`0s`",
        "How long a [volatile](../guides/gpg-and-python.md#volatile-inputs) result is reused"),
    ("volatile_poll_interval", KeyType::Text, "`5m`",
        "How often commands, Python and other volatile inputs are computed again for a read that [waits](http.md#waiting-for-a-change)"),
    ("poll_interval", KeyType::Text, "`30s`",
        "How often [Vault](../guides/vault.md), [PostgreSQL and HTTP servers](../guides/sources.md) are asked for the reads that wait"),
    ("vault_token_file", KeyType::Path, "none",
        "A file with the master's token for [Vault](../guides/vault.md#credentials), in place of `vault:auth:token`. An edit counts at once"),
    ("vault_secret_id_file", KeyType::Path, "none",
        "The same for `vault:auth:secret_id`"),
    ("postgres_password_file", KeyType::Path, "none",
        "The same for `postgres:pass`"),
    ("mine_masters", KeyType::Names, "none",
        "The masters that [send their mine](../guides/sources.md#away-from-the-master) to pillard. Without any, it is read from `cachedir`"),
    ("python", KeyType::Program, "none",
        "A Python that has Salt, for [what is not native](../guides/gpg-and-python.md#python)"),
    ("python_workers", KeyType::Text, "`8`",
        "The most Python processes at once"),
    ("python_timeout", KeyType::Text, "`30s`",
        "The longest that one call into Python may take"),
    ("webhook_secret", KeyType::Secrets, "none",
        "One secret or a list, GitLab's `whsec_` signing tokens too. Without any, `/hooks/*` refuses"),
    ("webhook_secret_file", KeyType::Path, "none",
        "A file with one secret on each line. Lines that start with `#` are comments. An edit counts at once"),
    ("git_verify", KeyType::Flag, "`false`",
        "Treats every read as `verify=true`"),
    ("git_max_staleness", KeyType::Text, "`10m`",
        "Refuses once a remote has not been reached for this long. `never` serves its mirror for ever"),
    ("token_secret", KeyType::Secrets, "none",
        "Signs and checks tokens, and turns authentication on. At least 32 characters. Of a list, the first signs"),
    ("token_secret_file", KeyType::Path, "none",
        "The same, from a file with one secret on each line. Lines that start with `#` are comments. It is watched"),
    ("revoked_tokens", KeyType::Path, "none",
        "A file with the id of a revoked token on each line, and comments after `#`. It is watched"),
    ("minion_keys", KeyType::Path, "none",
        "Salt's folder of accepted keys, with which minions sign their own tokens. Turns authentication on"),
    ("minion_envs", KeyType::Names, "`['*']`",
        "Globs of the `pillarenv` and `saltenv` that a minion may ask for"),
    ("tls_cert", KeyType::Path, "none",
        "A PEM chain for HTTPS. It is watched"),
    ("tls_key", KeyType::Path, "none",
        "Its key, without a passphrase. It is watched"),
    ("tls", KeyType::Text, "not set",
        "`none` says that tokens over plain HTTP beyond loopback are intended, as behind a proxy that ends TLS"),
    ("auth", KeyType::Text, "not set",
        "Without tokens or minion keys, only the server's own user and root are let in. `none` lets in everyone who can connect"),
    ("allowed_hosts", KeyType::Names, "none",
        "`Host` values to accept besides loopback's, while authentication is off"),
    ("valkey", KeyType::Text, "none",
        "The `redis://` or `rediss://` URL that [replicas](../guides/replicas.md) share"),
    ("valkey_file", KeyType::Path, "none",
        "The same, from a file"),
    ("valkey_password", KeyType::Text, "none",
        "Its password, if that is not in the URL"),
    ("valkey_password_file", KeyType::Path, "none",
        "The same, from a file"),
    ("review_options", KeyType::Names, "none",
        "Options that a [branch under review](../guides/inspecting.md#a-branch-under-review-is-not-trusted) may read"),
    ("shutdown_delay", KeyType::Text, "`1s`",
        "How long requests are still taken after SIGTERM"),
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
