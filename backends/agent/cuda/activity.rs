//! Starts CUPTI, flushes it on a timer, and gives it up if the program wants it.
//!
//! CUPTI serves one client. The agent never holds the subscription, so a program that profiles
//! itself always gets it, and the profile says what it lacks.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;

use super::api::{Cupti, Driver, EnableCall};
use super::buffers::{self, Buffers};
use crate::os::{self, lock};
use crate::process::{Process, note, shielded};
use crate::shared::cupti::*;
use crate::shared::message::{CuCallName, CuFlushed, CuStarted};

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const WORK: [u64; 5] = [CONCURRENT_KERNEL, MEMCPY, MEMCPY2, MEMSET, MEMORY2];
/// Only these calls are traced, and only in the driver. Records of the runtime's calls, or of
/// synchronisation, make CUPTI watch every small call of a framework, which doubles its cost.
const TRACED_CALLS: [&str; 4] = ["Launch", "Memcpy", "Memset", "Synchronize"];
/// A call that does nothing, and whose record shows that the buffers are still ours.
const HEARTBEAT: &str = "cuDriverGetVersion";

const ALREADY_SUBSCRIBED: c_int = 39;
const SYSTEM_THREAD_IDS: u32 = 1;
const BUFFER_FOR_EACH_THREAD: u32 = 9;
const FORCED: u32 = 1;

#[derive(Default)]
pub struct State {
    pub(super) collector: OnceLock<Collector>,
    pub(super) buffers: Buffers,
    has_started: AtomicBool,
    /// Asks the flushing thread for its last round, and carries the way to answer.
    last_round: Mutex<Option<mpsc::Sender<mpsc::Sender<()>>>>,
}

pub(super) struct Collector {
    pub cupti: Cupti,
    driver: Driver,
    /// Empty if this CUPTI can only trace all calls, which then stay on.
    calls: Vec<(EnableCall, u32)>,
    has_buffer_for_each_thread: bool,
}

/// The driver calls this from `cuInit`, because `CUDA_INJECTION64_PATH` names the agent.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    shielded(|process| {
        // NVIDIA's OpenCL driver calls it too, and CUPTI has nothing to say about OpenCL.
        let is_for_opencl = os::calling_library().is_some_and(|path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libnvidia-opencl"))
        });
        (!is_for_opencl && !process.cuda.has_started.swap(true, Relaxed)).then_some(())?;
        start(process).err().map(|why| process.remark(true, format!("CUDA was not traced: {why}")))
    });
    1
}

fn start(process: &'static Process) -> Result<(), String> {
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    extern "C" fn host_clock() -> u64 {
        os::now_ns()
    }

    let driver = Driver::loaded().ok_or("the driver is not libcuda.so.1")?;
    let (cupti, version) = Cupti::load(&driver)?;
    // SAFETY: the arguments have the types in CUPTI's header, and the agent is never unloaded.
    let has_buffer_for_each_thread = unsafe {
        let mut subscriber = ptr::null_mut();
        match (cupti.subscribe)(&mut subscriber, ignore, ptr::null_mut()) {
            ALREADY_SUBSCRIBED => {
                return Err(
                    "the program, or another tool, already holds the CUPTI subscription".into()
                );
            }
            status => cupti.check("cuptiSubscribe", status)?,
        }
        (cupti.unsubscribe)(subscriber);
        cupti.check("cuptiSetThreadIdType", (cupti.set_thread_id_type)(SYSTEM_THREAD_IDS))?;
        cupti
            .check("cuptiActivityRegisterTimestampCallback", (cupti.register_clock)(host_clock))?;
        let is_set =
            (cupti.set_attribute)(BUFFER_FOR_EACH_THREAD, &mut 1, (&mut 1u8 as *mut u8).cast())
                == 0;
        cupti.check(
            "cuptiActivityRegisterCallbacks",
            (cupti.register_buffers)(buffers::request, buffers::complete),
        )?;
        is_set
    };
    process.cuda.buffers.with_stream(process, |stream| _ = stream.send(&CuStarted { version }));
    let calls = choose_calls(process, &cupti);
    let collector = process.cuda.collector.get_or_init(|| Collector {
        cupti,
        driver,
        calls,
        has_buffer_for_each_thread,
    });
    let is_on = process.is_recording();
    // SAFETY: any kind can be asked for. Without this one, kernels only lack their module.
    unsafe { (collector.cupti.enable)(FUNCTION as u32) };
    if is_on {
        collector.switch(true)?;
    }

    let (sender, receiver) = mpsc::channel();
    *lock(&process.cuda.last_round) = Some(sender);
    os::at_exit(finish);
    let flushing =
        os::spawn(move || note(|process| collector.flush_until_asked(process, is_on, &receiver)));
    flushing.map_err(|error| format!("no thread could start to flush it: {error}"))
}

/// Names the calls that are traced, turns the heartbeat on, and returns the switches of the rest.
fn choose_calls(process: &'static Process, cupti: &Cupti) -> Vec<(EnableCall, u32)> {
    const MOST_FUNCTIONS: u32 = 2048;
    // SAFETY: the type is the function's in CUPTI's header.
    let switch: Option<EnableCall> =
        unsafe { cupti.library.function(c"cuptiActivityEnableDriverApi") };
    let mut calls = Vec::new();
    for (function, name) in
        (1..MOST_FUNCTIONS).filter_map(|function| Some((function, cupti.call_name(function)?)))
    {
        if name == HEARTBEAT {
            // SAFETY: the function's number is CUPTI's own.
            unsafe {
                switch.map_or_else(|| (cupti.enable)(DRIVER as u32), |switch| switch(function, 1))
            };
        } else if TRACED_CALLS.iter().any(|part| name.contains(part)) {
            calls.extend(switch.map(|switch| (switch, function)));
            let message = CuCallName { function: function.into(), name };
            process.cuda.buffers.with_stream(process, |stream| _ = stream.send(&message));
        }
    }
    calls
}

impl Collector {
    fn switch(&self, is_on: bool) -> Result<(), String> {
        let switch = if is_on { self.cupti.enable } else { self.cupti.disable };
        // SAFETY: the kinds and the functions' numbers are CUPTI's own.
        unsafe {
            self.calls.iter().for_each(|(switch, function)| _ = switch(*function, is_on.into()));
            WORK.into_iter()
                .try_for_each(|kind| self.cupti.check("switching an activity", switch(kind as u32)))
        }
    }

    fn flush_until_asked(
        &self,
        process: &'static Process,
        mut is_on: bool,
        last_round: &mpsc::Receiver<mpsc::Sender<()>>,
    ) {
        let (buffers, mut has_devices) = (&process.cuda.buffers, false);
        loop {
            // Dropping it is the answer.
            let asker = last_round.recv_timeout(FLUSH_EVERY).ok();
            if let Some(devices) = (!has_devices).then(|| self.driver.devices()).flatten() {
                has_devices = true;
                buffers.with_stream(process, |stream| {
                    devices.iter().for_each(|device| _ = stream.send(device))
                });
            }
            // Until the driver has started, no call leaves a record.
            if has_devices && !self.is_still_ours(buffers) && !self.is_still_ours_shortly(buffers) {
                return process.remark(true, "the program took CUPTI over for a profiler of its own, so its later CUDA work is missing".into());
            }
            if is_on != process.is_recording() && asker.is_none() {
                is_on = !is_on;
                self.switch(is_on).unwrap_or_else(|why| {
                    process.remark(true, format!("CUDA tracing did not pause or resume: {why}"))
                });
            }
            // Forcing would take unfinished commands before they have their times, so only the last round does.
            // SAFETY: the callbacks are registered.
            let status =
                unsafe { (self.cupti.flush_all)(if asker.is_some() { FORCED } else { 0 }) };
            buffers.end_round();
            buffers.with_stream(process, |stream| {
                stream.send(&CuFlushed { is_last: (asker.is_some() && status == 0).into() });
                stream.shrink();
            });
            if asker.is_some() {
                return;
            }
        }
    }

    fn is_still_ours_shortly(&self, buffers: &Buffers) -> bool {
        std::thread::sleep(Duration::from_millis(20));
        self.is_still_ours(buffers)
    }

    /// Each flush takes this thread's buffer back, so its next record has to ask us for a new one.
    fn is_still_ours(&self, buffers: &Buffers) -> bool {
        let (requested, returned) =
            (buffers.requested.load(Relaxed), buffers.returned.load(Relaxed));
        self.driver.version();
        let may_share_a_buffer = !self.has_buffer_for_each_thread && returned < requested;
        buffers.requested.load(Relaxed) > requested || may_share_a_buffer
    }
}

extern "C" fn finish() {
    let Some(flusher) =
        Process::existing().and_then(|process| lock(&process.cuda.last_round).take())
    else {
        return;
    };
    let (answer, answered) = mpsc::channel();
    if flusher.send(answer).is_ok() {
        // The wait is bounded, since `exit` can be called with one of the driver's locks held.
        let _ = answered.recv_timeout(Duration::from_secs(10));
    }
}
