//! The enqueues of `cl_intel_unified_shared_memory`.

use std::ffi::c_void;

use opencl_sys::*;

use super::targets::extension_hooks;
use crate::opencl::hooks::macros::transfers;
use crate::opencl::hooks::types::Pointer;

transfers! { extension_hooks dispatch process;
    clEnqueueMemcpyINTEL(blocking: cl_bool, to: Pointer, from: *const c_void, size: usize)
        => CL_COMMAND_MEMCPY_INTEL, blocking, size as u64;
    clEnqueueMemFillINTEL(pointer: Pointer, pattern: *const c_void, pattern_size: usize, size: usize)
        => CL_COMMAND_MEMFILL_INTEL, CL_FALSE, size as u64;
    clEnqueueMemsetINTEL(pointer: Pointer, value: cl_int, size: usize)
        => CL_COMMAND_MEMFILL_INTEL, CL_FALSE, size as u64;
    clEnqueueMigrateMemINTEL(pointer: *const c_void, size: usize, flags: cl_mem_migration_flags)
        => CL_COMMAND_MIGRATEMEM_INTEL, CL_FALSE, size as u64;
    clEnqueueMemAdviseINTEL(pointer: *const c_void, size: usize, advice: cl_mem_advice_intel)
        => CL_COMMAND_MEMADVISE_INTEL, CL_FALSE, 0;
}
