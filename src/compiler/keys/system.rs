//! The keys for facts about the host that pillard runs on, such as its time, its environment and its network.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::compiler::Key;

/// The time, and the host's time zone.
pub struct Now;

impl Key for Now {
    type Answer = (Timestamp, TimeZone);
}

/// Some random numbers from the kernel, which are fit for passwords.
pub struct RandomWords;

impl Key for RandomWords {
    type Answer = Vec<u32>;
}

/// What pillard was started with. It never changes, so a pillar that reads it is not volatile.
pub struct Environment;

pub struct ProcessEnvironment {
    /// The environment variables, without the `PILLARD_*` ones, which may hold secrets.
    pub variables: IndexMap<String, String>,
    pub home: Option<PathBuf>,
    pub working_directory: Option<PathBuf>,
}

impl Key for Environment {
    type Answer = &'static ProcessEnvironment;
}

/// A fact about the host. The answer is `None` if the host has no such thing.
pub enum HostFact {
    HostName,
    /// The id of the user with this name, or without a name that of the user that runs pillard.
    UserId(Option<String>),
    /// Where the program with this name is, as `which` finds it.
    ProgramPath(String),
    /// The kernel's table of routes, in the format of `/proc/net`.
    Routes {
        is_ipv6: bool,
    },
}

impl Key for HostFact {
    type Answer = Option<String>;
}

/// The addresses of a host name. There are none if it cannot be resolved.
pub struct Resolve(pub String);

impl Key for Resolve {
    type Answer = Vec<IpAddr>;
}

/// The first of these addresses that accepts a TCP connection.
pub struct FirstReachable(pub Vec<SocketAddr>);

impl Key for FirstReachable {
    type Answer = Option<SocketAddr>;
}
