//! The threads that have called a GPU API from Python, and when they last did.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use crate::os::{self, lock};

/// What a thread shows to the others. It is dropped when the thread ends.
pub struct Thread {
    pub id: u64,
    pub pthread: usize,
    /// The address of its `PyThreadState`. A native thread can get a new one for each callback.
    pub state: AtomicUsize,
    pub last_call_ns: AtomicU64,
    /// The first call since the sampler set this to zero.
    pub first_call_ns: AtomicU64,
}

impl Thread {
    pub fn this() -> Self {
        Self {
            id: os::thread_id(),
            // SAFETY: the call takes no argument and cannot fail.
            pthread: unsafe { libc::pthread_self() } as usize,
            state: AtomicUsize::new(0),
            last_call_ns: AtomicU64::new(os::now_ns()),
            first_call_ns: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    pub fn note_call(&self, begin_ns: u64, end_ns: u64) {
        self.last_call_ns.store(end_ns, Relaxed);
        if self.first_call_ns.load(Relaxed) == 0 {
            self.first_call_ns.store(begin_ns, Relaxed);
        }
    }
}

#[derive(Default)]
pub struct Threads(Mutex<Vec<Weak<Thread>>>);

impl Threads {
    pub fn add(&self, thread: &Arc<Thread>) {
        let mut threads = lock(&self.0);
        threads.retain(|thread| thread.strong_count() > 0);
        threads.push(Arc::downgrade(thread));
    }

    pub fn running(&self) -> Vec<Arc<Thread>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}
