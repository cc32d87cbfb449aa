//! HTTP on one connection.
//!
//! hyper's buffers take 25 kB, which is most of what a waiting read would cost. So a handler can put its
//! answer off: the connection is then parked without them, and taken up again with a stand-in request.

use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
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

/// An answer that may be minutes away. It must hold no part of the request, which would keep hyper's buffer.
#[derive(Clone)]
pub struct DeferredResponse(Arc<Mutex<Option<BoxFuture<'static, Response>>>>);

impl DeferredResponse {
    pub fn new(answer: impl Future<Output = Response> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::pin(answer)))))
    }

    /// The real answer, if `response` only stands in for it.
    pub fn take_from(response: &Response) -> Option<BoxFuture<'static, Response>> {
        response.extensions().get::<Self>()?.0.lock().take()
    }
}

impl IntoResponse for DeferredResponse {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

struct Parked {
    answer: BoxFuture<'static, Response>,
    /// A request that hyper frames the answer to as it would the real one's, and then what came after that.
    input: Vec<u8>,
}

struct Http1Connection {
    app: Arc<App>,
    router: TowerToHyperService<Router>,
    io: Rewind,
}

pub async fn serve_connection(stream: Box<dyn Stream>, app: Arc<App>, router: Router) {
    let io = Rewind { unread: Bytes::new(), stream };
    let mut connection = Http1Connection { app, router: TowerToHyperService::new(router), io };
    let mut ready = None;
    // Boxed, so that a parked connection does not keep the room for it.
    while let Some(Parked { mut answer, mut input }) = Box::pin(connection.serve(ready)).await {
        ready = Some(Box::new(tokio::select! {
            response = &mut answer => response,
            next = connection.io.stream.read_u8() => {
                let Ok(byte) = next else { return };
                input.push(byte);
                answer.await
            }
        }));
        connection.io.unread = input.into();
    }
}

impl Http1Connection {
    /// Until the connection ends or is parked. `ready` answers the first request.
    async fn serve(&mut self, ready: Option<Box<Response>>) -> Option<Parked> {
        let Self { app, router, io } = self;
        let (ready, parked) = (Mutex::new(ready), Mutex::new(None));
        let service = service_fn(|request| {
            let (ready, parked, app, router) = (ready.lock().take(), &parked, &*app, &*router);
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
        let stream = TokioIo::new(io);
        let mut connection =
            http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(stream, service);
        // What a client does wrong is its own affair.
        let run =
            |connection: &mut _, context: &mut Context| match Future::poll(Pin::new(connection), context) {
                Poll::Ready(_) => Poll::Ready(None),
                Poll::Pending => {
                    parked.lock().take().map_or(Poll::Pending, |parked| Poll::Ready(Some(parked)))
                }
            };
        let mut parked = tokio::select! {
            biased;
            parked = poll_fn(|context| run(&mut connection, context)) => parked,
            () = app.draining() => {
                Pin::new(&mut connection).graceful_shutdown();
                poll_fn(|context| run(&mut connection, context)).await
            }
        }?;
        let parts = connection.into_parts();
        parked
            .input
            .extend(parts.read_buf.into_iter().chain(std::mem::take(&mut parts.io.into_inner().unread)));
        Some(parked)
    }
}

async fn answer(
    app: &Arc<App>,
    router: &TowerToHyperService<Router>,
    request: Request<Incoming>,
    parked: &Mutex<Option<Parked>>,
) -> Response {
    // What is left of a body would be taken for the next request.
    let can_park = request.body().is_end_stream();
    let (method, version) = (request.method().clone(), request.version());
    let options: Vec<_> = request.headers().get_all(CONNECTION).iter().cloned().collect();
    let response = middleware::handle(app, router, request).await;
    let Some(answer) = DeferredResponse::take_from(&response) else { return response };
    if !can_park {
        return answer.await;
    }
    let mut stand_in = format!("{method} / {version:?}\r\n").into_bytes();
    options.iter().for_each(|option| stand_in.extend([b"connection: ", option.as_bytes(), b"\r\n"].concat()));
    stand_in.extend(b"\r\n");
    *parked.lock() = Some(Parked { answer, input: stand_in });
    pending().await
}
