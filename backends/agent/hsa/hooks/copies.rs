//! Copies and fills that the runtime makes itself, with a copy engine or on a queue of its own.
//!
//! HIP names the agents of a copy so as to steer it to an engine, and they need not own its memory.
//! So the agents tell whose clock stamps it, and the addresses tell its direction.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::hsa::abi::*;
use crate::hsa::borrowed::CommandKey;
use crate::hsa::caller;
use crate::hsa::messages::{HsaDone, HsaTransfer, NO_QUEUE, timing, transfer};
use crate::hsa::table::LiveTables;
use crate::hsa::tracer::{Tracer, with_tracer};
use crate::os::lock;

pub fn install(tables: &mut LiveTables<'_>) {
    tables.replace(COPY, copy);
    tables.replace(COPY_ON_ENGINE, copy_on_engine);
    tables.replace(COPY_RECTANGLE, copy_rectangle);
    tables.replace(COPY_BATCH, copy_batch);
    tables.replace(COPY_AND_WAIT, copy_and_wait);
    tables.replace(FILL_AND_WAIT, fill_and_wait);
    tables.replace(PROFILE_COPIES, set_profiling);
}

struct AsyncCopy {
    source: u64,
    destination: u64,
    bytes: u64,
    /// The first of these that is a GPU does the work.
    agents: [Handle; 2],
    signal: Handle,
}

impl AsyncCopy {
    fn linear(to: (u64, Handle), from: (u64, Handle), bytes: usize, signal: Handle) -> Self {
        static IS_REVERSED: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("HSA_REV_COPY_DIR").is_some_and(|it| it == "1"));
        let agents = if *IS_REVERSED { [to.1, from.1] } else { [from.1, to.1] };
        Self { source: from.0, destination: to.0, bytes: bytes as u64, agents, signal }
    }

    /// The signal is borrowed first: once the copy is under way, another thread may destroy it.
    unsafe fn trace(self, call: impl FnOnce() -> Status) -> Status {
        let command = with_tracer(|tracer| unsafe { self.begin(tracer) }).flatten();
        let status = call();
        if let Some(command) = command
            && status != SUCCESS
        {
            with_tracer(|tracer| {
                tracer.context.borrowed.refuse(self.signal, command);
                let failure = HsaDone { id: command.id, failed: 1, ..HsaDone::default() };
                lock(&tracer.channel).stream.send(&failure);
            });
        }
        status
    }

    unsafe fn begin(&self, tracer: &Tracer) -> Option<CommandKey> {
        if self.signal == 0 || self.bytes == 0 {
            return None;
        }
        let command = self.report(tracer);
        // SAFETY: the program has given the signal to the runtime for this copy.
        unsafe { tracer.context.borrowed.reuse(self.signal, command) };
        command
    }

    fn report(&self, tracer: &Tracer) -> Option<CommandKey> {
        let gpus = &tracer.context.gpus;
        let gpu = self.agents.iter().find_map(|&agent| gpus.of_agent(agent))?;
        if !is_wanted(tracer) {
            return None;
        }
        if !tracer.has_enabled_copy_times.load(Acquire) {
            // SAFETY: the runtime is running.
            unsafe { PROFILE_COPIES.original()(true) };
            tracer.has_enabled_copy_times.store(true, Release);
        }
        let transfer = HsaTransfer {
            device: gpu.facts.ordinal,
            source: gpus.owner_of(self.source),
            destination: gpus.owner_of(self.destination),
            bytes: self.bytes,
            ..HsaTransfer::default()
        };
        Some(send(tracer, transfer))
    }
}

fn is_wanted(tracer: &Tracer) -> bool {
    tracer.context.process.is_recording() && !tracer.is_called_by_opencl()
}

fn send(tracer: &Tracer, transfer: HsaTransfer) -> CommandKey {
    let id = tracer.context.process.new_id();
    lock(&tracer.channel).send_transfer(HsaTransfer { id, ..transfer }, caller::now());
    CommandKey { queue: NO_QUEUE, id }
}

unsafe extern "C" fn copy(
    to: u64,
    to_agent: Handle,
    from: u64,
    from_agent: Handle,
    bytes: usize,
    count: u32,
    after: Pointer,
    signal: Handle,
) -> Status {
    let call =
        || unsafe { COPY.original()(to, to_agent, from, from_agent, bytes, count, after, signal) };
    unsafe { AsyncCopy::linear((to, to_agent), (from, from_agent), bytes, signal).trace(call) }
}

unsafe extern "C" fn copy_on_engine(
    to: u64,
    to_agent: Handle,
    from: u64,
    from_agent: Handle,
    bytes: usize,
    count: u32,
    after: Pointer,
    signal: Handle,
    engine: u32,
    is_forced: bool,
) -> Status {
    let original = unsafe { COPY_ON_ENGINE.original() };
    let call = || unsafe {
        original(to, to_agent, from, from_agent, bytes, count, after, signal, engine, is_forced)
    };
    unsafe { AsyncCopy::linear((to, to_agent), (from, from_agent), bytes, signal).trace(call) }
}

/// `to` and `from` are `hsa_pitched_ptr_t`s, which begin with their address.
unsafe extern "C" fn copy_rectangle(
    to: *const u64,
    to_offset: Pointer,
    from: *const u64,
    from_offset: Pointer,
    range: *const [u32; 3],
    agent: Handle,
    direction: u32,
    count: u32,
    after: Pointer,
    signal: Handle,
) -> Status {
    let original = unsafe { COPY_RECTANGLE.original() };
    let call = || unsafe {
        original(to, to_offset, from, from_offset, range, agent, direction, count, after, signal)
    };
    let (Some(&destination), Some(&source), Some(range)) =
        (unsafe { (to.as_ref(), from.as_ref(), range.as_ref()) })
    else {
        return call();
    };
    let bytes = range.iter().fold(1u64, |all, &size| all.saturating_mul(size.into()));
    unsafe { AsyncCopy { source, destination, bytes, agents: [agent; 2], signal }.trace(call) }
}

/// Its arguments are not understood, and all six that fit in registers are passed on.
unsafe extern "C" fn copy_batch(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> Status {
    with_tracer(|tracer| {
        if is_wanted(tracer) {
            tracer.context.report_loss("copies by hsa_amd_memory_async_batch_copy are not traced");
        }
    });
    unsafe { COPY_BATCH.original()(a, b, c, d, e, f) }
}

unsafe extern "C" fn copy_and_wait(to: u64, from: u64, bytes: usize) -> Status {
    count_untimed(transfer::COPY, Some(from), to, bytes);
    unsafe { COPY_AND_WAIT.original()(to, from, bytes) }
}

unsafe extern "C" fn fill_and_wait(to: u64, value: u32, words: usize) -> Status {
    count_untimed(transfer::FILL, None, to, words.saturating_mul(4));
    unsafe { FILL_AND_WAIT.original()(to, value, words) }
}

/// The runtime waits for these on a signal of its own, whose ticks are out of reach.
fn count_untimed(kind: u64, from: Option<u64>, to: u64, bytes: usize) {
    with_tracer(|tracer| {
        if bytes == 0 || !is_wanted(tracer) {
            return;
        }
        let source = from.and_then(|from| tracer.context.gpus.owner_of(from));
        let destination = tracer.context.gpus.owner_of(to);
        let Some(device) = source.or(destination) else { return };
        let transfer = HsaTransfer { device, kind, source, destination, ..HsaTransfer::default() };
        send(tracer, HsaTransfer { bytes: bytes as u64, timing: timing::UNTIMED, ..transfer });
    });
}

/// HIP turns the times of copies off whenever it needs none itself.
unsafe extern "C" fn set_profiling(is_on: bool) -> Status {
    let is_needed = Tracer::current().is_some_and(|it| it.has_enabled_copy_times.load(Acquire));
    unsafe { PROFILE_COPIES.original()(is_on || is_needed) }
}
