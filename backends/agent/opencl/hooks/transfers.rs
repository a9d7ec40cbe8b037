//! The hooks of the enqueues that move memory.

use std::ffi::c_void;

use opencl_sys::*;

use super::macros::{hooks, transfers};
use super::types::{Pointer, Sizes};
use crate::opencl::memory::{image_bytes, mapped, migrated_bytes, object_bytes, unmapped, volume};
use crate::opencl::query::array;

transfers! { hooks dispatch process;
    clEnqueueReadBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, host: Pointer)
        => CL_COMMAND_READ_BUFFER, blocking, size as u64;
    clEnqueueWriteBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, host: *const c_void)
        => CL_COMMAND_WRITE_BUFFER, blocking, size as u64;
    clEnqueueCopyBuffer(from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize)
        => CL_COMMAND_COPY_BUFFER, CL_FALSE, size as u64;
    clEnqueueFillBuffer(buffer: cl_mem, pattern: *const c_void, pattern_size: usize, offset: usize, size: usize)
        => CL_COMMAND_FILL_BUFFER, CL_FALSE, size as u64;
    clEnqueueReadBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, region: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer)
        => CL_COMMAND_READ_BUFFER_RECT, blocking, volume(region);
    clEnqueueWriteBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, region: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: *const c_void)
        => CL_COMMAND_WRITE_BUFFER_RECT, blocking, volume(region);
    clEnqueueCopyBufferRect(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, region: Sizes,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        => CL_COMMAND_COPY_BUFFER_RECT, CL_FALSE, volume(region);
    clEnqueueReadImage(image: cl_mem, blocking: cl_bool, origin: Sizes, region: Sizes, row: usize, slice: usize, host: Pointer)
        => CL_COMMAND_READ_IMAGE, blocking, image_bytes(dispatch, image, region);
    clEnqueueWriteImage(image: cl_mem, blocking: cl_bool, origin: Sizes, region: Sizes, row: usize, slice: usize, host: *const c_void)
        => CL_COMMAND_WRITE_IMAGE, blocking, image_bytes(dispatch, image, region);
    clEnqueueCopyImage(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, region: Sizes)
        => CL_COMMAND_COPY_IMAGE, CL_FALSE, image_bytes(dispatch, from, region);
    clEnqueueFillImage(image: cl_mem, colour: *const c_void, origin: Sizes, region: Sizes)
        => CL_COMMAND_FILL_IMAGE, CL_FALSE, image_bytes(dispatch, image, region);
    clEnqueueCopyImageToBuffer(image: cl_mem, buffer: cl_mem, origin: Sizes, region: Sizes, offset: usize)
        => CL_COMMAND_COPY_IMAGE_TO_BUFFER, CL_FALSE, image_bytes(dispatch, image, region);
    clEnqueueCopyBufferToImage(buffer: cl_mem, image: cl_mem, offset: usize, origin: Sizes, region: Sizes)
        => CL_COMMAND_COPY_BUFFER_TO_IMAGE, CL_FALSE, image_bytes(dispatch, image, region);
    clEnqueueUnmapMemObject(object: cl_mem, pointer: Pointer)
        => CL_COMMAND_UNMAP_MEM_OBJECT, CL_FALSE, unmapped(process, pointer);
    clEnqueueMigrateMemObjects(count: cl_uint, objects: *const cl_mem, flags: cl_mem_migration_flags)
        => CL_COMMAND_MIGRATE_MEM_OBJECTS, CL_FALSE, array(objects, count as usize).iter().map(|&object| object_bytes(dispatch, object)).sum();
    clEnqueueSVMMemcpy(blocking: cl_bool, to: Pointer, from: *const c_void, size: usize)
        => CL_COMMAND_SVM_MEMCPY, blocking, size as u64;
    clEnqueueSVMMemFill(pointer: Pointer, pattern: *const c_void, pattern_size: usize, size: usize)
        => CL_COMMAND_SVM_MEMFILL, CL_FALSE, size as u64;
    clEnqueueSVMMap(blocking: cl_bool, flags: cl_map_flags, pointer: Pointer, size: usize)
        => CL_COMMAND_SVM_MAP, blocking, mapped(process, pointer, size as u64);
    clEnqueueSVMUnmap(pointer: Pointer)
        => CL_COMMAND_SVM_UNMAP, CL_FALSE, unmapped(process, pointer);
    clEnqueueSVMMigrateMem(count: cl_uint, pointers: *mut *const c_void, sizes: Sizes, flags: cl_mem_migration_flags)
        => CL_COMMAND_SVM_MIGRATE_MEM, CL_FALSE, migrated_bytes(process, array(pointers, count as usize), array(sizes, count as usize));
    clEnqueueNativeKernel(function: Option<unsafe extern "C" fn(Pointer)>, arguments: Pointer, size: usize,
        count: cl_uint, objects: *const cl_mem, places: *mut *const c_void)
        => CL_COMMAND_NATIVE_KERNEL, CL_FALSE, 0;
}
