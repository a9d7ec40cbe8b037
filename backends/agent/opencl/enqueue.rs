//! The path that every command takes.

use std::ptr;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;

use opencl_sys::*;

use super::harvest;
use super::queue::{Pending, Queue, Slot};
use super::route::Route;
use crate::opencl::messages::ClEnqueue;
use crate::opencl::messages::enqueue::{BLOCKING, BY_CHANCE, UNTIMED};
use crate::opencl::shielded;
use crate::os::{self, lock};
use crate::process::Process;

/// The program's call.
pub struct Call {
    pub queue: cl_command_queue,
    /// A `CL_COMMAND_*` value.
    pub command: cl_uint,
    /// Null for a transfer.
    pub kernel: cl_kernel,
    pub blocking: cl_bool,
    /// Where the program wants the event, or null.
    pub event: *mut cl_event,
}

impl Call {
    /// A call that has no kernel and does not block.
    #[inline(always)]
    pub fn of(queue: cl_command_queue, command: cl_uint, event: *mut cl_event) -> Self {
        Self { queue, command, kernel: ptr::null_mut(), blocking: CL_FALSE, event }
    }
}

/// A command's bytes, global size and local size.
pub type Size = (u64, [u64; 3], [u64; 3]);

pub fn bytes(count: u64) -> Size {
    (count, [0; 3], [0; 3])
}

/// Makes the call through `forward`, and records it if it succeeds.
///
/// `size` runs only after success, when the runtime has checked the arguments that it reads.
///
/// # Safety
/// `call` holds the program's own arguments, and `forward` writes an event where it is told to.
#[inline(always)]
pub unsafe fn traced(
    route: &'static Route,
    call: Call,
    forward: impl FnOnce(*mut cl_event) -> cl_int,
    size: impl FnOnce(&'static Process) -> Size,
) -> cl_int {
    // SAFETY: the caller vouches for the arguments.
    let Some((slot, flags)) = shielded(|process| unsafe { plan(process, route, &call) }) else {
        return forward(call.event);
    };
    let is_timed = flags & UNTIMED == 0;
    let mut own_event = ptr::null_mut();
    let event = if call.event.is_null() && is_timed { &raw mut own_event } else { call.event };
    let begin_ns = os::now_ns();
    let status = forward(event);
    let end_ns = os::now_ns();
    if status != CL_SUCCESS {
        return status;
    }
    shielded(|process| {
        let (bytes, global, local) = size(process);
        // SAFETY: the call succeeded, so it wrote the event, and its kernel is valid.
        let (event, (mut queue, Sighting { kernel, .. })) = unsafe {
            let event = if is_timed { event.read() } else { ptr::null_mut() };
            if !event.is_null() && !call.event.is_null() {
                route.next.clRetainEvent?(event);
            }
            (event, lock_for_kernel(process, route, slot, call.kernel))
        };
        if begin_ns < std::mem::replace(&mut queue.last_return_ns, end_ns) {
            queue.had_overlapping_calls = true;
        }
        queue.last_command += 1;
        let (queue_id, id) = (queue.facts.id, queue.last_command);
        let flags = flags
            | if event.is_null() { UNTIMED } else { 0 }
            | if call.blocking != 0 { BLOCKING } else { 0 };
        let (thread, command) = (os::thread_id(), call.command.into());
        let message = ClEnqueue {
            queue: queue_id,
            id,
            thread,
            command,
            flags,
            kernel,
            bytes,
            global,
            local,
            begin_ns,
            end_ns,
        };
        queue.stream.as_mut()?.send(&message);
        if !event.is_null() {
            queue.pending.push_back(Pending { event: event.addr(), queue: queue_id, id });
        }
        let has_piled_up = id % harvest::PILE == 0
            && queue.pending.len() as u64 >= harvest::PILE / 2
            && queue.is_in_order();
        drop(queue);
        if call.blocking != 0 {
            harvest::after_wait(slot, None);
        } else if has_piled_up {
            harvest::between_launches(slot);
        }
        Some(())
    });
    status
}

/// The queue's slot and the command's flags, or `None` if it is not to be recorded.
///
/// # Safety
/// `call` holds the program's own arguments.
#[inline(always)]
unsafe fn plan(
    process: &'static Process,
    route: &'static Route,
    call: &Call,
) -> Option<(&'static Slot, u64)> {
    if !process.is_recording() {
        return None;
    }
    // SAFETY: the caller vouches for the queue.
    let slot = unsafe { crate::opencl::state(process).queues.in_use(process, route, call.queue) }?;
    let one_in = process.link.control.sample.load(Relaxed);
    let flags = if !slot.is_profiled.load(Relaxed) {
        UNTIMED
    } else if one_in > 1 && !call.kernel.is_null() {
        // SAFETY: the caller vouches for the kernel.
        unsafe { sampling_flags(process, route, slot, call.kernel, one_in) }
    } else {
        0
    };
    Some((slot, flags))
}

/// A kernel's first launch on a queue is always timed, so that a rare kernel has a time too.
///
/// # Safety
/// `kernel` is the program's own argument.
unsafe fn sampling_flags(
    process: &'static Process,
    route: &Route,
    slot: &'static Slot,
    kernel: cl_kernel,
    one_in: u64,
) -> u64 {
    // SAFETY: the caller vouches for the kernel.
    match unsafe { lock_for_kernel(process, route, slot, kernel) } {
        (_, Sighting { is_first: true, .. }) => 0,
        (mut queue, _) => BY_CHANCE | if queue.draws_lot(one_in) { 0 } else { UNTIMED },
    }
}

#[derive(Default)]
struct Sighting {
    /// Zero for no kernel, or for one that the runtime does not name.
    kernel: u64,
    is_first: bool,
}

/// Locks a queue, with a stream that has been told of `kernel`.
///
/// # Safety
/// `kernel` is null or the program's own argument.
#[inline(always)]
unsafe fn lock_for_kernel(
    process: &'static Process,
    route: &Route,
    slot: &'static Slot,
    kernel: cl_kernel,
) -> (MutexGuard<'static, Queue>, Sighting) {
    let queue = lock_with_stream(process, slot);
    if kernel.is_null() {
        return (queue, Sighting::default());
    }
    match queue.kernel_ids.get(&kernel.addr()) {
        Some(&id)
            if queue.kernel_generation == crate::opencl::state(process).programs.generation() =>
        {
            (queue, Sighting { kernel: id, is_first: false })
        }
        _ => {
            drop(queue);
            // SAFETY: the caller vouches for the kernel.
            let sighting = unsafe { introduce(process, route, slot, kernel) };
            (lock_with_stream(process, slot), sighting.unwrap_or_default())
        }
    }
}

#[inline(always)]
fn lock_with_stream(process: &'static Process, slot: &'static Slot) -> MutexGuard<'static, Queue> {
    let mut queue = lock(&slot.queue);
    if queue.stream.is_none() {
        crate::opencl::state(process).queues.activate(process, slot, &mut queue);
    }
    queue
}

/// # Safety
/// `kernel` is the program's own argument.
#[cold]
unsafe fn introduce(
    process: &'static Process,
    route: &Route,
    slot: &'static Slot,
    kernel: cl_kernel,
) -> Option<Sighting> {
    let programs = &crate::opencl::state(process).programs;
    let generation = programs.generation();
    let device = lock(&slot.queue).device.as_ref()?.handle;
    // SAFETY: the caller vouches for the kernel.
    let identity = unsafe { programs.identify(process, route, kernel, device) }?;
    let (id, is_first) = (identity.id, !lock(&slot.queue).introduced.contains(&identity.id));
    // SAFETY: the kernel has just answered, and a queue keeps its device.
    let facts = is_first.then(|| unsafe { programs.describe(route, identity, kernel, device) });

    let mut queue = lock_with_stream(process, slot);
    let stream = queue.stream.as_mut()?;
    if let Some((program, kernel)) = facts {
        stream.send(&program);
        stream.send(&kernel);
    }
    if std::mem::replace(&mut queue.kernel_generation, generation) != generation {
        queue.kernel_ids.clear();
    }
    queue.kernel_ids.insert(kernel.addr(), id);
    queue.introduced.insert(id);
    Some(Sighting { kernel: id, is_first })
}
