//! What the agent tells the recorder about OpenCL. The recorder compiles this file too.
//!
//! Each stream explains itself: a definition is sent in every stream that refers to it. Ids count
//! from 1 within a process.

use super::wire;

wire::messages! {
    Definition "cl_device" ClDevice {
        id: u64,
        /// Zero for a whole device.
        parent: u64,
        /// Its place in its platform, or in its parent's partition.
        index: u64,
        platform: String,
        name: String,
        pci_address: String,
        compute_units: u64,
        timer_resolution_ns: u64,
        /// What a first `clGetDeviceAndHostTimer` gave: a tick count, or else a negated error code.
        timer_ticks: u64,
        timer_error: u64,
    }

    /// One `clGetDeviceAndHostTimer`.
    Event "cl_timer" ClTimer {
        device: u64,
        ticks: u64,
        before_ns: u64,
        after_ns: u64,
        boottime_ns: u64,
    }

    Definition "cl_queue" ClQueue {
        id: u64,
        device: u64,
        properties: u64,
    }

    /// It gets no further command. Its last ones may still finish.
    Event "cl_queue_end" ClQueueEnd {
        id: u64,
    }

    Definition "cl_program" ClProgram {
        id: u64,
        hash: Option<u64>,
        options: String,
        build_ns: Option<u64>,
    }

    Definition "cl_kernel" ClKernel {
        id: u64,
        program: u64,
        name: String,
        preferred_multiple: Option<u64>,
        local_bytes: Option<u64>,
        private_bytes: Option<u64>,
    }

    /// A successful enqueue.
    Event "cl_enqueue" ClEnqueue {
        queue: u64,
        id: u64,
        thread: u64,
        /// A `CL_COMMAND_*` value.
        command: u64,
        /// Bits from [`enqueue`].
        flags: u64,
        kernel: u64,
        bytes: u64,
        global: [u64; 3],
        local: [u64; 3],
        begin_ns: u64,
        end_ns: u64,
        stack: u64,
    }

    /// The fate of an earlier [`ClEnqueue`] of the same stream.
    Event "cl_done" ClDone {
        queue: u64,
        id: u64,
        failed: u64,
        /// Queued, submitted, started and ended.
        ticks: [u64; 4],
        seen_ns: u64,
    }

    /// How far a command has come that is taking long.
    Event "cl_status" ClStatus {
        queue: u64,
        id: u64,
        /// `CL_QUEUED`, `CL_SUBMITTED` or `CL_RUNNING`.
        status: u64,
        seen_ns: u64,
    }

    /// Under sampling: `clFinish` has shown that the commands up to `id` are over.
    Event "cl_finished" ClFinished {
        queue: u64,
        id: u64,
        seen_ns: u64,
    }

    Event "cl_wait" ClWait {
        /// Zero for `clFinish`, and one for `clWaitForEvents`.
        on_events: u64,
        thread: u64,
        begin_ns: u64,
        end_ns: u64,
        stack: u64,
    }

    /// An allocation, or with no size, a release.
    Event "cl_memory" ClMemory {
        handle: u64,
        bytes: Option<u64>,
        host_ns: u64,
    }
}

/// The bits of [`ClEnqueue::flags`].
pub mod enqueue {
    /// No [`ClDone`](super::ClDone) will follow.
    pub const UNTIMED: u64 = 1;
    /// Chance decided whether to time it.
    pub const BY_CHANCE: u64 = 2;
    /// The program waited in the call. It returned only once the command had finished, unless
    /// [`MAY_RETURN_EARLY`] is set too.
    pub const BLOCKING: u64 = 4;
    /// The return of this blocking call does not prove that the command had finished.
    pub const MAY_RETURN_EARLY: u64 = 8;
}
