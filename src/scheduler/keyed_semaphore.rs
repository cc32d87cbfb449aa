//! A semaphore for each key, so that a client who asks for much waits only behind its own requests.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct KeyedSemaphore<K> {
    permits_per_key: usize,
    /// A key's semaphore lives only while somebody holds or awaits one of its permits.
    semaphores: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Hash + Eq> KeyedSemaphore<K> {
    pub fn new(permits_per_key: usize) -> Self {
        Self { permits_per_key, semaphores: Mutex::default() }
    }

    pub async fn acquire(&self, key: K) -> OwnedSemaphorePermit {
        self.semaphore(key).acquire_owned().await.expect("nothing closes the semaphore")
    }

    pub fn acquire_blocking(&self, key: K) -> OwnedSemaphorePermit {
        pollster::block_on(self.acquire(key))
    }

    fn semaphore(&self, key: K) -> Arc<Semaphore> {
        let mut semaphores = self.semaphores.lock();
        if let Some(semaphore) = semaphores.get(&key).and_then(Weak::upgrade) {
            return semaphore;
        }
        // Unused keys are removed when the table is full. Room for as many again keeps that rare.
        if semaphores.len() == semaphores.capacity() {
            semaphores.retain(|_, semaphore| semaphore.strong_count() > 0);
            let in_use = semaphores.len();
            semaphores.reserve(in_use);
        }
        let semaphore = Arc::new(Semaphore::new(self.permits_per_key));
        semaphores.insert(key, Arc::downgrade(&semaphore));
        semaphore
    }
}
