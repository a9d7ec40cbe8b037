//! Starts CUPTI, unless the program has it.
//!
//! CUPTI serves one client. The agent never holds the subscription, so a program that profiles
//! itself always gets it, and the profile says what it lacks.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::buffers::{self, Buffers};
use super::cupti::Cupti;
use super::driver::Driver;
use super::entry_points::{SUCCESS, Status};
use super::flusher::Flusher;
use super::protocol::messages::CuStarted;
use super::switches::Switches;
use crate::os;
use crate::per_process::{ApiState, PerProcess};
use crate::process::{Process, with_process};

const NOT_COMPATIBLE: Status = 14;
const ALREADY_SUBSCRIBED: Status = 39;
const SERIAL_KERNEL: u32 = 3;
const SYSTEM_THREAD_IDS: u32 = 1;
const BUFFER_FOR_EACH_THREAD: u32 = 9;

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
        process.link.announce("CUDA");
        if is_called_by_opencl() || HAS_STARTED.get(process).0.swap(true, Relaxed) {
            return;
        }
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
    let driver = Driver::loaded().ok_or("the driver is not libcuda.so.1")?;
    let (cupti, version) = Cupti::load(&driver)?;
    let buffers = Buffers::of(process);
    let cupti = buffers.cupti.get_or_init(|| cupti);
    require_no_client(cupti)?;
    use_host_clock_and_thread_ids(cupti)?;
    let has_buffer_for_each_thread = ask_for_buffer_for_each_thread(cupti);
    // SAFETY: the callbacks have the types in CUPTI's header, and the agent is never unloaded.
    let status = unsafe { (cupti.register_buffers)(buffers::request, buffers::complete) };
    cupti.check("cuptiActivityRegisterCallbacks", status)?;

    buffers.send(&CuStarted { version });
    let switches = Switches::new(cupti, |name| buffers.send(&name));
    let is_on = process.is_recording();
    if is_on {
        switches.set(cupti, true)?;
    }
    Flusher { process, buffers, cupti, driver, switches, is_on, has_buffer_for_each_thread }.spawn()
}

fn require_no_client(cupti: &Cupti) -> Result<(), String> {
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    let mut subscriber = ptr::null_mut();
    // SAFETY: the arguments have the types in CUPTI's header, and the agent is never unloaded.
    unsafe {
        let status = (cupti.subscribe)(&mut subscriber, ignore, ptr::null_mut());
        if status == ALREADY_SUBSCRIBED {
            return Err("the program, or another tool, already holds the CUPTI subscription".into());
        }
        cupti.check("cuptiSubscribe", status)?;
        (cupti.unsubscribe)(subscriber);
        // A client need not subscribe. CUPTI refuses serial kernel records while it has concurrent ones.
        if (cupti.enable)(SERIAL_KERNEL) == NOT_COMPATIBLE {
            return Err("the program, or another tool, already collects CUPTI's records".into());
        }
        (cupti.disable)(SERIAL_KERNEL);
    }
    Ok(())
}

fn use_host_clock_and_thread_ids(cupti: &Cupti) -> Result<(), String> {
    extern "C" fn host_clock() -> u64 {
        os::now_ns()
    }
    // SAFETY: the arguments have the types in CUPTI's header, and the agent is never unloaded.
    unsafe {
        cupti.check("cuptiSetThreadIdType", (cupti.set_thread_id_type)(SYSTEM_THREAD_IDS))?;
        cupti.check("cuptiActivityRegisterTimestampCallback", (cupti.register_clock)(host_clock))
    }
}

/// Returns whether this CUPTI can do that.
fn ask_for_buffer_for_each_thread(cupti: &Cupti) -> bool {
    let mut value = 1u8;
    let mut size = size_of_val(&value);
    // SAFETY: the attribute is one byte.
    let status = unsafe {
        (cupti.set_attribute)(BUFFER_FOR_EACH_THREAD, &mut size, (&raw mut value).cast())
    };
    status == SUCCESS
}
