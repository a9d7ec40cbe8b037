//! Keeps our references to events from showing in a count, or from keeping anything alive.
//!
//! An event holds its queue and its context. So before the program counts their references, or lets
//! them go, the events that are done are harvested. An event's own count is corrected instead.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::dispatch::Dispatch;
use super::harvest::{self, Harvester};
use super::queue::Queue;
use super::{queues, watcher};
use crate::process::with_process;

/// Answers `CL_EVENT_REFERENCE_COUNT` without counting our reference.
///
/// # Safety
/// The arguments are the program's own to `clGetEventInfo`.
pub unsafe fn event_reference_count(
    dispatch: &Dispatch,
    event: cl_event,
    value: *mut c_void,
    forward: impl FnOnce() -> cl_int,
) -> cl_int {
    // The lock keeps our reference from going between the runtime's answer and our correction.
    let holder = with_process(|process| {
        // SAFETY: the caller vouches for the event.
        let queue = unsafe { queues::find_by_event(process, dispatch, event) }?;
        Harvester::wait_for(queue).filter(|harvester| harvester.holds(event))
    });
    let holder = holder.flatten();
    let status = forward();
    if holder.is_some() && status == CL_SUCCESS && !value.is_null() {
        let count = value.cast::<cl_uint>();
        // SAFETY: the runtime has just written it.
        unsafe { count.write_unaligned(count.read_unaligned().wrapping_sub(1)) };
    }
    status
}

pub fn queue_retained(handle: cl_command_queue) {
    with_process(|process| {
        if let Some(queue) = queues::find(process, handle) {
            // A queue with no count is registered anew at its next command.
            let add_one = |count: u64| (count > 0).then_some(count + 1);
            let _ = queue.references.fetch_update(Relaxed, Relaxed, add_one);
        }
    });
}

/// Counts the release before the runtime hears of it, and can give the address to another queue.
pub fn release_queue(handle: cl_command_queue, forward: impl FnOnce() -> cl_int) -> cl_int {
    let Some(queue) = with_process(|process| queues::find(process, handle)).flatten() else {
        return forward();
    };
    let before = queue.references.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    if before == Ok(1) {
        with_process(|_| queues::end(queue, &queue.lock()));
    }
    let status = forward();
    if before == Ok(1) {
        with_process(|_| harvest::after_wait(queue));
    }
    status
}

pub fn harvest_queue(handle: cl_command_queue) {
    with_process(|process| {
        if let Some(queue) = queues::find(process, handle) {
            harvest_all(queue);
        }
    });
}

pub fn harvest_every_queue() {
    with_process(|process| watcher::watched(process).for_each(harvest_all));
}

pub fn harvest_released_queues() {
    with_process(|process| {
        for queue in watcher::watched(process) {
            if queue.references.load(Relaxed) == 0 {
                harvest_all(queue);
            }
        }
    });
}

fn harvest_all(queue: &'static Queue) {
    if let Some(mut harvester) = Harvester::wait_for(queue) {
        harvester.harvest_all();
    }
}
