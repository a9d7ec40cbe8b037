//! What the tracer keeps for its process, and during a call.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, RwLockReadGuard};

use foldhash::HashSet;

use crate::cuda::budget::Budget;
use crate::cuda::channel::Channel;
use crate::cuda::collector::Collector;
use crate::cuda::counting::{self, Counting, Turn};
use crate::cuda::draining::Draining;
use crate::cuda::driver::{Driver, STREAM_OF_THREAD};
use crate::cuda::functions::{Call, FUNCTIONS};
use crate::cuda::graphs::Graphs;
use crate::cuda::kernels::Kernels;
use crate::cuda::protocol::messages::{CuHooked, CuWaitName};
use crate::cuda::protocol::roles::plain_name;
use crate::cuda::streams::Streams;
use crate::cuda::stretches::{STRETCH_NS, Stretches};
use crate::os::lock;
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;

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
    /// A launch on a stream that is capturing a graph, or is no stream.
    Capture {
        stream: u64,
    },
    Wait {
        scope: u64,
        object: u64,
        marks: u64,
        begin_ns: u64,
    },
    Memory {
        begin_ns: u64,
        _gate: Option<RwLockReadGuard<'static, ()>>,
    },
}

pub struct OpenLaunch {
    pub(super) reports: Reports,
    pub(super) is_traced: bool,
    /// The collector's, from before the launch.
    pub(super) raises: u64,
    pub(super) _gate: Option<RwLockReadGuard<'static, ()>>,
    pub(super) turn: Option<Box<Turn>>,
}

/// What the recorder is told when a launch call returns.
pub(super) enum Reports {
    Nothing,
    Failure,
    Return,
}

struct Installed(OnceLock<Tracer>);

static TRACER: PerProcess<Installed> = PerProcess::new();

impl ApiState for Installed {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(OnceLock::new())
    }
}

pub struct Tracer {
    pub(super) process: &'static Process,
    pub(super) driver: &'static Driver,
    pub(super) channel: &'static Channel,
    pub(super) collector: &'static Collector,
    pub(super) kernels: Kernels,
    pub(super) graphs: Graphs,
    pub(super) streams: Streams,
    pub(super) stretches: Option<Stretches>,
    pub(super) draining: Draining,
    pub(super) asking: Budget,
    /// Until then, launches are timed whether or not their stretch was drawn.
    pub(super) lingers_until_ns: AtomicU64,
    /// That of the latest launch that CUPTI was to time.
    pub(super) timed_stream: AtomicU64,
    /// Those of [`Streams`] at the latest wait. They grow if there has been a launch since.
    pub(super) awaited_marks: AtomicU64,
    /// Set if hardware counters are wanted.
    pub(super) counting: OnceLock<Counting>,
    pub(super) notes: Mutex<HashSet<String>>,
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
        let tracer = TRACER.get(process).0.get_or_init(|| Self {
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
            counting: OnceLock::new(),
            notes: Mutex::default(),
        });
        process.catch_up_only_if(|| Self::existing().is_none_or(|it| it.streams.are_all_idle()));
        let request = counting::request();
        if !request.sets.is_empty() {
            let new = || Counting::new(process, driver, collector, &tracer.streams, request);
            let counting = tracer.counting.get_or_init(new);
            collector.before_hand_over.get_or_init(|| Box::new(|| counting.release()));
        }
    }

    #[inline(always)]
    pub fn existing() -> Option<&'static Self> {
        TRACER.existing()?.0.get()
    }

    pub(super) fn note_once(&self, text: String) {
        if lock(&self.notes).insert(text.clone()) {
            self.process.note(text);
        }
    }
}

impl Function {
    /// The handle that means the same stream to any function.
    #[inline]
    pub(super) fn stream(&self, handle: u64) -> u64 {
        if handle == 0 && self.is_per_thread { STREAM_OF_THREAD } else { handle }
    }
}
