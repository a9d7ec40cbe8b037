//! What the agent does before and after each hooked call of the driver.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, RwLockReadGuard};

use foldhash::HashSet;

use super::budget::Budget;
use super::channel::Channel;
use super::collector::{Collector, Level};
use super::draining::Draining;
use super::driver::{Driver, STREAM_OF_THREAD};
use super::entry_points::{SUCCESS, Status};
use super::exit;
use super::functions::{Call, Direction, FUNCTIONS, Flags, Work};
use super::graphs::Graphs;
use super::kernels::{Kernels, Shape};
use super::protocol::launches::{flag, kind, scope};
use super::protocol::messages::*;
use super::protocol::roles::{MANAGED_MEMORY_NOTE, plain_name, unseen_note};
use super::streams::Streams;
use super::stretches::{STRETCH_NS, Stretches};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;

/// After a launch that had to be timed, others are too for this long, since more tend to follow.
const LINGER_NS: u64 = 10_000_000;

const UNTIMED_NOTE: &str = "CUDA launches were counted and not timed until the GPU fell idle, since CUPTI cannot start beside a long kernel or a capture";
const MISSED_ALLOCATIONS: &str =
    "some CUDA allocations are missing, since CUPTI cannot start beside a long kernel or a capture";

pub type Arguments = [u64; 11];

pub struct Function {
    /// Its place in [`FUNCTIONS`].
    pub number: usize,
    pub call: Call,
    pub is_per_thread: bool,
}

/// What is kept from before a call until after it.
pub enum Begun {
    Nothing,
    Launch(OpenLaunch),
    Wait { scope: u64, object: u64, marks: u64, begin_ns: u64 },
    Memory { begin_ns: u64, _gate: Option<RwLockReadGuard<'static, ()>> },
}

pub struct OpenLaunch {
    reports: Reports,
    is_traced: bool,
    /// The collector's, from before the launch.
    raises: u64,
    _gate: Option<RwLockReadGuard<'static, ()>>,
}

/// What the recorder is told when a launch call returns.
#[derive(PartialEq, Eq)]
pub enum Reports {
    Nothing,
    Failure,
    Return,
}

/// `CUlaunchConfig`, as far as it is read.
#[repr(C)]
struct LaunchConfig {
    shape: Shape,
    stream: u64,
}

struct Installed(OnceLock<Tracer>);

static TRACER: PerProcess<Installed> = PerProcess::new();

impl ApiState for Installed {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(OnceLock::new())
    }
}

pub struct Tracer {
    process: &'static Process,
    driver: &'static Driver,
    channel: &'static Channel,
    collector: &'static Collector,
    kernels: Kernels,
    graphs: Graphs,
    streams: Streams,
    stretches: Option<Stretches>,
    draining: Draining,
    asking: Budget,
    /// Until then, launches are timed whether or not their stretch was drawn.
    lingers_until_ns: AtomicU64,
    /// That of the latest launch that CUPTI was to time.
    timed_stream: AtomicU64,
    /// Those of [`Streams`] at the latest wait. They grow if there has been a launch since.
    awaited_marks: AtomicU64,
    notes: Mutex<HashSet<String>>,
}

impl Tracer {
    pub fn start(
        process: &'static Process,
        driver: &'static Driver,
        collector: &'static Collector,
    ) {
        let channel = Channel::of(process);
        let stretches = Stretches::new(process.link.control.sample.load(Relaxed), process.key);
        let launches_block = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|it| it == "1");
        channel.send(&CuHooked {
            stretch_ns: if stretches.is_some() { STRETCH_NS } else { 0 },
            launches_block: launches_block.into(),
        });
        for (number, (name, call)) in FUNCTIONS.iter().enumerate() {
            if call.can_block() {
                channel
                    .send(&CuWaitName { function: number as u64, name: plain_name(name).into() });
            }
        }
        TRACER.get(process).0.get_or_init(|| Self {
            process,
            driver,
            channel,
            collector,
            kernels: Kernels::new(process, driver),
            graphs: Graphs::new(process, driver),
            streams: Streams::new(process, driver),
            stretches,
            draining: Draining::default(),
            asking: Budget::new(1000, 2_000_000),
            lingers_until_ns: AtomicU64::new(0),
            timed_stream: AtomicU64::new(0),
            awaited_marks: AtomicU64::new(0),
            notes: Mutex::default(),
        });
    }

    #[inline(always)]
    pub fn existing() -> Option<&'static Self> {
        TRACER.existing()?.0.get()
    }

    /// # Safety
    /// The arguments are fit for the function.
    #[inline]
    pub unsafe fn before(&'static self, function: &Function, arguments: &Arguments) -> Begun {
        let first = arguments[0];
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            match function.call {
                Call::Launch { work, stream } => {
                    let begun = self.before_launch(function, work, stream, arguments);
                    return begun.unwrap_or(Begun::Nothing);
                }
                Call::WaitForStream => {
                    let stream = self.streams.id_of(function.stream(first));
                    return self.before_wait(scope::STREAM, stream.unwrap_or(0));
                }
                Call::WaitForEvent => return self.before_wait(scope::EVENT, first),
                Call::WaitForContext { context } => {
                    let named = context.map(|place| arguments[place]).filter(|&it| it != 0);
                    let context = named.unwrap_or_else(|| self.driver.current_context());
                    return self.before_wait(scope::CONTEXT, context);
                }
                Call::DestroyStream => {
                    self.ask_while_possible();
                    self.streams.destroy(first);
                }
                Call::DropContext { .. } => {
                    self.ask_while_possible();
                    self.streams.distrust_handles();
                }
                Call::RecordEvent => self.record_event(first, function.stream(arguments[1])),
                Call::Allocate | Call::AllocateManaged => return self.before_memory(true),
                Call::Free => return self.before_memory(false),
                Call::BeginCapture => self.before_capture(),
                Call::Instantiate(_) | Call::Dependency | Call::Unseen => {
                    self.collector.never_detach();
                }
                Call::ChangeGraph | Call::DestroyGraph => self.graphs.forget(first),
                Call::ChooseRecording(is_recording) => {
                    self.process.choose_recording(is_recording);
                }
                Call::EndCapture | Call::Unload => {}
            }
        }
        Begun::Nothing
    }

    /// # Safety
    /// The driver has been called with these arguments.
    #[inline]
    pub unsafe fn after(
        &self,
        function: &Function,
        arguments: &Arguments,
        begun: Begun,
        status: Status,
    ) {
        match begun {
            Begun::Launch(launch) => self.after_launch(&launch, status),
            Begun::Wait { scope, object, marks, begin_ns } => {
                let wait = CuWait {
                    end_ns: os::now_ns(),
                    function: function.number as u64,
                    thread: os::thread_id(),
                    scope,
                    object,
                    begin_ns,
                    status: status as u64,
                };
                self.after_wait(&wait, marks);
            }
            Begun::Memory { begin_ns, .. } => {
                if status == SUCCESS {
                    self.after_memory(function.call, arguments[0], begin_ns);
                }
            }
            // SAFETY: the caller vouches for the arguments.
            Begun::Nothing => unsafe { self.after_other(function, arguments, status) },
        }
    }

    #[inline]
    fn after_launch(&self, launch: &OpenLaunch, status: Status) {
        let has_raced = !launch.is_traced && self.collector.has_raised_since(launch.raises);
        let is_told = match launch.reports {
            Reports::Nothing => false,
            Reports::Failure => status != SUCCESS || has_raced,
            Reports::Return => true,
        };
        if is_told {
            self.channel.send(&CuReturn {
                thread: os::thread_id(),
                end_ns: os::now_ns(),
                status: status as u64,
                has_raced: has_raced.into(),
            });
        }
        self.streams.end_launch();
    }

    fn after_memory(&self, call: Call, first_argument: u64, begin_ns: u64) {
        if let Call::AllocateManaged = call {
            self.note_once(MANAGED_MEMORY_NOTE.into());
        }
        if !self.process.is_recording() {
            return;
        }
        let end_ns = os::now_ns();
        if self.collector.is_attached() {
            self.channel.send(&CuMemoryCall { begin_ns, end_ns });
        }
        if matches!(call, Call::Free) && self.collector.has_detached() {
            self.channel.send(&CuFree { address: first_argument, host_ns: end_ns });
        }
    }

    /// # Safety
    /// The driver has been called with these arguments.
    unsafe fn after_other(&self, function: &Function, arguments: &Arguments, status: Status) {
        const WRONG_THREAD: Status = 908;
        match function.call {
            Call::BeginCapture if status != SUCCESS => self.collector.end_capture(),
            // A capture that has failed ends too.
            Call::EndCapture if status != WRONG_THREAD => self.collector.end_capture(),
            Call::DropContext { is_sure: true } if status == SUCCESS => {
                self.kernels.forget_handles();
                self.streams.forget_all();
            }
            Call::Unload | Call::DropContext { .. } => {
                self.kernels.forget_handles();
                self.streams.forget_handles();
            }
            _ if status != SUCCESS => {}
            // SAFETY: the call has succeeded.
            Call::Instantiate(flags) => unsafe { self.add_graph(arguments, flags) },
            Call::Unseen => self.note_once(unseen_note(FUNCTIONS[function.number].0)),
            _ => {}
        }
    }

    /// `None` if the call will run nothing.
    ///
    /// # Safety
    /// The arguments are fit for the function.
    #[inline]
    unsafe fn before_launch(
        &'static self,
        function: &Function,
        work: Work,
        stream_place: Option<usize>,
        arguments: &Arguments,
    ) -> Option<Begun> {
        let mut handle = stream_place.map_or(0, |place| arguments[place]);
        if let Work::ConfiguredKernel = work {
            // SAFETY: the caller vouches for the configuration.
            handle = unsafe { (arguments[0] as *const LaunchConfig).as_ref() }?.stream;
        }
        let handle = function.stream(handle);
        // SAFETY: the caller vouches for the stream.
        let stream = unsafe { self.streams.begin_launch(handle) }?;

        let is_recording = self.process.is_recording();
        if !is_recording {
            self.collector.aim_for(Level::Nothing);
            let (gate, is_traced) = self.collector.hold_level();
            if !is_traced {
                let reports = Reports::Nothing;
                let launch = OpenLaunch { reports, is_traced, raises: 0, _gate: gate };
                return Some(Begun::Launch(launch));
            }
        }
        // SAFETY: the caller vouches for the arguments.
        let (mut launch, must_be_timed) = unsafe { self.describe(work, arguments) }?;
        launch.function = function.number as u64;
        launch.stream = stream;
        launch.thread = os::thread_id();
        launch.begin_ns = os::now_ns();

        let mut has_waited = is_recording && self.aim_for_launch(launch.begin_ns, must_be_timed);
        let raises = self.collector.raises();
        let (gate, is_traced) = self.collector.hold_level();
        if is_traced {
            self.streams.name_as_cupti_does(self.collector);
        }
        has_waited |= is_traced && self.separate_from_other_streams(stream);
        if has_waited {
            launch.begin_ns = os::now_ns();
        }
        launch.flags = self.flags(launch.begin_ns, is_recording, is_traced, must_be_timed);
        self.channel.send(&launch);
        let needs_end = is_traced || function.call.can_block();
        let reports = if needs_end { Reports::Return } else { Reports::Failure };
        Some(Begun::Launch(OpenLaunch { reports, is_traced, raises, _gate: gate }))
    }

    /// The launch, and whether it must be timed because the recorder could not count it otherwise.
    /// `None` if it runs nothing.
    ///
    /// # Safety
    /// The arguments are fit for the work.
    #[inline]
    unsafe fn describe(&self, work: Work, arguments: &Arguments) -> Option<(CuLaunch, bool)> {
        let plain = |kind, object| CuLaunch { kind, object, ..CuLaunch::default() };
        let kernel = |handle, shape: Shape| {
            if handle == 0 {
                return None;
            }
            // SAFETY: the caller vouches for the handle.
            let (id, is_first) = unsafe { self.kernels.launch(handle, &shape) };
            let (grid, block) = (shape.grid.map(u64::from), shape.block.map(u64::from));
            Some((CuLaunch { grid, block, ..plain(kind::KERNEL, id) }, is_first))
        };
        match work {
            Work::Kernel => {
                let [handle, x, y, z, width, height, depth, shared_bytes, ..] = *arguments;
                let grid = [x, y, z].map(|size| size as u32);
                let block = [width, height, depth].map(|size| size as u32);
                kernel(handle, Shape { grid, block, shared_bytes: shared_bytes as u32 })
            }
            // SAFETY: the caller vouches for the configuration.
            Work::ConfiguredKernel => kernel(arguments[1], unsafe { *(arguments[0] as *const _) }),
            Work::Graph => {
                let (id, must_be_timed) = self.graphs.launch(arguments[0]);
                Some((plain(kind::GRAPH, id), must_be_timed))
            }
            Work::Copy(_) | Work::Fill(_) if arguments[2] == 0 => None,
            Work::Copy(direction) => {
                let kind = match direction {
                    Direction::ToDevice => kind::COPY_TO_DEVICE,
                    Direction::ToHost => kind::COPY_TO_HOST,
                    Direction::OnDevice => kind::COPY_ON_DEVICE,
                };
                Some((plain(kind, arguments[2]), false))
            }
            Work::Fill(size) => Some((plain(kind::FILL, arguments[2].saturating_mul(size)), false)),
            Work::OtherCopy => Some((plain(kind::OTHER_COPY, 0), true)),
            Work::OtherFill => Some((plain(kind::FILL, 0), true)),
            // SAFETY: the caller vouches for the list.
            Work::Batch => Some((plain(kind::BATCH, unsafe { bytes_of_batch(arguments) }), true)),
            Work::OtherBatch => Some((plain(kind::BATCH, 0), true)),
        }
    }

    /// Switches CUPTI as a recorded launch needs it. Returns whether that took any time.
    #[inline]
    fn aim_for_launch(&self, now_ns: u64, must_be_timed: bool) -> bool {
        let is_wanted =
            || must_be_timed || self.stretches.as_ref().is_none_or(|it| it.is_drawn(now_ns));
        if self.collector.would_attach() && is_wanted() && !self.await_idle_gpu() {
            return true;
        }
        let Some(stretches) = &self.stretches else { return self.collector.require(Level::Work) };
        if stretches.is_drawn(now_ns) {
            return self.collector.aim_for(Level::Work);
        }
        if must_be_timed {
            let has_waited = self.collector.require(Level::Work);
            self.lingers_until_ns.store(os::now_ns() + LINGER_NS, Relaxed);
            return has_waited;
        }
        now_ns >= self.lingers_until_ns.load(Relaxed) && self.collector.stop_timing()
    }

    /// Returns whether CUPTI can be attached.
    #[cold]
    fn await_idle_gpu(&self) -> bool {
        // Another thread may attach it meanwhile, and launch again.
        let is_ready =
            || !self.collector.would_attach() || self.streams.ask_if_idle(self.collector);
        if !self.collector.is_capturing() && self.draining.wait(is_ready) {
            return true;
        }
        if self.stretches.is_none() {
            self.note_once(UNTIMED_NOTE.into());
        }
        false
    }

    /// Work on a stream whose handle is gone would seem to run on, and keep CUPTI from attaching.
    fn ask_while_possible(&self) {
        if self.collector.would_attach() {
            self.streams.ask_if_idle(self.collector);
        }
    }

    #[inline]
    fn flags(&self, now_ns: u64, is_recording: bool, is_traced: bool, must_be_timed: bool) -> u64 {
        let mut flags = if is_traced { flag::TRACED } else { 0 };
        if !is_recording {
            flags |= flag::PAUSED;
        } else if let Some(stretches) = &self.stretches
            && !must_be_timed
            && (!is_traced || stretches.is_drawn(now_ns))
        {
            flags |= flag::BY_CHANCE;
        }
        flags
    }

    /// Keeps a kernel that may be stuck on the last stream from holding up the records of this one.
    /// Returns whether that took any time.
    #[inline]
    fn separate_from_other_streams(&self, stream: u64) -> bool {
        let previous = self.timed_stream.load(Relaxed);
        if previous == stream {
            return false;
        }
        self.timed_stream.store(stream, Relaxed);
        previous != 0 && !self.streams.is_idle(previous) && self.collector.begin_new_buffer()
    }

    fn before_wait(&self, scope: u64, object: u64) -> Begun {
        Begun::Wait { scope, object, marks: self.streams.begin_wait(), begin_ns: os::now_ns() }
    }

    fn after_wait(&self, wait: &CuWait, marks: u64) {
        let is_recording = self.process.is_recording();
        if is_recording {
            self.channel.send(wait);
        }
        if wait.status != SUCCESS as u64 {
            return;
        }
        match wait.scope {
            scope::STREAM => self.streams.saw_stream_finish(wait.object, marks),
            scope::CONTEXT => self.streams.saw_context_finish(wait.object, marks),
            _ => {}
        }
        let is_between_stretches =
            self.stretches.as_ref().is_some_and(|stretches| !stretches.is_drawn(wait.end_ns));
        if (!is_recording || is_between_stretches) && self.collector.awaits_idle_gpu() {
            // Libraries leave work on streams that no one waits for.
            if !self.streams.are_all_idle() {
                self.asking.spend_on(|| _ = self.streams.ask_if_idle(self.collector));
            }
            self.collector.stop_timing_if_idle(|| self.streams.are_all_idle());
            self.collector.detach_if_harmless(|| self.streams.are_all_idle());
        }
        if self.awaited_marks.swap(marks, Relaxed) != marks {
            self.collector.flush_after_wait();
        }
        exit::flush_if_exiting();
    }

    /// # Safety
    /// The program has passed `stream` to the driver.
    unsafe fn record_event(&self, event: u64, stream: u64) {
        if self.process.is_recording() {
            // SAFETY: the caller vouches for the stream.
            let stream = unsafe { self.streams.id_of(stream) }.unwrap_or(0);
            self.channel.send(&CuEvent { event, stream, host_ns: os::now_ns() });
        }
    }

    fn before_capture(&self) {
        self.collector.never_detach();
        // Memory can be allocated during the capture, when CUPTI cannot be attached.
        if self.process.is_recording() && self.collector.would_attach() && self.await_idle_gpu() {
            self.collector.require(Level::Memory);
        }
        self.collector.begin_capture();
        self.streams.expect_captures();
    }

    /// Memory is never sampled, so an allocation needs CUPTI whenever recording is on.
    fn before_memory(&'static self, is_allocation: bool) -> Begun {
        if !self.process.is_recording() {
            self.collector.aim_for(Level::Nothing);
        } else if is_allocation && self.collector.would_attach() && !self.await_idle_gpu() {
            if lock(&self.notes).insert(MISSED_ALLOCATIONS.into()) {
                self.process.report_loss(MISSED_ALLOCATIONS);
            }
        } else if is_allocation || self.collector.is_attached() {
            self.channel.send_devices(self.driver);
            self.collector.require(Level::Memory);
        }
        Begun::Memory { begin_ns: os::now_ns(), _gate: self.collector.hold_level().0 }
    }

    /// # Safety
    /// A graph has been instantiated with these arguments.
    unsafe fn add_graph(&self, arguments: &Arguments, flags: Flags) {
        const DEVICE_LAUNCH: u64 = 4;
        let [executable, graph, third, ..] = *arguments;
        // SAFETY: the driver has written the handle, and read the flags.
        let (executable, flags) = unsafe {
            let flags = match flags {
                Flags::Absent => 0,
                Flags::Value => third,
                Flags::FirstField => *(third as *const u64),
            };
            (*(executable as *const u64), flags)
        };
        // SAFETY: the caller vouches for the graph.
        if unsafe { self.graphs.add(executable, graph, &self.kernels) }.has_host_nodes {
            self.note_once("a graph has host nodes, whose work is not traced".into());
        }
        if flags & DEVICE_LAUNCH != 0 {
            let text = "a graph can be launched by a kernel, and such launches are not traced";
            self.note_once(text.into());
        }
    }

    fn note_once(&self, text: String) {
        if lock(&self.notes).insert(text.clone()) {
            self.process.note(text);
        }
    }
}

/// # Safety
/// The arguments are fit for [`Work::Batch`].
unsafe fn bytes_of_batch(arguments: &Arguments) -> u64 {
    let (sizes, count) = (arguments[2] as *const u64, arguments[3] as usize);
    if sizes.is_null() {
        return 0;
    }
    // SAFETY: the caller vouches for the list.
    let sizes = unsafe { std::slice::from_raw_parts(sizes, count) };
    sizes.iter().fold(0, |sum, &size| sum.saturating_add(size))
}

impl Function {
    /// The handle that means the same stream to any function.
    #[inline]
    fn stream(&self, handle: u64) -> u64 {
        if handle == 0 && self.is_per_thread { STREAM_OF_THREAD } else { handle }
    }
}
