//! Wraps a connection's stream, so that bytes can be put back in front of it when a parked connection resumes.
//!
//! hyper does not report when a response has been sent or when the next request begins. The wrapper sees every read
//! and flush, so it also moves the connection to its next [`Phase`] at those two points.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connections::{Connection, Phase};
use super::listener::Stream;

pub struct Rewind {
    /// The bytes that are read before any more of the stream.
    pub unread: Bytes,
    pub stream: Box<dyn Stream>,
}

impl Rewind {
    /// Makes a copy of `bytes` the next thing to be read.
    pub fn put_back(&mut self, bytes: &[u8]) {
        self.unread = [bytes, &self.unread].concat().into();
    }
}

impl AsyncRead for Rewind {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<Result<()>> {
        if self.unread.is_empty() {
            let outcome = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
            Connection::advance(Phase::KeptAlive, Phase::AwaitingClient);
            return Poll::Ready(outcome);
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Rewind {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<Result<usize>> {
        match parts {
            // A 304 is one part, and `send` costs the kernel less than `writev`.
            [only] => self.poll_write(context, only),
            _ => Pin::new(&mut self.stream).poll_write_vectored(context, parts),
        }
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        // hyper flushes once it has written all that it has buffered, and it buffers the whole of any response except
        // an event stream. So a finished flush means that the response has been sent.
        let outcome = ready!(Pin::new(&mut self.stream).poll_flush(context));
        Connection::advance(Phase::Answering, Phase::KeptAlive);
        Poll::Ready(outcome)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
