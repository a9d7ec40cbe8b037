//! The extensions' ways to make queues, programs and memory.

use std::ffi::c_void;

use opencl_sys::*;

use super::targets::extension_hooks;
use crate::opencl::hooks::programs;
use crate::opencl::hooks::types::{Pointer, Status};
use crate::opencl::{memory, properties};

type MemoryProperties = *const cl_mem_properties_intel;

extension_hooks! { dispatch next forward;
    fn clCreateCommandQueueWithPropertiesKHR(context: cl_context, device: cl_device_id, list: *const cl_queue_properties, status: Status) -> cl_command_queue {
        properties::create_queue_from_list(dispatch, list, |list| next(context, device, list, status))
    }

    fn clCreateProgramWithILKHR(context: cl_context, code: *const c_void, length: usize, status: Status) -> cl_program {
        programs::created_from_il(forward(), code, length)
    }

    fn clCreateBufferWithPropertiesINTEL(context: cl_context, list: MemoryProperties, flags: cl_mem_flags, size: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(dispatch, forward())
    }

    fn clHostMemAllocINTEL(context: cl_context, list: MemoryProperties, size: usize, alignment: cl_uint, status: Status) -> Pointer {
        memory::allocated(forward(), size)
    }

    fn clDeviceMemAllocINTEL(context: cl_context, device: cl_device_id, list: MemoryProperties, size: usize, alignment: cl_uint, status: Status) -> Pointer {
        memory::allocated(forward(), size)
    }

    fn clSharedMemAllocINTEL(context: cl_context, device: cl_device_id, list: MemoryProperties, size: usize, alignment: cl_uint, status: Status) -> Pointer {
        memory::allocated(forward(), size)
    }

    fn clMemFreeINTEL(context: cl_context, pointer: Pointer) -> cl_int {
        memory::freed(pointer);
        forward()
    }

    fn clMemBlockingFreeINTEL(context: cl_context, pointer: Pointer) -> cl_int {
        memory::freed(pointer);
        forward()
    }
}
