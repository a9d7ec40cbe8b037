//! What the agent tells the recorder about PyTorch. The recorder compiles this file too.

use super::wire;

/// What a signature stands for.
pub mod kind {
    pub const OPERATOR: u64 = 0;
    pub const MODULE: u64 = 1;
    /// One that `record_function` has named.
    pub const RANGE: u64 = 2;
}

wire::messages! {
    /// What many calls have in common. It replaces an earlier one with the same id.
    Definition "torch_signature" TorchSignature {
        id: u64,
        kind: u64,
        name: String,
        /// These three are JSON lists, with an entry for each input.
        shapes: String,
        types: String,
        settings: String,
    }

    /// A module, as called from within others.
    Definition "torch_nesting" TorchNesting {
        id: u64,
        /// Zero for the outermost module.
        outer: u64,
        name: String,
    }

    Event "torch_begin" TorchBegin {
        /// No other call of the process has it.
        call: u64,
        thread: u64,
        signature: u64,
        host_ns: u64,
    }

    Event "torch_end" TorchEnd {
        call: u64,
        /// The modules to put around it: those of a backward operator's forward one, or those that
        /// began during a pause.
        nesting: u64,
        /// The nesting that has spans around it, as when a module starts a backward pass.
        within: u64,
        host_ns: u64,
    }
}
