//! Allocations. HIP's own, such as its buffers for kernel arguments, are among them.

use crate::hsa::abi::*;
use crate::hsa::messages::{HsaAllocate, HsaFree};
use crate::hsa::table::LiveTables;
use crate::hsa::tracer::with_tracer;
use crate::os::{self, lock};

pub fn install(tables: &mut LiveTables<'_>) {
    tables.replace(ALLOCATE, allocate);
    tables.replace(FREE, free);
    tables.replace(ALLOCATE_IN_POOL, allocate_in_pool);
    tables.replace(FREE_IN_POOL, free_in_pool);
    tables.replace(CREATE_MEMORY_HANDLE, create_handle);
    tables.replace(RELEASE_MEMORY_HANDLE, release_handle);
}

unsafe extern "C" fn allocate(region: Handle, bytes: usize, address: *mut u64) -> Status {
    unsafe { allocated(ALLOCATE.original()(region, bytes, address), region, bytes, address) }
}

unsafe extern "C" fn allocate_in_pool(
    pool: Handle,
    bytes: usize,
    flags: u32,
    address: *mut u64,
) -> Status {
    let status = unsafe { ALLOCATE_IN_POOL.original()(pool, bytes, flags, address) };
    unsafe { allocated(status, pool, bytes, address) }
}

unsafe extern "C" fn create_handle(
    pool: Handle,
    bytes: usize,
    kind: u32,
    flags: u64,
    handle: *mut Handle,
) -> Status {
    let status = unsafe { CREATE_MEMORY_HANDLE.original()(pool, bytes, kind, flags, handle) };
    unsafe { allocated(status, pool, bytes, handle) }
}

unsafe extern "C" fn free(address: u64) -> Status {
    report_free(address);
    unsafe { FREE.original()(address) }
}

unsafe extern "C" fn free_in_pool(address: u64) -> Status {
    report_free(address);
    unsafe { FREE_IN_POOL.original()(address) }
}

unsafe extern "C" fn release_handle(handle: Handle) -> Status {
    report_free(handle);
    unsafe { RELEASE_MEMORY_HANDLE.original()(handle) }
}

unsafe fn allocated(status: Status, pool: Handle, bytes: usize, handle: *const u64) -> Status {
    with_tracer(|tracer| {
        if status != SUCCESS || tracer.is_called_by_opencl() {
            return;
        }
        lock(&tracer.channel).stream.send(&HsaAllocate {
            // SAFETY: the runtime has just written it.
            handle: unsafe { *handle },
            device: tracer.context.gpus.owner_of_pool(pool),
            bytes: bytes as u64,
            host_ns: os::now_ns(),
        });
    });
    status
}

/// It comes before the call, after which another thread can be given the same address.
fn report_free(handle: u64) {
    with_tracer(|it| lock(&it.channel).stream.send(&HsaFree { handle, host_ns: os::now_ns() }));
}
