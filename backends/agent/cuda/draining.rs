//! Waits, for a while, until the GPU has nothing left to run.
//!
//! Attaching CUPTI waits for that without a limit. A kernel can be waiting for the very thread
//! that would attach, as for a flag or for a launch on another GPU, and the program would hang.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::os;

const PATIENCE_NS: u64 = 500_000_000;
const LOOK_EVERY: Duration = Duration::from_micros(100);
/// Once patience has run out, no launch waits, and one looks this often.
const RETRY_NS: u64 = 1_000_000;

#[derive(Default)]
pub struct Draining {
    /// Zero while there is patience.
    retries_at_ns: AtomicU64,
}

impl Draining {
    /// Returns whether the GPU is idle.
    pub fn wait(&self, is_idle: impl Fn() -> bool) -> bool {
        let began_ns = os::now_ns();
        if began_ns < self.retries_at_ns.load(Relaxed) {
            return false;
        }
        while !is_idle() {
            let now_ns = os::now_ns();
            if self.retries_at_ns.load(Relaxed) != 0 || now_ns - began_ns >= PATIENCE_NS {
                self.retries_at_ns.store(now_ns + RETRY_NS, Relaxed);
                return false;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        self.retries_at_ns.store(0, Relaxed);
        true
    }
}
