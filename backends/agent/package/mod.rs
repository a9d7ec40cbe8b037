//! The entry points that the Python package calls, through `ctypes`.
//!
//! The package loads the agent itself, so they work before any GPU runtime has started. Its version
//! can differ from the recorder's: keep the names and the types of these functions.

#[allow(dead_code, reason = "the recorder uses the other half")]
mod messages;
mod region;

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::Relaxed;

use crate::os;
use crate::process::with_process;
use crate::protocol::wire;
use messages::{PackageBegin, PackageEnd, PackageSuspend};

/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpuscope_python_begin(key: usize, name: *const c_char) {
    with_process(|process| {
        // It is sent during a pause too, so that every end finds its own beginning.
        process.send(&PackageBegin {
            thread: os::thread_id(),
            key: key as u64,
            is_paused: (!process.is_recording()).into(),
            // SAFETY: the caller vouches for the name.
            text: unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned(),
            host_ns: os::now_ns(),
        });
        // Its ranges put a launcher or a loader in the profile, where every process must catch up.
        if !process.may_launch.load(Relaxed) && process.is_recording() && process.is_behind() {
            process.catch_up(os::now_ns());
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn gpuscope_python_end(key: usize) {
    let end = PackageEnd { host_ns: os::now_ns(), thread: os::thread_id(), key: key as u64 };
    with_process(|process| process.send(&end));
}

/// The generator or coroutine whose range has this key is giving up its thread.
#[unsafe(no_mangle)]
extern "C" fn gpuscope_python_suspend(key: usize) {
    let end = PackageSuspend { host_ns: os::now_ns(), thread: os::thread_id(), key: key as u64 };
    with_process(|process| process.send(&end));
}

#[unsafe(no_mangle)]
extern "C" fn gpuscope_python_enter_region() {
    with_process(region::enter);
}

#[unsafe(no_mangle)]
extern "C" fn gpuscope_python_leave_region() {
    with_process(region::leave);
}
