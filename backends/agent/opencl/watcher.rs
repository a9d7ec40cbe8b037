//! The thread that harvests for programs that never wait, samples device timers, and sends what a
//! shortage has held back.
//!
//! It visits only the queues that have had commands lately, so idle and leaked queues cost it nothing.
//!
//! At exit it stops before the runtime is torn down, after one last round. Commands from later exit
//! handlers are still counted, and timed if the program waits for them. No further round is made for
//! them, because by then the runtime's destructors may have run.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{iter, ptr};

use super::harvest::Harvester;
use super::kernels::KernelCache;
use super::queue::{Queue, QueueState};
use super::{devices, streams};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};
use crate::retry;

/// A killed program loses the times of what finished within about two of these.
const PERIOD: Duration = Duration::from_millis(50);
/// `exit` can be called from a callback that a round is waiting on.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(2);

static WATCHER: PerProcess<Watcher> = PerProcess::new();

#[derive(Default)]
struct Watcher {
    has_started: AtomicBool,
    has_stopped: AtomicBool,
    /// Held during each round, so that no round runs while the runtime is torn down.
    round: Mutex<()>,
    /// By their own addresses. A queue is added and removed under its state's lock.
    queues: Mutex<BTreeMap<usize, &'static Queue>>,
}

impl ApiState for Watcher {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self::default()
    }
}

/// Starts the thread, unless this process has already tried to.
pub fn start(process: &'static Process) {
    let watcher = WATCHER.get(process);
    if watcher.has_started.swap(true, Relaxed) {
        return;
    }
    // The runtime has registered its own handlers by now, so this one runs before them.
    os::at_exit(stop);
    if let Err(error) = os::spawn(|| run(watcher)) {
        process.note(format!(
            "commands are timed only when the program waits or exits: no thread could start: {error}"
        ));
    }
}

/// Ends the thread after a last round.
pub extern "C" fn stop() {
    let Some(watcher) = WATCHER.existing() else { return };
    if !watcher.has_started.load(Relaxed) || watcher.has_stopped.swap(true, Relaxed) {
        return;
    }
    drop(retry::lock_within(&watcher.round, PATIENCE_AT_EXIT));
    with_process(|process| round(process, Harvester::wait_for));
}

#[cold]
pub fn watch(process: &'static Process, queue: &'static Queue, state: &mut QueueState) {
    state.is_watched = true;
    lock(&WATCHER.get(process).queues).insert(ptr::from_ref(queue).addr(), queue);
}

/// Every queue that may have pending events. It takes no memory, and holds no lock between items.
pub fn watched(process: &'static Process) -> impl Iterator<Item = &'static Queue> {
    let queues = &WATCHER.get(process).queues;
    let mut next_address = 0;
    iter::from_fn(move || {
        let (&address, &queue) = lock(queues).range(next_address..).next()?;
        next_address = address + 1;
        Some(queue)
    })
}

fn run(watcher: &Watcher) {
    loop {
        std::thread::sleep(PERIOD);
        let _round = lock(&watcher.round);
        if watcher.has_stopped.load(Relaxed) {
            return;
        }
        with_process(|process| round(process, Harvester::for_watcher));
    }
}

fn round(process: &'static Process, harvester_of: fn(&'static Queue) -> Option<Harvester>) {
    for queue in watched(process) {
        let Some(mut harvester) = harvester_of(queue) else { continue };
        if harvester.is_empty() {
            harvester.shrink();
            unwatch_if_idle(process, queue);
        } else {
            harvester.harvest_all();
            harvester.report_stall();
        }
    }
    streams::flush_all(process);
    process.flush();
    if process.is_recording() {
        devices::sample_timers(process);
    }
}

/// Also frees what the queue can do without, since the program may never use it again.
fn unwatch_if_idle(process: &'static Process, queue: &'static Queue) {
    let mut state = queue.lock();
    if !state.new_events.is_empty() {
        return;
    }
    state.new_events.shrink_to_fit();
    state.kernel_cache = KernelCache::default();
    state.is_watched = false;
    state.is_prepared = false;
    lock(&WATCHER.get(process).queues).remove(&ptr::from_ref(queue).addr());
}
