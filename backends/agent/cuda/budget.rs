//! Limits what a step that is useful, but slow, may take of the program's time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::os;

pub struct Budget {
    /// The step may take one part in this many of the time...
    parts: u64,
    /// ...and this much at once, if it has not been taken lately.
    burst_ns: u64,
    /// When the time that has been spent will have been earned.
    earned_at_ns: AtomicU64,
}

impl Budget {
    pub const fn new(parts: u64, burst_ns: u64) -> Self {
        Self { parts, burst_ns, earned_at_ns: AtomicU64::new(0) }
    }

    /// Takes the step unless the budget is used up. Returns whether it did.
    #[inline]
    pub fn spend_on(&self, step: impl FnOnce()) -> bool {
        let began_ns = os::now_ns();
        let earned_at_ns = self.earned_at_ns.load(Relaxed).max(began_ns);
        if earned_at_ns - began_ns >= self.burst_ns * self.parts {
            return false;
        }
        step();
        self.earned_at_ns.store(earned_at_ns + (os::now_ns() - began_ns) * self.parts, Relaxed);
        true
    }
}
