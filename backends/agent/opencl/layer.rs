//! The entry points for loaders that support `OPENCL_LAYERS`.

use std::ffi::c_void;

use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100, CL_LAYER_NAME};
use opencl_sys::*;

use super::route::{Route, TABLE_ENTRIES, answer};
use super::watcher;
use crate::opencl::shielded;
use crate::os::{self, Library};

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    name: cl_uint,
    size: usize,
    value: *mut c_void,
    size_output: *mut usize,
) -> cl_int {
    // SAFETY: the loader passes what the layer specification says.
    unsafe {
        match name {
            CL_LAYER_API_VERSION => answer(&[CL_LAYER_API_VERSION_100], size, value, size_output),
            CL_LAYER_NAME => answer(c"gpuscope".to_bytes_with_nul(), size, value, size_output),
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
    let added = shielded(|process| {
        process.link.announce("OpenCL");
        // SAFETY: the loader vouches for its table, and is pinned below.
        let Some(route) = (unsafe { Route::add(next, entries as usize, true) }) else {
            process.report_loss("the process has too many OpenCL loaders, and one was not traced");
            return None;
        };
        // The program may close its loader while we still hold events.
        Library::pin(&os::library_of(route.next.clReleaseEvent? as *const _)?);
        // SAFETY: the outputs are not null, and the route lives for ever.
        unsafe {
            (*entries_output, *table_output) = (entries.min(TABLE_ENTRIES as cl_uint), &route.hooks)
        };
        Some(())
    });
    added.map_or(CL_OUT_OF_RESOURCES, |()| CL_SUCCESS)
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
    // SAFETY: a list has at least its terminator, and the other arguments mean the same.
    unsafe {
        match properties.as_ref() {
            None | Some(0) => clInitLayer(entries, next, entries_output, table_output),
            Some(_) => CL_INVALID_PROPERTY,
        }
    }
}

/// The loader is about to unload its drivers.
#[unsafe(no_mangle)]
extern "C" fn clDeinitLayer() -> cl_int {
    watcher::stop();
    CL_SUCCESS
}
