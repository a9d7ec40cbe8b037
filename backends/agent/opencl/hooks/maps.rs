//! The hooks that map buffers and images.

use super::*;
use crate::opencl::memory::image_bytes;

hooks! { route next forward;
    fn clEnqueueMapBuffer(queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, size: usize, waits: cl_uint, wait_list: Events, event: *mut cl_event, status: Status) -> Pointer {
        let call = Call { blocking, ..Call::of(queue, CL_COMMAND_MAP_BUFFER, event) };
        traced_map(route, call, status, |event, status| next(queue, buffer, blocking, flags, offset, size, waits, wait_list, event, status), || size as u64)
    }

    fn clEnqueueMapImage(queue: cl_command_queue, image: cl_mem, blocking: cl_bool, flags: cl_map_flags, origin: Sizes, region: Sizes, row: *mut usize, slice: *mut usize, waits: cl_uint, wait_list: Events, event: *mut cl_event, status: Status) -> Pointer {
        let call = Call { blocking, ..Call::of(queue, CL_COMMAND_MAP_IMAGE, event) };
        let forward = |event, status| next(queue, image, blocking, flags, origin, region, row, slice, waits, wait_list, event, status);
        traced_map(route, call, status, forward, || image_bytes(route, image, region))
    }
}

/// # Safety
/// As for [`traced`], and `status_output` is null or valid.
unsafe fn traced_map(
    route: &'static Route,
    call: Call,
    status_output: Status,
    forward: impl FnOnce(*mut cl_event, Status) -> Pointer,
    size: impl FnOnce() -> u64,
) -> Pointer {
    let (mapped, mut own_status) = (std::cell::Cell::new(ptr::null_mut()), CL_SUCCESS);
    let status = if status_output.is_null() { &raw mut own_status } else { status_output };
    // SAFETY: the caller vouches for the call, and the runtime always writes the status.
    unsafe {
        let forward = |event| {
            mapped.set(forward(event, status));
            status.read()
        };
        traced(route, call, forward, |process| {
            bytes(crate::opencl::state(process).mappings.mapped(mapped.get(), size()))
        });
    }
    mapped.get()
}
