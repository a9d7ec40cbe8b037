//! Allocations, and the sizes that transfers do not state.
//!
//! An unmap and a migration name only a pointer, so the size of each live mapping and of each
//! allocation of shared virtual memory is kept. A buffer's own size can be asked of the runtime.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use foldhash::HashMap;
use opencl_sys::*;

use super::dispatch::Dispatch;
use super::messages::ClMemory;
use super::query::{Handle, array, info};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

static SIZES: PerProcess<Sizes> = PerProcess::new();

#[derive(Default)]
struct Sizes {
    /// One address can be mapped many times.
    mappings: Mutex<HashMap<Handle, Vec<u64>>>,
    /// Of shared virtual memory, by their starts.
    allocations: Mutex<BTreeMap<usize, usize>>,
}

impl ApiState for Sizes {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self::default()
    }
}

/// Remembers a mapping's bytes, and returns them.
pub fn mapped(process: &'static Process, pointer: *mut c_void, bytes: u64) -> u64 {
    lock(&SIZES.get(process).mappings).entry(pointer.addr()).or_default().push(bytes);
    bytes
}

/// Forgets a mapping, and returns its bytes.
pub fn unmapped(process: &'static Process, pointer: *mut c_void) -> u64 {
    let mut mappings = lock(&SIZES.get(process).mappings);
    let Some(sizes) = mappings.get_mut(&pointer.addr()) else { return 0 };
    let bytes = sizes.pop().unwrap_or(0);
    if sizes.is_empty() {
        mappings.remove(&pointer.addr());
    }
    bytes
}

/// The sum of `sizes`. One that is zero or absent means all of its pointer's allocation.
pub fn migrated_bytes(
    process: &'static Process,
    pointers: &[*const c_void],
    sizes: &[usize],
) -> u64 {
    let allocations = lock(&SIZES.get(process).allocations);
    let mut total = 0;
    for (index, pointer) in pointers.iter().enumerate() {
        let stated = sizes.get(index).copied().unwrap_or(0);
        if stated != 0 {
            total += stated as u64;
        } else if let Some((&start, &size)) = allocations.range(..=pointer.addr()).next_back()
            && pointer.addr() - start < size
        {
            total += size as u64;
        }
    }
    total
}

/// Records a new buffer or image, and returns it.
///
/// # Safety
/// `object` is null or valid.
pub unsafe fn object_created(dispatch: &Dispatch, object: cl_mem) -> cl_mem {
    with_process(|process| {
        if object.is_null() || !process.is_recording() {
            return;
        }
        // SAFETY: the caller vouches for the object.
        send_allocation(process, object, unsafe { object_bytes(dispatch, object) });
        // The last release is not always the program's: a command can hold the object too.
        if let Some(set_callback) = dispatch.next.clSetMemObjectDestructorCallback {
            // SAFETY: as above, and the agent is never unloaded.
            unsafe { set_callback(object, Some(object_destroyed), ptr::null_mut()) };
        }
    });
    object
}

unsafe extern "C" fn object_destroyed(object: cl_mem, _: *mut c_void) {
    with_process(|process| send_release(process, object));
}

/// Records new shared virtual memory, and returns it.
pub fn allocated(pointer: *mut c_void, bytes: usize) -> *mut c_void {
    if pointer.is_null() {
        return pointer;
    }
    with_process(|process| {
        lock(&SIZES.get(process).allocations).insert(pointer.addr(), bytes);
        if process.is_recording() {
            send_allocation(process, pointer, bytes as u64);
        }
    });
    pointer
}

pub fn freed(pointer: *mut c_void) {
    with_process(|process| {
        lock(&SIZES.get(process).allocations).remove(&pointer.addr());
        send_release(process, pointer);
    });
}

fn send_allocation(process: &Process, handle: *mut c_void, bytes: u64) {
    let handle = handle.addr() as u64;
    process.send(&ClMemory { handle, bytes: Some(bytes), host_ns: os::now_ns() });
}

/// It is sent even during a pause, so that what was recorded as allocated does not seem to leak.
fn send_release(process: &Process, handle: *mut c_void) {
    process.send(&ClMemory { handle: handle.addr() as u64, bytes: None, host_ns: os::now_ns() });
}

/// # Safety
/// `object` is valid.
pub unsafe fn object_bytes(dispatch: &Dispatch, object: cl_mem) -> u64 {
    // SAFETY: the caller vouches for the object.
    let bytes = unsafe { info::<usize>(dispatch.next.clGetMemObjectInfo, object, CL_MEM_SIZE) };
    bytes.unwrap_or(0) as u64
}

/// # Safety
/// `region` is null or points to three sizes.
pub unsafe fn volume(region: *const usize) -> u64 {
    // SAFETY: the caller vouches for the region.
    let sides = unsafe { array(region, 3) };
    sides.iter().fold(1, |volume, &side| volume.saturating_mul(side as u64))
}

/// # Safety
/// `image` is valid, and `region` is null or points to three sizes.
pub unsafe fn image_bytes(dispatch: &Dispatch, image: cl_mem, region: *const usize) -> u64 {
    // SAFETY: the caller vouches for the image.
    let pixel =
        unsafe { info::<usize>(dispatch.next.clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE) };
    // SAFETY: the caller vouches for the region.
    unsafe { volume(region) }.saturating_mul(pixel.unwrap_or(0) as u64)
}
