//! Structs that cross with their size, so that a program and the library can be of two releases.
//!
//! The header's inline functions pass `sizeof` of each struct as the caller compiled it. A struct
//! grows only at its end, by fields of 8 bytes that mean "not set" when they are zero. Such fields
//! neither lie in padding, which can hold anything, nor add any.

use std::mem::MaybeUninit;

use super::boundary::{Failure, Fallible, call, non_null};
use super::*;

/// No struct will ever be this long, so such a size is a mistake.
const MAX_BYTES: usize = 4096;

/// A struct that can grow.
///
/// # Safety
/// Zero is a valid value of each of its fields.
pub(super) unsafe trait Growable {
    const NAME: &str;
}

macro_rules! growable {
    ($($name:ident),*) => {$(
        // SAFETY: it holds numbers, flags, raw pointers, optional functions and enums from zero.
        unsafe impl Growable for $name {
            const NAME: &str = stringify!($name);
        }
    )*};
}

growable!(
    gpuscope_clock_sample,
    gpuscope_copy_plan,
    gpuscope_details,
    gpuscope_device_info,
    gpuscope_edge,
    gpuscope_grid,
    gpuscope_kernel_resources,
    gpuscope_open_options,
    gpuscope_program_info,
    gpuscope_run,
    gpuscope_session_options
);

/// A size that ended within a field would leave half a pointer.
fn check_size<T: Growable>(size: usize) -> Fallible {
    if (1..=MAX_BYTES).contains(&size) && size.is_multiple_of(align_of::<T>()) {
        return Ok(());
    }
    let message = format_args!("{size} bytes is not a size of {}", T::NAME);
    Err(Failure::new(gpuscope_status::InvalidSize, message))
}

/// Copies the caller's struct. A shorter one is filled with zeros. A longer one is refused if it
/// sets a field that this library does not have.
///
/// # Safety
/// `pointer` is null, or valid for `size` bytes.
pub(super) unsafe fn read_optional<T: Growable>(
    pointer: *const T,
    size: usize,
) -> Fallible<Option<T>> {
    if pointer.is_null() {
        return Ok(None);
    }
    check_size::<T>(size)?;
    let bytes = pointer.cast::<u8>();
    // SAFETY: each offset is below `size`.
    if let Some(offset) = (size_of::<T>()..size).find(|&at| unsafe { bytes.add(at).read() } != 0) {
        let message =
            format!("byte {offset} of a {} is set, and is unknown to this library", T::NAME);
        return Err(crate::Error::unimplemented(message).with_remedy("update libgpuscope").into());
    }
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: both sides hold the bytes that are copied, and zeros are valid for the rest.
    unsafe {
        bytes.copy_to_nonoverlapping(copy.as_mut_ptr().cast(), size.min(size_of::<T>()));
        Ok(Some(copy.assume_init()))
    }
}

/// Like [`read_optional`], where null is an error that names `what`.
///
/// # Safety
/// As [`read_optional`].
pub(super) unsafe fn read<T: Growable>(pointer: *const T, size: usize, what: &str) -> Fallible<T> {
    // SAFETY: the caller's promise.
    unsafe { read_optional(pointer, size) }?.ok_or_else(|| boundary::null(what))
}

/// Runs the body of a C function whose output is a struct. It writes as much as the caller's struct
/// holds, and zeros for the fields that this library does not have.
///
/// # Safety
/// `output` is null, or valid for a write of `size` bytes.
pub(super) unsafe fn answer<T: Growable>(
    output: *mut T,
    size: usize,
    body: impl FnOnce() -> Fallible<T>,
) -> gpuscope_status {
    call(|| {
        let output = non_null(output, "the output")?.cast::<u8>();
        check_size::<T>(size)?;
        let value = body()?;
        // SAFETY: the caller's promise, and `value` holds the bytes that are copied.
        unsafe {
            output.write_bytes(0, size);
            output.copy_from_nonoverlapping((&raw const value).cast(), size.min(size_of::<T>()));
        }
        Ok(())
    })
}
