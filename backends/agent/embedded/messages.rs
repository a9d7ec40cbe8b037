//! What the agent passes on from a program's own profilers. The recorder compiles this file too.

use super::wire::{self, Bytes};

wire::messages! {
    /// It can hold definitions, on which later ones depend.
    Definition "embedded_records" EmbeddedRecords {
        /// Which of the process's profilers made them.
        profiler: u64,
        host_ns: u64,
        /// Whether the agent traces a GPU API in this process.
        is_traced: u64,
        /// The profiler has sent all that it had.
        is_last: u64,
        /// A packet of new records.
        records: Bytes,
        /// A packet of the ranges that are open now, and the submissions that are not read back.
        in_flight: Bytes,
    }
}
