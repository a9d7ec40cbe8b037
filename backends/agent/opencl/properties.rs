//! Turns profiling on for each queue, and keeps the program from noticing that.
//!
//! A queue remembers what the program asked for. Questions about its properties are answered from
//! that, and its events refuse their times as they would have.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::dispatch::Dispatch;
use super::query::{Reply, array};
use super::queue::HiddenProfiling;
use super::queues;
use crate::process::{Process, with_process};

const PROFILING: cl_command_queue_properties = CL_QUEUE_PROFILING_ENABLE;

/// Makes a queue through a call that takes its properties as bits.
///
/// # Safety
/// `create` returns null or a valid queue.
pub unsafe fn create_queue_from_bits(
    dispatch: &'static Dispatch,
    bits: cl_command_queue_properties,
    create: impl Fn(cl_command_queue_properties) -> cl_command_queue,
) -> cl_command_queue {
    let profiled = (bits & PROFILING == 0).then_some(bits | PROFILING);
    // SAFETY: the caller vouches for `create`.
    unsafe { create_queue(dispatch, bits, profiled, HiddenProfiling::default(), create) }
}

/// Makes a queue through a call that takes its properties as a list.
///
/// # Safety
/// `list` is the program's own, and `create` returns null or a valid queue.
pub unsafe fn create_queue_from_list(
    dispatch: &'static Dispatch,
    list: *const cl_queue_properties,
    create: impl Fn(*const cl_queue_properties) -> cl_command_queue,
) -> cl_command_queue {
    // SAFETY: the caller vouches for the list.
    let asked = unsafe { copy_list(list) };
    let profiled = with_profiling(&asked);
    let profiled = profiled.as_ref().map(Vec::as_ptr);
    // SAFETY: the caller vouches for `create`.
    unsafe { create_queue(dispatch, list, profiled, HiddenProfiling { asked }, create) }
}

/// Tries the `profiled` properties, if there are any. If that fails, the program gets the queue or
/// the error that it would have got alone.
///
/// # Safety
/// `create` returns null or a valid queue.
unsafe fn create_queue<Properties>(
    dispatch: &'static Dispatch,
    asked: Properties,
    profiled: Option<Properties>,
    hidden: HiddenProfiling,
    create: impl Fn(Properties) -> cl_command_queue,
) -> cl_command_queue {
    let mut handle = ptr::null_mut();
    if let Some(profiled) = profiled
        && Process::current().is_some_and(|process| !process.link.is_closed())
    {
        handle = create(profiled);
    }
    let mut hidden = Some(hidden);
    if handle.is_null() {
        handle = create(asked);
        hidden = None;
    }
    // SAFETY: the caller vouches for the queue.
    with_process(|process| unsafe { queues::register(process, dispatch, handle, hidden) });
    handle
}

/// The program's property list, with its terminator. Empty if it gave none.
///
/// # Safety
/// `list` is null or is pairs that end in a zero.
unsafe fn copy_list(list: *const cl_queue_properties) -> Vec<cl_queue_properties> {
    if list.is_null() {
        return Vec::new();
    }
    let mut end = 0;
    // SAFETY: the caller vouches that every key before the zero has a value.
    while unsafe { list.add(end).read() } != 0 {
        end += 2;
    }
    // SAFETY: the terminator is at `end`.
    unsafe { array(list, end + 1) }.to_vec()
}

/// `list` with profiling on, unless it has that already or is for a queue that only the device uses.
fn with_profiling(list: &[cl_queue_properties]) -> Option<Vec<cl_queue_properties>> {
    let mut pairs = list.as_chunks::<2>().0.to_vec();
    match pairs.iter_mut().find(|[key, _]| *key == CL_QUEUE_PROPERTIES.into()) {
        Some([_, bits]) if *bits & (PROFILING | CL_QUEUE_ON_DEVICE) != 0 => return None,
        Some([_, bits]) => *bits |= PROFILING,
        None => pairs.push([CL_QUEUE_PROPERTIES.into(), PROFILING]),
    }
    Some([pairs.as_flattened(), &[0]].concat())
}

/// Turns `bits` on or off as the program sees them, but never turns profiling off. The queue then
/// goes on as a new one, since it may have stopped keeping order.
///
/// # Safety
/// The arguments are the program's own to `clSetCommandQueueProperty`.
pub unsafe fn set_property(
    dispatch: &'static Dispatch,
    handle: cl_command_queue,
    bits: cl_command_queue_properties,
    enable: cl_bool,
    before: *mut cl_command_queue_properties,
    forward: impl FnOnce(cl_command_queue_properties) -> cl_int,
) -> cl_int {
    let Some(queue) = with_process(|process| queues::find(process, handle)).flatten() else {
        return forward(bits);
    };
    let status = forward(if enable == CL_FALSE { bits & !PROFILING } else { bits });
    if status != CL_SUCCESS {
        return status;
    }
    with_process(|process| {
        let mut hidden = queue.lock().hidden_profiling.clone();
        if hidden.is_some() && !before.is_null() {
            // SAFETY: the runtime has just written it.
            unsafe { *before &= !PROFILING };
        }
        if bits & PROFILING != 0 {
            hidden = if enable == CL_FALSE { Some(hidden.unwrap_or_default()) } else { None };
        }
        let references = queue.references.load(Relaxed);
        // SAFETY: the runtime has just accepted the queue.
        unsafe { queues::register(process, dispatch, handle, hidden) };
        queue.references.store(references, Relaxed);
    });
    status
}

/// Answers a question about a queue as if we had left it alone.
///
/// # Safety
/// The arguments are the program's own to `clGetCommandQueueInfo`.
pub unsafe fn queue_info(
    handle: cl_command_queue,
    name: cl_uint,
    reply: Reply,
    forward: impl Fn(Reply) -> cl_int,
) -> cl_int {
    let hidden =
        with_process(|process| queues::find(process, handle)?.lock().hidden_profiling.clone());
    let Some(hidden) = hidden.flatten() else { return forward(reply) };
    if name == CL_QUEUE_PROPERTIES_ARRAY {
        // A runtime older than this question must still refuse it.
        let mut size = 0;
        let status = forward(Reply { size: 0, value: ptr::null_mut(), size_output: &mut size });
        if status != CL_SUCCESS {
            return status;
        }
        // SAFETY: the caller vouches for the reply.
        return unsafe { reply.write(&hidden.asked) };
    }
    let status = forward(reply);
    let bits = reply.value.cast::<cl_command_queue_properties>();
    let has_bits = !bits.is_null() && reply.size >= size_of::<cl_command_queue_properties>();
    if name == CL_QUEUE_PROPERTIES && status == CL_SUCCESS && has_bits {
        // SAFETY: the runtime has just written it.
        unsafe { bits.write_unaligned(bits.read_unaligned() & !PROFILING) };
    }
    status
}

/// Whether an event has times only because we asked for them.
///
/// # Safety
/// `event` is the program's own argument to an OpenCL call.
pub unsafe fn has_hidden_times(dispatch: &Dispatch, event: cl_event) -> bool {
    if !queues::any_hides_profiling() {
        return false;
    }
    // SAFETY: the caller vouches for the event.
    let queue = with_process(|process| unsafe { queues::find_by_event(process, dispatch, event) });
    queue.flatten().is_some_and(|queue| queue.lock().hidden_profiling.is_some())
}
