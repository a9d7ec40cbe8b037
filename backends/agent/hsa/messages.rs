//! What the agent tells the recorder about HSA and HIP. The recorder compiles this file too.
//!
//! A device is named by its ordinal among the process's GPUs, and the host by `None`. Each stream
//! repeats the definitions that it needs. An `hsa_done` can overtake its command, in another stream.

use super::wire;

/// The values of a command's `timing`.
pub mod timing {
    /// An `hsa_done` follows.
    pub const TIMED: u64 = 0;
    /// The same, and `--sample` chose it.
    pub const SAMPLED: u64 = 1;
    pub const NOT_SAMPLED: u64 = 2;
    /// It is only counted.
    pub const UNTIMED: u64 = 3;
}

/// The values of a transfer's `kind`.
pub mod transfer {
    pub const COPY: u64 = 0;
    pub const FILL: u64 = 1;
    pub const COPY_IMAGE: u64 = 2;
    pub const FILL_IMAGE: u64 = 3;
    pub const COPY_IMAGE_TO_BUFFER: u64 = 4;
    pub const COPY_BUFFER_TO_IMAGE: u64 = 5;
}

/// The `queue` of a transfer that the runtime gives to a copy engine.
pub const NO_QUEUE: u64 = 0;

wire::messages! {
    Definition "hsa_device" HsaDevice {
        ordinal: u64,
        /// Its compiler target.
        name: String,
        /// KFD's `gpu_id`. ROCm 5.2 tells neither this nor the frequency.
        driver_uid: Option<u64>,
        frequency_hz: Option<u64>,
        pci_domain: u64,
        /// Bus, slot and function, as KFD's `location_id`.
        pci_location: Option<u64>,
    }

    Definition "hsa_queue" HsaQueue {
        id: u64,
        device: u64,
    }

    /// It gets no further command.
    Event "hsa_queue_end" HsaQueueEnd {
        id: u64,
    }

    Definition "hsa_kernel" HsaKernel {
        id: u64,
        name: String,
        /// XXH64 of its code object.
        code_hash: Option<u64>,
        /// The last part of the path of the file that held that object.
        code_file: String,
        kernarg_bytes: u64,
        /// These two are words of its descriptor.
        compute_pgm_rsrc1: Option<u64>,
        code_properties: u64,
    }

    Definition "hip_function" HipFunction {
        id: u64,
        name: String,
    }

    Event "hsa_dispatch" HsaDispatch {
        queue: u64,
        /// Its number on the queue.
        id: u64,
        kernel: u64,
        grid: [u64; 3],
        workgroup: [u64; 3],
        lds_bytes: u64,
        scratch_bytes: u64,
        timing: u64,
        thread: u64,
        /// The HIP function that the thread entered last, or zero.
        function: u64,
        /// How many HIP calls the thread has made.
        call: u64,
        host_ns: u64,
        stack: u64,
    }

    Event "hsa_transfer" HsaTransfer {
        queue: u64,
        id: u64,
        /// The one that does the work.
        device: u64,
        kind: u64,
        source: Option<u64>,
        destination: Option<u64>,
        /// Zero if they are unknown.
        bytes: u64,
        timing: u64,
        thread: u64,
        function: u64,
        call: u64,
        host_ns: u64,
        stack: u64,
    }

    Event "hsa_done" HsaDone {
        queue: u64,
        id: u64,
        /// Both are zero if its signal cannot tell.
        start_ticks: u64,
        end_ticks: u64,
        /// The host clock after its own signal was seen to have them.
        seen_ns: u64,
        failed: u64,
    }

    Event "hsa_wait" HsaWait {
        thread: u64,
        function: u64,
        call: u64,
        begin_ns: u64,
        end_ns: u64,
        stack: u64,
    }

    Event "hsa_allocate" HsaAllocate {
        handle: u64,
        device: Option<u64>,
        bytes: u64,
        host_ns: u64,
    }

    Event "hsa_free" HsaFree {
        handle: u64,
        host_ns: u64,
    }
}
