//! The listening socket, which is TCP or Unix. Binding it also checks that the access settings are safe for its
//! address, so that an unsafe server fails at the start.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};
use tokio::runtime::Handle;

use super::peer;
use super::peer::Peer;
use crate::config::{Access, Listen};

/// All minions may connect in the same second. The kernel caps this at `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Listener {
    socket: Socket,
    /// The address that was bound. If the configured port is 0, this has the one that the system chose.
    pub address: Listen,
    /// Whether it matters which user a TCP connection comes from.
    needs_uid: bool,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub async fn bind(listen: &Listen, access: &Access) -> io::Result<Self> {
        if listen.is_beyond_loopback() {
            check_exposure(access)?;
        }
        let (socket, address) = match listen {
            Listen::Tcp(address) => {
                let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_reuseaddr(true)?;
                socket.bind(*address)?;
                let bound = socket.local_addr()?;
                let listener = socket.listen(BACKLOG)?;
                if access.is_for_own_user() {
                    check_uid_is_known(&listener).await?;
                }
                (Socket::Tcp(listener), Listen::Tcp(bound))
            }
            Listen::Unix(path) => (Socket::Unix(bind_unix(path)?), listen.clone()),
        };
        Ok(Self { socket, address, needs_uid: access.is_for_own_user() })
    }

    /// The stream is registered with the event loop of `worker`.
    pub(super) async fn accept(&self, worker: &Handle) -> io::Result<(Box<dyn Stream>, Peer)> {
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                _ = stream.set_nodelay(true);
                let uid =
                    if self.needs_uid { peer::uid_of(address, stream.local_addr()?).ok() } else { None };
                let _context = worker.enter();
                let stream = TcpStream::from_std(stream.into_std()?)?;
                Ok((Box::new(stream), Peer { address: Some(address.ip().to_canonical()), uid }))
            }
            Socket::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                let uid = stream.peer_cred().ok().map(|credentials| credentials.uid());
                let _context = worker.enter();
                let stream = UnixStream::from_std(stream.into_std()?)?;
                Ok((Box::new(stream), Peer { address: None, uid }))
            }
        }
    }
}

/// Refuses to listen beyond loopback without authentication, or with tokens and no TLS, unless the configuration says
/// so with `auth: none` or `tls: none`.
fn check_exposure(access: &Access) -> io::Result<()> {
    if access.is_for_own_user() {
        return Err(io::Error::other(
            "beyond loopback, anyone could read every pillar without authentication; set `token_secret` or \
             `minion_keys` under `pillard:`, or say `auth: none` there",
        ));
    }
    if access.needs_tokens() && access.tls.is_none() && !access.is_tls_none {
        return Err(io::Error::other(
            "beyond loopback, tokens and pillars would cross the network in clear; set `tls_cert` and `tls_key` \
             under `pillard:`, or say `tls: none` there if a proxy in front ends TLS",
        ));
    }
    Ok(())
}

/// Connects to the listener, to check that the kernel says which user did. Some sandboxes have no socket diagnostics,
/// and it is better to fail at the start than to refuse every request.
async fn check_uid_is_known(listener: &TcpListener) -> io::Result<()> {
    let own = listener.local_addr()?;
    let probe = TcpStream::connect(own).await?;
    peer::uid_of(probe.local_addr()?, own).map(drop).map_err(|error| {
        io::Error::other(format!(
            "the kernel does not say which user connects ({error}); allow AF_NETLINK, listen on `unix:PATH`, or set \
             `token_secret` under `pillard:`"
        ))
    })
}

/// Binds a socket that its user and group may use. It replaces a socket file on which nothing listens any more.
fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let is_abandoned = || {
        std::os::unix::net::UnixStream::connect(path)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    if is_socket && is_abandoned() {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(listener)
}
