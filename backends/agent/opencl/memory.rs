//! Allocations, and the sizes that transfers do not state.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use foldhash::HashMap;
use opencl_sys::*;

use super::route::{Handle, Route, array, info};
use crate::opencl::messages::ClMemory;
use crate::opencl::{note, shielded};
use crate::os::{self, lock};
use crate::process::Process;

/// The size of each live mapping, which its unmap moves too. One address can be mapped many times.
#[derive(Default)]
pub struct Mappings(Mutex<HashMap<Handle, Vec<u64>>>);

impl Mappings {
    pub fn mapped(&self, pointer: *mut c_void, bytes: u64) -> u64 {
        lock(&self.0).entry(pointer.addr()).or_default().push(bytes);
        bytes
    }

    pub fn unmapped(&self, pointer: *mut c_void) -> u64 {
        let mut mappings = lock(&self.0);
        let Entry::Occupied(mut sizes) = mappings.entry(pointer.addr()) else { return 0 };
        let bytes = sizes.get_mut().pop();
        if sizes.get().is_empty() {
            sizes.remove();
        }
        bytes.unwrap_or(0)
    }
}

/// The size of each live allocation of shared virtual memory, by its start.
#[derive(Default)]
pub struct Allocations(Mutex<BTreeMap<usize, usize>>);

impl Allocations {
    /// The sum of `sizes`. One that is zero or absent means all of its pointer's allocation.
    pub fn bytes_of(&self, pointers: &[*const c_void], sizes: &[usize]) -> u64 {
        let allocations = lock(&self.0);
        let whole = |address: usize| {
            let (&start, &size) = allocations.range(..=address).next_back()?;
            (address - start < size).then_some(size)
        };
        let size = |(index, pointer): (usize, &*const c_void)| {
            sizes.get(index).copied().filter(|&size| size != 0).or_else(|| whole(pointer.addr()))
        };
        pointers.iter().enumerate().filter_map(size).map(|size| size as u64).sum()
    }
}

/// Records a new buffer or image, and returns it.
///
/// # Safety
/// `object` is null or valid.
pub unsafe fn object_created(route: &Route, object: cl_mem) -> cl_mem {
    unsafe extern "C" fn destroyed(object: cl_mem, _: *mut c_void) {
        released(object);
    }

    shielded(|process| {
        if object.is_null() || !process.is_recording() {
            return None;
        }
        // SAFETY: the caller vouches for the object, and the agent is never unloaded.
        unsafe {
            send(process, object, Some(object_bytes(route, object)));
            // The last release is not always the program's: a command can hold the object too.
            Some(route.next.clSetMemObjectDestructorCallback?(
                object,
                Some(destroyed),
                ptr::null_mut(),
            ))
        }
    });
    object
}

/// Records new shared virtual memory, and returns it.
pub fn allocated(pointer: *mut c_void, bytes: usize) -> *mut c_void {
    shielded(|process| {
        (!pointer.is_null()).then_some(())?;
        lock(&crate::opencl::state(process).allocations.0).insert(pointer.addr(), bytes);
        process.is_recording().then(|| send(process, pointer, Some(bytes as u64)))
    });
    pointer
}

pub fn freed(pointer: *mut c_void) {
    shielded(|process| lock(&crate::opencl::state(process).allocations.0).remove(&pointer.addr()));
    released(pointer);
}

/// It is sent even during a pause, so that what was recorded as allocated does not seem to leak.
fn released(handle: *mut c_void) {
    note(|process| send(process, handle, None));
}

fn send(process: &'static Process, handle: *mut c_void, bytes: Option<u64>) {
    process.send(&ClMemory { handle: handle.addr() as u64, bytes, host_ns: os::now_ns() });
}

/// # Safety
/// `object` is valid.
pub unsafe fn object_bytes(route: &Route, object: cl_mem) -> u64 {
    // SAFETY: the caller vouches for the object.
    unsafe { info::<usize>(route.next.clGetMemObjectInfo, object, CL_MEM_SIZE) }.unwrap_or(0) as u64
}

/// # Safety
/// `region` is null or points to three sizes.
pub unsafe fn volume(region: *const usize) -> u64 {
    // SAFETY: the caller vouches for the region.
    unsafe { array(region, 3) }.iter().fold(1, |volume, &side| volume.saturating_mul(side as u64))
}

/// # Safety
/// `image` is valid, and `region` is null or points to three sizes.
pub unsafe fn image_bytes(route: &Route, image: cl_mem, region: *const usize) -> u64 {
    // SAFETY: the caller vouches for both.
    unsafe {
        volume(region).saturating_mul(
            info::<usize>(route.next.clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE).unwrap_or(0)
                as u64,
        )
    }
}
