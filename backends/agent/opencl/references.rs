//! Keeps our references to events from showing in a count, or from keeping anything alive.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::harvest::{self, Harvester};
use super::queue::{Slot, slot_of};
use super::route::Route;
use crate::opencl::{note, shielded};
use crate::process::Process;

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
    let slot = |process: &'static Process| unsafe { slot_of(process, route, event) };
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

pub fn queue_retained(queue: cl_command_queue) {
    let retain = |count: u64| (count > 0).then_some(count + 1);
    shielded(|process| {
        crate::opencl::state(process)
            .queues
            .find(queue)?
            .references
            .fetch_update(Relaxed, Relaxed, retain)
            .ok()
    });
}

/// Counts one release by the program, before the runtime hears of it.
pub fn queue_released(queue: cl_command_queue) -> Option<&'static Slot> {
    shielded(|process| {
        let slot = crate::opencl::state(process).queues.find(queue)?;
        let before = slot.references.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        (before == Ok(1)).then_some(slot)
    })
}

/// Gives back the finished events of a queue that the program has let go, so that it can be freed.
pub fn after_last_release(slot: &'static Slot) {
    note(|process| {
        harvest::after_wait(slot, None);
        crate::opencl::state(process).queues.retire_if_done(slot);
    });
}

/// Gives back the finished events of a queue, each of which holds it.
pub fn give_back_events_of(queue: cl_command_queue) {
    shielded(|process| {
        Harvester::wait_for(crate::opencl::state(process).queues.find(queue)?)
            .map(|harvester| harvester.harvest_all())
    });
}

/// Gives back every finished event that could hold a context.
pub fn give_back_events(of_released_queues_only: bool) {
    note(|process| {
        let slots = crate::opencl::state(process).queues.active().into_iter();
        let slots =
            slots.filter(|slot| !of_released_queues_only || slot.references.load(Relaxed) == 0);
        slots.filter_map(Harvester::wait_for).for_each(|harvester| harvester.harvest_all());
    });
}
