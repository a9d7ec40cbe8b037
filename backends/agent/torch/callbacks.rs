//! What libtorch calls around each operator and range.

use std::ffi::c_void;

use super::libtorch::RecordFunction;
use super::module_hook;
use super::tracer::Tracer;
use crate::process::with_process;

/// Python can end a thread that waits for the GIL, and that unwinds through here.
///
/// # Safety
/// Only libtorch calls it.
pub unsafe extern "C-unwind" fn on_begin(
    context: *mut usize,
    function: RecordFunction,
) -> *mut usize {
    // SAFETY: it is where the caller expects a pointer, which may be null.
    unsafe { context.write(0) };
    let Some(tracer) = Tracer::existing() else { return context };
    module_hook::install_if_due();
    with_process(|_| {
        // SAFETY: the call is dropped before this returns.
        let call = unsafe { tracer.libtorch.call(function) };
        if !call.is_async {
            tracer.begin_call(function.addr(), &call);
        }
    });
    context
}

pub extern "C" fn on_end(function: RecordFunction, _: *mut c_void) {
    if let Some(tracer) = Tracer::existing() {
        with_process(|_| tracer.end(function.addr()));
    }
}
