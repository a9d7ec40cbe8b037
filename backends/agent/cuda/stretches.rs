//! Chooses the stretches of time whose launches are timed under `--sample`.
//!
//! Switching CUPTI takes longer than timing a few launches, so launches cannot be drawn one by one.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// 134 ms. Attaching and detaching take about a tenth of that.
pub const STRETCH_NS: u64 = 1 << 27;

pub struct Stretches {
    one_in: u64,
    seed: u64,
    /// The number of the latest stretch, and in the lowest bit whether it was drawn.
    latest: AtomicU64,
}

impl Stretches {
    /// `None` if everything is timed.
    pub fn new(one_in: u64, seed: u64) -> Option<Self> {
        if one_in <= 1 {
            return None;
        }
        Some(Self { one_in, seed, latest: AtomicU64::new(u64::MAX) })
    }

    /// Each stretch is drawn independently of the others.
    #[inline]
    pub fn is_drawn(&self, host_ns: u64) -> bool {
        let stretch = host_ns / STRETCH_NS;
        let latest = self.latest.load(Relaxed);
        if latest >> 1 == stretch {
            return latest & 1 == 1;
        }
        let mut hasher = DefaultHasher::new();
        (self.seed, stretch).hash(&mut hasher);
        let is_drawn = hasher.finish().is_multiple_of(self.one_in);
        self.latest.store(stretch << 1 | u64::from(is_drawn), Relaxed);
        is_drawn
    }
}
