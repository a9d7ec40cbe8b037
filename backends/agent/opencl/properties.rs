//! Turns profiling on for each queue, and keeps the program from noticing that.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::queue::slot_of;
use super::route::{Route, answer};
use crate::opencl::shielded;
use crate::os::lock;
use crate::process::Process;

/// The program's property list, with its terminator. Empty if it gave none.
///
/// # Safety
/// `list` is null or is pairs that end in a zero.
unsafe fn copy_list(list: *const cl_queue_properties) -> Vec<cl_queue_properties> {
    // SAFETY: the caller vouches that every key before the zero has a value.
    unsafe {
        let length = (!list.is_null())
            .then(|| (0..).step_by(2).find(|&index| *list.add(index) == 0))
            .flatten();
        super::route::array(list, length.map_or(0, |length| length + 1)).to_vec()
    }
}

/// `list` with profiling on, unless it has that already or is for a queue that only the device uses.
fn with_profiling(list: &[cl_queue_properties]) -> Option<Vec<cl_queue_properties>> {
    let mut pairs = list.as_chunks::<2>().0.to_vec();
    match pairs.iter_mut().find(|[key, _]| *key == CL_QUEUE_PROPERTIES.into()) {
        Some([_, bits]) if *bits & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) != 0 => {
            return None;
        }
        Some([_, bits]) => *bits |= CL_QUEUE_PROFILING_ENABLE,
        None => pairs.push([CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE]),
    }
    Some([pairs.as_flattened(), &[0]].concat())
}

/// Makes a queue with `profiled` if there is such a call and it succeeds, or else as the program asked.
///
/// # Safety
/// Each closure returns null or a valid queue.
pub unsafe fn create_queue(
    route: &'static Route,
    asked: Vec<cl_queue_properties>,
    profiled: Option<impl FnOnce() -> cl_command_queue>,
    as_asked: impl FnOnce() -> cl_command_queue,
) -> cl_command_queue {
    let is_wanted = Process::current().is_some_and(|process| !process.link.is_closed());
    let (queue, hidden) = match profiled
        .filter(|_| is_wanted)
        .map(|create| create())
        .filter(|queue| !queue.is_null())
    {
        Some(queue) => (queue, Some(asked)),
        None => (as_asked(), None),
    };
    // SAFETY: the caller vouches for the queue.
    shielded(|process| unsafe {
        crate::opencl::state(process).queues.register(process, route, queue, hidden)
    });
    queue
}

/// [`create_queue`], for the calls that take a list.
///
/// # Safety
/// `list` is the program's own, and `create` returns null or a valid queue.
pub unsafe fn create_queue_from_list(
    route: &'static Route,
    list: *const cl_queue_properties,
    create: impl Fn(*const cl_queue_properties) -> cl_command_queue,
) -> cl_command_queue {
    // SAFETY: the caller vouches for both.
    unsafe {
        let (asked, create) = (copy_list(list), &create);
        let profiled = with_profiling(&asked).map(|list| move || create(list.as_ptr()));
        create_queue(route, asked, profiled, || create(list))
    }
}

/// Turns `bits` on or off as the program sees them, but never turns profiling off. The queue then
/// goes on as a new one, since it may have stopped keeping order.
///
/// # Safety
/// The arguments are the program's own to `clSetCommandQueueProperty`.
pub unsafe fn change(
    route: &'static Route,
    queue: cl_command_queue,
    bits: cl_command_queue_properties,
    enables: bool,
    before: *mut cl_command_queue_properties,
    forward: impl FnOnce(cl_command_queue_properties) -> cl_int,
) -> cl_int {
    let Some(slot) = shielded(|process| crate::opencl::state(process).queues.find(queue)) else {
        return forward(bits);
    };
    let status = forward(if enables { bits } else { bits & !CL_QUEUE_PROFILING_ENABLE });
    shielded(|process| {
        (status == CL_SUCCESS).then_some(())?;
        let (hidden, references) =
            (lock(&slot.queue).hidden.clone(), slot.references.load(Relaxed));
        if hidden.is_some() && !before.is_null() {
            // SAFETY: the runtime has just written it.
            unsafe { *before &= !CL_QUEUE_PROFILING_ENABLE };
        }
        let hidden = match bits & CL_QUEUE_PROFILING_ENABLE {
            0 => hidden,
            _ => (!enables).then(|| hidden.unwrap_or_default()),
        };
        // SAFETY: the runtime has just accepted the queue.
        unsafe { crate::opencl::state(process).queues.register(process, route, queue, hidden) }?;
        slot.references.store(references, Relaxed);
        Some(())
    });
    status
}

/// Answers a question about a queue as if we had left it alone.
///
/// # Safety
/// The arguments are the program's own to `clGetCommandQueueInfo`.
pub unsafe fn queue_info(
    queue: cl_command_queue,
    name: cl_uint,
    (size, value, size_output): (usize, *mut c_void, *mut usize),
    forward: impl Fn(usize, *mut c_void, *mut usize) -> cl_int,
) -> cl_int {
    let hidden = shielded(|process| {
        lock(&crate::opencl::state(process).queues.find(queue)?.queue).hidden.clone()
    });
    match (hidden, name) {
        (Some(asked), CL_QUEUE_PROPERTIES_ARRAY) => match forward(0, ptr::null_mut(), &mut 0) {
            // SAFETY: the caller vouches for the pointers.
            CL_SUCCESS => unsafe { answer(&asked, size, value, size_output) },
            error => error,
        },
        (Some(_), CL_QUEUE_PROPERTIES) => {
            let (status, bits) =
                (forward(size, value, size_output), value.cast::<cl_command_queue_properties>());
            if status == CL_SUCCESS
                && !bits.is_null()
                && size >= size_of::<cl_command_queue_properties>()
            {
                // SAFETY: the runtime has just written it.
                unsafe { bits.write_unaligned(bits.read_unaligned() & !CL_QUEUE_PROFILING_ENABLE) };
            }
            status
        }
        _ => forward(size, value, size_output),
    }
}

/// Whether an event has times only because we asked for them.
///
/// # Safety
/// `event` is the program's own argument to an OpenCL call.
pub unsafe fn has_hidden_times(route: &Route, event: cl_event) -> bool {
    let hidden = shielded(|process| {
        crate::opencl::state(process).queues.any_hidden.load(Relaxed).then_some(())?;
        // SAFETY: the caller vouches for the event.
        lock(&unsafe { slot_of(process, route, event) }?.queue).hidden.as_ref().map(drop)
    });
    hidden.is_some()
}
