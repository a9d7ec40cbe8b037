//! The CUDA driver's entry points.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::entry_points::{SUCCESS, Status, entry_points};
use super::protocol::messages::CuDevice;
use crate::os::{self, Library};

/// `CU_STREAM_PER_THREAD`. The handles below it mean the default stream too.
pub const STREAM_OF_THREAD: u64 = 2;

const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;

entry_points!(Driver {
    get_version c"cuDriverGetVersion" (*mut c_int);
    device_count c"cuDeviceGetCount" (*mut c_int);
    device c"cuDeviceGet" (*mut c_int, c_int);
    device_name c"cuDeviceGetName" (*mut c_char, c_int, c_int);
    device_address c"cuDeviceGetPCIBusId" (*mut c_char, c_int, c_int);
} optional {
    device_attribute c"cuDeviceGetAttribute" (*mut c_int, c_int, c_int);
    device_uuid c"cuDeviceGetUuid_v2" (*mut [u8; 16], c_int);
    stream_id c"cuStreamGetId" (u64, *mut u64);
    stream_context c"cuStreamGetCtx" (u64, *mut u64);
    stream_device c"cuStreamGetDevice" (u64, *mut c_int);
    is_capturing c"cuStreamIsCapturing" (u64, *mut u32);
    capture_info c"cuStreamGetCaptureInfo_v3" (u64, *mut u32, *mut u64, *mut u64, *mut *const u64, *mut *const c_void, *mut usize);
    query_stream c"cuStreamQuery" (u64);
    push_context c"cuCtxPushCurrent_v2" (u64);
    pop_context c"cuCtxPopCurrent_v2" (*mut u64);
    get_current_context c"cuCtxGetCurrent" (*mut u64);
    get_current_device c"cuCtxGetDevice" (*mut c_int);
    name_of_function c"cuFuncGetName" (*mut *const c_char, u64);
    name_of_kernel c"cuKernelGetName" (*mut *const c_char, u64);
    graph_nodes c"cuGraphGetNodes" (u64, *mut u64, *mut usize);
    node_type c"cuGraphNodeGetType" (u64, *mut u32);
    child_graph c"cuGraphChildGraphNodeGetGraph" (u64, *mut u64);
    kernel_node c"cuGraphKernelNodeGetParams_v2" (u64, *mut c_void);
});

impl Driver {
    /// The driver that has just loaded the agent.
    pub fn loaded() -> Option<Self> {
        Self::of(Library::pin(Path::new("libcuda.so.1"))?)
    }

    /// As 13000 for CUDA 13.0.
    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: the call writes one number, and needs no initialisation.
        unsafe { (self.get_version)(&mut version) };
        version as u32
    }

    /// Whether it has what the hooks need. All drivers for CUDA 12 do.
    pub fn can_name_streams(&self) -> bool {
        self.stream_id.is_some() && self.is_capturing.is_some()
    }

    /// Zero if the thread has none.
    pub fn current_context(&self) -> u64 {
        let mut context = 0;
        if let Some(get) = self.get_current_context {
            // SAFETY: the call writes one handle.
            unsafe { get(&mut context) };
        }
        context
    }

    /// The context and the device of a stream.
    ///
    /// # Safety
    /// `stream` is a `CUstream`.
    pub unsafe fn place_of(&self, stream: u64) -> (u64, u64) {
        let mut device = 0;
        // SAFETY: the caller vouches for the stream, and each call writes one number.
        unsafe {
            if let Some(own) = ask(self.stream_device, stream) {
                device = own;
            } else if let Some(get) = self.get_current_device {
                get(&mut device);
            }
            (ask(self.stream_context, stream).unwrap_or(0), device as u64)
        }
    }

    /// Whether a stream has nothing left to run, as after a fault too. It does not block.
    ///
    /// # Safety
    /// `stream` is a `CUstream` of `context`, and no graph is being captured.
    pub unsafe fn has_finished(&self, context: u64, stream: u64) -> bool {
        const NOT_READY: Status = 600;
        let Some(query) = self.query_stream else { return false };
        // SAFETY: the caller vouches for the handles, and the context is popped only once pushed.
        unsafe {
            if stream > STREAM_OF_THREAD || context == self.current_context() {
                return query(stream) != NOT_READY;
            }
            let (Some(push), Some(pop)) = (self.push_context, self.pop_context) else {
                return false;
            };
            if push(context) != SUCCESS {
                return false;
            }
            let status = query(stream);
            pop(&mut 0);
            status != NOT_READY
        }
    }

    /// Empty if the driver is too old to say.
    ///
    /// # Safety
    /// `handle` is a `CUfunction` or a `CUkernel`.
    pub unsafe fn kernel_name(&self, handle: u64) -> String {
        for get in [self.name_of_function, self.name_of_kernel].into_iter().flatten() {
            let mut name = std::ptr::null();
            // SAFETY: each call refuses the other's handles, or else gives a C string.
            unsafe {
                if get(&mut name, handle) == SUCCESS && !name.is_null() {
                    return os::escaped(CStr::from_ptr(name).to_bytes());
                }
            }
        }
        String::new()
    }

    /// `None` until the driver has started.
    pub fn devices(&self) -> Option<Vec<CuDevice>> {
        let mut count = 0;
        // SAFETY: the call writes one number.
        if unsafe { (self.device_count)(&mut count) } != SUCCESS {
            return None;
        }
        Some((0..count).map(|ordinal| self.describe(ordinal)).collect())
    }

    fn describe(&self, ordinal: c_int) -> CuDevice {
        let mut device = ordinal;
        // SAFETY: the call writes one number.
        unsafe { (self.device)(&mut device, ordinal) };
        let mut uuid = [0; 16];
        if let Some(device_uuid) = self.device_uuid {
            // SAFETY: the call writes one UUID.
            unsafe { device_uuid(&mut uuid, device) };
        }
        CuDevice {
            ordinal: ordinal as u64,
            name: text_of(self.device_name, device),
            pci_address: text_of(self.device_address, device),
            instance: disguised(uuid),
            major: self.attribute(device, COMPUTE_CAPABILITY_MAJOR),
            minor: self.attribute(device, COMPUTE_CAPABILITY_MINOR),
        }
    }

    /// Zero if the driver does not say.
    fn attribute(&self, device: c_int, attribute: c_int) -> u64 {
        let mut value = 0;
        if let Some(get) = self.device_attribute {
            // SAFETY: the call writes one number.
            unsafe { get(&mut value, attribute, device) };
        }
        value as u64
    }
}

/// What one of the driver's functions says about a handle.
///
/// # Safety
/// The handle is of the type that the function takes.
#[inline(always)]
pub unsafe fn ask<T: Default>(
    function: Option<unsafe extern "C" fn(u64, *mut T) -> Status>,
    handle: u64,
) -> Option<T> {
    let mut answer = T::default();
    // SAFETY: the caller vouches for the handle.
    if unsafe { function?(handle, &mut answer) } != SUCCESS {
        return None;
    }
    Some(answer)
}

fn text_of(
    ask: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Status,
    device: c_int,
) -> String {
    let mut text = [0u8; 256];
    // SAFETY: the call writes at most the length that it is given.
    unsafe { ask(text.as_mut_ptr().cast(), 255, device) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

/// A UUID names one card in the world, and profiles are published. The boot id is random, and
/// is the same for every recorder on the machine, in containers too.
fn disguised(uuid: [u8; 16]) -> u64 {
    let mut hasher = DefaultHasher::new();
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    (boot, uuid).hash(&mut hasher);
    hasher.finish() >> 32
}
