//! The way in under loaders that support `OPENCL_LAYERS`.
//!
//! The loader hands a layer the dispatch table below it, and takes the layer's own in return. It
//! fills the entries that we leave null.

use std::ffi::c_void;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::*;

use super::dispatch::{Dispatch, Position, TABLE_ENTRIES};
use super::query::Reply;
use super::{hooks, watcher};
use crate::os::{self, Library};
use crate::process::{Process, with_process};

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: cl_uint,
    size: usize,
    value: *mut c_void,
    size_output: *mut usize,
) -> cl_int {
    let reply = Reply { size, value, size_output };
    // SAFETY: the loader passes what the layer specification says.
    unsafe {
        match name {
            CL_LAYER_API_VERSION => reply.write(&[CL_LAYER_API_VERSION_100]),
            CL_LAYER_NAME => reply.write(c"gpuscope".to_bytes_with_nul()),
            _ => CL_INVALID_VALUE,
        }
    }
}

/// Each loader in the process calls this once, with a table of its own length.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    entries: cl_uint,
    next: *const cl_icd_dispatch,
    entries_output: *mut cl_uint,
    table_output: *mut *const cl_icd_dispatch,
) -> cl_int {
    if next.is_null() || entries_output.is_null() || table_output.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the loader vouches for its table.
    let dispatch = with_process(|process| unsafe { register(process, next, entries as usize) });
    let Some(dispatch) = dispatch.flatten() else { return CL_OUT_OF_RESOURCES };
    // SAFETY: the outputs are not null, and the table lives for ever.
    unsafe {
        entries_output.write(entries.min(TABLE_ENTRIES as cl_uint));
        table_output.write(&dispatch.hooks);
    }
    CL_SUCCESS
}

/// # Safety
/// `next` has `entries` entries.
unsafe fn register(
    process: &'static Process,
    next: *const cl_icd_dispatch,
    entries: usize,
) -> Option<&'static Dispatch> {
    process.announce_gpu_api("OpenCL");
    crate::python::attach(process);
    crate::torch::start::trace_if_wanted(process);
    // SAFETY: the caller vouches for the table, and its library is pinned below.
    let dispatch = unsafe { Dispatch::register(next, entries, Position::Layer, hooks::table) };
    let Some(dispatch) = dispatch else {
        process.report_loss("the process has too many OpenCL loaders, and one was not traced");
        return None;
    };
    // The program may close its loader while we still hold events.
    let loader = os::library_of(dispatch.next.clReleaseEvent? as *const _)?;
    Library::pin(&loader);
    Some(dispatch)
}

/// Newer loaders silently pass over a layer that lacks this.
#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    entries: cl_uint,
    next: *const cl_icd_dispatch,
    entries_output: *mut cl_uint,
    table_output: *mut *const cl_icd_dispatch,
    properties: *const cl_properties,
) -> cl_int {
    // SAFETY: a list has at least its terminator.
    if unsafe { properties.as_ref() }.is_some_and(|&first| first != 0) {
        return CL_INVALID_PROPERTY;
    }
    // SAFETY: the other arguments mean the same.
    unsafe { clInitLayer(entries, next, entries_output, table_output) }
}

/// The loader is about to unload its drivers.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> cl_int {
    watcher::stop();
    CL_SUCCESS
}
