//! The hooks that make and build programs and kernels.
//!
//! Every way to make a program is hooked, because each replaces what was known of its address. A
//! build's callback can launch kernels before the call returns, so such a build is stored first.

use std::ffi::{c_char, c_void};

use opencl_sys::*;

use super::macros::hooks;
use super::types::{Pointer, Sizes, Status};
use crate::opencl::dispatch::Dispatch;
use crate::opencl::kernels;
use crate::opencl::programs::{self, ANY_DEVICE, Build, ByDevice, Header, Recipe};
use crate::opencl::query::{array, c_string};
use crate::os;
use crate::process::with_process;

type Devices = *const cl_device_id;
type Callback = unsafe extern "C" fn(cl_program, Pointer);

hooks! { dispatch next forward;
    fn clCreateKernel(program: cl_program, name: *const c_char, status: Status) -> cl_kernel {
        kernel_created(forward())
    }

    fn clCreateKernelsInProgram(program: cl_program, room: cl_uint, kernels: *mut cl_kernel, count: *mut cl_uint) -> cl_int {
        kernel_created(forward())
    }

    fn clCloneKernel(kernel: cl_kernel, status: Status) -> cl_kernel {
        kernel_created(forward())
    }

    fn clCreateProgramWithSource(context: cl_context, count: cl_uint, texts: *mut *const c_char, lengths: Sizes, status: Status) -> cl_program {
        program_created(forward(), ByDevice::new)
    }

    fn clCreateProgramWithBinary(context: cl_context, count: cl_uint, devices: Devices, lengths: Sizes, binaries: *mut *const u8, statuses: Status, status: Status) -> cl_program {
        program_created(forward(), || {
            let mut hashes = ByDevice::new();
            for (index, device) in array(devices, count as usize).iter().enumerate() {
                let binary = array(*binaries.add(index), *lengths.add(index));
                hashes.insert(device.addr(), programs::hash(binary));
            }
            hashes
        })
    }

    fn clCreateProgramWithIL(context: cl_context, code: *const c_void, length: usize, status: Status) -> cl_program {
        created_from_il(forward(), code, length)
    }

    fn clCreateProgramWithBuiltInKernels(context: cl_context, count: cl_uint, devices: Devices, names: *const c_char, status: Status) -> cl_program {
        // A built-in kernel is known by its name, whichever others were asked for with it.
        program_created(forward(), || [(ANY_DEVICE, programs::hash(b"built-in kernels"))].into())
    }

    fn clSetProgramSpecializationConstant(program: cl_program, id: cl_uint, size: usize, value: *const c_void) -> cl_int {
        let status = forward();
        if status == CL_SUCCESS {
            with_process(|process| programs::set_constant(process, program, id, array(value.cast(), size)));
        }
        status
    }

    fn clBuildProgram(program: cl_program, count: cl_uint, devices: Devices, options: *const c_char, callback: Option<Callback>, data: Pointer) -> cl_int {
        trace_build(dispatch, program, &[], build_of(count, devices, options), callback, forward)
    }

    fn clCompileProgram(program: cl_program, count: cl_uint, devices: Devices, options: *const c_char, header_count: cl_uint, texts: *const cl_program, names: *mut *const c_char, callback: Option<Callback>, data: Pointer) -> cl_int {
        let mut headers = Vec::new();
        for (&program, &name) in array(texts, header_count as usize).iter().zip(array(names, header_count as usize)) {
            headers.push(Header { name: c_string(name), program });
        }
        trace_build(dispatch, program, &headers, build_of(count, devices, options), callback, forward)
    }

    fn clLinkProgram(context: cl_context, count: cl_uint, devices: Devices, options: *const c_char, input_count: cl_uint, inputs: *const cl_program, callback: Option<Callback>, data: Pointer, status: Status) -> cl_program {
        let forward = |callback, data| next(context, count, devices, options, input_count, inputs, callback, data, status);
        trace_link(array(inputs, input_count as usize), build_of(count, devices, options), callback, data, forward)
    }
}

fn kernel_created<T>(result: T) -> T {
    kernels::start_generation();
    result
}

/// `hash_code` runs only after success, when the runtime has checked the arguments that it reads.
fn program_created(program: cl_program, hash_code: impl FnOnce() -> ByDevice<u64>) -> cl_program {
    if !program.is_null() {
        with_process(|process| Recipe::from_code(hash_code()).store(process, program));
    }
    program
}

/// # Safety
/// `program` is null, or was made from the `length` bytes of `code`.
pub unsafe fn created_from_il(
    program: cl_program,
    code: *const c_void,
    length: usize,
) -> cl_program {
    program_created(program, || {
        // SAFETY: the caller vouches for the code.
        let code = unsafe { array(code.cast(), length) };
        [(ANY_DEVICE, programs::hash(code))].into()
    })
}

/// # Safety
/// The arguments are the program's own to a build call.
unsafe fn build_of<'a>(count: cl_uint, devices: Devices, options: *const c_char) -> Build<'a> {
    // SAFETY: the caller vouches for both.
    unsafe {
        Build {
            devices: array(devices, count as usize),
            options: c_string(options),
            build_ns: None,
        }
    }
}

/// # Safety
/// The arguments are the program's own to a build call.
unsafe fn trace_build(
    dispatch: &Dispatch,
    program: cl_program,
    headers: &[Header<'_>],
    mut build: Build<'_>,
    callback: Option<Callback>,
    forward: impl FnOnce() -> cl_int,
) -> cl_int {
    if program.is_null() {
        return forward();
    }
    let Some(before) = with_process(|process| Recipe::of(process, program)) else {
        return forward();
    };
    let store = |build: &Build<'_>| {
        with_process(|process| {
            let mut recipe = before.clone();
            // SAFETY: the caller vouches for the arguments.
            unsafe { recipe.add_build(dispatch, program, headers, build) };
            recipe.store(process, program);
        })
    };
    if callback.is_some() {
        store(&build);
        let status = forward();
        // The runtime has refused to begin, so the last build still stands.
        if !matches!(status, CL_SUCCESS | CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE) {
            with_process(|process| before.store(process, program));
        }
        return status;
    }
    let begin_ns = os::now_ns();
    let status = forward();
    build.build_ns = Some(os::now_ns() - begin_ns);
    if status == CL_SUCCESS {
        store(&build);
    }
    status
}

/// What our callback for a link needs. It leaks if the runtime refuses the link and never calls.
struct LinkCallback {
    recipe: Recipe,
    callback: Callback,
    data: Pointer,
}

fn trace_link(
    inputs: &[cl_program],
    mut link: Build<'_>,
    callback: Option<Callback>,
    data: Pointer,
    forward: impl FnOnce(Option<Callback>, Pointer) -> cl_program,
) -> cl_program {
    let recipe_of = |link: &Build<'_>| {
        with_process(|process| {
            let inputs: Vec<_> = inputs.iter().map(|&input| Recipe::of(process, input)).collect();
            Recipe::linked_from(&inputs, link)
        })
    };
    let Some(callback) = callback else {
        let begin_ns = os::now_ns();
        let program = forward(None, data);
        link.build_ns = Some(os::now_ns() - begin_ns);
        if let Some(recipe) = recipe_of(&link) {
            with_process(|process| recipe.store(process, program));
        }
        return program;
    };
    // The callback can be the first to learn the new program's address, so ours goes ahead of it.
    let Some(recipe) = recipe_of(&link) else { return forward(Some(callback), data) };
    let ours = Box::new(LinkCallback { recipe: recipe.clone(), callback, data });
    let program = forward(Some(link_ended), Box::into_raw(ours).cast());
    with_process(|process| recipe.store(process, program));
    program
}

/// # Safety
/// `ours` is the box that [`trace_link`] made, and the runtime calls once.
unsafe extern "C" fn link_ended(program: cl_program, ours: Pointer) {
    // SAFETY: the caller vouches for the box.
    let LinkCallback { recipe, callback, data } = *unsafe { Box::from_raw(ours.cast()) };
    with_process(|process| recipe.store(process, program));
    // SAFETY: this is the call that the program asked for.
    unsafe { callback(program, data) };
}
