//! Allocations, and the sizes that transfers do not state.

use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use foldhash::HashMap;
use opencl_sys::*;

use super::route::{Handle, Route, array, info};
use crate::os::{self, lock};
use crate::process::{Process, note, shielded};
use crate::shared::message::ClMemory;

/// The size of each live mapping, which its unmap moves too.
#[derive(Default)]
pub struct Mappings(Mutex<HashMap<Handle, u64>>);

impl Mappings {
    pub fn mapped(&self, pointer: *mut c_void, bytes: u64) -> u64 {
        lock(&self.0).insert(pointer.addr(), bytes);
        bytes
    }

    pub fn unmapped(&self, pointer: *mut c_void) -> u64 {
        lock(&self.0).remove(&pointer.addr()).unwrap_or(0)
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

pub fn allocated(pointer: *mut c_void, bytes: usize) -> *mut c_void {
    shielded(|process| {
        (!pointer.is_null() && process.is_recording())
            .then(|| send(process, pointer, Some(bytes as u64)))
    });
    pointer
}

/// It is sent even during a pause, so that what was recorded as allocated does not seem to leak.
pub fn released(handle: *mut c_void) {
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
