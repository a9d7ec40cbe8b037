//! The numbers in the messages of the hooks.

/// What a launch, or a node of a graph, runs.
pub mod kind {
    pub const KERNEL: u64 = 1;
    pub const GRAPH: u64 = 2;
    pub const COPY_TO_DEVICE: u64 = 3;
    pub const COPY_TO_HOST: u64 = 4;
    pub const COPY_ON_DEVICE: u64 = 5;
    /// A copy whose direction and size only its record gives.
    pub const OTHER_COPY: u64 = 6;
    /// Several such copies.
    pub const BATCH: u64 = 7;
    pub const FILL: u64 = 8;
}

pub mod flag {
    /// CUPTI is to give a record of it.
    pub const TRACED: u64 = 1;
    /// Chance has decided whether it is traced.
    pub const BY_CHANCE: u64 = 2;
    /// It was made during a pause, and is only sent so that its record can be left out.
    pub const PAUSED: u64 = 4;
    /// It was not to be traced, and may have been. Only the recorder sets this, with [`TRACED`].
    pub const RACED: u64 = 8;
    /// Hardware counters are read over it, so it runs alone, and has finished when its call returns.
    pub const COUNTED: u64 = 16;
}

/// Why a kernel never has its hardware counters read.
pub mod refusal {
    pub const COLLECTIVE: u64 = 1;
    pub const UNFINISHED: u64 = 2;
}

/// What a wait is for.
pub mod scope {
    pub const STREAM: u64 = 1;
    pub const EVENT: u64 = 2;
    pub const CONTEXT: u64 = 3;
}
