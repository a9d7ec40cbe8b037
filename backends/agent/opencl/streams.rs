//! The streams that queues write to.
//!
//! With a stream of its own, a queue's thread meets no other at a lock. But each stream takes a
//! mapping, of which a process has only so many, and programs leak queues by the thousand. So there
//! is a fixed number of streams, and queues take them in rotation.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use crate::os::lock;
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;
use crate::stream::Stream;

const STREAM_COUNT: usize = 32;

static POOL: PerProcess<Pool> = PerProcess::new();

struct Pool {
    streams: [SharedStream; STREAM_COUNT],
    assigned: AtomicUsize,
}

/// The alignment keeps two threads' streams off one cache line.
#[repr(align(128))]
pub struct SharedStream {
    pub index: usize,
    stream: Mutex<Stream>,
}

impl ApiState for Pool {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        let new = |index| SharedStream { index, stream: Mutex::new(process.new_stream()) };
        Self { streams: std::array::from_fn(new), assigned: AtomicUsize::new(0) }
    }
}

impl SharedStream {
    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, Stream> {
        lock(&self.stream)
    }
}

pub fn assign(process: &'static Process) -> &'static SharedStream {
    let pool = POOL.get(process);
    &pool.streams[pool.assigned.fetch_add(1, Relaxed) % STREAM_COUNT]
}

/// See [`Stream::flush`].
pub fn flush_all(process: &'static Process) {
    for stream in &POOL.get(process).streams {
        stream.lock().flush();
    }
}
