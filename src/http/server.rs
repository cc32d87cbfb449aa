//! Serves connections until a signal comes, and then finishes what is under way.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{interval, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::App;
use super::connections::{Connection, Connections, Phase};
use super::listener::{Listener, Stream};

const MAX_HEAD_BYTES: usize = 64 << 10;

/// Once the socket is closed: how long clients may take, and then how long pillard's own work may.
const DRAIN_CLIENTS: Duration = Duration::from_secs(5);
const DRAIN_WORK: Duration = Duration::from_secs(15);

pub async fn serve(listener: Listener, app: Arc<App>) -> io::Result<()> {
    let mut stop = pin!(stop_signal(&app)?);
    let (router, mut connections) = (super::router(app.clone()), Connections::within_descriptor_limit());
    let mut sweep = interval(Duration::from_secs(1));
    let address = listener.address.to_string();
    tracing::info!(
        "listening on {}",
        if app.access().tls.is_some() { address.replacen("http:", "https:", 1) } else { address }
    );
    loop {
        let next = async { (connections.make_room().await, listener.accept().await) };
        tokio::select! {
            (place, accepted) = next => match accepted {
                Ok((stream, peer)) => connections.spawn(place, peer, converse(stream, app.clone(), router.clone())),
                // Descriptors or memory have run out, or the client has gone already.
                Err(_) => sleep(Duration::from_millis(10)).await,
            },
            _ = sweep.tick() => connections.close_overdue(),
            () = &mut stop => break,
        }
    }
    drop(listener);
    app.is_draining.send_replace(true);
    if timeout(DRAIN_CLIENTS, connections.all_closed()).await.is_err() {
        connections.close(|phase, since| {
            matches!(phase, Phase::New | Phase::Idle) && since.elapsed() > Duration::from_secs(1)
        });
        _ = timeout(DRAIN_WORK, connections.all_closed()).await;
    }
    Ok(())
}

/// Ends when no more connections should be taken. After SIGTERM, load balancers get time to notice.
fn stop_signal(app: &App) -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        let delay = tokio::select! {
            _ = interrupt.recv() => Duration::ZERO,
            _ = terminate.recv() => app.fleet.source().service().shutdown_delay,
        };
        app.is_stopping.store(true, Relaxed);
        tracing::info!("stopping, once the requests under way are answered");
        _ = timeout(delay, interrupt.recv()).await;
    })
}

async fn converse(stream: Box<dyn Stream>, app: Arc<App>, router: Router) {
    let Some(stream) = secured(stream, &app).await else { return };
    let (router, app) = (TowerToHyperService::new(router), &app);
    let answer = service_fn(|request| {
        Connection::enter(Phase::Idle);
        let response = router.call(request);
        async move {
            response.await.map(|mut response| {
                if app.is_stopping.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        }
    });
    let mut connection = pin!(
        http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(stream), answer)
    );
    // What a client does wrong is its own affair.
    tokio::select! {
        biased;
        _ = &mut connection => {}
        () = app.draining() => {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

async fn secured(stream: Box<dyn Stream>, app: &App) -> Option<Box<dyn Stream>> {
    if app.access().tls.is_none() {
        return Some(stream);
    }
    let credentials = app.credentials(app.fleet.source().if_unchanged().as_deref()).await.ok()?;
    Connection::enter(Phase::New);
    Some(Box::new(TlsAcceptor::from(credentials.tls.clone()?).accept(stream).await.ok()?))
}
