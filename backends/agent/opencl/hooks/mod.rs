//! The OpenCL calls that the agent stands in for.
#![allow(non_snake_case, reason = "the hooks keep OpenCL's names")]

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::*;

use super::enqueue::{Call, Size, traced};
use super::harvest::{self, Finished};
use super::memory::{self, image_bytes, object_bytes, volume};
use super::route::{Refusal, Route, array};
use super::{kernels, properties};
use crate::os::{self, escaped, lock};
use crate::process::{note, shielded};
use crate::shared::message::{ClProgram, ClWait};

type Pointer = *mut c_void;
type Sizes = *const usize;
type Events = *const cl_event;
type Status = *mut cl_int;
type Notify = Option<unsafe extern "C" fn(cl_program, Pointer)>;
type FreeSvm = Option<unsafe extern "C" fn(cl_command_queue, cl_uint, *mut Pointer, Pointer)>;

/// Declares hooks. In a body `route` is the way on, `next` is the function that the program meant,
/// and `forward()` calls that with the program's arguments.
macro_rules! hooks {
    ($route:ident $next:ident $forward:ident; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        $(unsafe extern "C" fn $name<const ROUTE: usize>($($argument: $type),*) -> $result {
            #[allow(clippy::too_many_arguments, reason = "they are OpenCL's")]
            unsafe fn shared($route: &'static Route, $($argument: $type),*) -> $result {
                let Some($next) = $route.next.$name else { return Refusal::VALUE };
                // SAFETY: the arguments are the program's own to this call, so they are what OpenCL
                // specifies for it. Bodies follow a pointer only where the runtime would, or has.
                unsafe {
                    let $forward = || $next($($argument),*);
                    if $route.is_second_sight() {
                        return $forward();
                    }
                    let _entered = $route.enter();
                    $body
                }
            }
            // SAFETY: as above.
            Route::at(ROUTE).map_or(Refusal::VALUE, |route| unsafe { shared(route, $($argument),*) })
        })*

        fn install_these<const ROUTE: usize>(next: &cl_icd_dispatch, hooks: &mut cl_icd_dispatch) {
            $(hooks.$name = next.$name.and(Some($name::<ROUTE>));)*
        }
    };
}

// After the macro, which it uses.
mod transfers;

/// Puts a hook in `hooks` for each of ours that `next` has a function for.
pub fn install<const ROUTE: usize>(next: &cl_icd_dispatch, hooks: &mut cl_icd_dispatch) {
    install_these::<ROUTE>(next, hooks);
    transfers::install::<ROUTE>(next, hooks);
}

hooks! { route next forward;
    fn clEnqueueNDRangeKernel(queue: cl_command_queue, kernel: cl_kernel, dimensions: cl_uint, offset: Sizes, global: Sizes, local: Sizes, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let call = Call { queue, command: CL_COMMAND_NDRANGE_KERNEL, kernel, blocking: CL_FALSE, event };
        let forward = |event| next(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
        traced(route, call, forward, |_| (0, extent(global, dimensions), extent(local, dimensions)))
    }

    fn clEnqueueTask(queue: cl_command_queue, kernel: cl_kernel, waits: cl_uint, wait_list: Events, event: *mut cl_event) -> cl_int {
        let call = Call { queue, command: CL_COMMAND_TASK, kernel, blocking: CL_FALSE, event };
        traced(route, call, |event| next(queue, kernel, waits, wait_list, event), |_| (0, [1, 0, 0], [1, 0, 0]))
    }

    fn clEnqueueMapBuffer(queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, size: usize, waits: cl_uint, wait_list: Events, event: *mut cl_event, status: Status) -> Pointer {
        let call = Call { queue, command: CL_COMMAND_MAP_BUFFER, kernel: ptr::null_mut(), blocking, event };
        traced_map(route, call, status, |event, status| next(queue, buffer, blocking, flags, offset, size, waits, wait_list, event, status), || size as u64)
    }

    fn clEnqueueMapImage(queue: cl_command_queue, image: cl_mem, blocking: cl_bool, flags: cl_map_flags, origin: Sizes, region: Sizes, row: *mut usize, slice: *mut usize, waits: cl_uint, wait_list: Events, event: *mut cl_event, status: Status) -> Pointer {
        let call = Call { queue, command: CL_COMMAND_MAP_IMAGE, kernel: ptr::null_mut(), blocking, event };
        let forward = |event, status| next(queue, image, blocking, flags, origin, region, row, slice, waits, wait_list, event, status);
        traced_map(route, call, status, forward, || image_bytes(route, image, region))
    }

    fn clFinish(queue: cl_command_queue) -> cl_int {
        let before = shielded(|process| {
            let slot = process.opencl.queues.find(queue)?;
            let state = lock(&slot.queue);
            Some((slot, state.facts.id, state.last_command))
        });
        let (status, wait) = timed_wait(false, forward);
        shielded(|process| {
            let (slot, queue, last_command) = before?;
            send_wait(process, Some(slot), &wait);
            harvest::after_wait(slot, (status == CL_SUCCESS).then_some(Finished { queue, last_command, seen_ns: wait.end_ns }));
            Some(())
        });
        status
    }

    fn clWaitForEvents(count: cl_uint, events: Events) -> cl_int {
        let (status, wait) = timed_wait(true, forward);
        shielded(|process| {
            let were_valid = matches!(status, CL_SUCCESS | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            let mut first = None;
            let mut previous = ptr::null();
            for slot in were_valid.then(|| array(events, count as usize))?.iter().filter_map(|&event| properties::slot_of(process, route, event)) {
                if !ptr::eq(std::mem::replace(&mut previous, slot), slot) {
                    harvest::after_wait(slot, None);
                    first.get_or_insert(slot);
                }
            }
            send_wait(process, first, &wait);
            Some(())
        });
        status
    }

    fn clCreateCommandQueue(context: cl_context, device: cl_device_id, bits: cl_command_queue_properties, status: Status) -> cl_command_queue {
        let profiled = || next(context, device, bits | CL_QUEUE_PROFILING_ENABLE, status);
        properties::create_queue(route, Vec::new(), (bits & CL_QUEUE_PROFILING_ENABLE == 0).then_some(profiled), forward)
    }

    fn clCreateCommandQueueWithProperties(context: cl_context, device: cl_device_id, list: *const cl_queue_properties, status: Status) -> cl_command_queue {
        let asked = properties::copy_list(list);
        let profiled = properties::with_profiling(&asked).map(|list| move || next(context, device, list.as_ptr(), status));
        properties::create_queue(route, asked, profiled, forward)
    }

    fn clRetainCommandQueue(queue: cl_command_queue) -> cl_int {
        let retain = |count: u64| (count > 0).then_some(count + 1);
        shielded(|process| process.opencl.queues.find(queue)?.references.fetch_update(Relaxed, Relaxed, retain).ok());
        forward()
    }

    fn clReleaseCommandQueue(queue: cl_command_queue) -> cl_int {
        let last = properties::queue_released(queue);
        let status = forward();
        last.into_iter().for_each(properties::after_last_release);
        status
    }

    fn clGetCommandQueueInfo(queue: cl_command_queue, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        properties::queue_info(queue, name, (size, value, size_output), |size, value, size_output| next(queue, name, size, value, size_output))
    }

    fn clGetEventInfo(event: cl_event, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        properties::event_info(route, event, name, value, forward)
    }

    fn clGetEventProfilingInfo(event: cl_event, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if properties::has_hidden_times(route, event) { CL_PROFILING_INFO_NOT_AVAILABLE } else { forward() }
    }

    fn clGetContextInfo(context: cl_context, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if name == CL_CONTEXT_REFERENCE_COUNT {
            properties::give_back_events(false);
        }
        forward()
    }

    fn clReleaseContext(context: cl_context) -> cl_int {
        properties::give_back_events(true);
        forward()
    }

    fn clCreateSubDevices(parent: cl_device_id, how: *const cl_device_partition_property, room: cl_uint, parts: *mut cl_device_id, count_output: *mut cl_uint) -> cl_int {
        let mut count = 0;
        let count_output = if count_output.is_null() && !parts.is_null() { &raw mut count } else { count_output };
        let status = next(parent, how, room, parts, count_output);
        if status == CL_SUCCESS && !parts.is_null() {
            note(|process| process.opencl.devices.partition(process, route, parent, array(parts, room.min(*count_output) as usize)));
        }
        status
    }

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
        program_created(forward(), || Some(kernels::hash([array(code.cast(), length)])))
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
            let programs = &process.opencl.programs;
            (!program.is_null()).then(|| programs.created(program, programs.linked_from(array(inputs, input_count as usize), options, link_ns)))
        });
        program
    }

    fn clCreateBuffer(context: cl_context, flags: cl_mem_flags, size: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(route, forward())
    }

    fn clCreateBufferWithProperties(context: cl_context, list: *const cl_mem_properties, flags: cl_mem_flags, size: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(route, forward())
    }

    fn clCreateImage(context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc, host: Pointer, status: Status) -> cl_mem {
        image_created(route, forward(), shape)
    }

    fn clCreateImageWithProperties(context: cl_context, list: *const cl_mem_properties, flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc, host: Pointer, status: Status) -> cl_mem {
        image_created(route, forward(), shape)
    }

    fn clCreateImage2D(context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, row: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(route, forward())
    }

    fn clCreateImage3D(context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, depth: usize, row: usize, slice: usize, host: Pointer, status: Status) -> cl_mem {
        memory::object_created(route, forward())
    }

    fn clSVMAlloc(context: cl_context, flags: cl_svm_mem_flags, size: usize, alignment: cl_uint) -> Pointer {
        memory::allocated(forward(), size)
    }

    fn clSVMFree(context: cl_context, pointer: Pointer) -> () {
        memory::released(pointer);
        forward()
    }

    fn clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char) -> Pointer {
        let function = forward();
        if !function.is_null() && !name.is_null() && CStr::from_ptr(name).to_bytes().starts_with(b"clEnqueue") {
            let name = escaped(CStr::from_ptr(name).to_bytes());
            note(|process| process.remark(false, format!("the program looked up {name}, whose commands are not traced")));
        }
        function
    }
}

/// # Safety
/// `sizes` is null or has `dimensions` values.
#[inline(always)]
unsafe fn extent(sizes: Sizes, dimensions: cl_uint) -> [u64; 3] {
    // SAFETY: the caller vouches for the length.
    let sizes = unsafe { array(sizes, dimensions as usize) };
    std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as u64))
}

fn bytes(count: u64) -> Size {
    (count, [0; 3], [0; 3])
}

/// # Safety
/// As for [`traced`], and `status_output` is null or valid.
unsafe fn traced_map(
    route: &'static Route,
    call: Call,
    status_output: Status,
    forward: impl FnOnce(*mut cl_event, Status) -> Pointer,
    size: impl FnOnce() -> u64,
) -> Pointer {
    let (mapped, mut own_status) = (std::cell::Cell::new(ptr::null_mut()), CL_SUCCESS);
    let status = if status_output.is_null() { &raw mut own_status } else { status_output };
    // SAFETY: the caller vouches for the call, and the runtime always writes the status.
    unsafe {
        let forward = |event| {
            mapped.set(forward(event, status));
            status.read()
        };
        traced(route, call, forward, |process| {
            bytes(process.opencl.mappings.mapped(mapped.get(), size()))
        });
    }
    mapped.get()
}

#[inline(always)]
fn timed_wait(on_events: bool, forward: impl FnOnce() -> cl_int) -> (cl_int, ClWait) {
    let begin_ns = os::now_ns();
    let status = forward();
    (
        status,
        ClWait {
            end_ns: os::now_ns(),
            on_events: on_events.into(),
            thread: os::thread_id(),
            begin_ns,
        },
    )
}

/// A queue's own stream is used where there is one, so that threads do not meet at a lock.
fn send_wait(
    process: &'static crate::process::Process,
    slot: Option<&super::queue::Slot>,
    wait: &ClWait,
) {
    if process.is_recording()
        && slot.and_then(|slot| Some(lock(&slot.queue).stream.as_mut()?.send(wait))).is_none()
    {
        process.send(wait);
    }
}

fn kernel_created<T>(result: T) -> T {
    note(|process| process.opencl.programs.kernel_created());
    result
}

fn program_created(program: cl_program, hash: impl FnOnce() -> Option<u64>) -> cl_program {
    shielded(|process| {
        (!program.is_null()).then(|| {
            process
                .opencl
                .programs
                .created(program, ClProgram { hash: hash(), ..ClProgram::default() })
        })
    });
    program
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
            let programs = (!program.is_null()).then_some(&process.opencl.programs)?;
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

/// An image that is a view of another object allocates nothing.
///
/// # Safety
/// `image` is null, or is valid and was made from `shape`.
unsafe fn image_created(route: &Route, image: cl_mem, shape: *const cl_image_desc) -> cl_mem {
    // SAFETY: the caller vouches for both.
    unsafe {
        if image.is_null() || !(*shape).buffer.is_null() {
            image
        } else {
            memory::object_created(route, image)
        }
    }
}
