//! Tells a salt-ssh roster from an inventory.
//!
//! Both map ids to mappings. A roster's entries say how to connect, and their grains are only what is under `grains`
//! or `minion_opts:grains`.
//! `host` is both a roster's key and one of Salt's grains, so some entries could be either.

use crate::value::{Map, Value};

/// The keys that salt-ssh reads from a roster's entry.
const ROSTER_KEYS: [&str; 29] = [
    "cmd_umask",
    "disable_wipe",
    "grains",
    "host",
    "identities_only",
    "keepalive",
    "keepalive_count_max",
    "keepalive_interval",
    "mine_functions",
    "minion_opts",
    "passwd",
    "port",
    "priv",
    "priv_passwd",
    "relenv",
    "remote_port_forwards",
    "set_path",
    "ssh_options",
    "ssh_pre_flight",
    "ssh_pre_flight_args",
    "ssh_pre_hook",
    "ssh_python_env",
    "sudo",
    "sudo_user",
    "thin_dir",
    "timeout",
    "tty",
    "user",
    "winrm",
];

/// What one entry says about the file that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Evidence<'a> {
    /// It has a key that no roster has.
    Inventory,
    /// It has only a roster's keys, which could all be grains.
    None,
    /// It has only a roster's keys, and says where to connect.
    LikelyRoster,
    /// It has only a roster's keys, among them `grains` or a credential.
    Roster,
    /// It has `grains`, or `host` and a credential, but then this key, which no roster has.
    Both(&'a Value),
}

pub(super) fn evidence_of(entry: &Map) -> Evidence<'_> {
    // An entry with `saltversion` came from `grains.items`. It may have any other key, even one called `grains`.
    if entry.field("saltversion").is_some() {
        return Evidence::Inventory;
    }
    let has_grains = matches!(entry.field("grains"), Some(Value::Map(_) | Value::Null))
        || entry.field("minion_opts").and_then(Value::as_map).is_some_and(|it| it.field("grains").is_some());
    let has_credential = ["passwd", "priv", "priv_passwd"].iter().any(|name| entry.field(name).is_some());
    let is_roster = has_grains || has_credential;
    let other_key = entry.keys().find(|key| !key.as_str().is_some_and(|name| ROSTER_KEYS.contains(&name)));
    match (other_key, entry.field("host")) {
        (Some(key), host) if has_grains || has_credential && host.is_some() => Evidence::Both(key),
        (Some(_), _) => Evidence::Inventory,
        (None, _) if is_roster => Evidence::Roster,
        (None, Some(host)) if entry.len() > 1 || is_address(host) => Evidence::LikelyRoster,
        (None, _) => Evidence::None,
    }
}

/// Salt's grain `host` is the first part of the host's name, so it has no dot.
fn is_address(host: &Value) -> bool {
    host.as_str().is_some_and(|host| host.contains(['.', ':']))
}
