//! The layouts, numbers and functions of the HSA runtime that the agent relies on.
//!
//! The tests compile this file too, and compare it with AMD's headers of each release.

use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU64};

pub type Status = u32;
/// An agent, a signal, a pool or an executable. Each is a struct of one word.
pub type Handle = u64;
pub type Pointer = *mut c_void;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:literal, $in_header:literal;)*) => {
        $(pub const $name: $type = $value;)*
        /// Each with its name in the headers.
        pub const CONSTANTS: &[(&str, i64)] = &[$(($in_header, $value)),*];
    };
}

constants! {
    SUCCESS: Status = 0, "HSA_STATUS_SUCCESS";
    VENDOR_PACKET: u8 = 0, "HSA_PACKET_TYPE_VENDOR_SPECIFIC";
    INVALID_PACKET: u8 = 1, "HSA_PACKET_TYPE_INVALID";
    DISPATCH_PACKET: u8 = 2, "HSA_PACKET_TYPE_KERNEL_DISPATCH";
    BARRIER_AND_PACKET: u8 = 3, "HSA_PACKET_TYPE_BARRIER_AND";
    BARRIER_OR_PACKET: u8 = 5, "HSA_PACKET_TYPE_BARRIER_OR";
    BARRIER_VALUE_FORMAT: u8 = 2, "HSA_AMD_PACKET_TYPE_BARRIER_VALUE";
    USER_SIGNAL: i64 = 1, "AMD_SIGNAL_KIND_USER";
    AGENT_NAME: u32 = 0, "HSA_AGENT_INFO_NAME";
    AGENT_DEVICE: u32 = 17, "HSA_AGENT_INFO_DEVICE";
    AGENT_PCI_LOCATION: u32 = 0xA006, "HSA_AMD_AGENT_INFO_BDFID";
    AGENT_PCI_DOMAIN: u32 = 0xA00F, "HSA_AMD_AGENT_INFO_DOMAIN";
    AGENT_FREQUENCY: u32 = 0xA016, "HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY";
    AGENT_DRIVER_UID: u32 = 0xA112, "HSA_AMD_AGENT_INFO_DRIVER_UID";
    GPU_DEVICE: u32 = 1, "HSA_DEVICE_TYPE_GPU";
    REGION_FLAGS: u32 = 1, "HSA_REGION_INFO_GLOBAL_FLAGS";
    KERNARG_REGION: u32 = 1, "HSA_REGION_GLOBAL_FLAG_KERNARG";
    UNKNOWN_POINTER: u32 = 0, "HSA_EXT_POINTER_TYPE_UNKNOWN";
    LOCKED_POINTER: u32 = 2, "HSA_EXT_POINTER_TYPE_LOCKED";
    SYMBOL_KIND: u32 = 0, "HSA_EXECUTABLE_SYMBOL_INFO_TYPE";
    SYMBOL_NAME_LENGTH: u32 = 1, "HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH";
    SYMBOL_NAME: u32 = 2, "HSA_EXECUTABLE_SYMBOL_INFO_NAME";
    SYMBOL_KERNARG_BYTES: u32 = 11, "HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE";
    SYMBOL_KERNEL_OBJECT: u32 = 22, "HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT";
    KERNEL_SYMBOL: u32 = 1, "HSA_SYMBOL_KIND_KERNEL";
    LOADER_EXTENSION: u16 = 0x201, "HSA_EXTENSION_AMD_LOADER";
    CODE_BASE: u32 = 5, "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE";
    CODE_BYTES: u32 = 6, "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE";
    CODE_LOAD_BASE: u32 = 9, "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE";
    CODE_LOAD_BYTES: u32 = 10, "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE";
    CODE_URI_LENGTH: u32 = 11, "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH";
    CODE_URI: u32 = 12, "HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI";
}

/// `hsa_kernel_dispatch_packet_t`. Every packet has this header and this signal.
#[repr(C)]
pub struct Packet {
    pub header: AtomicU16,
    /// In a vendor's packet, its low byte is the format.
    pub setup: u16,
    pub workgroup: [u16; 3],
    reserved: u16,
    pub grid: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub arguments: *const u64,
    reserved_too: u64,
    pub completion_signal: AtomicU64,
}

/// The start of `amd_queue_t`, which begins with the public `hsa_queue_t`.
#[repr(C)]
pub struct RawQueue {
    kind_and_features: [u32; 2],
    pub packets: *const Packet,
    pub doorbell: Handle,
    pub size: u32,
    unread: [u32; 7],
    pub write_index: AtomicU64,
    unread_too: [u64; 8],
    pub read_index: AtomicU64,
}

/// `amd_signal_t`. A signal's handle is its address.
#[repr(C)]
#[derive(Default)]
pub struct Signal {
    pub kind: i64,
    pub value: AtomicI64,
    event: [u64; 2],
    pub start_ticks: AtomicU64,
    pub end_ticks: AtomicU64,
    /// Of a doorbell.
    pub queue: usize,
    reserved: u64,
}

/// The runtime's private `SharedSignal`, where a copy engine writes its ticks. No header has it.
#[repr(C)]
pub struct CopySignal {
    pub signal: Signal,
    pub start_ticks: AtomicU64,
    unread: [u64; 3],
    pub end_ticks: AtomicU64,
}

/// The start of `amd_kernel_code_t`. The descriptors of later code objects agree with it here.
#[repr(C)]
#[derive(Default)]
pub struct KernelDescriptor {
    unread: [u32; 12],
    pub resources: u32,
    unread_too: u32,
    pub properties: u16,
}

/// The start of `hsa_amd_pointer_info_t`.
#[repr(C)]
#[derive(Default)]
pub struct PointerInfo {
    pub size: u32,
    pub kind: u32,
    pub unread: [u64; 4],
    pub owner: Handle,
}

/// `hsa_amd_queue_create_desc_t` of version 1, which is newer than any packaged header.
#[repr(C)]
pub struct QueueRequest {
    pub version: u16,
    /// Not zero for a queue in video memory.
    pub flags: u16,
    /// Zero for a queue of kernels.
    pub engine: u8,
    unread: [u64; 3],
    pub queue: *const RawQueue,
    unread_too: [u64; 7],
}

/// `ApiTableVersion`, which opens every table.
#[repr(C)]
pub struct TableVersion {
    pub major: u32,
    /// The size of the table.
    pub bytes: u32,
    unread: [u32; 2],
}

/// The start of `HsaApiTable`.
#[repr(C)]
pub struct Tables {
    pub version: TableVersion,
    pub core: *mut TableVersion,
    pub extension: *mut TableVersion,
}

/// `hsa_ven_amd_loader_1_01_pfn_t`.
#[repr(C)]
#[derive(Default)]
pub struct Loader {
    pub host_address: Option<unsafe extern "C" fn(u64, *mut *const KernelDescriptor) -> Status>,
    unread: [usize; 3],
    pub code_info: Option<GetInfo>,
}

pub type GetInfo = unsafe extern "C" fn(Handle, u32, Pointer) -> Status;
pub type Visit = unsafe extern "C" fn(Handle, Pointer) -> Status;
pub type VisitSymbol = unsafe extern "C" fn(Handle, Handle, Pointer) -> Status;
pub type WritePackets = unsafe extern "C" fn(*const Packet, u64);
pub type Interceptor = unsafe extern "C" fn(*const Packet, u64, u64, Pointer, WritePackets);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Core,
    Extension,
}

/// A place in a table, in words, and the type of the function there.
pub struct Function<F> {
    pub table: Table,
    pub index: usize,
    signature: PhantomData<F>,
}

impl<F> Function<F> {
    /// One of the functions after it, which differ only in their memory order.
    pub const fn variant(self, number: usize) -> Self {
        Self { index: self.index + number, ..self }
    }
}

macro_rules! functions {
    ($($name:ident = $table:ident[$index:literal] $in_header:literal ($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $(pub const $name: Function<unsafe extern "C" fn($($argument),*) $(-> $result)?> =
            Function { table: Table::$table, index: $index, signature: PhantomData };)*
        /// Each with its name in the headers, and the names of its variants.
        pub const FUNCTIONS: &[(Table, usize, &str)] = &[$((Table::$table, $index, $in_header)),*];
    };
}

// The extension's places are those of its major version 2.
functions! {
    ITERATE_AGENTS = Core[7] "iterate_agents" (Visit, Pointer) -> Status;
    AGENT_INFO = Core[8] "agent_get_info" (Handle, u32, Pointer) -> Status;
    CREATE_QUEUE = Core[9] "queue_create" (Handle, u32, u32, Pointer, Pointer, u32, u32, *mut *const RawQueue) -> Status;
    DESTROY_QUEUE = Core[11] "queue_destroy" (*const RawQueue) -> Status;
    LOAD_WRITE_INDEX = Core[15] "queue_load_write_index_ scacquire relaxed" (*const RawQueue) -> u64;
    STORE_WRITE_INDEX = Core[17] "queue_store_write_index_ relaxed screlease" (*const RawQueue, u64);
    EXCHANGE_WRITE_INDEX = Core[19] "queue_cas_write_index_ scacq_screl scacquire relaxed screlease" (*const RawQueue, u64, u64) -> u64;
    ADD_WRITE_INDEX = Core[23] "queue_add_write_index_ scacq_screl scacquire relaxed screlease" (*const RawQueue, u64) -> u64;
    ITERATE_REGIONS = Core[29] "agent_iterate_regions" (Handle, Visit, Pointer) -> Status;
    REGION_INFO = Core[30] "region_get_info" (Handle, u32, Pointer) -> Status;
    ALLOCATE = Core[35] "memory_allocate" (Handle, usize, *mut u64) -> Status;
    FREE = Core[36] "memory_free" (u64) -> Status;
    COPY_AND_WAIT = Core[37] "memory_copy" (u64, u64, usize) -> Status;
    DESTROY_SIGNAL = Core[40] "signal_destroy" (Handle) -> Status;
    LOAD_SIGNAL = Core[41] "signal_load_ relaxed scacquire" (Handle) -> i64;
    STORE_SIGNAL = Core[43] "signal_store_ relaxed screlease" (Handle, i64);
    WAIT_FOR_SIGNAL = Core[45] "signal_wait_ relaxed scacquire" (Handle, u32, i64, u64, u32) -> i64;
    DESTROY_EXECUTABLE = Core[86] "executable_destroy" (Handle) -> Status;
    FREEZE_EXECUTABLE = Core[88] "executable_freeze" (Handle, *const c_char) -> Status;
    SYMBOL_INFO = Core[95] "executable_symbol_get_info" (Handle, u32, Pointer) -> Status;
    ITERATE_SYMBOLS = Core[96] "executable_iterate_symbols" (Handle, VisitSymbol, Pointer) -> Status;
    EXTENSION_TABLE = Core[100] "system_get_major_extension_table" (u16, u16, usize, Pointer) -> Status;
    STORE_SIGNAL_SILENTLY = Core[104] "signal_silent_store_ relaxed screlease" (Handle, i64);
    LOAD_CODE = Core[122] "executable_load_agent_code_object" (Handle, Handle, Handle, *const c_char, *mut Handle) -> Status;

    PROFILE_QUEUE = Extension[4] "amd_profiling_set_profiler_enabled" (*const RawQueue, i32) -> Status;
    PROFILE_COPIES = Extension[5] "amd_profiling_async_copy_enable" (bool) -> Status;
    ITERATE_POOLS = Extension[14] "amd_agent_iterate_memory_pools" (Handle, Visit, Pointer) -> Status;
    ALLOCATE_IN_POOL = Extension[15] "amd_memory_pool_allocate" (Handle, usize, u32, *mut u64) -> Status;
    FREE_IN_POOL = Extension[16] "amd_memory_pool_free" (u64) -> Status;
    COPY = Extension[17] "amd_memory_async_copy" (u64, Handle, u64, Handle, usize, u32, Pointer, Handle) -> Status;
    COPY_ON_ENGINE = Extension[18] "amd_memory_async_copy_on_engine" (u64, Handle, u64, Handle, usize, u32, Pointer, Handle, u32, bool) -> Status;
    FILL_AND_WAIT = Extension[26] "amd_memory_fill" (u64, u32, usize) -> Status;
    POINTER_INFO = Extension[30] "amd_pointer_info" (u64, *mut PointerInfo, Pointer, Pointer, Pointer) -> Status;
    CREATE_INTERCEPT_QUEUE = Extension[39] "amd_queue_intercept_create" (Handle, u32, u32, Pointer, Pointer, u32, u32, *mut *const RawQueue) -> Status;
    ADD_INTERCEPTOR = Extension[40] "amd_queue_intercept_register" (*const RawQueue, Interceptor, Pointer) -> Status;
    COPY_RECTANGLE = Extension[42] "amd_memory_async_copy_rect" (*const u64, Pointer, *const u64, Pointer, *const [u32; 3], Handle, u32, u32, Pointer, Handle) -> Status;
    CREATE_MEMORY_HANDLE = Extension[59] "amd_vmem_handle_create" (Handle, usize, u32, u64, *mut Handle) -> Status;
    RELEASE_MEMORY_HANDLE = Extension[60] "amd_vmem_handle_release" (Handle) -> Status;
    COPY_BATCH = Extension[80] "amd_memory_async_batch_copy" (usize, usize, usize, usize, usize, usize) -> Status;
    CREATE_QUEUES = Extension[88] "amd_queue_create" (Handle, *mut QueueRequest, u32) -> Status;
}

/// The length of the core table, in words, in every known release.
pub const CORE_WORDS: usize = 127;
/// The length of the extension's table in ROCm 5.2. Later releases of its version 1 moved functions.
pub const FIRST_EXTENSION_WORDS: usize = 50;
/// Its length in the newest source that has been read.
pub const LATEST_EXTENSION_WORDS: usize = 95;

/// Where version 1 of the extension's table has a function. Version 2 put two into the middle.
pub const fn index_in_first_extension(index: usize) -> Option<usize> {
    match index {
        0..18 => Some(index),
        20..51 => Some(index - 2),
        _ => None,
    }
}
