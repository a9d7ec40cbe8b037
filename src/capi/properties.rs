//! Properties of kernels and programs: one call for the size, and one for the value.

use std::ffi::c_void;

use super::boundary::{Failure, Fallible, c_string, call, non_null};
use super::{gpuscope_kernel, gpuscope_program, gpuscope_status, handles};
use crate::Error;

/// A property of a kernel. One that is not known is `GPUSCOPE_STATUS_UNAVAILABLE`.
#[repr(u32)]
pub enum gpuscope_kernel_property {
    /// `gpuscope_program *`: the very handle that made it. It is lent: do not release it again.
    Program = 1,
    /// `char[]`: its name, demangled.
    Name = 2,
    /// `uint64_t`: vector registers for each work-item.
    Vgprs = 3,
    /// `uint64_t`: scalar registers for each wave.
    Sgprs = 4,
    /// `uint64_t`: local (shared) memory for each work-group.
    LocalBytes = 5,
    /// `uint64_t`: private (scratch) memory for each work-item.
    ScratchBytes = 6,
    /// `uint64_t`: the size of its arguments.
    KernargBytes = 7,
    /// `uint64_t`: the work-items that run in lock step.
    SimdWidth = 8,
}

/// A property of a program. One that is not known is `GPUSCOPE_STATUS_UNAVAILABLE`.
#[repr(u32)]
pub enum gpuscope_program_property {
    /// `char[]`: its name.
    Name = 101,
    /// `char[]`: the hash of its source or binary.
    Hash = 102,
    /// `char[]`: the options that it was built with.
    BuildOptions = 103,
    /// `char[]`: the architecture that it was built for.
    Target = 104,
    /// `uint64_t`: how long the build took.
    BuildNs = 105,
    /// `char[]`: each kernel's symbol in its code, each with its NUL, and then one more NUL.
    Symbols = 106,
}

/// The bytes of a property, or `None` if it is not known.
type Value = Option<Vec<u8>>;

fn number(value: Option<impl Into<u64>>) -> Value {
    value.map(|value| value.into().to_ne_bytes().into())
}

fn text(value: Option<&String>) -> Value {
    value.map(|value| c_string(value).into_bytes_with_nul())
}

fn unknown(property: u32, of: &str) -> Failure {
    Failure::new(
        gpuscope_status::UnknownProperty,
        format_args!("{property} is no property of a {of}"),
    )
}

fn of_kernel(
    gpuscope_kernel { kernel, program }: &gpuscope_kernel,
    property: u32,
) -> Fallible<Value> {
    use gpuscope_kernel_property::*;
    let (info, is) = (kernel.info(), |known: gpuscope_kernel_property| known as u32 == property);
    Ok(match () {
        _ if is(Program) => Some(program.handle().addr().to_ne_bytes().into()),
        _ if is(Name) => text(Some(&info.name)),
        _ if is(Vgprs) => number(info.vgprs),
        _ if is(Sgprs) => number(info.sgprs),
        _ if is(LocalBytes) => number(info.local_bytes),
        _ if is(ScratchBytes) => number(info.scratch_bytes),
        _ if is(KernargBytes) => number(info.kernarg_bytes),
        _ if is(SimdWidth) => number(info.simd_width),
        _ => return Err(unknown(property, "kernel")),
    })
}

fn of_program(gpuscope_program(program): &gpuscope_program, property: u32) -> Fallible<Value> {
    use gpuscope_program_property::*;
    let (info, is) = (program.info(), |known: gpuscope_program_property| known as u32 == property);
    Ok(match () {
        _ if is(Name) => text(Some(&info.name)),
        _ if is(Hash) => text(info.hash.as_ref()),
        _ if is(BuildOptions) => text(info.build_options.as_ref()),
        _ if is(Target) => text(info.target.as_ref()),
        _ if is(BuildNs) => number(info.build_ns),
        _ if is(Symbols) => program.symbols().map(|kernels| {
            kernels.iter().filter_map(|it| text(it.symbol.as_ref())).flatten().chain([0]).collect()
        }),
        _ => return Err(unknown(property, "program")),
    })
}

fn known(value: Value) -> Fallible<Vec<u8>> {
    Ok(value.ok_or_else(|| Error::unavailable("the value of this property is not known"))?)
}

/// # Safety
/// `size` is null or valid for a write.
unsafe fn write_size(value: Value, size: *mut usize) -> Fallible {
    let (size, value) = (non_null(size, "the output")?, known(value)?);
    // SAFETY: the caller's promise.
    unsafe { size.write(value.len()) };
    Ok(())
}

/// # Safety
/// `buffer` is null or valid for `size` bytes.
unsafe fn write_value(value: Value, size: usize, buffer: *mut c_void) -> Fallible {
    if size == 0 {
        return Err(Failure::new(gpuscope_status::InvalidSize, format_args!("the size is zero")));
    }
    let (buffer, value) = (non_null(buffer, "the output")?, known(value)?);
    if size < value.len() {
        let message =
            format_args!("the value takes {} bytes, and the buffer has {size}", value.len());
        return Err(Failure::new(gpuscope_status::InvalidSize, message));
    }
    // SAFETY: the caller's promise, and the value fits.
    unsafe { buffer.cast::<u8>().copy_from(value.as_ptr(), value.len()) };
    Ok(())
}

/// The bytes that a `gpuscope_kernel_property` takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_kernel_get_info_size(
    kernel: *const gpuscope_kernel,
    property: u32,
    size: *mut usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { write_size(of_kernel(handles::get(kernel)?, property)?, size) })
}

/// Writes a `gpuscope_kernel_property` to `value`, which has room for `size` bytes.
///
/// The checks come in this order: a null handle, an invalid kernel, an unknown property, a size of
/// zero, a null output, a size that is too small. After any failure `value` is untouched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_kernel_get_info(
    kernel: *const gpuscope_kernel,
    property: u32,
    size: usize,
    value: *mut c_void,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { write_value(of_kernel(handles::get(kernel)?, property)?, size, value) })
}

/// The bytes that a `gpuscope_program_property` takes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_program_get_info_size(
    program: *const gpuscope_program,
    property: u32,
    size: *mut usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { write_size(of_program(handles::get(program)?, property)?, size) })
}

/// Writes a `gpuscope_program_property`, as `gpuscope_kernel_get_info` does a kernel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_program_get_info(
    program: *const gpuscope_program,
    property: u32,
    size: usize,
    value: *mut c_void,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { write_value(of_program(handles::get(program)?, property)?, size, value) })
}
