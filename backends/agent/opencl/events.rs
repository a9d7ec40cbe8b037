//! Asks the runtime about the events that we hold.

use std::ffi::c_void;
use std::ptr;

use opencl_sys::*;

use super::dispatch::Dispatch;
use super::messages::ClDone;
use super::query::info;
use super::queue::PendingEvent;
use crate::os;

type Ask = unsafe extern "C" fn(cl_event, cl_uint, usize, *mut c_void, *mut usize) -> cl_int;

/// What is known of a command before its event is read.
#[derive(Clone, Copy)]
pub enum Proof {
    DoneAt(u64),
    AskStatus,
}

/// The runtime's functions, which are looked up once for many events.
#[derive(Clone, Copy)]
pub struct EventReader {
    ask_status: Ask,
    ask_time: Ask,
    release: unsafe extern "C" fn(cl_event) -> cl_int,
}

impl EventReader {
    pub fn new(dispatch: &Dispatch) -> Option<Self> {
        Some(Self {
            ask_status: dispatch.next.clGetEventInfo?,
            ask_time: dispatch.next.clGetEventProfilingInfo?,
            release: dispatch.next.clReleaseEvent?,
        })
    }

    /// Positive while it has yet to finish, and negative if it failed or no longer answers.
    pub fn status(self, pending: &PendingEvent) -> cl_int {
        let event = pending.event as cl_event;
        // SAFETY: we hold a reference to the event.
        unsafe { info(Some(self.ask_status), event, CL_EVENT_COMMAND_EXECUTION_STATUS) }
            .unwrap_or(CL_INVALID_EVENT)
    }

    /// If the command is done, adds its result, releases its event and returns true.
    ///
    /// # Safety
    /// After true, the caller forgets `pending`.
    #[inline(always)]
    pub unsafe fn take(
        self,
        pending: &PendingEvent,
        proof: Proof,
        results: &mut Vec<ClDone>,
    ) -> bool {
        let seen_ns = match proof {
            Proof::DoneAt(seen_ns) => seen_ns,
            Proof::AskStatus if self.status(pending) <= CL_COMPLETE => os::now_ns(),
            Proof::AskStatus => return false,
        };
        let PendingEvent { event, queue, command } = *pending;
        let event = event as cl_event;
        let done = results.push_mut(ClDone { queue, id: command, seen_ns, ..ClDone::default() });
        let [queued, submitted, started, ended] = &mut done.ticks;
        self.read_time(event, CL_PROFILING_COMMAND_END, ended);
        if *ended != 0 {
            self.read_time(event, CL_PROFILING_COMMAND_QUEUED, queued);
            self.read_time(event, CL_PROFILING_COMMAND_SUBMIT, submitted);
            self.read_time(event, CL_PROFILING_COMMAND_START, started);
        }
        // An end alone proves nothing: NVIDIA's driver leaves an earlier event's in one that never ran.
        if *queued == 0 {
            let status = self.status(pending);
            if status > CL_COMPLETE {
                results.pop();
                return false;
            }
            done.failed = (status < CL_COMPLETE).into();
            done.seen_ns = os::now_ns();
        }
        // SAFETY: this is our reference, and the caller forgets it.
        unsafe { (self.release)(event) };
        true
    }

    /// Zero if the runtime does not give it.
    #[inline(always)]
    fn read_time(self, event: cl_event, name: cl_uint, ticks: &mut cl_ulong) {
        let output = ptr::from_mut(ticks).cast();
        // SAFETY: we hold a reference to the event, and each time is a `cl_ulong`.
        let status = unsafe { (self.ask_time)(event, name, 8, output, ptr::null_mut()) };
        if status != CL_SUCCESS {
            *ticks = 0;
        }
    }
}
