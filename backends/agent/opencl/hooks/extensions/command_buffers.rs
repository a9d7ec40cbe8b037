//! `cl_khr_command_buffer`. Its commands have no events, so a buffer counts as one command.

use super::*;
use crate::opencl::route::info;

type Queues = *const cl_command_queue;

extension_hooks! { route next forward;
    fn clCreateCommandBufferKHR(count: cl_uint, queues: Queues, list: *const cl_command_buffer_properties_khr, status: Status) -> Pointer {
        created(forward(), queues, count)
    }

    fn clRemapCommandBufferKHR(original: Pointer, automatic: cl_bool, count: cl_uint, queues: Queues, handle_count: cl_uint, handles: *const Pointer, new_handles: *mut Pointer, status: Status) -> Pointer {
        created(forward(), queues, count)
    }

    fn clEnqueueCommandBufferKHR(count: cl_uint, queues: Queues, buffer: Pointer, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let chosen = shielded(|process| {
            process.is_recording().then_some(())?;
            crate::opencl::state(process).command_buffers.queue_of(buffer, array(queues, count as usize))
        });
        let Some((queue, is_only_queue)) = chosen else { return forward() };
        if is_only_queue {
            mark_start(route, queue, waits, wait_list);
        }
        let call = Call::of(queue, CL_COMMAND_COMMAND_BUFFER_KHR, event);
        traced(route, call, |event| next(count, queues, buffer, waits, wait_list, event), |_| bytes(0))
    }
}

/// # Safety
/// `buffer` is null, or was made for these queues.
unsafe fn created(buffer: Pointer, queues: Queues, count: cl_uint) -> Pointer {
    if !buffer.is_null() {
        // SAFETY: the caller vouches for the queues.
        let queues = unsafe { array(queues, count as usize) };
        note(|process| crate::opencl::state(process).command_buffers.created(buffer, queues));
    }
    buffer
}

/// Enqueues a marker that ends when the buffer is free to start, since the start that runtimes give
/// a buffer is not that of its first command. Only on an in-order queue does that prove anything.
///
/// # Safety
/// The arguments are the program's own to `clEnqueueCommandBufferKHR`.
unsafe fn mark_start(
    route: &'static Route,
    queue: cl_command_queue,
    waits: cl_uint,
    wait_list: Events,
) {
    // SAFETY: the runtime checks the arguments as it would for the program.
    unsafe {
        let properties: Option<cl_command_queue_properties> =
            info(route.next.clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
        if properties.is_some_and(|bits| bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0)
            && let Some(mark) = route.next.clEnqueueMarkerWithWaitList
        {
            let call = Call::of(queue, CL_COMMAND_MARKER, ptr::null_mut());
            traced(route, call, |event| mark(queue, waits, wait_list, event), |_| bytes(0));
        }
    }
}
