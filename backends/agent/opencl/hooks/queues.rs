//! The hooks that make queues and sub-devices, and that could give away what we do to queues.

use opencl_sys::*;

use super::macros::hooks;
use super::types::{Pointer, Status};
use crate::opencl::dispatch::Dispatch;
use crate::opencl::query::{Reply, array};
use crate::opencl::{devices, properties, references};
use crate::process::with_process;

hooks! { dispatch next forward;
    fn clCreateCommandQueue(context: cl_context, device: cl_device_id, bits: cl_command_queue_properties, status: Status) -> cl_command_queue {
        properties::create_queue_from_bits(dispatch, bits, |bits| next(context, device, bits, status))
    }

    fn clCreateCommandQueueWithProperties(context: cl_context, device: cl_device_id, list: *const cl_queue_properties, status: Status) -> cl_command_queue {
        properties::create_queue_from_list(dispatch, list, |list| next(context, device, list, status))
    }

    fn clSetCommandQueueProperty(queue: cl_command_queue, bits: cl_command_queue_properties, enable: cl_bool, before: *mut cl_command_queue_properties) -> cl_int {
        properties::set_property(dispatch, queue, bits, enable, before, |bits| next(queue, bits, enable, before))
    }

    fn clRetainCommandQueue(queue: cl_command_queue) -> cl_int {
        references::queue_retained(queue);
        forward()
    }

    fn clReleaseCommandQueue(queue: cl_command_queue) -> cl_int {
        references::release_queue(queue, forward)
    }

    fn clGetCommandQueueInfo(queue: cl_command_queue, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if name == CL_QUEUE_REFERENCE_COUNT {
            references::harvest_queue(queue);
        }
        let forward = |reply: Reply| next(queue, name, reply.size, reply.value, reply.size_output);
        properties::queue_info(queue, name, Reply { size, value, size_output }, forward)
    }

    fn clGetEventProfilingInfo(event: cl_event, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if properties::has_hidden_times(dispatch, event) {
            return CL_PROFILING_INFO_NOT_AVAILABLE;
        }
        forward()
    }

    fn clGetContextInfo(context: cl_context, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if name == CL_CONTEXT_REFERENCE_COUNT {
            references::harvest_every_queue();
        }
        forward()
    }

    fn clReleaseContext(context: cl_context) -> cl_int {
        references::harvest_released_queues();
        forward()
    }

    fn clCreateSubDevices(parent: cl_device_id, how: *const cl_device_partition_property, room: cl_uint, parts: *mut cl_device_id, count_output: *mut cl_uint) -> cl_int {
        partition(dispatch, parent, room, parts, count_output, |count_output| next(parent, how, room, parts, count_output))
    }

    fn clCreateSubDevicesEXT(parent: cl_device_id, how: *const cl_device_partition_property_ext, room: cl_uint, parts: *mut cl_device_id, count_output: *mut cl_uint) -> cl_int {
        partition(dispatch, parent, room, parts, count_output, |count_output| next(parent, how, room, parts, count_output))
    }
}

/// # Safety
/// The arguments are the program's own to a call that makes sub-devices.
unsafe fn partition(
    dispatch: &'static Dispatch,
    parent: cl_device_id,
    room: cl_uint,
    parts: *mut cl_device_id,
    count_output: *mut cl_uint,
    forward: impl FnOnce(*mut cl_uint) -> cl_int,
) -> cl_int {
    if parts.is_null() {
        return forward(count_output);
    }
    let mut own_count = 0;
    let count = if count_output.is_null() { &raw mut own_count } else { count_output };
    let status = forward(count);
    if status == CL_SUCCESS {
        // SAFETY: the runtime has written the count, and that many devices.
        let parts = unsafe { array(parts, room.min(*count) as usize) };
        // SAFETY: it has just accepted the parent, and made the parts.
        with_process(|process| unsafe { devices::partitioned(process, dispatch, parent, parts) });
    }
    status
}
