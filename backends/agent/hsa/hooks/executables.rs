//! Loading and unloading code.

use std::ffi::c_char;

use crate::hsa::abi::*;
use crate::hsa::table::LiveTables;
use crate::hsa::tracer::with_tracer;

pub fn install(tables: &mut LiveTables<'_>) {
    tables.replace(LOAD_CODE, load_code);
    tables.replace(FREEZE_EXECUTABLE, freeze);
    tables.replace(DESTROY_EXECUTABLE, destroy);
}

unsafe extern "C" fn load_code(
    executable: Handle,
    agent: Handle,
    reader: Handle,
    options: *const c_char,
    loaded: *mut Handle,
) -> Status {
    let mut unwanted = 0;
    let loaded = if loaded.is_null() { &raw mut unwanted } else { loaded };
    let status = unsafe { LOAD_CODE.original()(executable, agent, reader, options, loaded) };
    if status == SUCCESS {
        // SAFETY: the runtime has just loaded it.
        with_tracer(|tracer| unsafe { tracer.context.code.add_code_object(executable, *loaded) });
    }
    status
}

unsafe extern "C" fn freeze(executable: Handle, options: *const c_char) -> Status {
    let status = unsafe { FREEZE_EXECUTABLE.original()(executable, options) };
    if status == SUCCESS {
        with_tracer(|tracer| {
            // SAFETY: the runtime has just frozen it.
            unsafe { tracer.context.code.add_kernels(tracer.context.process, executable) };
            tracer.look_for_libraries();
        });
    }
    status
}

unsafe extern "C" fn destroy(executable: Handle) -> Status {
    with_tracer(|tracer| tracer.context.code.forget(executable));
    unsafe { DESTROY_EXECUTABLE.original()(executable) }
}
