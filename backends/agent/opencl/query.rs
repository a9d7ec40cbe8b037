//! Asking and answering OpenCL's `clGet*Info` calls, and reading the program's arguments.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use opencl_sys::{CL_INVALID_VALUE, CL_PLATFORM_VERSION, CL_SUCCESS, cl_int, cl_uint};

use crate::os::escaped;

/// An OpenCL object's address. The agent never follows it.
pub type Handle = usize;

/// Any of the `clGet*Info` calls that take one object.
pub type InfoCall =
    Option<unsafe extern "C" fn(*mut c_void, cl_uint, usize, *mut c_void, *mut usize) -> cl_int>;

/// One answer of a fixed size.
///
/// # Safety
/// `object` is what `call` takes, and `T` is plain data of the type of `name`.
#[inline(always)]
pub unsafe fn info<T>(call: InfoCall, object: *mut c_void, name: cl_uint) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let output = value.as_mut_ptr().cast();
    // SAFETY: the caller vouches for the object, and `output` has the size that is passed.
    if unsafe { call?(object, name, size_of::<T>(), output, ptr::null_mut()) } != CL_SUCCESS {
        return None;
    }
    // SAFETY: plain data is valid as zeros, and as whatever the runtime wrote.
    Some(unsafe { value.assume_init() })
}

/// One answer that is a string, without its terminator.
///
/// # Safety
/// `object` is what `call` takes.
pub unsafe fn info_bytes(call: InfoCall, object: *mut c_void, name: cl_uint) -> Option<Vec<u8>> {
    let call = call?;
    let mut size = 0;
    // SAFETY: the caller vouches for the object.
    if unsafe { call(object, name, 0, ptr::null_mut(), &mut size) } != CL_SUCCESS {
        return None;
    }
    let mut bytes = vec![0u8; size];
    // SAFETY: as above, and the buffer has the size that is passed.
    if unsafe { call(object, name, size, bytes.as_mut_ptr().cast(), ptr::null_mut()) } != CL_SUCCESS
    {
        return None;
    }
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(size));
    Some(bytes)
}

/// Like [`info_bytes`], as text.
///
/// # Safety
/// `object` is what `call` takes.
pub unsafe fn info_text(call: InfoCall, object: *mut c_void, name: cl_uint) -> Option<String> {
    // SAFETY: the caller vouches for the object.
    let bytes = unsafe { info_bytes(call, object, name) }?;
    Some(escaped(&bytes))
}

/// The version in a platform's `OpenCL 2.1 ...`.
///
/// # Safety
/// `platform` is valid.
pub unsafe fn platform_version(call: InfoCall, platform: *mut c_void) -> Option<(u32, u32)> {
    // SAFETY: the caller vouches for the platform.
    let version = unsafe { info_text(call, platform, CL_PLATFORM_VERSION) }?;
    let (major, minor) = version.split(' ').nth(1)?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// An array that the program passed. A null one is empty.
///
/// # Safety
/// `start` is null or points to `count` values.
#[inline(always)]
pub unsafe fn array<'a, T>(start: *const T, count: usize) -> &'a [T] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for the length.
    unsafe { std::slice::from_raw_parts(start, count) }
}

/// A string that the program passed. A null one is empty.
///
/// # Safety
/// `start` is null or a C string.
pub unsafe fn c_string<'a>(start: *const c_char) -> &'a [u8] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for the string.
    unsafe { CStr::from_ptr(start) }.to_bytes()
}

/// Where the caller of a `clGet*Info` wants its answer.
#[derive(Clone, Copy)]
pub struct Reply {
    pub size: usize,
    pub value: *mut c_void,
    pub size_output: *mut usize,
}

impl Reply {
    /// # Safety
    /// The pointers are null or valid, `value` for `size` bytes.
    pub unsafe fn write<T>(self, answer: &[T]) -> cl_int {
        let length = size_of_val(answer);
        if !self.value.is_null() {
            if self.size < length {
                return CL_INVALID_VALUE;
            }
            // SAFETY: the caller vouches for the pointer, and the size has been checked.
            unsafe { self.value.copy_from_nonoverlapping(answer.as_ptr().cast(), length) };
        }
        if !self.size_output.is_null() {
            // SAFETY: the caller vouches for the pointer.
            unsafe { self.size_output.write(length) };
        }
        CL_SUCCESS
    }
}
