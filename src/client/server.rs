//! One server that a client can read from: its address, which is a URL or a Unix socket, and its connection pool.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Certificate, Method, RequestBuilder, Url};

use super::wait::WaitLimit;

/// This is short, so that a server which is down leaves time to try the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// The interval of TCP keepalive probes. A long poll on a connection that the network has lost ends after three.
const PROBE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    url: Url,
    socket: Option<PathBuf>,
}

pub struct Server {
    pub address: Address,
    pub(super) wait_limit: WaitLimit,
    connections: reqwest::Client,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let socket = text.strip_prefix("unix:").map(PathBuf::from);
        let url = Url::parse(if socket.is_some() { "http://localhost" } else { text }).ok();
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().is_none()
        };
        let url =
            url.filter(is_plain).ok_or("give a URL such as https://salt.example.com:8476, or unix:PATH")?;
        Ok(Self { url, socket })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Some(path) => write!(f, "unix:{}", path.display()),
            None => f.write_str(self.url.as_str().trim_end_matches('/')),
        }
    }
}

impl Server {
    /// Trusts the certificates in `ca_file` alone, or else the system's.
    pub fn new(address: Address, ca_file: Option<&Path>) -> Result<Self, String> {
        // Proxies and redirects are off, so that a token goes only to the server that was named. Compression is
        // off because a proxy that compresses an answer also changes its ETag.
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .no_gzip()
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(PROBE_INTERVAL)
            .tcp_keepalive_interval(PROBE_INTERVAL)
            .tcp_keepalive_retries(3);
        if let Some(path) = &address.socket {
            builder = builder.unix_socket(path.as_path());
        }
        // Plain HTTP must work on a host that has no certificates.
        if ca_file.is_some() || address.url.scheme() == "http" {
            builder = builder.tls_certs_only(ca_file.map_or(Ok(Vec::new()), certificates)?);
        }
        let connections = builder.build().map_err(|error| format!("{address}: {error:?}; give --ca-file"))?;
        Ok(Self { address, wait_limit: WaitLimit::default(), connections })
    }

    pub(super) fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.address.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        self.connections.request(method, url)
    }
}

fn certificates(path: &Path) -> Result<Vec<Certificate>, String> {
    let refusal = |cause: &dyn fmt::Display| format!("{}: {cause}; correct --ca-file", path.display());
    let pem = std::fs::read(path).map_err(|error| refusal(&error))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| refusal(&"there is no PEM certificate in it"))
}
