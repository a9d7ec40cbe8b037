//! Each queue's stream, names and unfinished events.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use foldhash::{HashMap, HashSet};
use opencl_sys::*;

use super::devices::Device;
use super::route::{Handle, Route, info};
use crate::opencl::messages::ClQueue;
use crate::os::lock;
use crate::process::Process;
use crate::stream::Stream;

/// Whatever queue lives at one address. It is never freed, so a thread can keep it without a count.
#[derive(Default)]
pub struct Slot {
    pub queue: Mutex<Queue>,
    /// Admits one harvester at a time. Only its holder removes pending events.
    pub harvester: Mutex<()>,
    /// Whether the runtime times its commands. It can be read without the lock.
    pub is_profiled: AtomicBool,
    /// Its launching thread has harvested since the watcher last looked.
    pub is_hot: AtomicBool,
    /// The program's own references, so zero means that it is unknown or released.
    pub references: AtomicU64,
}

#[derive(Default)]
pub struct Queue {
    pub facts: ClQueue,
    pub route: Option<&'static Route>,
    pub device: Option<Arc<Device>>,
    /// If we turned profiling on: the property list that the program gave, which may be empty.
    pub hidden: Option<Vec<cl_queue_properties>>,
    pub last_command: u64,
    /// When the last enqueue returned.
    pub last_return_ns: u64,
    /// Whether two enqueues ever ran at once. `pending` may then not be in the runtime's order.
    pub had_overlapping_calls: bool,
    /// In order of enqueue. Each holds one reference to its event.
    pub pending: VecDeque<Pending>,
    pub stream: Option<Stream>,
    /// The id of each kernel object, as of one generation of kernels.
    pub kernel_ids: HashMap<Handle, u64>,
    pub kernel_generation: u64,
    /// The kernels that `stream` has been told of.
    pub introduced: HashSet<u64>,
    pub random: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Pending {
    /// Zero once it has been harvested out of turn.
    pub event: Handle,
    pub queue: u64,
    pub id: u64,
}

#[derive(Default)]
pub struct Queues {
    slots: RwLock<HashMap<Handle, &'static Slot>>,
    /// The slots that hold a stream, and so may have pending events.
    active: Mutex<Vec<&'static Slot>>,
    spare_streams: Mutex<Vec<Stream>>,
    /// Whether any queue has profiling that the program did not ask for.
    pub any_hidden: AtomicBool,
}

thread_local! {
    static LAST_USED: Cell<Option<(*const Queues, Handle, &'static Slot)>> = const { Cell::new(None) };
}

impl Queues {
    /// Keeps only what must stay hidden. The rest is learnt again on first use.
    pub fn inherited(&self) -> Self {
        let inherited = Self::default();
        for (&handle, slot) in self.slots.try_read().iter().flat_map(|slots| slots.iter()) {
            if let Some(hidden) = slot.queue.try_lock().ok().and_then(|queue| queue.hidden.clone())
            {
                lock(&inherited.slot_at(handle).queue).hidden = Some(hidden);
                inherited.any_hidden.store(true, Relaxed);
            }
        }
        inherited
    }

    #[inline(always)]
    pub fn find(&self, queue: cl_command_queue) -> Option<&'static Slot> {
        match LAST_USED.get() {
            Some((owner, handle, slot)) if handle == queue.addr() && std::ptr::eq(owner, self) => {
                Some(slot)
            }
            _ => self.look_up(queue.addr()),
        }
    }

    fn look_up(&self, handle: Handle) -> Option<&'static Slot> {
        let slot = *self.slots.read().unwrap_or_else(PoisonError::into_inner).get(&handle)?;
        LAST_USED.set(Some((self, handle, slot)));
        Some(slot)
    }

    fn slot_at(&self, handle: Handle) -> &'static Slot {
        self.slots
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(handle)
            .or_insert_with(|| Box::leak(Box::default()))
    }

    pub fn active(&self) -> Vec<&'static Slot> {
        lock(&self.active).clone()
    }

    /// The slot of a queue that is in use. One that we did not see made is taken as it is.
    ///
    /// # Safety
    /// `queue` is the program's own argument to an OpenCL call.
    #[inline(always)]
    pub unsafe fn in_use(
        &self,
        process: &'static Process,
        route: &'static Route,
        queue: cl_command_queue,
    ) -> Option<&'static Slot> {
        match self.find(queue) {
            Some(slot) if slot.references.load(Relaxed) > 0 => Some(slot),
            // SAFETY: the caller vouches for the queue.
            slot => unsafe {
                self.register(
                    process,
                    route,
                    queue,
                    slot.and_then(|slot| lock(&slot.queue).hidden.clone()),
                )
            },
        }
    }

    /// # Safety
    /// `queue` is the program's own argument to an OpenCL call, or its result.
    #[cold]
    pub unsafe fn register(
        &self,
        process: &'static Process,
        route: &'static Route,
        queue: cl_command_queue,
        hidden: Option<Vec<cl_queue_properties>>,
    ) -> Option<&'static Slot> {
        let ask = route.next.clGetCommandQueueInfo.filter(|_| !queue.is_null());
        // SAFETY: the runtime checks the queue as it would for the program, and a queue's device is valid.
        let (properties, device) = unsafe {
            let properties: cl_command_queue_properties = info(ask, queue, CL_QUEUE_PROPERTIES)?;
            (
                properties,
                crate::opencl::state(process).devices.get(
                    process,
                    route,
                    info(ask, queue, CL_QUEUE_DEVICE)?,
                ),
            )
        };
        self.any_hidden.fetch_or(hidden.is_some(), Relaxed);
        let slot = self.slot_at(queue.addr());
        let mut state = lock(&slot.queue);
        *state = Queue {
            facts: ClQueue { id: process.new_id(), device: device.id(), properties },
            route: Some(route),
            device: Some(device),
            hidden,
            // The address's last queue can still have events that we have not read.
            pending: std::mem::take(&mut state.pending),
            stream: state.stream.take(),
            random: process.key.wrapping_mul(2 * process.new_id() + 1) | 1,
            ..Queue::default()
        };
        state.introduce();
        slot.is_profiled.store(properties & CL_QUEUE_PROFILING_ENABLE != 0, Relaxed);
        slot.references.store(1, Relaxed);
        drop(state);
        crate::opencl::state(process).watcher.start(process);
        Some(slot)
    }

    /// Gives a queue a stream, at its first command.
    #[cold]
    pub fn activate(&self, process: &'static Process, slot: &'static Slot, queue: &mut Queue) {
        queue.stream =
            Some(lock(&self.spare_streams).pop().unwrap_or_else(|| process.new_stream()));
        queue.introduce();
        lock(&self.active).push(slot);
    }

    /// Takes the stream of a queue that is released and has nothing pending, for the next queue.
    pub fn retire_if_done(&self, slot: &'static Slot) {
        let mut queue = lock(&slot.queue);
        if slot.references.load(Relaxed) == 0
            && queue.pending.is_empty()
            && let Some(stream) = queue.stream.take()
        {
            (queue.pending, queue.kernel_ids, queue.introduced) = Default::default();
            lock(&self.spare_streams).push(stream);
            lock(&self.active).retain(|other| !std::ptr::eq(*other, slot));
        }
    }
}

/// The slot of an event's queue.
///
/// # Safety
/// `event` is the program's own argument to an OpenCL call.
pub unsafe fn slot_of(
    process: &'static Process,
    route: &Route,
    event: cl_event,
) -> Option<&'static Slot> {
    // SAFETY: the runtime checks the event as it would for the program.
    crate::opencl::state(process).queues.find(unsafe {
        info(route.next.clGetEventInfo.filter(|_| !event.is_null()), event, CL_EVENT_COMMAND_QUEUE)
    }?)
}

impl Queue {
    pub fn is_in_order(&self) -> bool {
        self.facts.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }

    fn introduce(&mut self) {
        if let (Some(stream), Some(device)) = (&mut self.stream, &self.device) {
            device.introduce(stream);
            stream.send(&self.facts);
        }
    }

    /// True about once in `one_in` calls, with no period that a program's own could match.
    pub fn draws_lot(&mut self, one_in: u64) -> bool {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        self.random <= u64::MAX / one_in
    }
}
