//! What the agent tells the recorder about CUDA.

use super::wire::{self, Bytes};

wire::messages! {
    /// CUPTI has been attached, for the first time or again. All these messages come in one stream.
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
        /// Of its compute capability. Zero if that is unknown.
        major: u64,
        minor: u64,
    }

    /// CUPTI has given back a buffer, whose records follow.
    Event "cu_buffer" CuBuffer {
        host_ns: u64,
        dropped: u64,
        /// If it is not zero, no record that CUPTI had begun by then comes after these.
        read_until_ns: u64,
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
        /// If it is not zero, no record is still to come of work that had finished by then.
        drained_ns: u64,
    }

    /// No further record comes, unless CUPTI is attached again.
    Definition "cu_detached" CuDetached {
    }

    /// The driver is hooked, so calls come as the messages below, and not as records.
    Definition "cu_hooked" CuHooked {
        /// The length of the stretches of time that are drawn. Zero if everything is timed.
        stretch_ns: u64,
        /// A kernel has finished when its launch returns.
        launches_block: u64,
    }

    /// A hooked function that can block.
    Definition "cu_wait_name" CuWaitName {
        function: u64,
        name: String,
    }

    Definition "cu_stream" CuStream {
        stream: u64,
        context: u64,
        device: u64,
    }

    /// The id that CUPTI gives a stream, until it is detached.
    Definition "cu_stream_alias" CuStreamAlias {
        stream: u64,
        in_records: u64,
    }

    Event "cu_stream_gone" CuStreamGone {
        stream: u64,
    }

    /// A function, with one size of dynamic shared memory. Old drivers give no name.
    Definition "cu_kernel" CuKernel {
        kernel: u64,
        name: String,
    }

    /// One command of the graph that is defined next.
    Definition "cu_node" CuNode {
        graph: u64,
        kind: u64,
        kernel: u64,
        grid: [u64; 3],
        block: [u64; 3],
    }

    /// A module or an operator around the origin that comes next. The outermost is first.
    Definition "cu_node_scope" CuNodeScope {
        graph: u64,
        is_module: u64,
        name: String,
        shapes: String,
        types: String,
        settings: String,
        /// No earlier node was captured in this call.
        is_first: u64,
    }

    /// Where the graph's latest node was captured.
    Definition "cu_node_origin" CuNodeOrigin {
        graph: u64,
        /// Its place among all the graph's nodes, by which CUPTI's records name it.
        place: u64,
        stack: u64,
    }

    Definition "cu_graph" CuGraph {
        graph: u64,
        /// It can run other commands than its nodes, and other ones each time.
        varies: u64,
    }

    Event "cu_graph_gone" CuGraphGone {
        graph: u64,
    }

    /// Sent before the driver is called.
    Event "cu_launch" CuLaunch {
        function: u64,
        thread: u64,
        stream: u64,
        kind: u64,
        /// The kernel, the graph, or the bytes. Zero if that is not known.
        object: u64,
        grid: [u64; 3],
        block: [u64; 3],
        flags: u64,
        begin_ns: u64,
        stack: u64,
    }

    /// The thread's latest launch call has returned. A call that succeeds without blocking, and
    /// whose launch is not traced, sends none.
    Event "cu_return" CuReturn {
        thread: u64,
        end_ns: u64,
        status: u64,
        /// Records were switched on during the call, so it may have one after all.
        has_raced: u64,
    }

    /// An event is about to be recorded. The stream is zero if it is capturing.
    Event "cu_event" CuEvent {
        event: u64,
        stream: u64,
        host_ns: u64,
    }

    Event "cu_wait" CuWait {
        function: u64,
        thread: u64,
        scope: u64,
        /// The stream, the event or the context.
        object: u64,
        begin_ns: u64,
        end_ns: u64,
        status: u64,
        stack: u64,
    }

    /// The next metric of a set that is read together.
    Definition "cu_metric" CuMetric {
        set: u64,
        device: u64,
        passes: u64,
        /// The user has asked for its set by name.
        is_named: u64,
        name: String,
        unit: String,
    }

    Event "cu_values" CuValues {
        set: u64,
        /// Its number among the counted launches, from 1. Of several passes, that of the last.
        launch: u64,
        /// A little-endian double for each metric of the set.
        values: Bytes,
    }

    Event "cu_not_counted" CuNotCounted {
        kernel: u64,
        why: u64,
    }

    /// Counting has held a thread up.
    Event "cu_counting_time" CuCountingTime {
        thread: u64,
        begin_ns: u64,
        end_ns: u64,
    }

    /// A call that allocates or releases memory, of which a record may come.
    Event "cu_memory_call" CuMemoryCall {
        begin_ns: u64,
        end_ns: u64,
    }

    /// Memory was released, in a process from which CUPTI has been detached before.
    Event "cu_free" CuFree {
        address: u64,
        host_ns: u64,
    }
}
