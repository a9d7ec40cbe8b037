//! The entry point that the driver calls.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::collector::{Collector, Level};
use super::counting;
use super::driver::Driver;
use super::flusher::Flusher;
use super::hooks;
use super::reentry::Inside;
use super::tracer::Tracer;
use crate::follower::Follower;
use crate::os;
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

struct HasStarted(AtomicBool);

static HAS_STARTED: PerProcess<HasStarted> = PerProcess::new();

impl ApiState for HasStarted {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(AtomicBool::new(false))
    }
}

/// The driver calls this from `cuInit`, because `CUDA_INJECTION64_PATH` names the agent.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    with_process(|process| {
        process.announce_gpu_api("CUDA");
        if is_called_by_opencl() || HAS_STARTED.get(process).0.swap(true, Relaxed) {
            return;
        }
        let _inside = Inside::enter();
        if let Err(why) = start(process) {
            process.report_loss(format!("CUDA was not traced: {why}"));
        }
    });
    1
}

/// NVIDIA's OpenCL driver starts injections too, and CUPTI has nothing to say about OpenCL.
fn is_called_by_opencl() -> bool {
    let caller = os::calling_library().unwrap_or_default();
    caller.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"libnvidia-opencl")
}

fn start(process: &'static Process) -> Result<(), String> {
    let driver = Box::leak(Box::new(Driver::loaded().ok_or("the driver is not libcuda.so.1")?));
    crate::python::attach(process);
    crate::torch::start::trace_if_wanted(process);
    let is_hooked = hooks::install(driver);
    let collector = Box::leak(Box::new(Collector::new(process, driver, is_hooked)));
    let mut follower = None;
    if is_hooked {
        Tracer::start(process, driver, collector);
    } else {
        follower = Some(Follower::new(process));
        note_missing_hooks(process);
        // CUPTI records the runtime's calls of the driver only if it is there from the start.
        collector.attach();
    }
    if process.is_recording() {
        collector.require(Level::Work);
    }
    Flusher { process, driver, collector, follower }.spawn()
}

fn note_missing_hooks(process: &Process) {
    let control = process.link.control;
    if control.sample.load(Relaxed) > 1 {
        process.note("this CUDA driver cannot be hooked, so every launch was timed");
    }
    if crate::python::is_attached() {
        process.note("this CUDA driver cannot be hooked, so commands have no Python stacks");
    }
    if !counting::request().sets.is_empty() {
        process.note("this CUDA driver cannot be hooked, so hardware counters could not be read");
    }
    if process.link.obeys_program() {
        process.note(
            "this CUDA driver cannot be hooked, so cudaProfilerStart is ignored, and launches in the first milliseconds after a signal to resume, or of gpuscope.recording(), can be missing",
        );
    }
}
