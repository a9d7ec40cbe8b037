//! Puts our hooks into a driver's own dispatch table, which every object of that driver points to.
//!
//! The table has no stated length and is often in read-only memory. So its length is taken from the
//! platform's version, and its pages are made writable for a moment.

use std::ffi::{c_int, c_void};
use std::fs;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_platform_id;

use super::dispatch::{Dispatch, Position};
use super::hooks;
use super::query::{array, platform_version};

/// `CL_ICD2_TAG_KHR`, which is "OPENCL31", or "CL31" on 32 bits.
const ICD2_TAG: usize = 0x4F50_454E_434C_3331_u64 as usize;

/// Whether the driver follows `cl_khr_icd` 2. A loader that does too never calls through this table.
///
/// # Safety
/// `table` is a dispatch table.
pub unsafe fn is_icd2(table: *const cl_icd_dispatch) -> bool {
    // SAFETY: the tag is in place of the first entry.
    unsafe { table.cast::<usize>().read() == ICD2_TAG }
}

/// Returns whether the hooks are in place.
///
/// # Safety
/// `table` is the dispatch table of `platform`, and its driver stays loaded.
pub unsafe fn hook(table: *mut cl_icd_dispatch, platform: cl_platform_id) -> bool {
    // SAFETY: this entry is in every version of the table.
    let Some(version) = (unsafe { platform_version((*table).clGetPlatformInfo, platform) }) else {
        return false;
    };
    let bytes = table_bytes(version);
    let count = bytes / size_of::<usize>();
    // SAFETY: the length is the least that the version promises.
    let dispatch = unsafe { Dispatch::register(table, count, Position::Driver, hooks::table) };
    let Some(dispatch) = dispatch else { return false };
    // SAFETY: a table is an array of addresses, and ours is of the latest version.
    let hooks = unsafe { array((&raw const dispatch.hooks).cast::<usize>(), count) };
    // SAFETY: as above. Other threads may be calling through it, so it is written atomically.
    let entries = unsafe { array(table.cast::<AtomicUsize>(), count) };

    let Some(read_only) = read_only_pages(table.addr()..table.addr() + bytes) else { return false };
    let is_writable = read_only.iter().all(|pages| pages.protect(pages.access | libc::PROT_WRITE));
    if is_writable {
        for (entry, &hook) in entries.iter().zip(hooks) {
            if hook != 0 {
                entry.store(hook, Release);
            }
        }
    }
    for pages in &read_only {
        pages.protect(pages.access);
    }
    is_writable
}

/// A table is only certain to hold what its version of OpenCL has.
fn table_bytes(version: (u32, u32)) -> usize {
    match version {
        (0, _) | (1, 0) => offset_of!(cl_icd_dispatch, clCreateFromGLBuffer),
        (1, 1) => offset_of!(cl_icd_dispatch, clCreateSubDevicesEXT),
        (1, _) => offset_of!(cl_icd_dispatch, clCreateFromGLTexture),
        (2, 0) => offset_of!(cl_icd_dispatch, clGetKernelSubGroupInfoKHR),
        (2, 1) => offset_of!(cl_icd_dispatch, clSetProgramReleaseCallback),
        (2, _) => offset_of!(cl_icd_dispatch, clCreateBufferWithProperties),
        _ => offset_of!(cl_icd_dispatch, clSetContextDestructorCallback),
    }
}

struct Pages {
    addresses: Range<usize>,
    /// The protection that they were found with.
    access: c_int,
}

impl Pages {
    fn protect(&self, access: c_int) -> bool {
        let start = self.addresses.start as *mut c_void;
        // SAFETY: callers keep every permission that the pages had.
        unsafe { libc::mprotect(start, self.addresses.len(), access) == 0 }
    }
}

/// The pages of `range` that cannot be written.
fn read_only_pages(range: Range<usize>) -> Option<Vec<Pages>> {
    // SAFETY: the call only reads a constant.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let first_page = range.start / page_size * page_size;
    let maps = fs::read("/proc/self/maps").ok()?;
    let mut read_only = Vec::new();
    for line in String::from_utf8_lossy(&maps).lines() {
        let (span, permissions) = line.split_once(' ')?;
        let (start, end) = span.split_once('-')?;
        let start = usize::from_str_radix(start, 16).ok()?.max(first_page);
        let end = usize::from_str_radix(end, 16).ok()?.min(range.end);
        if start < end && !permissions.starts_with("rw") {
            let execute = if permissions.starts_with("r-x") { libc::PROT_EXEC } else { 0 };
            read_only.push(Pages { addresses: start..end, access: libc::PROT_READ | execute });
        }
    }
    Some(read_only)
}
