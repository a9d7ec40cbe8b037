//! From a kernel object to the id that its launches carry.
//!
//! Finding a kernel's name and program takes several calls into the runtime, so each queue caches
//! the ids by the objects' addresses. A new kernel can have the address of one that was released, so
//! making any kernel starts a new generation, which empties every cache at its next use.

use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use opencl_sys::*;

use super::devices::Device;
use super::dispatch::Dispatch;
use super::messages::ClKernel;
use super::programs;
use super::query::{Handle, info, info_text};
use super::streams::SharedStream;
use crate::os::lock;
use crate::process::Process;

static GENERATION: AtomicU64 = AtomicU64::new(0);

pub fn start_generation() {
    GENERATION.fetch_add(1, Relaxed);
}

#[derive(Default)]
pub struct KernelCache {
    generation: u64,
    ids: HashMap<Handle, u64>,
    /// A loop of one kernel is spared the table.
    last_handle: Handle,
    last_id: u64,
}

impl KernelCache {
    /// `kernel` is not null.
    #[inline(always)]
    pub fn get(&mut self, kernel: cl_kernel) -> Option<u64> {
        if self.generation != GENERATION.load(Relaxed) {
            return None;
        }
        if self.last_handle != kernel.addr() {
            self.last_id = *self.ids.get(&kernel.addr())?;
            self.last_handle = kernel.addr();
        }
        Some(self.last_id)
    }

    /// The program is using `kernel`, so no other has taken its address since `id` was found.
    pub fn insert(&mut self, kernel: cl_kernel, id: u64) {
        let generation = GENERATION.load(Relaxed);
        if self.generation != generation {
            self.generation = generation;
            self.ids.clear();
            self.last_handle = 0;
        }
        self.ids.insert(kernel.addr(), id);
    }
}

/// The kernel's id on `device`, once `stream` has its definition. `None` if the runtime does not
/// name it.
///
/// # Safety
/// `handle` is the program's own argument to an enqueue on `device`.
pub unsafe fn define(
    process: &'static Process,
    dispatch: &Dispatch,
    handle: cl_kernel,
    device: &Device,
    stream: &SharedStream,
) -> Option<u64> {
    let ask = dispatch.next.clGetKernelInfo;
    // SAFETY: the runtime checks the handle as it would for the enqueue.
    let name = unsafe { info_text(ask, handle, CL_KERNEL_FUNCTION_NAME) }?;
    // SAFETY: as above.
    let program = unsafe { info(ask, handle, CL_KERNEL_PROGRAM) }?;
    // SAFETY: the kernel has just answered, and a queue keeps its device.
    let resource = |name| unsafe { work_group_info(dispatch, handle, device, name) };
    let kernel = programs::kernel(process, program, name, device, || ClKernel {
        preferred_multiple: resource(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
        local_bytes: resource(CL_KERNEL_LOCAL_MEM_SIZE),
        private_bytes: resource(CL_KERNEL_PRIVATE_MEM_SIZE),
        ..ClKernel::default()
    });
    // Held until the definition is sent, so that no other thread's launch gets ahead of it.
    let mut defined_in = lock(&kernel.defined_in);
    if defined_in.insert(stream.index) {
        let mut stream = stream.lock();
        stream.send(&kernel.program);
        stream.send(&kernel.facts);
    }
    Some(kernel.facts.id)
}

/// # Safety
/// The handles are valid, and the answer to `name` is a `size_t` or a `cl_ulong`.
unsafe fn work_group_info(
    dispatch: &Dispatch,
    kernel: cl_kernel,
    device: &Device,
    name: cl_uint,
) -> Option<u64> {
    let ask = dispatch.next.clGetKernelWorkGroupInfo?;
    let device = device.handle as cl_device_id;
    let mut value = 0u64;
    // SAFETY: the caller vouches for the handles, and `value` has room for either type.
    let status = unsafe { ask(kernel, device, name, 8, (&raw mut value).cast(), ptr::null_mut()) };
    (status == CL_SUCCESS).then_some(value)
}
