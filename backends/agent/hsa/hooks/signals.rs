//! Doorbells, waits, and the moments after which a borrowed signal's ticks may be gone.

use crate::hsa::abi::*;
use crate::hsa::caller::{self, this_thread};
use crate::hsa::messages::HsaWait;
use crate::hsa::table::LiveTables;
use crate::hsa::tracer::{Tracer, with_tracer};
use crate::os::{self, lock};
use crate::python;

const UNKNOWN_QUEUE: &str = "an HSA queue is not traced: it was made by a function that gpuscope \
                             does not follow, such as hsa_amd_counted_queue_acquire";

pub fn install(tables: &mut LiveTables<'_>) {
    tables.replace(STORE_SIGNAL, store::<0>);
    tables.replace(STORE_SIGNAL.variant(1), store::<1>);
    tables.replace(STORE_SIGNAL_SILENTLY, store_silently::<0>);
    tables.replace(STORE_SIGNAL_SILENTLY.variant(1), store_silently::<1>);
    tables.replace(LOAD_SIGNAL, load::<0>);
    tables.replace(LOAD_SIGNAL.variant(1), load::<1>);
    tables.replace(WAIT_FOR_SIGNAL, wait::<0>);
    tables.replace(WAIT_FOR_SIGNAL.variant(1), wait::<1>);
    tables.replace(DESTROY_SIGNAL, destroy);
}

unsafe extern "C" fn store<const VARIANT: usize>(signal: Handle, value: i64) {
    if !unsafe { before_store(signal) } {
        unsafe { STORE_SIGNAL.variant(VARIANT).original()(signal, value) };
    }
}

unsafe extern "C" fn store_silently<const VARIANT: usize>(signal: Handle, value: i64) {
    if !unsafe { before_store(signal) } {
        unsafe { STORE_SIGNAL_SILENTLY.variant(VARIANT).original()(signal, value) };
    }
}

/// Returns whether the signal is a doorbell that the agent has answered.
#[inline(always)]
unsafe fn before_store(handle: Handle) -> bool {
    let Some(tracer) = Tracer::current() else { return false };
    // SAFETY: a signal's handle is its address.
    let Some(signal) = (unsafe { (handle as *const Signal).as_ref() }) else { return false };
    if signal.kind == USER_SIGNAL {
        check_borrowed(handle);
        return false;
    }
    let raw = signal.queue as *const RawQueue;
    let Some(queue) = tracer.queue(raw) else {
        with_tracer(|tracer| tracer.context.report_loss(UNKNOWN_QUEUE));
        return false;
    };
    queue.ring(&tracer.context)
}

/// It is kept out of line, so that a doorbell does not pay for its registers.
#[inline(never)]
fn check_borrowed(signal: Handle) {
    with_tracer(|tracer| tracer.context.borrowed.check(signal));
}

unsafe extern "C" fn destroy(signal: Handle) -> Status {
    with_tracer(|tracer| tracer.context.borrowed.forget(signal));
    unsafe { DESTROY_SIGNAL.original()(signal) }
}

/// This is how a program that polls, or whose work is already done, learns of it.
unsafe extern "C" fn load<const VARIANT: usize>(signal: Handle) -> i64 {
    let value = unsafe { LOAD_SIGNAL.variant(VARIANT).original()(signal) };
    if value == 0 {
        with_tracer(|tracer| tracer.harvest_after(signal));
    }
    value
}

/// A wait is no evidence about any clock. Only a command's own signal is.
unsafe extern "C" fn wait<const VARIANT: usize>(
    signal: Handle,
    condition: u32,
    operand: i64,
    timeout: u64,
    manner: u32,
) -> i64 {
    let mut began = None;
    if timeout > 0 && this_thread().uses_gpu() {
        began = Some(caller::now());
    }
    let original = unsafe { WAIT_FOR_SIGNAL.variant(VARIANT).original() };
    let value = unsafe { original(signal, condition, operand, timeout, manner) };
    let Some(caller) = began else { return value };
    with_tracer(|tracer| {
        let end_ns = os::now_ns();
        python::note_return(end_ns);
        tracer.harvest_after(signal);
        if !tracer.context.process.is_recording() {
            return;
        }
        let mut channel = lock(&tracer.channel);
        channel.define_caller(caller);
        channel.stream.send(&HsaWait {
            thread: caller.thread.into(),
            function: caller.function.into(),
            call: caller.call,
            begin_ns: caller.host_ns,
            end_ns,
            stack: caller.stack,
        });
    });
    value
}
