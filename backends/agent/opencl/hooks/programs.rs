//! The hooks that make and build programs and kernels.

use super::*;
use crate::opencl::kernels;
use crate::opencl::messages::ClProgram;
use crate::os;

type Notify = Option<unsafe extern "C" fn(cl_program, Pointer)>;

hooks! { route next forward;
    fn clCreateKernel(program: cl_program, name: *const c_char, status: Status) -> cl_kernel {
        kernel_created(forward())
    }

    fn clCreateKernelsInProgram(program: cl_program, room: cl_uint, kernels: *mut cl_kernel, count: *mut cl_uint) -> cl_int {
        kernel_created(forward())
    }

    fn clCloneKernel(kernel: cl_kernel, status: Status) -> cl_kernel {
        kernel_created(forward())
    }

    fn clCreateProgramWithBinary(context: cl_context, count: cl_uint, devices: *const cl_device_id, lengths: Sizes, binaries: *mut *const u8, statuses: Status, status: Status) -> cl_program {
        let parts = || array(binaries, count as usize).iter().zip(array(lengths, count as usize)).map(|(&binary, &length)| array(binary, length));
        program_created(forward(), || Some(kernels::hash(parts())))
    }

    fn clCreateProgramWithIL(context: cl_context, code: *const c_void, length: usize, status: Status) -> cl_program {
        created_from_il(forward(), code, length)
    }

    fn clCreateProgramWithBuiltInKernels(context: cl_context, count: cl_uint, devices: *const cl_device_id, names: *const c_char, status: Status) -> cl_program {
        program_created(forward(), || None)
    }

    fn clBuildProgram(program: cl_program, count: cl_uint, devices: *const cl_device_id, options: *const c_char, notify: Notify, data: Pointer) -> cl_int {
        traced_build(route, program, options, notify, forward)
    }

    fn clCompileProgram(program: cl_program, count: cl_uint, devices: *const cl_device_id, options: *const c_char, header_count: cl_uint, headers: *const cl_program, names: *mut *const c_char, notify: Notify, data: Pointer) -> cl_int {
        traced_build(route, program, options, notify, forward)
    }

    fn clLinkProgram(context: cl_context, count: cl_uint, devices: *const cl_device_id, options: *const c_char, input_count: cl_uint, inputs: *const cl_program, notify: Notify, data: Pointer, status: Status) -> cl_program {
        let (program, link_ns) = timed_build(notify, forward);
        shielded(|process| {
            let programs = &crate::opencl::state(process).programs;
            (!program.is_null()).then(|| programs.created(program, programs.linked_from(array(inputs, input_count as usize), options, link_ns)))
        });
        program
    }
}

fn kernel_created<T>(result: T) -> T {
    note(|process| crate::opencl::state(process).programs.kernel_created());
    result
}

fn program_created(program: cl_program, hash: impl FnOnce() -> Option<u64>) -> cl_program {
    shielded(|process| {
        (!program.is_null()).then(|| {
            crate::opencl::state(process)
                .programs
                .created(program, ClProgram { hash: hash(), ..ClProgram::default() })
        })
    });
    program
}

/// # Safety
/// `program` is null, or was made from the `length` bytes of `code`.
pub unsafe fn created_from_il(
    program: cl_program,
    code: *const c_void,
    length: usize,
) -> cl_program {
    // SAFETY: the caller vouches for the code.
    program_created(program, || Some(kernels::hash([unsafe { array(code.cast(), length) }])))
}

/// With a callback the call can return before the build ends, so its time says nothing.
fn timed_build<T>(notify: Notify, forward: impl FnOnce() -> T) -> (T, Option<u64>) {
    let begin_ns = os::now_ns();
    (forward(), notify.is_none().then(|| os::now_ns() - begin_ns))
}

/// # Safety
/// The arguments are the program's own to a build call.
unsafe fn traced_build(
    route: &Route,
    program: cl_program,
    options: *const c_char,
    notify: Notify,
    forward: impl FnOnce() -> cl_int,
) -> cl_int {
    let remember = |build_ns| {
        shielded(|process| {
            let programs =
                (!program.is_null()).then_some(&crate::opencl::state(process).programs)?;
            // SAFETY: the caller vouches for the arguments.
            let facts = unsafe { programs.before_build(route, program, options) };
            programs.created(program, ClProgram { build_ns, ..facts });
            Some(())
        })
    };
    // A callback can launch the program's kernels before the call returns.
    if notify.is_some() {
        remember(None);
    }
    let (status, build_ns) = timed_build(notify, forward);
    if status == CL_SUCCESS && notify.is_none() {
        remember(build_ns);
    }
    status
}
