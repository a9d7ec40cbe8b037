//! What the agent tells the recorder about CUDA.

use super::wire::{self, Bytes};

wire::messages! {
    /// CUPTI is collecting. All of its messages come in one stream.
    Definition "cu_started" CuStarted {
        version: u64,
    }

    /// A function of the driver whose calls are traced.
    Definition "cu_call_name" CuCallName {
        function: u64,
        name: String,
    }

    Definition "cu_device" CuDevice {
        ordinal: u64,
        name: String,
        pci_address: String,
        /// Tells apart the MIG instances of a card. It means nothing outside one recording.
        instance: u64,
    }

    /// CUPTI has given back a buffer, whose records follow.
    Event "cu_buffer" CuBuffer {
        host_ns: u64,
        dropped: u64,
    }

    /// What a pointer in the following records points to.
    Definition "cu_text" CuText {
        address: u64,
        text: String,
    }

    /// An activity record, up to the last field that is read.
    Event "cu_record" CuRecord {
        bytes: Bytes,
    }

    Event "cu_flushed" CuFlushed {
        is_last: u64,
    }
}
