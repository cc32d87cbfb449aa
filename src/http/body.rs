//! Encodes response bodies, so that clients which do not read them tie up a bounded amount of memory.
//!
//! A small body fits into the socket's buffer, and leaves pillard's memory at once. A large one stays in memory until
//! its client has read it. So large bodies share a budget, which is a semaphore with a permit for each byte. A
//! response acquires permits for its estimated size before it is encoded, and holds them until hyper drops the bytes.
//!
//! While responses wait for the budget, `transport::connections` gives slow clients less time to read theirs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::problem::Problem;
use crate::scheduler::{self, JobError, KeyedSemaphore, QUEUE_TIMEOUT, Queue};
use crate::value::{Format, MinionId, Value};

/// A value up to this [`Value::weight`] is encoded on the calling thread. The weight is about eight times the size of
/// typical JSON.
const SMALL_WEIGHT: usize = 256 << 10;
/// An encoded body up to this size needs no permits.
const SMALL_BYTES: usize = 32 << 10;

const BUDGET_BYTES: usize = 64 << 20;
/// A larger body is counted as this size, so that it never needs the whole budget.
const MAX_SHARE_BYTES: usize = BUDGET_BYTES / 4;
const LARGE_BODIES_PER_MINION: usize = 4;

pub struct LargeBodies {
    of_minion: KeyedSemaphore<MinionId>,
    budget: Arc<Semaphore>,
    /// How many answers are waiting for the budget.
    waiting: AtomicUsize,
    queue: Arc<Queue>,
}

/// An encoded body, which holds its minion's permit and its part of the budget until it is dropped.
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
    /// Waits for one of the minion's permits. Each large report or response that is under way holds one, so that a
    /// single minion cannot take all the memory.
    pub async fn permit_for(&self, id: &MinionId) -> OwnedSemaphorePermit {
        self.of_minion.acquire(id.clone()).await
    }

    /// Whether any response is waiting for the budget, which frees up only as clients read other responses.
    pub fn is_exhausted(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    /// Encodes `value`. A large body first waits for its permits, and is refused if that takes too long.
    pub async fn encode(&self, id: &MinionId, value: &Value, format: Format) -> Result<Bytes, Problem> {
        if value.weight(SMALL_WEIGHT) <= SMALL_WEIGHT {
            let bytes = encode_now(value, format)?;
            if bytes.len() <= SMALL_BYTES {
                return Ok(bytes.into());
            }
        }
        // The future is boxed, because most reads never come here, and should not pay for its size.
        Box::pin(self.encode_large(id, value.clone(), format)).await
    }

    async fn encode_large(&self, id: &MinionId, value: Value, format: Format) -> Result<Bytes, Problem> {
        // The size is not known before encoding, and the weight is seldom less than it.
        let weighed = value.clone();
        let share = self.queue.run(move || weighed.weight(MAX_SHARE_BYTES).min(MAX_SHARE_BYTES)).await?;
        let acquire_permits = async {
            let of_minion = self.permit_for(id).await;
            let of_budget = self.acquire_budget(share).await;
            (of_minion, of_budget)
        };
        let permits = timeout(QUEUE_TIMEOUT, acquire_permits).await;
        let (of_minion, mut of_budget) =
            permits.map_err(|_| JobError::Overloaded("clients to read large answers"))?;
        let encode = move || {
            let bytes = encode_now(&value, format)?.into_boxed_slice();
            // Give back what the estimate had too much.
            drop(of_budget.split(share.saturating_sub(bytes.len())));
            Ok(Bytes::from_owner(LargeBody { bytes, _permits: [of_minion, of_budget] }))
        };
        self.queue.run(encode).await?
    }

    async fn acquire_budget(&self, bytes: usize) -> OwnedSemaphorePermit {
        /// Decrements the count when it is dropped, so that a cancelled wait is not counted for ever.
        struct WaitingGuard<'a>(&'a AtomicUsize);
        impl Drop for WaitingGuard<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        if let Ok(permit) = self.budget.clone().try_acquire_many_owned(bytes as u32) {
            return permit;
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = WaitingGuard(&self.waiting);
        self.budget.clone().acquire_many_owned(bytes as u32).await.expect("nothing closes the semaphore")
    }
}

fn encode_now(value: &Value, format: Format) -> Result<Vec<u8>, Problem> {
    format.encode(value).map_err(|error| Problem::from_compile_error(&error))
}
