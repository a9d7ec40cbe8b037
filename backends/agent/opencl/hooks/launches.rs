//! The hooks that launch kernels.

use opencl_sys::*;

use super::macros::hooks;
use super::types::{Events, Sizes};
use crate::opencl::enqueue::{Call, Size, trace};

hooks! { dispatch next forward;
    fn clEnqueueNDRangeKernel(queue: cl_command_queue, kernel: cl_kernel, dimensions: cl_uint, offset: Sizes, global: Sizes, local: Sizes, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let call = Call { kernel, ..Call::new(queue, CL_COMMAND_NDRANGE_KERNEL, event) };
        let forward = |event| next(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
        let size = |_| Size { bytes: 0, global: extent(global, dimensions), local: extent(local, dimensions) };
        trace(dispatch, call, forward, size)
    }

    fn clEnqueueTask(queue: cl_command_queue, kernel: cl_kernel, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let call = Call { kernel, ..Call::new(queue, CL_COMMAND_TASK, event) };
        let forward = |event| next(queue, kernel, waits, wait_list, event);
        trace(dispatch, call, forward, |_| Size { bytes: 0, global: [1, 0, 0], local: [1, 0, 0] })
    }
}

/// # Safety
/// `sizes` is null or has `dimensions` values.
#[inline(always)]
unsafe fn extent(sizes: Sizes, dimensions: cl_uint) -> [u64; 3] {
    if sizes.is_null() {
        return [0; 3];
    }
    let size = |axis| {
        if axis >= dimensions {
            return 0;
        }
        // SAFETY: the caller vouches for the length.
        unsafe { sizes.add(axis as usize).read() as u64 }
    };
    [size(0), size(1), size(2)]
}
