//! The hooks that allocate and free memory.

use opencl_sys::*;

use super::macros::hooks;
use super::types::{Events, Pointer, Status};
use crate::opencl::dispatch::Dispatch;
use crate::opencl::enqueue::{Call, Size, trace};
use crate::opencl::memory;
use crate::opencl::query::array;

type FreeSvm = Option<unsafe extern "C" fn(cl_command_queue, cl_uint, *mut Pointer, Pointer)>;

hooks! { dispatch next forward;
    fn clCreateBuffer(context: cl_context, flags: cl_mem_flags, size: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(dispatch, forward())
    }

    fn clCreateBufferWithProperties(context: cl_context, list: *const cl_mem_properties, flags: cl_mem_flags, size: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(dispatch, forward())
    }

    fn clCreateImage(context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc, host: Pointer, status: Status) -> cl_mem {
        image_created(dispatch, forward(), shape)
    }

    fn clCreateImageWithProperties(context: cl_context, list: *const cl_mem_properties, flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc, host: Pointer, status: Status) -> cl_mem {
        image_created(dispatch, forward(), shape)
    }

    fn clCreateImage2D(context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, row: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(dispatch, forward())
    }

    fn clCreateImage3D(context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, depth: usize, row: usize, slice: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(dispatch, forward())
    }

    fn clSVMAlloc(context: cl_context, flags: cl_svm_mem_flags, size: usize, alignment: cl_uint) -> Pointer {
        memory::allocated(forward(), size)
    }

    fn clSVMFree(context: cl_context, pointer: Pointer) -> () {
        memory::freed(pointer);
        forward()
    }

    fn clEnqueueSVMFree(queue: cl_command_queue, count: cl_uint, pointers: *mut Pointer, free: FreeSvm, data: Pointer, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let forward = |event| next(queue, count, pointers, free, data, waits, wait_list, event);
        let status = trace(dispatch, Call::new(queue, CL_COMMAND_SVM_FREE, event), forward, |_| Size::default());
        // The program's own function frees through `clSVMFree`, if at all.
        if status == CL_SUCCESS && free.is_none() {
            array(pointers, count as usize).iter().copied().for_each(memory::freed);
        }
        status
    }
}

/// An image that is a view of another object allocates nothing.
///
/// # Safety
/// `image` is null, or is valid and was made from `shape`.
unsafe fn image_created(dispatch: &Dispatch, image: cl_mem, shape: *const cl_image_desc) -> cl_mem {
    // SAFETY: the caller vouches for the shape of an image that was made.
    if image.is_null() || !unsafe { (*shape).buffer }.is_null() {
        return image;
    }
    // SAFETY: the caller vouches for the image.
    unsafe { memory::object_created(dispatch, image) }
}
