//! Encodes answers, so that clients which do not read them tie up a bounded amount of memory.
//!
//! A small body fits into the socket's buffer, and leaves pillard's memory at once. A large one stays until its
//! client has taken it. So large bodies share a budget, and wait for their part of it before they are encoded.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::format::Format;
use super::problem::Problem;
use crate::scheduler::{self, JobError, KeyedSemaphore, QUEUE_TIMEOUT, Queue};
use crate::value::{MinionId, Value};

/// By [`Value::weight`], which is about eight times the size of typical JSON. Less is encoded on the spot.
const SMALL_WEIGHT: usize = 256 << 10;
const SMALL_BYTES: usize = 32 << 10;

const BUDGET_BYTES: usize = 64 << 20;
/// A larger body counts as this much, so that it does not need the whole budget.
const MAX_SHARE_BYTES: usize = BUDGET_BYTES / 4;
const LARGE_BODIES_PER_MINION: usize = 4;

pub struct LargeBodies {
    of_minion: KeyedSemaphore<MinionId>,
    budget: Arc<Semaphore>,
    /// How many answers are waiting for the budget.
    waiting: AtomicUsize,
    queue: Arc<Queue>,
}

/// Keeps its permits until its last byte is sent.
struct LargeBody {
    bytes: Box<[u8]>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl AsRef<[u8]> for LargeBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Default for LargeBodies {
    fn default() -> Self {
        Self {
            of_minion: KeyedSemaphore::new(LARGE_BODIES_PER_MINION),
            budget: Arc::new(Semaphore::new(BUDGET_BYTES)),
            waiting: AtomicUsize::new(0),
            queue: Queue::new("a large answer to be encoded", scheduler::cores()),
        }
    }
}

impl LargeBodies {
    /// Each minion may have a few large reports and answers under way, so that one cannot take all the memory.
    pub async fn permit_for(&self, id: &MinionId) -> OwnedSemaphorePermit {
        self.of_minion.acquire(id.clone()).await
    }

    /// Whether answers are waiting for others to be read.
    pub fn is_exhausted(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    pub async fn encode(&self, id: &MinionId, value: &Value, format: Format) -> Result<Bytes, Problem> {
        if value.weight(SMALL_WEIGHT) <= SMALL_WEIGHT {
            let bytes = format.encode(value)?;
            if bytes.len() <= SMALL_BYTES {
                return Ok(bytes.into());
            }
        }
        // The future is boxed, because most reads never come here, and should not pay for its size.
        Box::pin(self.encode_large(id, value.clone(), format)).await
    }

    async fn encode_large(&self, id: &MinionId, value: Value, format: Format) -> Result<Bytes, Problem> {
        // The size is not known before encoding, and the weight is seldom less than it.
        let share = value.weight(MAX_SHARE_BYTES).min(MAX_SHARE_BYTES);
        let permits =
            timeout(QUEUE_TIMEOUT, async { (self.permit_for(id).await, self.acquire(share).await) }).await;
        let (of_minion, mut of_budget) =
            permits.map_err(|_| JobError::Overloaded("clients to read large answers"))?;
        let encode = move || {
            let bytes = format.encode(&value)?.into_boxed_slice();
            drop(of_budget.split(share.saturating_sub(bytes.len())));
            Ok(Bytes::from_owner(LargeBody { bytes, _permits: [of_minion, of_budget] }))
        };
        self.queue.run(encode).await?
    }

    async fn acquire(&self, bytes: usize) -> OwnedSemaphorePermit {
        /// Ends the count even if the wait is given up.
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        self.budget.clone().acquire_many_owned(bytes as u32).await.expect("nothing closes the semaphore")
    }
}
