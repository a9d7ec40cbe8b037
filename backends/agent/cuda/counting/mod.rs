//! Hardware counters on a few launches of each kernel and shape.
//!
//! The [`profiler`] counts every kernel while it is started, and makes the host wait for each. So
//! until counting is over, each launch takes a [`Turn`] here, and the profiler is stopped before
//! any that may not be counted. A kernel's first launch is its *trial*: the host waits for it, with
//! a limit, and only a kernel that has finished alone is ever counted.
//!
//! The lock here comes before all the others. It is held across the driver's call only for a
//! counted launch.

mod demand;
mod profiler;
mod reader;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use foldhash::HashMap;

use super::channel::Channel;
use super::collector::Collector;
use super::draining::Draining;
use super::driver::Driver;
use super::exit;
use super::kernels::Shape;
use super::perf::calls::Perf;
use super::protocol::launches::refusal;
use super::protocol::messages::{CuCountingTime, CuNotCounted};
use super::streams::Streams;
use crate::os::{self, lock};
use crate::process::Process;
use crate::protocol::counters::{self, Request};
use crate::protocol::wire::Sendable;
use crate::retry::lock_within;
use demand::{Safety, ShapeKey};
use reader::Reader;

/// For how long, in all, counting may hold up a process.
const BUDGET_SECONDS: u64 = 10;
const BUDGET_NS: u64 = BUDGET_SECONDS * 1_000_000_000;
const TRIAL_PATIENCE_NS: u64 = 1_000_000_000;
const LOOK_EVERY: Duration = Duration::from_micros(20);
/// A reading that has had no launch for this long is ended, so that a kill loses little.
const STOP_AFTER_NS: u64 = 100_000_000;
/// After this long, the GPU's counters are left to other profilers. Taking them back takes 0.4 s.
const RELEASE_AFTER_NS: u64 = 5_000_000_000;
/// At exit, a thread can be in the middle of a counted launch.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

const BUSY_GPU: &str =
    "the GPU would not fall idle: a kernel ran on, or a stream waited for the host";
const UNWATCHED_STREAM: &str = "a destroyed stream, or another thread's default stream, may have had work. cudaDeviceSynchronize ends that";

/// A kernel that is about to be launched.
pub struct KernelLaunch {
    pub id: u64,
    pub function: u64,
    pub shape: Shape,
    /// Its context and its device.
    pub place: (u64, u64),
}

/// What happens to a launch. It has to be given back to [`Counting::after_launch`].
pub enum Turn {
    Passing,
    Trial { kernel: u64, context: u64, launches: u64, began_ns: u64 },
    Counted { state: MutexGuard<'static, State>, context: u64, shape: ShapeKey },
}

#[derive(Default)]
pub struct State {
    /// By context. `None` where counting has failed.
    readers: HashMap<u64, Option<Reader>>,
    launches: u64,
    counted: u64,
    /// Since when the thread with the lock has been held up.
    held_up_at_ns: Option<u64>,
    last_held_up_ns: u64,
    spent_ns: u64,
    readings_ended: u64,
    noted_obstacles: Vec<&'static str>,
}

pub struct Counting {
    process: &'static Process,
    driver: &'static Driver,
    collector: &'static Collector,
    streams: &'static Streams,
    request: Request,
    state: Mutex<State>,
    /// How many launches that are not counted are in the driver.
    passing: AtomicU64,
    draining: Draining,
    is_over: AtomicBool,
}

/// What the recorder wants. Usually that has no metrics.
pub fn request() -> Request {
    let agent = os::library_of(request as *const _).unwrap_or_default();
    let text = std::fs::read_to_string(agent.with_file_name(counters::FILE));
    Request::parse(&text.unwrap_or_default())
}

impl Counting {
    pub fn new(
        process: &'static Process,
        driver: &'static Driver,
        collector: &'static Collector,
        streams: &'static Streams,
        request: Request,
    ) -> Self {
        Self {
            process,
            driver,
            collector,
            streams,
            request,
            state: Mutex::default(),
            passing: AtomicU64::new(0),
            draining: Draining::default(),
            is_over: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// `launch` is `None` for work that runs kernels and is not to be counted.
    pub fn before_launch(&'static self, launch: Option<KernelLaunch>) -> Turn {
        let mut state = lock(&self.state);
        state.launches += 1;
        if state.spent_ns >= BUDGET_NS {
            let why = format!("counting had used up its {BUDGET_SECONDS} s");
            self.end_with(&mut state, &why);
        }
        let launch = launch.filter(|it| self.request.wants_device(it.place.1));
        let Some(launch) = launch.filter(|_| !self.is_over() && self.collector.is_attached())
        else {
            return self.let_pass(&mut state);
        };
        let (context, shape) = (launch.place.0, (launch.id, launch.shape.grid, launch.shape.block));
        // Nearly all launches end here. With one context, no other can have a reading to stop.
        if state.readers.len() == 1 && state.reader(context).is_some_and(|it| it.lets_pass(&shape))
        {
            self.passing.fetch_add(1, SeqCst);
            return Turn::Passing;
        }
        if !state.readers.contains_key(&context) {
            self.add_reader(&mut state, launch.place);
        }
        let Some(reader) = state.reader(context) else { return self.let_pass(&mut state) };
        let safety =
            *reader.demand.kernels.entry(launch.id).or_insert_with(|| self.first_safety(&launch));
        let is_counted = safety == Safety::Safe && self.start_for(&mut state, context, &shape);
        if let Some(reader) = state.reader(context) {
            reader.demand.add_launch(shape, is_counted);
        }
        if is_counted {
            state.hold_up();
            state.counted += 1;
            return Turn::Counted { state, context, shape };
        }
        self.stop_all(&mut state);
        if safety == Safety::Untried && self.await_idle_gpu(&mut state) {
            self.passing.fetch_add(1, SeqCst);
            let began_ns = state.held_up_at_ns.take().unwrap_or_else(os::now_ns);
            return Turn::Trial { kernel: launch.id, context, launches: state.launches, began_ns };
        }
        self.let_pass(&mut state)
    }

    pub fn after_launch(&self, turn: Turn, has_launched: bool) {
        match turn {
            Turn::Passing => drop(self.passing.fetch_sub(1, SeqCst)),
            Turn::Trial { kernel, context, launches, began_ns } => {
                self.passing.fetch_sub(1, SeqCst);
                let mut state = lock(&self.state);
                state.held_up_at_ns = Some(began_ns);
                // Another thread's launch may be what lets it finish.
                if has_launched && state.launches == launches {
                    self.judge(&mut state, context, kernel);
                }
                self.account(&mut state);
            }
            Turn::Counted { mut state, context, shape } => {
                let number = state.counted;
                if has_launched {
                    self.with_reader(&mut state, context, |it| it.add_launch(&shape, number));
                }
                self.account(&mut state);
            }
        }
    }

    /// Ends a reading that is not in use. The flusher calls it.
    pub fn tend(&self, is_last: bool) {
        let patience = if is_last { EXIT_PATIENCE } else { Duration::ZERO };
        let Some(mut state) = lock_within(&self.state, patience) else { return };
        if is_last || os::now_ns().saturating_sub(state.last_held_up_ns) >= STOP_AFTER_NS {
            self.stop_all(&mut state);
            // It was no thread of the program's that waited.
            state.held_up_at_ns = None;
        }
        if is_last {
            // CUPTI is about to be torn down.
            self.is_over.store(true, Relaxed);
            state.forget_readers();
        }
    }

    /// Leaves the GPU's counters to others once they are not in use, and the GPU is idle.
    pub fn after_wait(&self) {
        let Some(mut state) = lock_within(&self.state, Duration::ZERO) else { return };
        let is_unused = || os::now_ns().saturating_sub(state.last_held_up_ns) >= RELEASE_AFTER_NS;
        if state.readers.values().flatten().any(Reader::holds_gpu)
            && (self.is_over() || is_unused())
            && self.is_gpu_idle()
        {
            self.release_all(&mut state);
        }
    }

    /// Call it before a stream is destroyed, after which no one can ask whether it has finished.
    pub fn look_at_streams(&self) {
        if !self.is_over() {
            let _state = lock(&self.state);
            self.streams.ask_if_idle(self.collector);
        }
    }

    /// Call it before a capture begins.
    pub fn interrupt(&self) {
        let mut state = lock(&self.state);
        self.stop_all(&mut state);
        self.account(&mut state);
    }

    /// Call it before a context may go, and before the program takes CUPTI.
    pub fn release(&self) {
        let mut state = lock(&self.state);
        if !state.readers.values().flatten().any(Reader::holds_gpu) {
            return;
        }
        if self.await_idle_gpu(&mut state) {
            return self.release_all(&mut state);
        }
        self.end_with(
            &mut state,
            "the program gave up a context or took CUPTI while the GPU was busy",
        );
        state.forget_readers();
        self.account(&mut state);
    }

    /// No later launch is counted.
    fn end_with(&self, state: &mut State, why: &str) {
        self.stop_all(state);
        if !self.is_over.swap(true, Relaxed) {
            self.process.note(format!("later kernels have no hardware counters, since {why}"));
        }
    }

    fn let_pass(&self, state: &mut State) -> Turn {
        self.stop_all(state);
        self.account(state);
        self.passing.fetch_add(1, SeqCst);
        Turn::Passing
    }

    fn add_reader(&self, state: &mut State, place: (u64, u64)) {
        let Some(library) = self.collector.library() else { return };
        self.stop_all(state);
        // Setting the profiler up may wait for the GPU, as attaching does.
        if !self.await_idle_gpu(state) {
            return;
        }
        // Detaching would take the profiler with it.
        self.collector.never_detach();
        // SAFETY: each function that is looked up takes one pointer.
        let perf = Perf(Box::leak(Box::new(move |name: &_| unsafe { library.function(name) })));
        let reader = Reader::new(self.process, perf, place, &self.request.sets);
        state.readers.insert(place.0, reader.inspect_err(|why| self.note_failure(why)).ok());
    }

    fn first_safety(&self, launch: &KernelLaunch) -> Safety {
        // SAFETY: the program is launching the function.
        let name = unsafe { self.driver.kernel_name(launch.function) };
        if !self.request.wants_kernel(&name) {
            return Safety::Unsafe;
        }
        if demand::is_collective(&name) {
            self.send(CuNotCounted { kernel: launch.id, why: refusal::COLLECTIVE });
            return Safety::Unsafe;
        }
        Safety::Untried
    }

    /// Waits for the kernel that has just been launched on an idle GPU.
    fn judge(&self, state: &mut State, context: u64, kernel: u64) {
        let began_ns = os::now_ns();
        let mut safety = Safety::Safe;
        while !self.streams.ask_if_idle(self.collector) {
            if os::now_ns() - began_ns >= TRIAL_PATIENCE_NS {
                self.send(CuNotCounted { kernel, why: refusal::UNFINISHED });
                safety = Safety::Unsafe;
                break;
            }
            std::thread::sleep(LOOK_EVERY);
        }
        if let Some(reader) = state.reader(context) {
            reader.demand.kernels.insert(kernel, safety);
        }
    }

    /// Returns whether the launch will be counted.
    fn start_for(&self, state: &mut State, context: u64, shape: &ShapeKey) -> bool {
        // A copy on another stream would add its bytes to the kernel's.
        if state.reader(context).is_some_and(|it| it.takes(shape)) && self.await_idle_gpu(state) {
            return true;
        }
        self.stop_all(state);
        let is_wanted = state.reader(context).is_some_and(|reader| reader.would_start_for(shape));
        if !is_wanted || !self.await_idle_gpu(state) {
            return false;
        }
        // Timing a kernel adds instructions to it, which would be counted too.
        self.collector.stop_timing();
        self.with_reader(state, context, |it| it.start_for(shape).map_err(|why| why.to_string()));
        state.reader(context).is_some()
    }

    fn is_gpu_idle(&self) -> bool {
        self.passing.load(SeqCst) == 0 && self.streams.ask_if_idle(self.collector)
    }

    fn await_idle_gpu(&self, state: &mut State) -> bool {
        if self.collector.is_capturing() {
            return false;
        }
        if !self.streams.can_ask_all() {
            // Only their own threads can tell when they are done, and those may be held up here.
            self.note_obstacle(state, UNWATCHED_STREAM);
            return false;
        }
        let began_ns = os::now_ns();
        let is_idle = self.draining.wait(|| self.is_gpu_idle());
        // Beside a kernel that never ends, each launch has a brief look, which holds no one up.
        if is_idle || os::now_ns() - began_ns >= STOP_AFTER_NS {
            state.held_up_at_ns.get_or_insert(began_ns);
            if !is_idle {
                self.note_obstacle(state, BUSY_GPU);
            }
        }
        is_idle
    }

    fn stop_all(&self, state: &mut State) {
        let is_started = |reader: &Option<Reader>| reader.as_ref().is_some_and(Reader::is_started);
        let started = state.readers.iter().find(|(_, reader)| is_started(reader));
        if let Some((&context, _)) = started {
            self.with_reader(state, context, Reader::stop);
        }
    }

    fn release_all(&self, state: &mut State) {
        self.stop_all(state);
        state.hold_up();
        state.readers.values_mut().flatten().for_each(Reader::release);
        self.account(state);
    }

    /// A failure ends the counting in that context.
    fn with_reader(
        &self,
        state: &mut State,
        context: u64,
        action: impl FnOnce(&mut Reader) -> Result<(), String>,
    ) {
        /// CUPTI sets parts of itself up as they are first used.
        const EARLY_READINGS: u64 = 8;
        state.hold_up();
        let Some(reader) = state.reader(context) else { return };
        let outcome = action(reader);
        let is_stopped = !reader.is_started();
        if let Err(why) = outcome {
            self.note_failure(&why);
            reader.release();
            state.readers.insert(context, None);
        } else if is_stopped && state.readings_ended < EARLY_READINGS {
            state.readings_ended += 1;
            // Exit handlers run last to first, and ours has to end a reading before CUPTI's run.
            os::at_exit(exit::flush_at_exit);
        }
    }

    fn note_obstacle(&self, state: &mut State, obstacle: &'static str) {
        if !state.noted_obstacles.contains(&obstacle) {
            state.noted_obstacles.push(obstacle);
            self.process.note(format!("hardware counters were not read while {obstacle}"));
        }
    }

    fn note_failure(&self, why: &str) {
        self.process.note(format!("hardware counters could not be read: {why}"));
    }

    /// Tells the recorder for how long the program has been held up, if it has.
    fn account(&self, state: &mut State) {
        let Some(begin_ns) = state.held_up_at_ns.take() else { return };
        let end_ns = os::now_ns();
        state.spent_ns += end_ns - begin_ns;
        state.last_held_up_ns = end_ns;
        self.send(CuCountingTime { thread: os::thread_id(), begin_ns, end_ns });
    }

    fn send(&self, message: impl Sendable) {
        Channel::of(self.process).send(&message);
    }
}

impl State {
    fn reader(&mut self, context: u64) -> Option<&mut Reader> {
        self.readers.get_mut(&context)?.as_mut()
    }

    /// CUPTI is not called about them again, and may still point into their memory.
    fn forget_readers(&mut self) {
        std::mem::forget(std::mem::take(&mut self.readers));
    }

    fn hold_up(&mut self) {
        self.held_up_at_ns.get_or_insert_with(os::now_ns);
    }
}
