//! The table that a plugin exports, and the records that cross it.
//!
//! cbindgen turns this file into `include/gpuscope_plugin.h`. The table can grow at its end. Any
//! other change to a layout or to a number needs a new [`GPUSCOPE_PLUGIN_VERSION`].
#![allow(non_camel_case_types, reason = "these are the names in C")]

use std::ffi::{c_char, c_void};

use serde::{Deserialize, Serialize};

/// The version of the table that this header describes.
pub const GPUSCOPE_PLUGIN_VERSION: u32 = 1;
/// The room for a text, with its closing NUL.
pub const GPUSCOPE_TEXT_BYTES: usize = 256;
/// The most hops between two devices.
pub const GPUSCOPE_MAX_HOPS: usize = 16;

/// UTF-8 text that ends at a NUL. Longer text is cut.
pub type gpuscope_text = [c_char; GPUSCOPE_TEXT_BYTES];

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum gpuscope_status {
    /// It succeeded.
    Ok = 0,
    /// The caller, or a file, gave something malformed.
    InvalidArgument = 1,
    /// A value lies outside its range, or past a stated limit.
    OutOfRange = 2,
    /// The call is well formed, but the state that it needs does not hold.
    FailedPrecondition = 3,
    /// The hardware, driver or fact is absent.
    Unavailable = 4,
    /// The backend or platform has no such operation.
    Unimplemented = 5,
    /// Stored data is damaged.
    DataLoss = 6,
    /// The operating system refused a read or a write.
    Io = 7,
    /// A driver, or gpuscope, broke its own contract.
    Internal = 8,
    /// A handle is null.
    NullHandle = 100,
    /// What was given as a kernel has been released, or is no kernel.
    InvalidKernel = 101,
    /// Any other handle has been released, or is of another type.
    InvalidHandle = 102,
    /// There is no such property.
    UnknownProperty = 103,
    /// The size of a buffer is zero or too small. The buffer is untouched.
    InvalidSize = 104,
    /// A pointer that is needed is null.
    NullPointer = 105,
}

/// Why a plugin's call failed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_error {
    /// The cause.
    pub message: gpuscope_text,
    /// What the user can do about it. It may stay empty.
    pub remedy: gpuscope_text,
}

/// A device whose counter can be read.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_clock_device {
    /// The driver's key for it.
    pub driver_uid: u32,
    /// The counter's nominal rate, or zero if it is unknown.
    pub frequency_hz: f64,
    /// The counter's step, where it is coarser than one tick.
    pub resolution_ns: u64,
    /// The device's name.
    pub name: gpuscope_text,
    /// How the counter is read.
    pub method: gpuscope_text,
}

/// A CPU or a GPU of a topology.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_topology_device {
    /// 1 for one NUMA node of the host, 0 for a GPU.
    pub is_cpu: u8,
    /// 1 if `driver_uid` is known.
    pub has_driver_uid: u8,
    /// The key that its clock has too.
    pub driver_uid: u32,
    /// Its compute units, or zero if they are unknown.
    pub compute_units: u32,
    /// The memory that it owns, or zero if that is unknown.
    pub memory_bytes: u64,
    /// Its model.
    pub name: gpuscope_text,
    /// The PCI address of its card, as `0000:03:00.0`, or empty.
    pub pci_address: gpuscope_text,
}

/// Whether a device may touch a pool of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum gpuscope_access {
    /// It cannot.
    Never = 0,
    /// It may.
    Default = 1,
    /// It may, once the owner has granted it.
    Grant = 2,
    /// The owner has no such pool.
    NoPool = 3,
}

/// The technology of one hop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum gpuscope_link {
    /// PCI Express.
    Pcie = 0,
    /// The xGMI fabric between GPUs.
    Xgmi = 1,
    /// HyperTransport, between CPUs.
    Hypertransport = 2,
    /// QPI or UPI, between CPUs.
    Qpi = 3,
    /// InfiniBand.
    Infiniband = 4,
    /// One that is not listed.
    Other = 5,
    /// The NVLink fabric between GPUs.
    Nvlink = 6,
    /// A link between CPUs, of unknown make.
    Socket = 7,
}

/// One hop of a route. Each flag is 0 or 1.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct gpuscope_hop {
    /// A `gpuscope_link`.
    pub link: u32,
    /// Its weight on the scale of NUMA distances, where 10 is local. Zero if unknown.
    pub distance: u32,
    /// Its bandwidth at best. Zero if unknown.
    pub bandwidth_mb_s: u32,
    /// It passes through another GPU.
    pub relayed: u8,
    /// Caches stay coherent across it.
    pub coherent: u8,
    /// It carries 32-bit atomics.
    pub atomics_32: u8,
    /// It carries 64-bit atomics.
    pub atomics_64: u8,
}

/// How one device reaches the memory of another.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[repr(C)]
pub struct gpuscope_pair {
    /// A `gpuscope_access`, to ordinary memory.
    pub coarse_access: u32,
    /// A `gpuscope_access`, to memory that is coherent while commands run.
    pub fine_access: u32,
    /// How many of `hops` are used. There are none within one die.
    pub hop_count: u32,
    /// The route.
    pub hops: [gpuscope_hop; GPUSCOPE_MAX_HOPS],
}

/// A quantity that a device measures.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_metric {
    /// The device, as people would name it.
    pub device: gpuscope_text,
    /// The quantity, such as `socket_power`.
    pub name: gpuscope_text,
    /// The unit of its values, such as `W`.
    pub unit: gpuscope_text,
}

/// How a command ended.
#[repr(u32)]
pub enum gpuscope_outcome {
    /// It ran to its end.
    Finished = 0,
    /// The driver reported an error.
    Failed = 1,
    /// It was not seen to finish.
    Unfinished = 2,
}

/// What a command does. Any code of the file format is accepted.
#[repr(u32)]
pub enum gpuscope_command_kind {
    /// A kernel launch.
    Kernel = 0,
    /// From a buffer to host memory.
    ReadBuffer = 1,
    /// From host memory to a buffer.
    WriteBuffer = 2,
    /// Between two buffers.
    CopyBuffer = 3,
    /// Fills a buffer.
    FillBuffer = 4,
    /// From the host to a device.
    CopyHostToDevice = 24,
    /// From a device to the host.
    CopyDeviceToHost = 25,
    /// Between two devices.
    CopyPeer = 26,
    /// A function that runs on the host, in the queue's order.
    HostFunction = 28,
    /// A barrier.
    Barrier = 29,
    /// A command buffer, as a whole.
    CommandBuffer = 30,
    /// Anything else.
    Other = 31,
    /// One run of a zone.
    Zone = 32,
    /// A draw.
    Draw = 33,
}

/// A device that runs commands, and the counter whose raw ticks they carry.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_activity_device {
    /// 1 if the counter is one of the plugin's clocks, which then describes it.
    pub has_driver_uid: u8,
    /// Otherwise: 1 if the ticks are already nanoseconds of the host clock.
    pub is_host_clock: u8,
    /// Otherwise: the counter wraps at two to this power. Zero means 64.
    pub valid_bits: u8,
    /// The key of its clock.
    pub driver_uid: u32,
    /// With no such clock: the counter's nominal rate, or zero if it is unknown.
    pub frequency_hz: f64,
    /// With no such clock: the counter's step, where it is coarser than one tick.
    pub resolution_ns: u64,
    /// Its name.
    pub name: gpuscope_text,
    /// The API that drives it, such as `vulkan`.
    pub api: gpuscope_text,
    /// Its PCI address, as `0000:03:00.0`, or empty.
    pub pci_address: gpuscope_text,
}

/// A queue or stream.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_activity_queue {
    /// The id of its device.
    pub device: u32,
    /// The process that owns it. Zero is the one that has loaded the plugin.
    pub pid: u32,
    /// 1 if its commands can run in any order.
    pub out_of_order: u8,
    /// Its name. It may be empty.
    pub name: gpuscope_text,
    /// With a `pid`, the name of that process.
    pub process_name: gpuscope_text,
}

/// A kernel, or the pipeline of a draw.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_activity_kernel {
    /// Its name.
    pub name: gpuscope_text,
    /// The name of the program that it came from. It may be empty.
    pub program: gpuscope_text,
}

/// A named stretch of a queue's work, such as a frame or a pass.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_activity_zone {
    /// The id of the zone that holds it, which is lower than its own, or zero.
    pub parent: u32,
    /// Its name.
    pub name: gpuscope_text,
}

/// A command that is over. Zero means unknown, or none, in every field after `outcome`.
///
/// Host times are nanoseconds of the host clock: `CLOCK_MONOTONIC_RAW` on Linux.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct gpuscope_activity_command {
    /// The id of its queue.
    pub queue: u32,
    /// A `gpuscope_command_kind`.
    pub kind: u32,
    /// A `gpuscope_outcome`.
    pub outcome: u32,
    /// The id of its kernel, or of a draw's pipeline.
    pub kernel: u32,
    /// The id of the innermost zone that holds it. For a run of a zone, that zone's own.
    pub zone: u32,
    /// The operating system's id of the thread that enqueued it.
    pub thread: u32,
    /// The raw tick at which the host put it on the queue.
    pub queued: u64,
    /// The raw tick at which the runtime handed it to the device.
    pub submitted: u64,
    /// The raw tick at which the device began it.
    pub started: u64,
    /// The raw tick at which the device finished it.
    pub ended: u64,
    /// The host time just before the enqueue call.
    pub enqueue_begin_ns: u64,
    /// The host time just after it.
    pub enqueue_end_ns: u64,
    /// A host time at which it was known to have finished. With zero, the time of its taking serves.
    pub seen_done_ns: u64,
    /// Shared by the commands of one call, such as a graph launch.
    pub launch: u64,
    /// The bytes that it moves.
    pub bytes: u64,
    /// A kernel's work-items in each dimension, or a draw's vertices and instances.
    pub global: [u64; 3],
    /// A kernel's work-group size.
    pub local: [u32; 3],
}

/// What a plugin's `gpuscope_plugin_table()` returns. It must last as long as the library.
///
/// Each call returns a `gpuscope_status`, and after a failure has filled in `error`. Outputs arrive
/// zeroed. A call that lists things returns `GPUSCOPE_STATUS_OUT_OF_RANGE` for the first index past
/// the end. Calls on one `state` come from any thread, one at a time.
///
/// Clocks, topology and metrics take two calls each. Leave both null for what the plugin lacks.
///
/// Activity takes `activity_device`, `activity_queue`, `start_activity`, `stop_activity` and
/// `take_command`. Its lists count from 1, with no gaps. They can grow at any time, and an item never
/// changes. Whatever a command names is listed by the time that the command is taken.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct gpuscope_plugin {
    /// `GPUSCOPE_PLUGIN_VERSION`.
    pub version: u32,
    /// `sizeof(gpuscope_plugin)`. Calls that a shorter table lacks are null. The further calls of
    /// a longer one are not made.
    pub size: u32,
    /// Makes the state that the other calls get, and writes one line on what was found.
    pub open: Option<
        unsafe extern "C" fn(
            state: *mut *mut c_void,
            summary: *mut gpuscope_text,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Frees the state. It may be null.
    pub close: Option<unsafe extern "C" fn(state: *mut c_void)>,
    /// Lists the devices whose counters can be read.
    pub clock_device: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            index: u32,
            device: *mut gpuscope_clock_device,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Reads a counter, as quickly as it can. gpuscope reads the host clock around the call.
    pub read_clock: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            driver_uid: u32,
            ticks: *mut u64,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Lists the CPUs and the GPUs.
    pub topology_device: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            index: u32,
            device: *mut gpuscope_topology_device,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Says how device `from` reaches memory of device `to`, which can be the same one.
    /// `GPUSCOPE_STATUS_UNAVAILABLE` means that it is unknown.
    pub pair: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            from: u32,
            to: u32,
            pair: *mut gpuscope_pair,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Lists the metrics.
    pub metric: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            index: u32,
            metric: *mut gpuscope_metric,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Reads one metric. `GPUSCOPE_STATUS_UNAVAILABLE` means that it has no value now.
    pub read_metric: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            index: u32,
            value: *mut f64,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Says at which power of two a counter wraps, from 16 to 64. If it is null, each has 64 bits.
    pub clock_valid_bits: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            driver_uid: u32,
            valid_bits: *mut u8,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Lists the devices that run commands.
    pub activity_device: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            id: u32,
            device: *mut gpuscope_activity_device,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Lists their queues.
    pub activity_queue: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            id: u32,
            queue: *mut gpuscope_activity_queue,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Lists the kernels. It may be null.
    pub activity_kernel: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            id: u32,
            kernel: *mut gpuscope_activity_kernel,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Lists the zones. It may be null.
    pub activity_zone: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            id: u32,
            zone: *mut gpuscope_activity_zone,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Switches collection on, and forgets any command that was not taken.
    pub start_activity:
        Option<unsafe extern "C" fn(state: *mut c_void, error: *mut gpuscope_error) -> u32>,
    /// Switches collection off. The commands that are left are taken after it.
    pub stop_activity:
        Option<unsafe extern "C" fn(state: *mut c_void, error: *mut gpuscope_error) -> u32>,
    /// Hands over the next command, once. `GPUSCOPE_STATUS_OUT_OF_RANGE` means that none is waiting.
    pub take_command: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            command: *mut gpuscope_activity_command,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
    /// Says how many commands it has lost since it was last asked. It may be null.
    pub take_dropped: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            count: *mut u64,
            error: *mut gpuscope_error,
        ) -> u32,
    >,
}
