//! `roctxProfilerPause` and `roctxProfilerResume`, which choose what `record --paused` records.
//!
//! Only the ROCTX of rocprofiler-sdk has them, and it reports to that SDK alone. Starting the SDK
//! would take it from the program's own profiler. So the agent points their callers at its own
//! functions, which then call the real ones.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use crate::imports::Imports;
use crate::os::{self, Library};
use crate::process::{Process, with_process};

pub const SDK_LIBRARY: &str = "librocprofiler-sdk-roctx";

/// Its argument is a thread, or zero for all.
type Function = unsafe extern "C" fn(u64) -> c_int;

const NAMES: [&CStr; 2] = [c"roctxProfilerPause", c"roctxProfilerResume"];
const HOOKS: [Function; 2] = [pause, resume];

static ORIGINALS: OnceLock<[Function; 2]> = OnceLock::new();
static IMPORTS: Mutex<Imports> = Mutex::new(Imports::of(&NAMES));
static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);

/// Takes the calls of every library that is loaded by now.
pub fn attach(process: &Process) {
    if !process.link.obeys_program() || !find_originals() {
        return;
    }
    // Its holder may be waiting for the dynamic linker's lock, which this thread may hold.
    let Ok(mut imports) = IMPORTS.try_lock() else { return };
    for slot in imports.find() {
        // SAFETY: each hook has the type of its function, and the agent is never unloaded.
        if !unsafe { slot.fill(HOOKS[slot.function] as usize) } {
            process.report_loss("some calls that pause or resume ROCTX cannot be followed");
        }
    }
}

fn find_originals() -> bool {
    if ORIGINALS.get().is_some() {
        return true;
    }
    let Some(library) = os::loaded_library(SDK_LIBRARY).and_then(|path| Library::pin(&path)) else {
        return false;
    };
    // SAFETY: that is their type. A tool of the user's that stands in for them keeps its calls.
    let find = |name| unsafe { Library::GLOBAL.function(name).or_else(|| library.function(name)) };
    let [Some(pause), Some(resume)] = NAMES.map(find) else { return false };
    let _ = ORIGINALS.set([pause, resume]);
    true
}

/// Says why a program that may have chosen its region was not followed.
pub fn note_if_unheard(process: &Process) {
    if ORIGINALS.get().is_some() && !HAS_BEEN_CALLED.load(Relaxed) {
        process.note(
            "no call to roctxProfilerResume was seen: one before the HSA runtime starts, or through dlsym, is not",
        );
    }
}

unsafe extern "C" fn pause(thread: u64) -> c_int {
    choose(false, thread)
}

unsafe extern "C" fn resume(thread: u64) -> c_int {
    choose(true, thread)
}

fn choose(is_recording: bool, thread: u64) -> c_int {
    with_process(|process| {
        let is_first = !HAS_BEEN_CALLED.swap(true, Relaxed);
        if is_first && !is_recording && !process.is_recording() {
            process.note(
                "the first call seen was roctxProfilerPause. If a resume came before the HSA runtime started, \
                 its region is missing: call hipInit first",
            );
        }
        if is_first && thread != 0 {
            process.note("ROCTX paused or resumed one thread, which holds for its whole process");
        }
        process.choose_recording(is_recording);
    });
    let Some(originals) = ORIGINALS.get() else { return 0 };
    // SAFETY: it is the call that the program made.
    unsafe { originals[usize::from(is_recording)](thread) }
}
