//! Follows what is enqueued during a pause, just far enough to tell when it is over.
//!
//! OpenCL has no wait for a whole device, so each queue keeps whether it may hold such work. That
//! is settled by `clFinish`. On an in-order queue it is also settled by a blocking call, a wait for
//! the last event, or a recorded command, which starts only after it. Once every queue is settled,
//! the process has caught up.

use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use opencl_sys::*;

use super::dispatch::Dispatch;
use super::query::info;
use super::queue::{Queue, QueueState};
use super::queues;
use crate::os;
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

static TOTALS: PerProcess<Totals> = PerProcess::new();

#[derive(Default)]
struct Totals {
    unsettled_queues: AtomicU64,
    /// The time of the latest evidence.
    latest_ns: AtomicU64,
}

impl ApiState for Totals {
    fn new(process: &'static Process, _: Option<&Self>) -> Self {
        process.catch_up_only_if(|| {
            TOTALS.existing().is_none_or(|totals| totals.unsettled_queues.load(SeqCst) == 0)
        });
        Self::default()
    }
}

/// `None` if the recording is over, or the runtime does not know the queue.
///
/// # Safety
/// `handle` is the program's own argument.
#[cold]
pub unsafe fn queue_of(
    process: &'static Process,
    dispatch: &'static Dispatch,
    handle: cl_command_queue,
) -> Option<&'static Queue> {
    if process.link.is_closed() {
        return None;
    }
    // SAFETY: the caller vouches for the queue.
    unsafe { queues::find_or_register(process, dispatch, handle) }
}

/// Makes an enqueue that is not recorded, through `forward`.
///
/// # Safety
/// `event` is the program's own argument, and `forward` writes an event where it is told to.
#[inline(always)]
pub unsafe fn enqueue(
    dispatch: &Dispatch,
    queue: &Queue,
    is_blocking: bool,
    event: *mut cl_event,
    forward: impl FnOnce(*mut cl_event) -> cl_int,
) -> cl_int {
    let Some(begin_ns) = with_process(|process| begin(process, queue)) else {
        return forward(event);
    };
    // A blocking write may return before it is over, and only its event tells.
    let mut own_event = ptr::null_mut();
    let output = if is_blocking && event.is_null() { &raw mut own_event } else { event };
    let status = forward(output);
    with_process(|process| {
        let mut call = Returned { begin_ns, event: ptr::null_mut(), is_over: false };
        if status == CL_SUCCESS && !output.is_null() {
            // SAFETY: the call succeeded, so it wrote the event. `own_event` is null or ours.
            unsafe {
                call.event = output.read();
                call.is_over = is_blocking && is_complete(dispatch, call.event);
                release(dispatch, own_event);
            }
        }
        end(process, queue, &call);
    });
    status
}

struct Returned {
    begin_ns: u64,
    /// Null if it has none.
    event: cl_event,
    is_over: bool,
}

/// Returns the time.
fn begin(process: &'static Process, queue: &Queue) -> u64 {
    let mut state = queue.lock();
    let work = &mut state.unrecorded;
    work.open_calls += 1;
    if !work.is_unsettled {
        work.is_unsettled = true;
        TOTALS.get(process).unsettled_queues.fetch_add(1, SeqCst);
    }
    os::now_ns()
}

fn end(process: &'static Process, queue: &Queue, call: &Returned) {
    let mut state = queue.lock();
    state.unrecorded.open_calls -= 1;
    let is_last = state.is_in_order() && state.unrecorded.lies_before(call.begin_ns);
    state.unrecorded.last_event = if is_last { call.event.addr() } else { 0 };
    state.unrecorded.last_return_ns = os::now_ns();
    if is_last && call.is_over {
        let now_ns = state.unrecorded.last_return_ns;
        update(process, &mut state, true, now_ns);
    }
}

/// # Safety
/// `event` is null or valid.
unsafe fn is_complete(dispatch: &Dispatch, event: cl_event) -> bool {
    let ask = dispatch.next.clGetEventInfo;
    // SAFETY: the caller vouches for the event.
    !event.is_null()
        && unsafe { info(ask, event, CL_EVENT_COMMAND_EXECUTION_STATUS) } == Some(CL_COMPLETE)
}

/// # Safety
/// `event` is null, or we hold a reference to it.
unsafe fn release(dispatch: &Dispatch, event: cl_event) {
    if let Some(release) = dispatch.next.clReleaseEvent
        && !event.is_null()
    {
        // SAFETY: the caller vouches for the event.
        unsafe { release(event) };
    }
}

/// A recorded command has been enqueued, by a call that began at `begin_ns`.
#[cold]
pub fn after_command(process: &'static Process, state: &mut QueueState, begin_ns: u64) {
    let settles = state.is_in_order() && state.unrecorded.lies_before(begin_ns);
    update(process, state, settles, begin_ns);
}

#[cold]
pub fn after_finish(process: &'static Process, queue: &Queue, begin_ns: u64, end_ns: u64) {
    let mut state = queue.lock();
    let settles = state.unrecorded.lies_before(begin_ns);
    update(process, &mut state, settles, end_ns);
}

/// A wait has shown one of the queue's events to be complete.
#[cold]
pub fn after_event(process: &'static Process, queue: &Queue, event: cl_event, end_ns: u64) {
    let mut state = queue.lock();
    let work = &state.unrecorded;
    let settles = work.open_calls == 0 && work.last_event == event.addr();
    update(process, &mut state, settles, end_ns);
}

fn update(process: &'static Process, state: &mut QueueState, settles: bool, host_ns: u64) {
    let totals = TOTALS.get(process);
    totals.latest_ns.fetch_max(host_ns, SeqCst);
    if settles && state.unrecorded.is_unsettled {
        state.unrecorded.is_unsettled = false;
        totals.unsettled_queues.fetch_sub(1, SeqCst);
    }
    if totals.unsettled_queues.load(SeqCst) == 0 {
        process.catch_up(totals.latest_ns.load(SeqCst));
    }
}
