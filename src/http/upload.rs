//! Reads request bodies, so that the memory which they take together stays within a budget.
//!
//! The budget is a semaphore with a permit for each byte. A request acquires permits for its announced size before
//! its body is read. A body without a `Content-Length` counts as the largest that the route allows.

use std::ops::Deref;
use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::{Code, Problem};
use super::transport::connections::{Connection, Phase};

const BUDGET_BYTES: usize = 128 << 20;

/// The first bytes of each body need no permits. Most bodies are no larger, so they never wait for large, slow ones.
const SMALL_BYTES: usize = 64 << 10;

pub struct UploadBudget(Arc<Semaphore>);

/// A request's body, which holds its part of the budget until it is dropped.
pub struct Upload {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl Deref for Upload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

pub fn is_large(request: &Request) -> bool {
    announced_size(request) > SMALL_BYTES
}

fn announced_size(request: &Request) -> usize {
    request.body().size_hint().upper().map_or(usize::MAX, |size| size as usize)
}

impl Default for UploadBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

impl UploadBudget {
    /// Reads a body of at most `limit` bytes. `if_too_large` is the detail of the problem for a larger one.
    pub async fn read(
        &self,
        mut request: Request,
        limit: usize,
        if_too_large: &str,
    ) -> Result<Upload, Problem> {
        Connection::enter(Phase::AwaitingClient);
        let size = announced_size(&request).min(limit);
        let permit = self.0.clone().acquire_many_owned(size.saturating_sub(SMALL_BYTES) as u32).await;
        DefaultBodyLimit::max(limit).apply(&mut request);
        let received = Bytes::from_request(request, &()).await;
        Connection::enter(Phase::Handling);
        match received {
            Ok(bytes) => Ok(Upload { bytes, _permit: permit.expect("nothing closes the semaphore") }),
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                Err(Problem::new(Code::TooLarge, if_too_large))
            }
            Err(_) => Err(Problem::bad_request("the body did not arrive whole; send it again")),
        }
    }
}
