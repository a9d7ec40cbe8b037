//! The OpenCL collector.
//!
//! No lock of the agent's is held across a call into the runtime, except the one that admits a
//! single harvester, which is waited for only briefly. A runtime calls the program's callbacks
//! under locks of its own, and those callbacks call back into us.

mod command_buffers;
mod devices;
mod enqueue;
mod harvest;
mod hooks;
mod kernels;
mod layer;
mod memory;
#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;
mod properties;
mod queue;
mod references;
mod route;
mod table;
mod vendors;
mod watcher;

use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};
use crate::protocol::wire;

static STATE: PerProcess<State> = PerProcess::new();

#[inline(always)]
fn state(process: &'static Process) -> &'static State {
    STATE.get(process)
}

#[inline(always)]
fn shielded<T>(bookkeeping: impl FnOnce(&'static Process) -> Option<T>) -> Option<T> {
    with_process(bookkeeping).flatten()
}

fn note(bookkeeping: impl FnOnce(&'static Process)) {
    with_process(bookkeeping);
}

/// What the collector knows in one process.
#[derive(Default)]
pub struct State {
    queues: queue::Queues,
    devices: devices::Devices,
    programs: kernels::Programs,
    command_buffers: command_buffers::CommandBuffers,
    allocations: memory::Allocations,
    mappings: memory::Mappings,
    watcher: watcher::Watcher,
}

impl ApiState for State {
    /// A forked child can go on using its parent's queues and programs.
    fn new(_: &'static Process, parent: Option<&Self>) -> Self {
        parent.map_or_else(Self::default, |parent| Self {
            queues: parent.queues.inherited(),
            programs: parent.programs.inherited(),
            ..Self::default()
        })
    }
}
