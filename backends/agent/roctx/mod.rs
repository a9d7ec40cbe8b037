//! ROCTX ranges and marks.
//!
//! ROCTX has no variable that loads a tool, but `libroctx64` reports each call to a callback. The
//! agent takes that once the HSA runtime has loaded it, so nothing has to be preloaded. The price is
//! that a range which begins before the runtime starts is missed. The recorder counts those by their
//! ends.

#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;
mod region;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::callback_slot::CallbackSlot;
use crate::os::{self, Library};
use crate::process::{Process, with_process};
use crate::protocol::wire;
use messages::{RoctxBegin, RoctxEnd};

// From `roctx_api_id_t`.
const MARK: u32 = 0;
const PUSH: u32 = 1;
const POP: u32 = 2;
const START: u32 = 3;
const STOP: u32 = 4;

const NO_ID: u64 = 0;
/// ROCTX counts its own ids from 1.
const FIRST_ID_OF_MARKS: u64 = 1 << 63;

/// `roctx_api_data_t`.
#[repr(C)]
struct Arguments {
    text: *const c_char,
    id: u64,
}

static SLOT: OnceLock<Option<CallbackSlot>> = OnceLock::new();

/// Takes the library's callback, if the library is loaded by now.
pub fn attach(process: &Process) {
    region::attach(process);
    if SLOT.get().is_some() {
        return;
    }
    let Some(library) = os::loaded_library("libroctx64").and_then(|path| Library::pin(&path))
    else {
        return;
    };
    // SAFETY: that is the function's type.
    let slot = unsafe { CallbackSlot::find(library, c"roctxRegisterTracerCallback", on_call) };
    let _ = SLOT.set(slot);
    process.link.announce("ROCTX");
    keep_attached(process);
}

/// Reports the loss if the callback is not the agent's, and takes it back once it is free.
pub fn keep_attached(process: &Process) {
    static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
    let cause = match SLOT.get() {
        None => return,
        Some(Some(slot)) if slot.claim() => return,
        Some(Some(_)) => "ROCTX ranges are missing: the program's own tracer receives them",
        Some(None) => "ROCTX ranges are missing: libroctx64 is too old to report them",
    };
    if !HAS_REPORTED.swap(true, Relaxed) {
        process.report_loss(cause);
    }
}

/// The ROCTX of rocprofiler-sdk reports only to that SDK.
pub fn note_unreachable_library(process: &Process) {
    region::note_if_unheard(process);
    if os::loaded_library(region::SDK_LIBRARY).is_some() {
        process.note("any ranges that went to librocprofiler-sdk-roctx are not recorded");
    }
}

unsafe extern "C" fn on_call(_domain: u32, operation: u32, arguments: *mut c_void) -> c_int {
    // SAFETY: ROCTX passes its arguments, or nothing.
    let Some(arguments) = (unsafe { arguments.cast::<Arguments>().as_ref() }) else { return 0 };
    with_process(|process| match operation {
        PUSH => begin(process, arguments, NO_ID),
        POP => end(process, NO_ID),
        START => begin(process, arguments, arguments.id),
        STOP if arguments.id != NO_ID => end(process, arguments.id),
        MARK => {
            let id = FIRST_ID_OF_MARKS + process.new_id();
            begin(process, arguments, id);
            end(process, id);
        }
        _ => {}
    });
    0
}

/// It is sent during a pause too, so that every pop finds its own push.
fn begin(process: &Process, arguments: &Arguments, id: u64) {
    let mut text = String::new();
    if !arguments.text.is_null() {
        // SAFETY: it is the string that the program gave to ROCTX.
        text = os::escaped(unsafe { CStr::from_ptr(arguments.text) }.to_bytes());
    }
    let is_paused = (!process.is_recording()).into();
    process.send(&RoctxBegin {
        thread: os::thread_id(),
        id,
        is_paused,
        text,
        host_ns: os::now_ns(),
    });
}

fn end(process: &Process, id: u64) {
    process.send(&RoctxEnd { thread: os::thread_id(), id, host_ns: os::now_ns() });
}
