//! Serves HTTP/1 on one connection with hyper, and parks the connection while it waits.
//!
//! hyper's buffers take 25 kB, which would be most of what a waiting or queued read costs. So a handler can return a
//! [`DelayedResponse`]. The connection is then parked: hyper's state is dropped, and only the stream and the future
//! of the response remain.
//!
//! hyper writes a response only after it has read a request. So when the response is ready, a placeholder request is
//! put back in front of the stream. A new hyper connection reads that, and is given the response to send for it.
//!
//! A connection is also parked before its first request, and after a delayed response, until the client sends a byte.
//! Otherwise each read of a burst would get its buffers back with its answer.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::Bytes;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;

use super::connections::{Connection, Phase};
use super::listener::Stream;
use super::rewind::Rewind;
use crate::http::{App, middleware};

const MAX_HEAD_BYTES: usize = 64 << 10;

/// A response that may take minutes. Its future must hold no part of the request, since a header or the URI would
/// keep hyper's read buffer alive.
#[derive(Clone)]
pub struct DelayedResponse(Arc<Mutex<Option<BoxFuture<'static, Response>>>>);

impl DelayedResponse {
    pub fn new(answer: impl Future<Output = Response> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::pin(answer)))))
    }

    /// Takes the future of the real response out of `response`, if that was made from a `DelayedResponse`.
    pub fn take_from(response: &Response) -> Option<BoxFuture<'static, Response>> {
        response.extensions().get::<Self>()?.0.lock().take()
    }
}

impl IntoResponse for DelayedResponse {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

/// What a parked connection waits for.
enum Parked {
    ForRequest,
    ForResponse {
        answer: BoxFuture<'static, Response>,
        /// The request that hyper is to read when the response is ready.
        placeholder: Vec<u8>,
    },
}

struct Http1Connection {
    app: Arc<App>,
    router: TowerToHyperService<Router>,
    io: Rewind,
}

pub async fn serve_connection(stream: Box<dyn Stream>, app: Arc<App>, router: Router) {
    let io = Rewind { unread: Bytes::new(), stream };
    let mut connection = Http1Connection { app, router: TowerToHyperService::new(router), io };
    let mut parked = Parked::ForRequest;
    loop {
        let ready = match parked {
            Parked::ForRequest if connection.await_request().await => None,
            Parked::ForRequest => return,
            Parked::ForResponse { answer, placeholder } => {
                let Some(response) = connection.await_response(answer).await else { return };
                connection.io.put_back(&placeholder);
                Some(Box::new(response))
            }
        };
        // The future is boxed, so that its memory is freed while the connection is parked.
        let Some(next) = Box::pin(connection.serve(ready)).await else { return };
        parked = next;
    }
}

impl Http1Connection {
    /// Waits for the first byte of a request. Returns false if the client hangs up or the server stops first.
    async fn await_request(&mut self) -> bool {
        tokio::select! {
            biased;
            first = self.io.read_u8() => first.map(|byte| self.io.put_back(&[byte])).is_ok(),
            () = self.app.draining() => false,
        }
    }

    /// Returns `None` if the client hangs up first.
    async fn await_response(&mut self, mut answer: BoxFuture<'static, Response>) -> Option<Response> {
        tokio::select! {
            response = &mut answer => Some(response),
            // Reading shows whether the client has hung up. A byte that arrives belongs to its next request.
            next = self.io.stream.read_u8() => {
                self.io.unread = [&self.io.unread[..], &[next.ok()?]].concat().into();
                Some(answer.await)
            }
        }
    }

    /// Runs hyper until the connection ends, which gives `None`, or is parked. After parking, `ready` is the response
    /// to the placeholder request.
    async fn serve(&mut self, ready: Option<Box<Response>>) -> Option<Parked> {
        let Self { app, router, io } = self;
        let is_last_response_delayed = AtomicBool::new(ready.is_some());
        let ready = Mutex::new(ready);
        let parked = Mutex::new(None);
        let service = service_fn(|request| {
            let ready = ready.lock().take();
            is_last_response_delayed.store(ready.is_some(), Relaxed);
            // The future below is to capture these by reference, although it is `async move`.
            let (parked, app, router) = (&parked, &*app, &*router);
            async move {
                Connection::enter(Phase::Handling);
                let mut response = match ready {
                    Some(response) => *response,
                    None => answer(app, router, request, parked).await,
                };
                if app.is_stopping.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Connection::enter(Phase::Answering);
                Ok::<_, Infallible>(response)
            }
        });
        let stream = TokioIo::new(&mut *io);
        let mut connection =
            http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(stream, service);
        let run = |connection: &mut _, context: &mut Context| {
            // An error ends only this connection, as when its client hangs up or sends bad HTTP, so it is not logged.
            if Future::poll(Pin::new(connection), context).is_ready() {
                return Poll::Ready(None);
            }
            match parked.lock().take() {
                Some(parked) => Poll::Ready(Some(parked)),
                None if is_last_response_delayed.load(Relaxed) && Connection::is_in(Phase::KeptAlive) => {
                    Poll::Ready(Some(Parked::ForRequest))
                }
                None => Poll::Pending,
            }
        };
        let parked = tokio::select! {
            biased;
            parked = poll_fn(|context| run(&mut connection, context)) => parked,
            () = app.draining() => {
                Pin::new(&mut connection).graceful_shutdown();
                poll_fn(|context| run(&mut connection, context)).await
            }
        }?;
        // These bytes were read from the socket, and hyper has not parsed them yet.
        let unparsed = connection.into_parts().read_buf;
        io.put_back(&unparsed);
        Some(parked)
    }
}

/// Handles one request. If its response is delayed, this fills `parked` and never returns, and
/// [`Http1Connection::serve`] then drops it along with hyper's state.
async fn answer(
    app: &Arc<App>,
    router: &TowerToHyperService<Router>,
    request: Request<Incoming>,
    parked: &Mutex<Option<Parked>>,
) -> Response {
    // A request with a body is not parked, since any unread part of the body would be taken for the next request.
    let can_park = request.body().is_end_stream();
    // These decide how hyper frames the response and whether it keeps the connection, so the placeholder repeats them.
    let method = request.method().clone();
    let version = request.version();
    let options: Vec<_> = request.headers().get_all(CONNECTION).iter().cloned().collect();
    let response = middleware::handle(app, router, request).await;
    let Some(answer) = DelayedResponse::take_from(&response) else { return response };
    if !can_park {
        return answer.await;
    }
    let mut placeholder = format!("{method} / {version:?}\r\n").into_bytes();
    for option in &options {
        placeholder.extend([b"connection: ", option.as_bytes(), b"\r\n"].concat());
    }
    placeholder.extend(b"\r\n");
    *parked.lock() = Some(Parked::ForResponse { answer, placeholder });
    pending().await
}
