//! `cl_khr_command_buffer`. Its commands have no events, so a buffer counts as one command.

use std::ptr;

use opencl_sys::*;

use super::targets::extension_hooks;
use crate::opencl::command_buffers;
use crate::opencl::dispatch::Dispatch;
use crate::opencl::enqueue::{Call, Size, trace};
use crate::opencl::hooks::types::{Events, Pointer, Status};
use crate::opencl::query::{array, info};
use crate::process::with_process;

type Queues = *const cl_command_queue;

extension_hooks! { dispatch next forward;
    fn clCreateCommandBufferKHR(count: cl_uint, queues: Queues, list: *const cl_command_buffer_properties_khr, status: Status) -> Pointer {
        created(forward(), queues, count)
    }

    fn clRemapCommandBufferKHR(original: Pointer, automatic: cl_bool, count: cl_uint, queues: Queues, handle_count: cl_uint, handles: *const Pointer, new_handles: *mut Pointer, status: Status) -> Pointer {
        created(forward(), queues, count)
    }

    fn clEnqueueCommandBufferKHR(count: cl_uint, queues: Queues, buffer: Pointer, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let queue = with_process(|process| {
            let queue = command_buffers::first_queue(process, buffer, array(queues, count as usize))?;
            Some((queue, process.is_recording()))
        });
        let Some((queue, is_recording)) = queue.flatten() else { return forward() };
        if is_recording && queue.is_only_queue {
            mark_start(dispatch, queue.handle, waits, wait_list);
        }
        let call = Call::new(queue.handle, CL_COMMAND_COMMAND_BUFFER_KHR, event);
        let forward = |event| next(count, queues, buffer, waits, wait_list, event);
        trace(dispatch, call, forward, |_| Size::default())
    }
}

/// # Safety
/// `buffer` is null, or was made for these queues.
unsafe fn created(buffer: Pointer, queues: Queues, count: cl_uint) -> Pointer {
    if !buffer.is_null() {
        // SAFETY: the caller vouches for the queues.
        let queues = unsafe { array(queues, count as usize) };
        with_process(|process| command_buffers::created(process, buffer, queues));
    }
    buffer
}

/// Enqueues a marker that ends when the buffer is free to start, since the start that runtimes give
/// a buffer is not that of its first command. Only on an in-order queue does that prove anything.
///
/// # Safety
/// The arguments are the program's own to `clEnqueueCommandBufferKHR`.
unsafe fn mark_start(
    dispatch: &'static Dispatch,
    queue: cl_command_queue,
    waits: cl_uint,
    wait_list: Events,
) {
    let Some(mark) = dispatch.next.clEnqueueMarkerWithWaitList else { return };
    // SAFETY: the runtime checks the queue as it would for the program.
    let properties: Option<cl_command_queue_properties> =
        unsafe { info(dispatch.next.clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) };
    if properties.is_none_or(|bits| bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0) {
        return;
    }
    let call = Call::new(queue, CL_COMMAND_MARKER, ptr::null_mut());
    // SAFETY: it checks the wait list in the same way.
    unsafe {
        trace(dispatch, call, |event| mark(queue, waits, wait_list, event), |_| Size::default())
    };
}
