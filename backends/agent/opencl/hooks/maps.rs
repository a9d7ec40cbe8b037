//! The hooks that map buffers and images. Unlike other enqueues, they return a pointer.

use std::cell::Cell;
use std::ptr;

use opencl_sys::*;

use super::macros::hooks;
use super::types::{Events, Pointer, Sizes, Status};
use crate::opencl::dispatch::Dispatch;
use crate::opencl::enqueue::{Call, Size, trace};
use crate::opencl::memory;

hooks! { dispatch next forward;
    fn clEnqueueMapBuffer(queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, size: usize, waits: cl_uint, wait_list: Events, event: *mut cl_event, status: Status) -> Pointer {
        let call = Call { blocking, ..Call::new(queue, CL_COMMAND_MAP_BUFFER, event) };
        let forward = |event, status| next(queue, buffer, blocking, flags, offset, size, waits, wait_list, event, status);
        trace_map(dispatch, call, status, forward, || size as u64)
    }

    fn clEnqueueMapImage(queue: cl_command_queue, image: cl_mem, blocking: cl_bool, flags: cl_map_flags, origin: Sizes, region: Sizes, row: *mut usize, slice: *mut usize, waits: cl_uint, wait_list: Events, event: *mut cl_event, status: Status) -> Pointer {
        let call = Call { blocking, ..Call::new(queue, CL_COMMAND_MAP_IMAGE, event) };
        let forward = |event, status| next(queue, image, blocking, flags, origin, region, row, slice, waits, wait_list, event, status);
        trace_map(dispatch, call, status, forward, || memory::image_bytes(dispatch, image, region))
    }
}

/// # Safety
/// As for [`trace`], and `status_output` is null or valid.
unsafe fn trace_map(
    dispatch: &'static Dispatch,
    call: Call,
    status_output: Status,
    forward: impl FnOnce(*mut cl_event, Status) -> Pointer,
    bytes: impl FnOnce() -> u64,
) -> Pointer {
    let mapped = Cell::new(ptr::null_mut());
    let mut own_status = CL_SUCCESS;
    let status = if status_output.is_null() { &raw mut own_status } else { status_output };
    let forward = |event| {
        mapped.set(forward(event, status));
        // SAFETY: the runtime always writes the status.
        unsafe { status.read() }
    };
    let size = |process| Size::of_bytes(memory::mapped(process, mapped.get(), bytes()));
    // SAFETY: the caller vouches for the call.
    unsafe { trace(dispatch, call, forward, size) };
    mapped.get()
}
