//! The listening socket.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener};

use crate::config::{Access, Listen};

/// A whole fleet may connect in the same second. The kernel cuts this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Listener {
    socket: Socket,
    /// With the port that was bound, which may have been left to the system.
    pub address: Listen,
}

enum Socket {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub async fn bind(listen: &Listen, access: &Access) -> io::Result<Self> {
        if listen.is_beyond_loopback() && !access.needs_tokens() && !access.is_declared_open {
            return Err(io::Error::other(
                "beyond loopback, anyone could read every pillar without authentication; set `token_secret` or \
                 `minion_keys` under `pillard:`, or say `auth: none` there",
            ));
        }
        Ok(match listen {
            Listen::Tcp(address) => {
                let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
                socket.set_reuseaddr(true).and_then(|()| socket.bind(*address))?;
                Self {
                    address: Listen::Tcp(socket.local_addr()?),
                    socket: Socket::Tcp(socket.listen(BACKLOG)?),
                }
            }
            Listen::Unix(path) => Self { socket: Socket::Unix(bind_unix(path)?), address: listen.clone() },
        })
    }

    pub(super) async fn accept(&self) -> io::Result<(Box<dyn Stream>, Option<IpAddr>)> {
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                _ = stream.set_nodelay(true);
                Ok((Box::new(stream), Some(peer.ip().to_canonical())))
            }
            Socket::Unix(listener) => Ok((Box::new(listener.accept().await?.0), None)),
        }
    }
}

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
