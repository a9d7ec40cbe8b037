//! Short names for the types that many hooks take, and what a hook returns when it cannot go on.

use std::ffi::c_void;
use std::ptr;

use opencl_sys::{CL_INVALID_OPERATION, cl_event, cl_int};

pub type Pointer = *mut c_void;
pub type Sizes = *const usize;
pub type Events = *const cl_event;
pub type Status = *mut cl_int;

/// What a hook returns in the impossible case that no function lies behind it.
pub trait Failure {
    const VALUE: Self;
}

impl Failure for cl_int {
    const VALUE: Self = CL_INVALID_OPERATION;
}

impl Failure for Pointer {
    const VALUE: Self = ptr::null_mut();
}

impl Failure for () {
    const VALUE: Self = ();
}
