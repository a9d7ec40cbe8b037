//! What the agent keeps for one command queue.
//!
//! A launching thread adds events under the `state` lock, which is never held for long. A harvester
//! moves them all to `harvest` at once, and can then call the runtime with no launch waiting for it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use opencl_sys::{CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, cl_queue_properties};

use super::devices::Device;
use super::dispatch::Dispatch;
use super::kernels::KernelCache;
use super::messages::{ClDone, ClQueue};
use super::query::Handle;
use super::streams::SharedStream;
use crate::os::lock;
use crate::sampler::Sampler;

/// It serves each queue that the runtime puts at one address. It is never freed, so a thread can keep
/// it with no count, and the events of a released queue can still be harvested.
pub struct Queue {
    pub stream: &'static SharedStream,
    state: Mutex<QueueState>,
    pub harvest: Mutex<HarvestState>,
    /// Whether the runtime times its commands.
    pub is_profiled: AtomicBool,
    /// One of the program's own threads has harvested since the watcher last looked.
    pub is_harvested_by_program: AtomicBool,
    /// The program's own references, so zero means that it is unknown or released.
    pub references: AtomicU64,
}

#[derive(Default)]
pub struct QueueState {
    pub facts: ClQueue,
    pub dispatch: Option<&'static Dispatch>,
    pub device: Option<Arc<Device>>,
    pub hidden_profiling: Option<HiddenProfiling>,
    pub last_command: u64,
    /// When the last enqueue returned.
    pub last_return_ns: u64,
    /// Whether two enqueues ever ran at once. Our order may then not be the runtime's.
    pub had_overlapping_calls: bool,
    /// Those that no harvester has taken yet, in order of enqueue.
    pub new_events: Vec<PendingEvent>,
    /// Whether it is on the watcher's list.
    pub is_watched: bool,
    /// It is defined in its stream, and watched.
    pub is_prepared: bool,
    pub kernel_cache: KernelCache,
    pub sampler: Sampler,
    pub unrecorded: UnrecordedWork,
}

/// What was enqueued during pauses.
#[derive(Clone, Copy, Default)]
pub struct UnrecordedWork {
    /// Whether any may still run, with no recorded command behind it.
    pub is_unsettled: bool,
    pub open_calls: u64,
    pub last_return_ns: u64,
    /// The event that ends all of it, or zero. We hold no reference to it.
    pub last_event: Handle,
}

impl UnrecordedWork {
    /// Whether all of it was enqueued before a call that began at `host_ns`.
    pub fn lies_before(&self, host_ns: u64) -> bool {
        self.open_calls == 0 && self.last_return_ns <= host_ns
    }
}

#[derive(Default)]
pub struct HarvestState {
    /// In order of enqueue.
    pub events: VecDeque<PendingEvent>,
    /// Times that have been read and not yet sent.
    pub results: Vec<ClDone>,
    /// Its queue and its id.
    pub oldest_at_last_look: Option<(u64, u64)>,
}

/// Profiling is on, though the program did not ask for it.
#[derive(Clone, Default)]
pub struct HiddenProfiling {
    /// The property list that the program gave, with its terminator. Empty if it gave none.
    pub asked: Vec<cl_queue_properties>,
}

/// A command whose times have not been read. We hold one reference to its event.
#[derive(Clone, Copy)]
pub struct PendingEvent {
    pub event: Handle,
    pub queue: u64,
    pub command: u64,
}

impl Queue {
    pub fn new(stream: &'static SharedStream) -> Self {
        Self {
            stream,
            state: Mutex::default(),
            harvest: Mutex::default(),
            is_profiled: AtomicBool::new(false),
            is_harvested_by_program: AtomicBool::new(false),
            references: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, QueueState> {
        lock(&self.state)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, QueueState>> {
        self.state.try_lock().ok()
    }
}

impl QueueState {
    pub fn is_in_order(&self) -> bool {
        self.facts.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }
}
