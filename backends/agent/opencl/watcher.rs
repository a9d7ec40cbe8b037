//! The thread that harvests for programs that never wait, and samples device timers.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::harvest::Harvester;
use crate::opencl::note;
use crate::os::{self, lock};
use crate::process::Process;

/// A killed program loses the times of what finished within about this long.
const PERIOD: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Watcher {
    has_started: AtomicBool,
    has_stopped: AtomicBool,
    /// Held during each round, so that no round runs while the runtime is torn down.
    round: Mutex<()>,
}

impl Watcher {
    pub fn start(&'static self, process: &'static Process) {
        if self.has_started.swap(true, Relaxed) {
            return;
        }
        // The runtime has registered its own handlers by now, so this one runs before them.
        os::at_exit(stop);
        let watch = move || {
            while !self.has_stopped.load(Relaxed) {
                std::thread::sleep(PERIOD);
                let _round = lock(&self.round);
                if !self.has_stopped.load(Relaxed) {
                    note(|process| round(process, Harvester::if_idle));
                }
            }
        };
        if let Err(error) = os::spawn(watch) {
            process.note(format!("commands are timed only when the program waits or exits: no thread could start: {error}"));
        }
    }
}

fn round(process: &'static Process, turn: fn(&'static super::queue::Slot) -> Option<Harvester>) {
    for slot in crate::opencl::state(process).queues.active() {
        if let Some(harvester) = turn(slot) {
            harvester.harvest_all();
        }
        lock(&slot.queue).stream.iter_mut().for_each(|stream| stream.flush());
        crate::opencl::state(process).queues.retire_if_done(slot);
    }
    process.flush();
    if process.is_recording() {
        crate::opencl::state(process).devices.sample_timers(process);
    }
}

/// Ends the thread after a last round. Later calls, from other exit handlers, are still traced.
pub extern "C" fn stop() {
    let Some(watcher) = super::STATE.existing().map(|state| &state.watcher) else { return };
    if watcher.has_started.load(Relaxed) && !watcher.has_stopped.swap(true, Relaxed) {
        // The wait is bounded, since `exit` can be called from a callback that the round waits on.
        let began = Instant::now();
        while watcher.round.try_lock().is_err() && began.elapsed() < Duration::from_secs(2) {
            std::thread::sleep(Duration::from_micros(100));
        }
        note(|process| round(process, Harvester::wait_for));
    }
}
