//! The kinds of data that a session can collect.

use serde::{Deserialize, Serialize};

bitflags::bitflags! {
    /// Which data a [`Session`](super::Session) collects.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Families: u32 {
        /// What the host did: each enqueue, and spans. No device time.
        const QUEUE_EVENTS = 1 << 0;
        /// Device times of transfers and other commands that are not kernels or draws, and of zones.
        const DEVICE_QUEUE_EVENTS = 1 << 1;
        /// Device times of kernels, draws and zones.
        const DISPATCH_EVENTS = 1 << 2;
        /// Allocations and releases.
        const MEMORY_EVENTS = 1 << 3;
        /// The build of each program and the resources of each kernel.
        const EXECUTABLE_METADATA = 1 << 4;
        /// Clocks, power, temperature and the like.
        const DEVICE_METRICS = 1 << 5;
        /// Hardware counters over commands.
        const COUNTER_SAMPLES = 1 << 6;
    }
}

impl Families {
    /// The families that carry device timestamps, and so need the clock sampled.
    pub const DEVICE_TIMED: Self =
        Self::DEVICE_QUEUE_EVENTS.union(Self::DISPATCH_EVENTS).union(Self::COUNTER_SAMPLES);

    /// Everything that a timeline shows: all but metrics and counters.
    pub const TIMELINE: Self =
        Self::all().difference(Self::DEVICE_METRICS.union(Self::COUNTER_SAMPLES));
}

impl std::fmt::Display for Families {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        bitflags::parser::to_writer(self, formatter)
    }
}
