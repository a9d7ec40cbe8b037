//! Finds the [`Queue`] for a handle, and registers new ones.
//!
//! A thread nearly always uses the queue that it used last, so it remembers that one and spares
//! itself the table's lock.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock};
use std::{mem, ptr};

use foldhash::HashMap;
use opencl_sys::*;

use super::dispatch::Dispatch;
use super::messages::{ClQueue, ClQueueEnd};
use super::query::{Handle, info};
use super::queue::{HiddenProfiling, Queue, QueueState};
use super::{devices, streams, watcher};
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;
use crate::sampler::Sampler;

static QUEUES: PerProcess<Queues> = PerProcess::new();
static ANY_HIDES_PROFILING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LAST_USED: Cell<Option<LastUsed>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct LastUsed {
    /// A forked child must not use its parent's.
    process: &'static Process,
    handle: Handle,
    queue: &'static Queue,
}

#[derive(Default)]
struct Queues(RwLock<HashMap<Handle, &'static Queue>>);

impl ApiState for Queues {
    /// A forked child keeps only what must stay hidden. It learns the rest again on first use.
    fn new(process: &'static Process, parent: Option<&Self>) -> Self {
        process.may_launch.store(true, Relaxed);
        let queues = Self::default();
        let Some(Ok(inherited)) = parent.map(|parent| parent.0.try_read()) else { return queues };
        for (&handle, queue) in inherited.iter() {
            if let Some(state) = queue.try_lock()
                && state.hidden_profiling.is_some()
            {
                let own = queues.get_or_add(process, handle);
                own.lock().hidden_profiling = state.hidden_profiling.clone();
            }
        }
        queues
    }
}

impl Queues {
    fn get_or_add(&self, process: &'static Process, handle: Handle) -> &'static Queue {
        let mut queues = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let new = || &*Box::leak(Box::new(Queue::new(streams::assign(process))));
        queues.entry(handle).or_insert_with(new)
    }
}

pub fn any_hides_profiling() -> bool {
    ANY_HIDES_PROFILING.load(Relaxed)
}

#[inline(always)]
pub fn find(process: &'static Process, handle: cl_command_queue) -> Option<&'static Queue> {
    if let Some(last) = LAST_USED.get()
        && last.handle == handle.addr()
        && ptr::eq(last.process, process)
    {
        return Some(last.queue);
    }
    look_up(process, handle.addr())
}

#[inline(never)]
fn look_up(process: &'static Process, handle: Handle) -> Option<&'static Queue> {
    let queues = QUEUES.get(process).0.read().unwrap_or_else(PoisonError::into_inner);
    let queue = *queues.get(&handle)?;
    LAST_USED.set(Some(LastUsed { process, handle, queue }));
    Some(queue)
}

/// # Safety
/// `event` is the program's own argument to an OpenCL call.
pub unsafe fn find_by_event(
    process: &'static Process,
    dispatch: &Dispatch,
    event: cl_event,
) -> Option<&'static Queue> {
    if event.is_null() {
        return None;
    }
    // SAFETY: the runtime checks the event as it would for the program.
    let handle = unsafe { info(dispatch.next.clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) }?;
    find(process, handle)
}

/// A queue that we did not see made is taken as it is.
///
/// # Safety
/// `handle` is the program's own argument to an OpenCL call.
#[inline(always)]
pub unsafe fn find_or_register(
    process: &'static Process,
    dispatch: &'static Dispatch,
    handle: cl_command_queue,
) -> Option<&'static Queue> {
    let found = find(process, handle);
    if found.is_some_and(|queue| queue.references.load(Relaxed) > 0) {
        return found;
    }
    let hidden_profiling = found.and_then(|queue| queue.lock().hidden_profiling.clone());
    // SAFETY: the caller vouches for the queue.
    unsafe { register(process, dispatch, handle, hidden_profiling) }
}

/// Gives the queue at `handle` a new id, and one reference. `None` if the runtime does not know it.
///
/// # Safety
/// `handle` is the program's own argument to an OpenCL call, or its result.
#[cold]
pub unsafe fn register(
    process: &'static Process,
    dispatch: &'static Dispatch,
    handle: cl_command_queue,
    hidden_profiling: Option<HiddenProfiling>,
) -> Option<&'static Queue> {
    if handle.is_null() {
        return None;
    }
    let ask = dispatch.next.clGetCommandQueueInfo;
    // SAFETY: the runtime checks the queue as it would for the program.
    let properties = unsafe { info(ask, handle, CL_QUEUE_PROPERTIES) }?;
    // SAFETY: as above, and a queue's device is valid.
    let device = unsafe { devices::get(process, dispatch, info(ask, handle, CL_QUEUE_DEVICE)?) };
    if hidden_profiling.is_some() {
        ANY_HIDES_PROFILING.store(true, Relaxed);
    }

    let queue = QUEUES.get(process).get_or_add(process, handle.addr());
    let mut state = queue.lock();
    // Its last release has not been seen.
    if queue.references.load(Relaxed) > 0 {
        end(queue, &state);
    }
    let id = process.new_id();
    *state = QueueState {
        facts: ClQueue { id, device: device.id(), properties },
        dispatch: Some(dispatch),
        device: Some(device),
        hidden_profiling,
        sampler: Sampler::new(process.key.wrapping_mul(2 * id + 1)),
        // The address's last queue can still have events that we have not read.
        new_events: mem::take(&mut state.new_events),
        is_watched: state.is_watched,
        unrecorded: state.unrecorded,
        had_overlapping_calls: state.had_overlapping_calls && state.is_watched,
        ..QueueState::default()
    };
    queue.is_profiled.store(properties & CL_QUEUE_PROFILING_ENABLE != 0, Relaxed);
    queue.references.store(1, Relaxed);
    drop(state);
    watcher::start(process);
    Some(queue)
}

/// Tells the recorder that the queue gets no further command under its present id.
pub fn end(queue: &Queue, state: &QueueState) {
    if state.last_command != 0 {
        queue.stream.lock().send(&ClQueueEnd { id: state.facts.id });
    }
}
