//! What the agent tells the recorder about ROCTX. The recorder compiles this file too.

use super::wire;

wire::messages! {
    Event "roctx_begin" RoctxBegin {
        thread: u64,
        /// Zero for a push.
        id: u64,
        is_paused: u64,
        text: String,
        host_ns: u64,
    }

    Event "roctx_end" RoctxEnd {
        thread: u64,
        /// Zero for a pop.
        id: u64,
        host_ns: u64,
    }
}
