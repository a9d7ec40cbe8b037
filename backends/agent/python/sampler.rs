//! A thread that looks where Python's threads are while they make no GPU call.
//!
//! The longer nothing happens the rarer its samples get, so a stretch is known to a fortieth of its
//! length and an idle process costs next to nothing.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::interpreter::Interpreter;
use super::stacks::Stacks;
use super::threads::{Thread, Threads};
use crate::os::{self, lock};
use crate::process::Process;
use crate::protocol::messages::PythonSample;

const SHORTEST_PERIOD_NS: u64 = 500_000;
const LONGEST_PERIOD_NS: u64 = 20_000_000;
/// With many threads, the longest period grows by this.
const PERIOD_FOR_EACH_THREAD_NS: u64 = 1_000_000;
const SAMPLES_IN_STRETCH: u64 = 40;
/// A thread that has made a call this recently is busy launching.
const QUIET_NS: u64 = 100_000;
/// A call ends a sleep that is longer than this.
const DOZE_NS: u64 = 1_000_000;
/// However many threads there are, it sleeps at least this many times as long as it works.
const REST: u64 = 10;

/// The part that the program's threads use.
#[derive(Default)]
pub struct Sampler {
    has_started: AtomicBool,
    thread: OnceLock<std::thread::Thread>,
    is_dozing: AtomicBool,
    /// Of any thread.
    last_call_ns: AtomicU64,
}

impl Sampler {
    #[inline(always)]
    pub fn note_call(&self, host_ns: u64) {
        self.last_call_ns.store(host_ns, Relaxed);
        if self.is_dozing.load(Relaxed) {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        self.is_dozing.store(false, Relaxed);
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    pub fn start(
        &'static self,
        process: &'static Process,
        threads: &'static Threads,
        stacks: &'static Stacks,
        interpreter: &'static Interpreter,
    ) {
        if self.has_started.swap(true, Relaxed) {
            return;
        }
        let lament = |why| process.note(format!("long idle times have no Python lines: {why}"));
        if !os::can_read_own_memory() {
            return lament("a sandbox forbids process_vm_readv".into());
        }
        let rounds = Rounds { sampler: self, process, stacks, interpreter };
        if let Err(error) = os::spawn(move || rounds.run(threads)) {
            lament(format!("no thread could start: {error}"));
        }
    }
}

struct Rounds {
    sampler: &'static Sampler,
    process: &'static Process,
    stacks: &'static Stacks,
    interpreter: &'static Interpreter,
}

impl Rounds {
    fn run(&self, threads: &Threads) {
        self.sampler.thread.get_or_init(std::thread::current);
        let mut running = Vec::new();
        while !self.process.link.is_closed() {
            let began_ns = os::now_ns();
            let worked_ns = os::thread_cpu_ns();
            // The last holder of a thread that has ended sends what is left of it.
            for thread in running.drain(..).filter_map(Arc::<Thread>::into_inner) {
                lock(&thread.track).close(None, self.stacks);
            }
            running = threads.running();
            let longest_ns =
                LONGEST_PERIOD_NS.max(running.len() as u64 * PERIOD_FOR_EACH_THREAD_NS);
            let periods = running.iter().map(|thread| self.attend(thread, longest_ns));
            let sleep_ns = periods.min().unwrap_or(longest_ns);
            self.process.flush();
            // Some sandboxes count processor time in steps of 10 ms.
            let worked_ns = (os::thread_cpu_ns() - worked_ns).min(os::now_ns() - began_ns);
            self.sampler.is_dozing.store(sleep_ns > DOZE_NS, Relaxed);
            std::thread::park_timeout(Duration::from_nanos(sleep_ns.max(REST * worked_ns)));
        }
    }

    /// Samples a thread if that is due. Returns how soon it will be due again.
    fn attend(&self, thread: &Thread, longest_ns: u64) -> u64 {
        let now_ns = os::now_ns();
        let mut track = lock(&thread.track);
        if !self.process.is_recording() {
            track.pause(now_ns, self.stacks);
            return LONGEST_PERIOD_NS;
        }

        // A framework's own threads can launch for this one, whose every move then matters.
        let last_call_ns = thread.last_call_ns.load(Relaxed);
        let moved_ns = track.changed_ns.min(self.sampler.last_call_ns.load(Relaxed));
        let calm_ns = now_ns.saturating_sub(last_call_ns.max(moved_ns));
        let period_ns = (calm_ns / SAMPLES_IN_STRETCH).clamp(SHORTEST_PERIOD_NS, longest_ns);
        if now_ns < last_call_ns + QUIET_NS || now_ns < track.looked_ns + period_ns / 2 {
            return period_ns;
        }
        track.looked_ns = now_ns;
        // A call must not wait while the stack is read.
        drop(track);
        thread.is_watched.store(true, SeqCst);
        let stack = thread.stack(self.stacks, self.interpreter);

        let mut track = lock(&thread.track);
        let has_called = thread.last_call_ns.load(SeqCst) != last_call_ns;
        match stack {
            Some(stack) if !has_called => {
                let sample = PythonSample {
                    thread: thread.id,
                    stack,
                    begin_ns: last_call_ns,
                    end_ns: now_ns,
                };
                track.add(sample, self.stacks);
            }
            None if self.interpreter.is_finalizing() => track.close(None, self.stacks),
            _ => {}
        }
        period_ns
    }
}
