//! Turns profiling on for each queue, and keeps the program from noticing that or our references.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::harvest::{self, Harvester};
use super::queue::Slot;
use super::route::{Route, answer, info};
use crate::os::lock;
use crate::process::{Process, note, shielded};

/// The program's property list, with its terminator. Empty if it gave none.
///
/// # Safety
/// `list` is null or is pairs that end in a zero.
pub unsafe fn copy_list(list: *const cl_queue_properties) -> Vec<cl_queue_properties> {
    // SAFETY: the caller vouches that every key before the zero has a value.
    unsafe {
        let length = (!list.is_null())
            .then(|| (0..).step_by(2).find(|&index| *list.add(index) == 0))
            .flatten();
        super::route::array(list, length.map_or(0, |length| length + 1)).to_vec()
    }
}

/// `list` with profiling on, unless it has that already or is for a queue that only the device uses.
pub fn with_profiling(list: &[cl_queue_properties]) -> Option<Vec<cl_queue_properties>> {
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
    let is_wanted = Process::current().is_some_and(|process| !process.is_orphaned());
    let (queue, hidden) = match profiled
        .filter(|_| is_wanted)
        .map(|create| create())
        .filter(|queue| !queue.is_null())
    {
        Some(queue) => (queue, Some(asked)),
        None => (as_asked(), None),
    };
    // SAFETY: the caller vouches for the queue.
    shielded(|process| unsafe { process.opencl.queues.register(process, route, queue, hidden) });
    queue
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
        let slot = process.opencl.queues.find(queue)?;
        if name == CL_QUEUE_REFERENCE_COUNT {
            // Events hold their queue, so the finished ones are given back first.
            Harvester::wait_for(slot)?.harvest_all();
        }
        lock(&slot.queue).hidden.clone()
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

/// # Safety
/// `event` is the program's own argument to an OpenCL call.
pub unsafe fn slot_of(process: &Process, route: &Route, event: cl_event) -> Option<&'static Slot> {
    // SAFETY: the runtime checks the event as it would for the program.
    process.opencl.queues.find(unsafe {
        info(route.next.clGetEventInfo.filter(|_| !event.is_null()), event, CL_EVENT_COMMAND_QUEUE)
    }?)
}

/// Whether an event has times only because we asked for them.
///
/// # Safety
/// `event` is the program's own argument to an OpenCL call.
pub unsafe fn has_hidden_times(route: &Route, event: cl_event) -> bool {
    let hidden = shielded(|process| {
        process.opencl.queues.any_hidden.load(Relaxed).then_some(())?;
        // SAFETY: the caller vouches for the event.
        lock(&unsafe { slot_of(process, route, event) }?.queue).hidden.as_ref().map(drop)
    });
    hidden.is_some()
}

/// Answers a question about an event without counting our reference, and harvests when the answer
/// is that it is complete.
///
/// # Safety
/// The arguments are the program's own to `clGetEventInfo`.
pub unsafe fn event_info(
    route: &Route,
    event: cl_event,
    name: cl_uint,
    value: *mut c_void,
    forward: impl FnOnce() -> cl_int,
) -> cl_int {
    // SAFETY: the caller vouches for the event.
    let slot = |process: &Process| unsafe { slot_of(process, route, event) };
    // Keeping the turn keeps our reference from going between the runtime's answer and our correction.
    let holder = shielded(|process| {
        let harvester =
            Harvester::wait_for((name == CL_EVENT_REFERENCE_COUNT).then(|| slot(process))??)?;
        harvester.holds(event).then_some(harvester)
    });
    let status = forward();
    let value = value.cast::<cl_int>();
    if status == CL_SUCCESS && !value.is_null() {
        // SAFETY: for these two names the runtime has just written 32 bits there.
        unsafe {
            if holder.is_some() {
                value.write_unaligned(value.read_unaligned() - 1);
            } else if name == CL_EVENT_COMMAND_EXECUTION_STATUS
                && value.read_unaligned() == CL_COMPLETE
            {
                shielded(|process| {
                    Harvester::try_for(slot(process)?)
                        .map(|harvester| harvester.harvest_front(None))
                });
            }
        }
    }
    status
}

/// Counts one release by the program, before the runtime hears of it.
pub fn queue_released(queue: cl_command_queue) -> Option<&'static Slot> {
    shielded(|process| {
        let slot = process.opencl.queues.find(queue)?;
        let before = slot.references.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        (before == Ok(1)).then_some(slot)
    })
}

/// Gives back the finished events of a queue that the program has let go, so that it can be freed.
pub fn after_last_release(slot: &'static Slot) {
    note(|process| {
        harvest::after_wait(slot, None);
        process.opencl.queues.retire_if_done(slot);
    });
}

/// Gives back every finished event that could hold a context.
pub fn give_back_events(of_released_queues_only: bool) {
    note(|process| {
        let slots = process.opencl.queues.active().into_iter();
        let slots =
            slots.filter(|slot| !of_released_queues_only || slot.references.load(Relaxed) == 0);
        slots.filter_map(Harvester::wait_for).for_each(|harvester| harvester.harvest_all());
    });
}
