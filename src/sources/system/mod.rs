//! Small sources about the host itself: its clock, random numbers, environment, users, programs and network.

use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::unistd::{User, geteuid};

use super::registry::Registry;
use super::{Source, SourceView};
use crate::compiler::keys::system::{
    Environment, FirstReachable, HostFact, Now, ProcessEnvironment, RandomWords, Resolve,
};
use crate::config::{host_name, is_own_variable};
use crate::pattern::path;
use crate::value::Diagnostic;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Salt's `which` looks here after `PATH`.
const PROGRAM_FOLDERS: &str = "/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin";

pub(super) fn add_to(registry: &mut Registry) {
    registry.add(Immediate(|_: &Now| Ok((Timestamp::now(), TimeZone::system()))));
    registry.add(Immediate(|_: &RandomWords| random_words()));
    registry.add(Immediate(|_: &Environment| Ok(&*ENVIRONMENT)));
    registry.add(Immediate(host_fact));
    registry.add(Resolver);
    registry.add(Prober);
}

/// A source that is one function, and answers without waiting.
struct Immediate<K: crate::compiler::Key>(fn(&K) -> Result<K::Answer, Diagnostic>);

impl<K: crate::compiler::Key> Source for Immediate<K> {
    type Key = K;
    const NAME: &'static str = "this host";

    fn answer(&self, key: &K, _: &SourceView) -> Result<K::Answer, Diagnostic> {
        self.0(key)
    }

    fn max_waiting_compiles(&self) -> Option<usize> {
        None
    }
}

static ENVIRONMENT: LazyLock<ProcessEnvironment> = LazyLock::new(|| {
    let variables = std::env::vars_os().filter(|(name, _)| !is_own_variable(name));
    let variables = variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.to_string_lossy().into())));
    ProcessEnvironment {
        variables: variables.collect(),
        home: std::env::home_dir(),
        working_directory: std::env::current_dir().ok(),
    }
});

fn random_words() -> Result<Vec<u32>, Diagnostic> {
    let mut bytes = [0; 256];
    getrandom::fill(&mut bytes)
        .map_err(|error| Diagnostic::new(format!("the system gives no random numbers: {error}")))?;
    Ok(bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect())
}

fn host_fact(fact: &HostFact) -> Result<Option<String>, Diagnostic> {
    Ok(match fact {
        HostFact::HostName => Some(host_name()),
        HostFact::UserId(None) => Some(geteuid().to_string()),
        HostFact::UserId(Some(name)) => User::from_name(name)
            .map_err(|error| Diagnostic::new(format!("the user cannot be looked up: {error}")))?
            .map(|user| user.uid.to_string()),
        HostFact::ProgramPath(name) => {
            // The empty folder at the start makes the name itself the first candidate.
            let folders = format!(":{}:{PROGRAM_FOLDERS}", std::env::var("PATH").unwrap_or_default());
            folders.split(':').map(|folder| path::join([folder, name])).find(|path| is_program(path))
        }
        HostFact::Routes { is_ipv6: false } => std::fs::read_to_string("/proc/net/route").ok(),
        HostFact::Routes { is_ipv6: true } => std::fs::read_to_string("/proc/net/ipv6_route").ok(),
    })
}

fn is_program(path: &str) -> bool {
    std::fs::metadata(path).is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

struct Resolver;

impl Source for Resolver {
    type Key = Resolve;
    const NAME: &'static str = "DNS";

    fn answer(&self, Resolve(host): &Resolve, _: &SourceView) -> Result<Vec<IpAddr>, Diagnostic> {
        Ok((host.as_str(), 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip()).collect())
    }
}

struct Prober;

impl Source for Prober {
    type Key = FirstReachable;
    const NAME: &'static str = "`dns_check`";

    fn answer(&self, key: &FirstReachable, _: &SourceView) -> Result<Option<SocketAddr>, Diagnostic> {
        Ok(key.0.iter().copied().find(|address| TcpStream::connect_timeout(address, CONNECT_TIMEOUT).is_ok()))
    }
}
