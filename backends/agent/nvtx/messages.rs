//! What the agent tells the recorder about NVTX. The recorder compiles this file too.

use super::wire;

wire::messages! {
    Event "nvtx_begin" NvtxBegin {
        thread: u64,
        domain: u64,
        /// Zero for a push.
        id: u64,
        is_paused: u64,
        text: String,
        host_ns: u64,
    }

    Event "nvtx_end" NvtxEnd {
        thread: u64,
        domain: u64,
        /// Zero for a pop.
        id: u64,
        host_ns: u64,
    }
}
