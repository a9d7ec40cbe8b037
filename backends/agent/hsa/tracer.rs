//! What the agent knows of one run of the runtime, from `hsa_init` to `hsa_shut_down`.
//!
//! A thread, the watcher, reads finished signals, so that launching threads need not.

use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::abi::{ADD_WRITE_INDEX, Handle, RawQueue, STORE_SIGNAL};
use super::borrowed::BorrowedSignals;
use super::caller;
use super::channel::Channel;
use super::code::Code;
use super::gpus::Gpus;
use super::packets::Context;
use super::queue::Queue;
use crate::os::{self, lock};
use crate::process::{Process, with_process};
use crate::{retry, roctx};

/// A killed program loses the times of what finished within about one of these.
const PERIOD: Duration = Duration::from_millis(10);
/// `exit` can be called by a signal handler that interrupted the holder of a lock.
const PATIENCE: Duration = Duration::from_millis(500);
/// How many commands are reported before a queue's lock is let go.
const HARVEST_BATCH: usize = 256;
const MOST_QUEUES: usize = 4096;
const CACHE_BITS: u32 = 10;
const AMD_OPENCL: &str = "libamdocl";

/// Null, or a leaked box.
static CURRENT: AtomicPtr<Tracer> = AtomicPtr::new(ptr::null_mut());
/// Threads may still hold them, so they are never freed. Here LeakSanitizer does not call that a leak.
static STOPPED: Mutex<Vec<&Tracer>> = Mutex::new(Vec::new());

pub struct Tracer {
    pub context: Context,
    /// For copies, waits and allocations.
    pub channel: Mutex<Channel>,
    /// The library of a tool that had hooked the doorbell before the agent was loaded.
    pub earlier_tool: Option<PathBuf>,
    pub has_enabled_copy_times: AtomicBool,
    has_amd_opencl: AtomicBool,
    /// Filled from the front, and read with no lock.
    queues: Box<[OnceLock<Box<Queue>>]>,
    /// The queue that was last found for each hash of an address.
    cache: [AtomicPtr<Queue>; 1 << CACHE_BITS],
    /// Held while a queue is being added.
    adding: Mutex<()>,
    has_stopped: AtomicBool,
}

impl Tracer {
    /// # Safety
    /// The runtime is starting, and [`stop`](Self::stop) will be called before it shuts down.
    pub unsafe fn start(process: &'static Process) {
        // SAFETY: the caller vouches for the runtime.
        let (gpus, code) = unsafe { (Gpus::find(), Code::new()) };
        let channel = Mutex::new(Channel::new(process, &gpus));
        let borrowed = BorrowedSignals::new(process);
        let tracer = Box::leak(Box::new(Self {
            context: Context { process, gpus, code, borrowed, reported_losses: Mutex::default() },
            channel,
            earlier_tool: earlier_tool(),
            has_enabled_copy_times: AtomicBool::new(false),
            has_amd_opencl: AtomicBool::new(false),
            queues: (0..MOST_QUEUES).map(|_| OnceLock::new()).collect(),
            cache: [const { AtomicPtr::new(ptr::null_mut()) }; 1 << CACHE_BITS],
            adding: Mutex::default(),
            has_stopped: AtomicBool::new(false),
        }));
        CURRENT.store(tracer, Release);
        let tracer = &*tracer;
        tracer.look_for_libraries();
        if let Err(error) = os::spawn(|| tracer.watch()) {
            process.note(format!(
                "HSA commands are timed only when the program waits or exits: no thread could start: {error}"
            ));
        }
    }

    /// `None` after the runtime has shut down, and in a forked child, which has none of its queues.
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: it holds null or a leaked box.
        let tracer = unsafe { CURRENT.load(Acquire).as_ref() }?;
        if !ptr::eq(tracer.context.process, Process::existing()?) {
            return None;
        }
        Some(tracer)
    }

    /// Reads what is left. From here on it touches none of the runtime's memory.
    pub fn stop(&'static self) {
        lock(&STOPPED).push(self);
        self.has_stopped.store(true, Relaxed);
        CURRENT.store(ptr::null_mut(), Release);
        self.harvest();
        for queue in self.queues() {
            queue.close(&mut lock(&queue.state));
        }
        self.context.borrowed.clear();
    }

    /// Programs load libraries at any time. The watcher cannot look, because a fork while it held
    /// the dynamic linker's lock would hang the child.
    pub fn look_for_libraries(&self) {
        caller::attach();
        caller::keep_attached(self.context.process);
        roctx::attach(self.context.process);
        self.has_amd_opencl.store(os::loaded_library(AMD_OPENCL).is_some(), Relaxed);
    }

    /// Whether the present call comes from AMD's OpenCL, whose work is recorded as OpenCL.
    pub fn is_called_by_opencl(&self) -> bool {
        self.has_amd_opencl.load(Relaxed)
            && os::libraries_on_stack().any(|library| os::is_named(&library, AMD_OPENCL))
    }

    #[inline(always)]
    pub fn queue(&self, raw: *const RawQueue) -> Option<&Queue> {
        // SAFETY: it holds null or one of `queues`.
        if let Some(queue) = unsafe { self.cached(raw).load(Acquire).as_ref() }
            && queue.is(raw)
        {
            return Some(queue);
        }
        self.find_queue(raw)
    }

    #[inline(always)]
    fn cached(&self, raw: *const RawQueue) -> &AtomicPtr<Queue> {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        &self.cache[((raw as u64).wrapping_mul(GOLDEN_RATIO) >> (64 - CACHE_BITS)) as usize]
    }

    #[inline(never)]
    fn find_queue(&self, raw: *const RawQueue) -> Option<&Queue> {
        if raw.is_null() {
            return None;
        }
        let queue = self.queues().find(|queue| queue.is(raw))?;
        self.cached(raw).store(ptr::from_ref(queue).cast_mut(), Release);
        Some(queue)
    }

    /// Has `open` set up a free queue of this size, unless `raw` is known or there are too many.
    pub fn add_queue(&self, raw: *const RawQueue, size: u32, open: impl FnOnce(&Queue)) {
        let _adding = lock(&self.adding);
        if let Some(known) = self.queues().find(|queue| queue.is(raw)) {
            lock(&known.state).users += 1;
            return;
        }
        for place in &self.queues {
            let queue = place.get_or_init(|| Box::new(Queue::new(&self.context, size)));
            if queue.is_free_for(size) {
                return open(queue);
            }
        }
    }

    /// The program has seen `signal` finish, and may now leave through `_exit`. The signal can stand
    /// for work on any queue. A queue that another thread is using is left to the watcher.
    pub fn harvest_after(&self, signal: Handle) {
        for queue in self.queues() {
            if let Some(mut state) = retry::try_lock(&queue.state) {
                state.packets.harvest(usize::MAX);
            }
        }
        self.context.borrowed.check_with_few_others(signal);
    }

    /// Reports all that has finished.
    pub fn harvest(&self) {
        for queue in self.queues() {
            while let Some(mut state) = retry::lock_within(&queue.state, PATIENCE) {
                if !state.packets.harvest(HARVEST_BATCH) {
                    state.packets.flush();
                    break;
                }
            }
        }
        let borrowed = &self.context.borrowed;
        if let Some(mut loans) = retry::lock_within(&borrowed.loans, PATIENCE) {
            borrowed.harvest(&mut loans);
        }
        if let Some(mut channel) = retry::try_lock(&self.channel) {
            channel.stream.flush();
        }
    }

    /// Frees the program from a queue that it drives itself, and says that the queue is not traced.
    pub fn check_queues(&self) {
        for queue in self.queues() {
            if let Some(mut state) = retry::try_lock(&queue.state) {
                queue.rescue(&self.context, &mut state);
            }
        }
    }

    fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().map_while(|place| Some(&**place.get()?))
    }

    fn watch(&self) {
        while !self.has_stopped.load(Relaxed) {
            std::thread::sleep(PERIOD);
            with_process(|process| {
                self.check_queues();
                self.harvest();
                caller::keep_attached(process);
                roctx::keep_attached(process);
                process.flush();
            });
        }
    }
}

/// Runs bookkeeping, if a runtime is being traced. See [`with_process`].
#[inline(always)]
pub fn with_tracer<T>(bookkeeping: impl FnOnce(&'static Tracer) -> T) -> Option<T> {
    let tracer = Tracer::current()?;
    with_process(|_| bookkeeping(tracer))
}

/// A tool beneath the agent would take the agent's signals for the runtime's, or hold back the
/// same index.
fn earlier_tool() -> Option<PathBuf> {
    let hooked = [ADD_WRITE_INDEX.address(), STORE_SIGNAL.variant(1).address()];
    let mut owners = hooked.into_iter().filter_map(|address| os::library_of(address as *const _));
    owners.find(|owner| !os::is_named(owner, "libhsa-runtime"))
}
