//! A queue for each key, so that one who asks for much waits behind themselves alone.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Turns<K> {
    at_once: usize,
    queues: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Hash + Eq> Turns<K> {
    pub fn new(at_once: usize) -> Self {
        Self { at_once, queues: Mutex::default() }
    }

    /// The turn lasts until the result is dropped.
    pub async fn take(&self, key: K) -> OwnedSemaphorePermit {
        self.queue(key).acquire_owned().await.expect("nothing closes a queue")
    }

    pub fn take_blocking(&self, key: K) -> OwnedSemaphorePermit {
        pollster::block_on(self.take(key))
    }

    fn queue(&self, key: K) -> Arc<Semaphore> {
        let mut queues = self.queues.lock();
        if let Some(queue) = queues.get(&key).and_then(Weak::upgrade) {
            return queue;
        }
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let in_use = queues.len();
            queues.reserve(in_use);
        }
        let queue = Arc::new(Semaphore::new(self.at_once));
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }
}
