//! The hooks by which the program learns that commands are done. Each is a moment to harvest.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::macros::hooks;
use super::types::{Events, Pointer};
use crate::opencl::dispatch::Dispatch;
use crate::opencl::harvest::{self, Finish, Harvester};
use crate::opencl::messages::{ClFinished, ClWait};
use crate::opencl::query::array;
use crate::opencl::queue::Queue;
use crate::opencl::{queues, references, unrecorded};
use crate::process::{Process, with_process};
use crate::stream::Stream;
use crate::{os, python};

hooks! { dispatch next forward;
    fn clFinish(queue: cl_command_queue) -> cl_int {
        trace_finish(queue, forward)
    }

    fn clWaitForEvents(count: cl_uint, events: Events) -> cl_int {
        let (status, wait) = time_wait(forward);
        if matches!(status, CL_SUCCESS | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) {
            let wait = ClWait { on_events: 1, ..wait };
            with_process(|process| waited_for(process, dispatch, array(events, count as usize), &wait, status));
        }
        status
    }

    fn clGetEventInfo(event: cl_event, name: cl_uint, size: usize, value: Pointer, size_output: *mut usize) -> cl_int {
        if name == CL_EVENT_REFERENCE_COUNT {
            return references::event_reference_count(dispatch, event, value, forward);
        }
        let status = forward();
        let has_answer = name == CL_EVENT_COMMAND_EXECUTION_STATUS && status == CL_SUCCESS && !value.is_null();
        if has_answer && value.cast::<cl_int>().read_unaligned() == CL_COMPLETE {
            with_process(|process| polled_complete(process, dispatch, event));
        }
        status
    }
}

fn trace_finish(handle: cl_command_queue, forward: impl FnOnce() -> cl_int) -> cl_int {
    let Some(queue) = with_process(|process| queues::find(process, handle)).flatten() else {
        return forward();
    };
    // Read first, since the call need not wait for what another thread enqueues meanwhile.
    let state = queue.lock();
    let queue_id = state.facts.id;
    let last_command = state.last_command;
    drop(state);

    let (status, wait) = time_wait(forward);
    with_process(|process| {
        send_wait(process, Some(queue), &wait);
        if status == CL_SUCCESS {
            let finish = Finish { queue: queue_id, last_command, seen_ns: wait.end_ns };
            harvest::after_finish(queue, finish);
            if process.is_behind() {
                unrecorded::after_finish(process, queue, wait.begin_ns, wait.end_ns);
            }
            if last_command != 0 && process.link.control.sample.load(Relaxed) > 1 {
                let finished =
                    ClFinished { queue: queue_id, id: last_command, seen_ns: wait.end_ns };
                queue.stream.lock().send(&finished);
            }
        } else {
            harvest::after_wait(queue);
        }
    });
    status
}

/// # Safety
/// The runtime has just accepted the events.
unsafe fn waited_for(
    process: &'static Process,
    dispatch: &Dispatch,
    events: &[cl_event],
    wait: &ClWait,
    status: cl_int,
) {
    let mut previous: Option<&Queue> = None;
    for &event in events {
        // SAFETY: the caller vouches for the event.
        let Some(queue) = (unsafe { queues::find_by_event(process, dispatch, event) }) else {
            continue;
        };
        if previous.is_none_or(|previous| !ptr::eq(previous, queue)) {
            harvest::after_wait(queue);
        }
        if status == CL_SUCCESS && process.is_behind() {
            unrecorded::after_event(process, queue, event, wait.end_ns);
        }
        previous = Some(queue);
    }
    send_wait(process, previous, wait);
}

/// It does not wait for the lock: callbacks ask too, and a poll should not block.
///
/// # Safety
/// The runtime has just accepted the event.
unsafe fn polled_complete(process: &'static Process, dispatch: &Dispatch, event: cl_event) {
    // SAFETY: the caller vouches for the event.
    if let Some(queue) = unsafe { queues::find_by_event(process, dispatch, event) }
        && let Some(mut harvester) = Harvester::try_new(queue)
    {
        harvester.harvest_front();
    }
}

#[inline(always)]
fn time_wait(forward: impl FnOnce() -> cl_int) -> (cl_int, ClWait) {
    let begin_ns = os::now_ns();
    let status = forward();
    let end_ns = os::now_ns();
    let stack = python::stack_of_call(end_ns);
    (status, ClWait { on_events: 0, thread: os::thread_id(), begin_ns, end_ns, stack })
}

/// A queue's own stream is used where there is one, so that threads do not meet at a lock.
fn send_wait(process: &Process, queue: Option<&Queue>, wait: &ClWait) {
    if !process.is_recording() {
        return;
    }
    let send = |stream: &mut Stream| {
        python::define_in(stream, wait.stack);
        stream.send(wait);
    };
    match queue {
        Some(queue) => send(&mut queue.stream.lock()),
        None => process.with_stream(send),
    }
}
