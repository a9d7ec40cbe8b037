//! The hooks that make queues and sub-devices, and that could give away what we do to queues.

use super::*;
use crate::opencl::{properties, references};

hooks! { route next forward;
    fn clCreateCommandQueue(context: cl_context, device: cl_device_id, bits: cl_command_queue_properties, status: Status) -> cl_command_queue {
        let profiled = || next(context, device, bits | CL_QUEUE_PROFILING_ENABLE, status);
        properties::create_queue(route, Vec::new(), (bits & CL_QUEUE_PROFILING_ENABLE == 0).then_some(profiled), forward)
    }

    fn clCreateCommandQueueWithProperties(context: cl_context, device: cl_device_id, list: *const cl_queue_properties, status: Status) -> cl_command_queue {
        properties::create_queue_from_list(route, list, |list| next(context, device, list, status))
    }

    fn clSetCommandQueueProperty(queue: cl_command_queue, bits: cl_command_queue_properties, enable: cl_bool, before: *mut cl_command_queue_properties) -> cl_int {
        properties::change(route, queue, bits, enable != CL_FALSE, before, |bits| next(queue, bits, enable, before))
    }

    fn clRetainCommandQueue(queue: cl_command_queue) -> cl_int {
        references::queue_retained(queue);
        forward()
    }

    fn clReleaseCommandQueue(queue: cl_command_queue) -> cl_int {
        let last = references::queue_released(queue);
        let status = forward();
        last.into_iter().for_each(references::after_last_release);
        status
    }

    fn clGetCommandQueueInfo(queue: cl_command_queue, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if name == CL_QUEUE_REFERENCE_COUNT {
            references::give_back_events_of(queue);
        }
        properties::queue_info(queue, name, (size, value, size_output), |size, value, size_output| next(queue, name, size, value, size_output))
    }

    fn clGetEventInfo(event: cl_event, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        references::event_info(route, event, name, value, forward)
    }

    fn clGetEventProfilingInfo(event: cl_event, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if properties::has_hidden_times(route, event) { CL_PROFILING_INFO_NOT_AVAILABLE } else { forward() }
    }

    fn clGetContextInfo(context: cl_context, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if name == CL_CONTEXT_REFERENCE_COUNT {
            references::give_back_events(false);
        }
        forward()
    }

    fn clReleaseContext(context: cl_context) -> cl_int {
        references::give_back_events(true);
        forward()
    }

    fn clCreateSubDevices(parent: cl_device_id, how: *const cl_device_partition_property, room: cl_uint, parts: *mut cl_device_id, count_output: *mut cl_uint) -> cl_int {
        partition(route, parent, room, parts, count_output, |count_output| next(parent, how, room, parts, count_output))
    }

    fn clCreateSubDevicesEXT(parent: cl_device_id, how: *const cl_device_partition_property_ext, room: cl_uint, parts: *mut cl_device_id, count_output: *mut cl_uint) -> cl_int {
        partition(route, parent, room, parts, count_output, |count_output| next(parent, how, room, parts, count_output))
    }
}

/// # Safety
/// The arguments are the program's own to a call that makes sub-devices.
unsafe fn partition(
    route: &'static Route,
    parent: cl_device_id,
    room: cl_uint,
    parts: *mut cl_device_id,
    count_output: *mut cl_uint,
    forward: impl FnOnce(*mut cl_uint) -> cl_int,
) -> cl_int {
    let mut own_count = 0;
    let count =
        if count_output.is_null() && !parts.is_null() { &raw mut own_count } else { count_output };
    let status = forward(count);
    if status == CL_SUCCESS && !parts.is_null() {
        // SAFETY: the runtime has written the count, and that many devices.
        note(|process| unsafe {
            crate::opencl::state(process).devices.partition(
                process,
                route,
                parent,
                array(parts, room.min(*count) as usize),
            )
        });
    }
    status
}
