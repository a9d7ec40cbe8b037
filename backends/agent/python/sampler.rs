//! A thread that looks where Python's threads are while they make no GPU call.
//!
//! A sample stands for the time around it: as far as the thread's nearest calls, or halfway to its
//! nearest other samples. Equal ones are joined. The longer nothing happens the rarer they get, so
//! a stretch is known to a fortieth of its length and an idle process costs next to nothing.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use foldhash::HashMap;

use super::interpreter::Interpreter;
use super::stacks::Stacks;
use super::threads::{Thread, Threads};
use crate::os;
use crate::process::Process;
use crate::protocol::messages::PythonSample;
use crate::stream::Stream;

const SHORTEST_PERIOD_NS: u64 = 500_000;
const LONGEST_PERIOD_NS: u64 = 20_000_000;
const SAMPLES_IN_STRETCH: u64 = 40;
/// A thread that has made a call this recently is busy launching.
const QUIET_NS: u64 = 100_000;
/// A call ends a sleep that is longer than this.
const DOZE_NS: u64 = 1_000_000;
/// A longer stretch is sent in pieces, so that a hang or a kill finds it recorded.
const LONGEST_PIECE_NS: u64 = 100_000_000;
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
        let stream = process.new_stream();
        let mut rounds = Rounds { sampler: self, process, stacks, interpreter, stream };
        if let Err(error) = os::spawn(move || rounds.run(threads)) {
            lament(format!("no thread could start: {error}"));
        }
    }
}

/// Samples of one thread that had the same stack.
#[derive(Clone, Copy)]
struct Stretch {
    stack: u64,
    begin_ns: u64,
    end_ns: u64,
}

/// What is known of one thread.
#[derive(Default)]
struct Track {
    open: Option<Stretch>,
    /// No new stretch reaches back further.
    closed_ns: u64,
    changed_ns: u64,
    looked_ns: u64,
}

struct Rounds {
    sampler: &'static Sampler,
    process: &'static Process,
    stacks: &'static Stacks,
    interpreter: &'static Interpreter,
    stream: Stream,
}

impl Rounds {
    fn run(&mut self, threads: &Threads) {
        self.sampler.thread.get_or_init(std::thread::current);
        let mut tracks: HashMap<u64, Track> = HashMap::default();
        while !self.process.link.is_closed() {
            let began_ns = os::now_ns();
            let worked_ns = os::thread_cpu_ns();
            let mut sleep_ns = LONGEST_PERIOD_NS;
            let mut earlier = std::mem::take(&mut tracks);
            for thread in threads.running() {
                let mut track = earlier.remove(&thread.id).unwrap_or_default();
                sleep_ns = sleep_ns.min(self.attend(&thread, &mut track));
                tracks.insert(thread.id, track);
            }
            for (thread, mut track) in earlier {
                self.close(thread, &mut track, None);
            }
            self.stream.flush();
            // Some sandboxes count processor time in steps of 10 ms.
            let worked_ns = (os::thread_cpu_ns() - worked_ns).min(os::now_ns() - began_ns);
            self.sampler.is_dozing.store(sleep_ns > DOZE_NS, Relaxed);
            std::thread::park_timeout(Duration::from_nanos(sleep_ns.max(REST * worked_ns)));
        }
    }

    /// Samples a thread if that is due. Returns how soon it will be due again.
    fn attend(&mut self, thread: &Thread, track: &mut Track) -> u64 {
        let now_ns = os::now_ns();
        let first_call_ns = thread.first_call_ns.swap(0, Relaxed);
        if first_call_ns != 0 {
            self.close(thread.id, track, Some(first_call_ns));
        }
        if !self.process.is_recording() {
            self.close(thread.id, track, None);
            track.closed_ns = now_ns;
            return LONGEST_PERIOD_NS;
        }

        // A framework's own threads can launch for this one, whose every move then matters.
        let last_call_ns = thread.last_call_ns.load(Relaxed);
        let moved_ns = track.changed_ns.min(self.sampler.last_call_ns.load(Relaxed));
        let calm_ns = now_ns.saturating_sub(last_call_ns.max(moved_ns));
        let period_ns = (calm_ns / SAMPLES_IN_STRETCH).clamp(SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS);
        if now_ns < last_call_ns + QUIET_NS || now_ns < track.looked_ns + period_ns / 2 {
            return period_ns;
        }
        track.looked_ns = now_ns;
        let stack = self.stacks.of_other(thread, self.interpreter);
        let has_called = thread.first_call_ns.load(Relaxed) != 0;
        match stack {
            Some(stack) if !has_called => self.add(
                thread.id,
                track,
                Stretch { stack, begin_ns: last_call_ns, end_ns: now_ns },
            ),
            None if self.interpreter.is_finalizing() => self.close(thread.id, track, None),
            _ => {}
        }
        period_ns
    }

    /// `sample` reaches from the thread's last call to now.
    fn add(&mut self, thread: u64, track: &mut Track, sample: Stretch) {
        let now_ns = sample.end_ns;
        match &mut track.open {
            Some(open) if open.stack == sample.stack => {
                open.end_ns = now_ns;
                if now_ns - open.begin_ns < LONGEST_PIECE_NS {
                    return;
                }
                self.close(thread, track, None);
            }
            Some(open) => {
                let halfway_ns = open.end_ns.midpoint(now_ns);
                self.close(thread, track, Some(halfway_ns));
                track.changed_ns = now_ns;
            }
            None => track.changed_ns = now_ns,
        }
        track.open = Some(Stretch { begin_ns: sample.begin_ns.max(track.closed_ns), ..sample });
    }

    /// Sends the open stretch, which ends at `end_ns` or else at its last sample.
    fn close(&mut self, thread: u64, track: &mut Track, end_ns: Option<u64>) {
        let Some(open) = track.open.take() else { return };
        let Stretch { stack, begin_ns, .. } = open;
        let end_ns = end_ns.unwrap_or(open.end_ns);
        track.closed_ns = track.closed_ns.max(end_ns);
        if stack != 0 && begin_ns < end_ns {
            self.stacks.define_in(&mut self.stream, stack);
            self.stream.send(&PythonSample { thread, stack, begin_ns, end_ns });
        }
    }
}
