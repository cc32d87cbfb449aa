//! Accepts connections until a signal arrives, and then shuts down gracefully.
//!
//! After SIGTERM, the server fails `/readyz` but goes on accepting connections for `shutdown_delay`, so that load
//! balancers have time to notice. SIGINT skips that delay. Then it closes the listening socket and drains: waiting
//! reads are answered, and the requests under way get a limited time to finish.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{interval, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connections::{Connections, Phase};
use super::http1::serve_connection;
use super::listener::{Listener, Stream};
use super::workers::Workers;
use crate::http::App;

/// How long all connections get to finish once the listening socket is closed.
const DRAIN_CLIENTS: Duration = Duration::from_secs(5);
/// After that, stalled clients are disconnected, and the remaining requests get this much longer.
const DRAIN_WORK: Duration = Duration::from_secs(15);

pub async fn serve(listener: Listener, workers: &Workers, app: Arc<App>) -> io::Result<()> {
    let mut stop = pin!(stop_signal(&app)?);
    let router = crate::http::routes::router(app.clone());
    let mut connections = Connections::within_descriptor_limit();
    let mut sweep = interval(Duration::from_secs(1));
    let address = listener.address.to_string();
    tracing::info!(
        "listening on {}",
        if app.access().tls.is_some() { address.replacen("http:", "https:", 1) } else { address }
    );
    notify_systemd(NotifyState::Ready);
    let mut accepted_count = 0;
    loop {
        let worker = workers.nth(accepted_count);
        let next = async {
            let permit = connections.acquire_permit().await;
            (permit, listener.accept(worker).await)
        };
        tokio::select! {
            (permit, accepted) = next => match accepted {
                Ok((stream, peer)) => {
                    accepted_count += 1;
                    connections.spawn(worker, permit, peer, handle_connection(stream, app.clone(), router.clone()));
                }
                // Descriptors or memory have run out, or the client has gone already.
                Err(_) => sleep(Duration::from_millis(10)).await,
            },
            _ = sweep.tick() => connections.close_overdue(app.large_bodies.is_exhausted()),
            () = &mut stop => break,
        }
    }
    drop(listener);
    app.is_draining.send_replace(true);
    if timeout(DRAIN_CLIENTS, connections.all_closed()).await.is_err() {
        connections
            .close(|phase, since| phase != Phase::Handling && since.elapsed() > Duration::from_secs(1));
        _ = timeout(DRAIN_WORK, connections.all_closed()).await;
    }
    Ok(())
}

/// Installs the signal handlers, and returns a future that ends when no more connections should be accepted.
fn stop_signal(app: &App) -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        let delay = tokio::select! {
            _ = interrupt.recv() => Duration::ZERO,
            _ = terminate.recv() => app.service.config().shutdown_delay,
        };
        app.is_stopping.store(true, Relaxed);
        notify_systemd(NotifyState::Stopping);
        tracing::info!("stopping, once the requests under way are answered");
        _ = timeout(delay, interrupt.recv()).await;
    })
}

/// Does nothing unless systemd has started pillard with `Type=notify`.
fn notify_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "systemd cannot be notified; check NOTIFY_SOCKET");
    }
}

async fn handle_connection(stream: Box<dyn Stream>, app: Arc<App>, router: Router) {
    // The future is boxed, so that the handshake's large state is freed once it is over.
    if let Some(stream) = Box::pin(accept_tls(stream, &app)).await {
        serve_connection(stream, app, router).await;
    }
}

/// Does the TLS handshake with the current certificate, if TLS is on. Returns `None` if that fails.
async fn accept_tls(stream: Box<dyn Stream>, app: &App) -> Option<Box<dyn Stream>> {
    if app.access().tls.is_none() {
        return Some(stream);
    }
    let (credentials, _) = app.credentials().await.ok()?;
    let stream = TlsAcceptor::from(credentials.tls.clone()?).accept(stream).await.ok()?;
    Some(Box::new(stream))
}
