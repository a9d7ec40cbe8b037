//! The hooks that wait for commands.

use super::*;
use crate::opencl::harvest::{self, Finished};
use crate::opencl::messages::ClWait;
use crate::opencl::queue::{Slot, slot_of};
use crate::os::{self, lock};
use crate::process::Process;

hooks! { route next forward;
    fn clFinish(queue: cl_command_queue) -> cl_int {
        let before = shielded(|process| {
            let slot = crate::opencl::state(process).queues.find(queue)?;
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
            for slot in were_valid.then(|| array(events, count as usize))?.iter().filter_map(|&event| slot_of(process, route, event)) {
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
fn send_wait(process: &'static Process, slot: Option<&Slot>, wait: &ClWait) {
    if !process.is_recording() {
        return;
    }
    if let Some(slot) = slot
        && let Some(stream) = &mut lock(&slot.queue).stream
    {
        return stream.send(wait);
    }
    process.send(wait);
}
