//! Binds the socket, and serves until a signal ends it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Listen;
use crate::fleet::Fleet;

/// How long requests under way may go on after a signal.
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

pub enum Server {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Server {
    pub async fn bind(listen: &Listen) -> io::Result<Self> {
        match listen {
            Listen::Tcp(address) if !address.ip().is_loopback() => Err(io::Error::other(
                "pillard has no authentication, so it listens on loopback only; use 127.0.0.1, [::1] or unix:PATH",
            )),
            Listen::Tcp(address) => TcpListener::bind(address).await.map(Self::Tcp),
            Listen::Unix(path) => bind_unix(path).map(Self::Unix),
        }
    }

    /// Serves until SIGINT or SIGTERM.
    pub async fn run(self, fleet: Arc<Fleet>) -> io::Result<()> {
        let (stopped, drained) = (stop_signal()?, stop_signal()?);
        let router = super::router(fleet.clone());
        let serving = async {
            match self {
                Self::Tcp(listener) => {
                    // The bound address, since the port may have been left to the system.
                    tracing::info!("listening on {}", Listen::Tcp(listener.local_addr()?));
                    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
                    axum::serve(listener, router).with_graceful_shutdown(stopped).await
                }
                Self::Unix(listener) => {
                    tracing::info!("listening on {}", fleet.source().service().listen);
                    axum::serve(listener, router).with_graceful_shutdown(stopped).await
                }
            }
        };
        tokio::select! {
            ended = serving => ended,
            () = async { drained.await; tokio::time::sleep(DRAIN_LIMIT).await } => Ok(()),
        }
    }
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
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
